"""Bayesian inference, compiled."""

from sumrule.api import infer as infer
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
