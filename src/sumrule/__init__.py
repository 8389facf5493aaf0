"""Bayesian inference, compiled."""

__version__ = "0.1.0"

import importlib
import typing

from sumrule.api import calibrate as calibrate
from sumrule.api import closed_form as closed_form
from sumrule.api import infer as infer
from sumrule.api import infer_many as infer_many
from sumrule.api import optimize as optimize
from sumrule.api import prior as prior
from sumrule.distributions import *  # noqa: F403
from sumrule.errors import DataError as DataError
from sumrule.errors import InferenceError as InferenceError
from sumrule.errors import ModelError as ModelError
from sumrule.errors import SumruleError as SumruleError
from sumrule.errors import SumruleWarning as SumruleWarning
from sumrule.frontend.python.binding import model as model
from sumrule.frontend.python.dynamics import solve_ode as solve_ode
from sumrule.frontend.python.grouping import factor as factor
from sumrule.frontend.python.matrices import expm as expm
from sumrule.frontend.python.matrices import solve_triangular as solve_triangular
from sumrule.frontend.python.recurrences import scan as scan
from sumrule.frontend.python.statements import add_log_density as add_log_density
from sumrule.frontend.python.statements import sample as sample
from sumrule.frontend.python.statements import track as track
from sumrule.frontend.python.tracer import array as array
from sumrule.frontend.python.tracer import log_softmax as log_softmax
from sumrule.frontend.python.tracer import logsumexp as logsumexp
from sumrule.frontend.python.tracer import softmax as softmax
from sumrule.frontend.stan import from_stan as from_stan
from sumrule.models import Model as Model
from sumrule.posterior import Estimate as Estimate
from sumrule.posterior import Marginal as Marginal
from sumrule.posterior import Posterior as Posterior

if typing.TYPE_CHECKING:
    from sumrule.report import plot as plot
    from sumrule.workflow.comparison import compare as compare
    from sumrule.workflow.elicitation import find_prior as find_prior
    from sumrule.workflow.storage import load as load

# Each is imported from its module when first used, since a fit needs none of them.
_LATER = {"compare": "workflow.comparison", "find_prior": "workflow.elicitation", "load": "workflow.storage"}


def __getattr__(name: str) -> typing.Any:
    if name == "plot":
        return importlib.import_module("sumrule.report.plot")
    if name not in _LATER:
        raise AttributeError(f"module 'sumrule' has no attribute {name!r}")
    return getattr(importlib.import_module(f"sumrule.{_LATER[name]}"), name)


def __dir__() -> list[str]:
    return sorted([*globals(), *_LATER, "plot"])
