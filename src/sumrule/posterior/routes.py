"""The methods by name. A new one is a ``PointSource`` in a file of its own, and a row here."""

import secrets
from collections.abc import Callable
from typing import Any, NamedTuple

from sumrule.inference import nuts, planner
from sumrule.models import Model
from sumrule.posterior.computed import ComputedSource
from sumrule.posterior.sampled import SampledSource
from sumrule.posterior.source import Source
from sumrule.rewrites import Problem

NUTS_OPTIONS = ("init", "warmup", "target_accept", "max_depth", "keep_warmup", "threads")


class Route(NamedTuple):
    """``run`` takes a problem, and by keyword ``chains``, ``draws``, ``seed``, ``progress`` and its own options."""

    run: Callable[..., Source]
    options: tuple[str, ...] = ()


def _nuts(problem: Problem, **settings: Any) -> Source:
    return SampledSource(problem, nuts.sample(problem.model, **settings))


def _exact(problem: Problem, chains: int, draws: int, seed: int, **_: Any) -> Source:
    planner.require_exact(problem)
    return ComputedSource.run(problem, chains, draws, seed)


def _auto(problem: Problem, **settings: Any) -> Source:
    return (_exact if planner.is_exact(problem) else _nuts)(problem, **settings)


ROUTES = {
    "auto": Route(_auto, NUTS_OPTIONS),
    "exact": Route(_exact),
    "nuts": Route(_nuts, NUTS_OPTIONS),
}


def run(model: Model, method: str, rewrite: bool, seed: int | None, **settings: Any) -> Source:
    problem = planner.plan(model, method, rewrite)
    if ROUTES[method].options is NUTS_OPTIONS:
        settings |= {"recentre": rewrite, "remedies": method == "auto"}
    if "init" in settings:
        settings["init"] = planner.remaining_init(problem, settings["init"])
    return ROUTES[method].run(problem, seed=secrets.randbits(63) if seed is None else seed, **settings)
