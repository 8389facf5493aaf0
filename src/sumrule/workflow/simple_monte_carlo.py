"""Simple Monte Carlo: draws of the prior, weighted by the likelihood."""

import numpy as np

from sumrule.compiler import native
from sumrule.compiler.graph import Array
from sumrule.errors import InferenceError, SumruleError
from sumrule.inference.batches import BatchDensity
from sumrule.models import Model
from sumrule.workflow.prior import prior
from sumrule.workflow.simulated import SimulatedSource


def _refusal(reason: str) -> InferenceError:
    return InferenceError(f"The prior cannot be the proposal. {reason}", hint="Leave out proposal=, and one is fitted.")


def prior_points(model: Model, count: int, seed: int, threads: int | None) -> tuple[Array, Array]:
    """Points on the unconstrained scale, and the log ratio of the model's density to the prior's at each."""
    if any(site.value.free for site in model.observed):
        raise _refusal("Some outcomes are missing, and have no prior apart from the likelihood.")
    try:
        source = prior(model, chains=1, draws=count, seed=seed, progress=False)
    except SumruleError as error:
        raise _refusal(error.message) from None
    assert isinstance(source, SimulatedSource)
    if source.method not in ("exact", "quadrature"):
        raise _refusal("Its draws are not independent.")
    sites = [site for site in model.unknowns if site.name in model.coordinates]
    rows = {site.variable: source.draws([site.name])[0][0] for site in sites}
    points = np.empty((count, model.dim))
    with np.errstate(all="ignore"):
        free = native.evaluate_rows([site.constraint.unconstrain(site.variable) for site in sites], rows)
        for site, numbers in zip(sites, free, strict=True):
            points[:, model.slots(site.name).ravel()] = numbers.reshape(count, -1)
        joint, alone = (BatchDensity(x, count, threads)(points) for x in (model, source.base.model))
        return points, joint - alone + source.base.log_integral().value
