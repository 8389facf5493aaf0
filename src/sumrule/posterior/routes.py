"""The methods by name. A new one is a ``PointSource`` in a file of its own, and a row here."""

import contextlib
import importlib
import math
import secrets
from collections.abc import Callable
from typing import Any, NamedTuple

from sumrule.compiler import graph
from sumrule.errors import InferenceError
from sumrule.inference import nuts, planner
from sumrule.inference.proposals import MOST_DENSE
from sumrule.inference.quadrature import Unresolved
from sumrule.limits import require_room_for_fit
from sumrule.models import Model
from sumrule.posterior.computed import ComputedSource
from sumrule.posterior.points import PointSource
from sumrule.posterior.sampled import SampledSource
from sumrule.rewrites import Problem
from sumrule.rewrites.groups import Trial
from sumrule.rewrites.words import listed

NUTS_OPTIONS = ("init", "warmup", "target_accept", "max_depth", "keep_warmup", "threads")
_AFFORDABLE = 1e11  # Instructions of a run that may be repeated.


class Route(NamedTuple):
    """``run`` takes a problem, and by keyword ``chains``, ``draws``, ``seed``, ``progress`` and its own options."""

    run: Callable[..., PointSource]
    options: tuple[str, ...] = ()


def _nuts(problem: Problem, **settings: Any) -> SampledSource:
    return SampledSource(problem, nuts.sample(problem.model, **settings))


def _exact(problem: Problem, chains: int, draws: int, seed: int, **_: Any) -> PointSource:
    planner.require_exact(problem)
    return ComputedSource(problem, [], chains, draws, seed)


def _integrated(problem: Problem, forced: bool, chains: int, draws: int, seed: int, **options: Any) -> PointSource:
    integrals = planner.integrate(problem, options.get("init"), forced, options.get("threads"))
    return ComputedSource(problem, integrals, chains, draws, seed)


def _quadrature(problem: Problem, **settings: Any) -> PointSource:
    try:
        return _integrated(problem, True, **settings)
    except Unresolved as reason:
        names = ", ".join(site.name for site in problem.unknowns)
        raise InferenceError(
            f"Quadrature over {names} cannot serve: {reason.message}.", hint='Use method="nuts".'
        ) from None


def _auto(problem: Problem, **settings: Any) -> PointSource:
    try:
        return _integrated(problem, False, **settings)
    except Unresolved as reason:
        remark = f"Quadrature was not used: {reason.message}."
        if reason.peaks and not settings.get("init"):  # So that R-hat shows it if chains cannot pass between them.
            settings["init"] = [reason.peaks[k % len(reason.peaks)] for k in range(settings["chains"])]
    source = _nuts(problem, **settings)
    if not source.diagnostics.ok and not source.partial and source.chains.modes is None:
        source = _through_funnel(source, **settings)
    source.remarks.insert(0, remark)
    if (modes := source.chains.modes) is None or (not modes.missed and source.diagnostics.ok):
        return source
    from sumrule.posterior.particles import across_modes

    return across_modes(source, settings["progress"], settings.get("threads"))


def _through_funnel(source: SampledSource, **settings: Any) -> SampledSource:
    """If the draws show a funnel, one more run in coordinates that straighten it, which is taken if it passes."""
    from sumrule.inference.funnels import straightened

    model = source.problem.model
    if not settings["recentre"] or (coordinates := straightened(model, source.positions)) is None:
        return source
    names = listed(list(dict.fromkeys(model.coordinate_name(k).partition("[")[0] for k in coordinates.wide)))
    funnel = f"a funnel, in which the spread of {names} follows {model.coordinate_name(coordinates.neck)}"
    if source.chains.gradients * coordinates.density.cost > _AFFORDABLE:
        source.remarks.append(f"The draws show {funnel}. A second run would cost too much.")
        return source
    with contextlib.suppress(InferenceError):
        if (again := _nuts(source.problem, **settings, coordinates=coordinates)).diagnostics.ok:
            again.remarks.append(f"A first run failed in {funnel}. It was run again with the funnel straightened.")
            return again
        if again.partial:
            source.remarks.append(f"The draws show {funnel}. A second run was interrupted.")
            return source
    source.remarks.append(f"The draws show {funnel}. A second run, with the funnel straightened, did not pass either.")
    return source


def _later(method: str, place: str, most: float, *options: str) -> Route:
    """A method for up to ``most`` dimensions, whose function is imported from its ``place`` when it is first used."""

    def run(problem: Problem, **settings: Any) -> PointSource:
        if not (dim := problem.model.dim):
            reason = f"The method '{method}' cannot serve: the model has no continuous unknown."
            raise InferenceError(reason, hint='Use method="auto".')
        if dim > most:
            reason = f"The method '{method}' cannot serve: {dim:,} dimensions are more than {most:,}."
            raise InferenceError(reason, hint='Use method="nuts".')
        module, function = place.split(".")
        source: PointSource = getattr(importlib.import_module(f"sumrule.posterior.{module}"), function)(
            problem, **settings
        )
        return source

    return Route(run, ("init", *options, "threads"))


ROUTES = {
    "auto": Route(_auto, NUTS_OPTIONS),
    "exact": Route(_exact),
    "quadrature": Route(_quadrature, ("init", "threads")),
    "nuts": Route(_nuts, NUTS_OPTIONS),
    "importance": _later("importance", "resampled.importance_sampled", MOST_DENSE, "proposal"),
    "smc": _later("smc", "particles.tempered", MOST_DENSE, "particles"),
    "metropolis": _later("metropolis", "walked.walked", MOST_DENSE, "warmup", "proposal_scale", "keep_warmup"),
    "laplace": _later("laplace", "approximate.laplace", 10 * MOST_DENSE, "correct"),
    "advi": _later("advi", "approximate.advi", math.inf, "full_rank", "correct"),
    "pathfinder": _later("pathfinder", "approximate.pathfinder", math.inf, "paths", "correct"),
}


def run(model: Model, method: str, rewrite: bool, seed: int | None, **settings: Any) -> PointSource:
    settings["seed"] = secrets.randbits(63) if seed is None else seed
    if ROUTES[method].options is NUTS_OPTIONS:
        settings |= {"recentre": rewrite, "remedies": method == "auto"}
    rewrite = rewrite and settings.get("proposal") != "prior"  # What a rewrite leaves has no prior of its own.
    failures: list[Trial] = []
    while True:
        problem = planner.plan(model, method, rewrite, failures)
        require_room_for_fit(problem.model.dim, settings)
        init = {"init": planner.remaining_init(problem, settings["init"])} if "init" in settings else {}
        source = ROUTES[method].run(problem, **settings | init)
        if source.partial or (failure := planner.too_coarse(problem, source.values)) is None:
            source.remarks += ["It was fitted again, as quadrature per group was too coarse at first."] * bool(failures)
            return source
        failures.append(failure)


def requested(model: Model, method: str, rewrite: bool, seed: int | None, **settings: Any) -> PointSource:
    """A fit that remembers what was asked of it, for later fits to follow."""
    with graph.at(graph.current_span()):  # Otherwise each new node searches the stack for the caller.
        source = run(model, method, rewrite, seed, **settings)
    source.request = {"method": method, "rewrite": rewrite} | {k: x for k, x in settings.items() if k != "init"}
    return source
