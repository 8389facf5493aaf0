"""``sr.prior``: the model without its observations is inferred as any other, and the outcomes are then drawn.

The rewrites draw forwards only what is sure to integrate to 1, so bounds and factors are always obeyed.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from sumrule.compiler import graph
from sumrule.compiler.graph import Node
from sumrule.errors import InferenceError, ModelError, SumruleError
from sumrule.frontend.python.binding import PythonModel
from sumrule.inference.evidence import log_prior_mass
from sumrule.models import Factor, Model, Tracked, Unknown
from sumrule.models.terms import only_checks
from sumrule.posterior import routes
from sumrule.posterior.cubature import reads
from sumrule.posterior.source import Source
from sumrule.rewrites import Term
from sumrule.workflow import statements
from sumrule.workflow.batches import at_each_draw
from sumrule.workflow.plans import Plan
from sumrule.workflow.roles import sort_terms
from sumrule.workflow.simulated import SimulatedSource
from sumrule.workflow.simulation import Fresh, add_gaps, downstream, redrawn, sampled

_HINT = "Give it a proper prior, wide if need be."


def prior(model: Model, **settings: Any) -> Source:
    roles = sort_terms(model).require_clear("sr.prior")
    factors, observations = statements.factors_among(model, roles.priors), roles.observations
    plan, gone = Plan(statements.variables_of(model)), frozenset[Node]()
    if isinstance(model, PythonModel):
        recording, inferred = model.recording, statements.variables_of(model)
        roots = [x.name for x in sampled(recording) if x.missing is not None or x.variable not in inferred]
        drawn = downstream(recording, roots)
        gone = frozenset(entry.variable for entry in drawn if entry.variable is not None)
        for term in (term for term in factors if term.density.free & gone):
            message = f"{term.name} reads a variable that follows from an outcome, so the prior cannot be drawn."
            raise ModelError(message, term.span, "Express the factor as that variable's own distribution.")
        plan = redrawn(recording, {entry.name: Fresh(entry) for entry in drawn}, [])
        add_gaps(plan, recording)
        observations = [observation for observation in observations if observation.name not in roots]
    statements.add_outcomes(plan, observations, model)
    unknowns = [site for site in model.unknowns if site.variable not in gone]
    _require_proper(unknowns, factors)
    outputs = {site.name for site in plan.outputs}
    tracked = [site for site in model.sites if isinstance(site, Tracked) and site.name not in outputs]
    base = _inferred(model, unknowns, factors, tracked, settings)
    # An argument outside its domain rejects a point, so the outcomes' distributions may bound the prior too.
    likelihood = [Term.of(x.log_density, x.name, x.span) for x in roles.observations]
    checks = [term for term in only_checks(likelihood, gone) if term.density.free]
    if checks and not _all_hold(checks, base):
        base = _inferred(model, unknowns, [*factors, *checks], tracked, settings)
        plan.notes.append("The prior is confined to where the distributions of the outcomes are defined.")
    return SimulatedSource(base, plan, "prior", settings["seed"], model)


def _is_bounded(site: Unknown) -> bool:
    limits = site.constraint.nodes()
    return all(map(math.isfinite, site.constraint.limits())) or (
        len(limits) == 2 and all(limit.free or np.isfinite(limit.value).all() for limit in limits)
    )


def _require_proper(unknowns: Sequence[Unknown], factors: Sequence[Term]) -> None:
    shaped = reads(term.statement.value if term.statement else term.density for term in factors)
    for site in unknowns:
        is_flat = site.distribution is None or not site.distribution.proper
        if is_flat and site.value.size and site.variable not in shaped and not _is_bounded(site):
            raise InferenceError(f"The prior of {site.name} is improper, so it has no draws.", site.span, _HINT)


def _inferred(
    model: Model, unknowns: Sequence[Unknown], terms: Sequence[Term], tracked: Sequence[Tracked], settings: Any
) -> Source:
    factors = [Factor(term.name, term.weighted, term.span) for term in terms]
    alone = Model([*unknowns, *factors, *tracked], model.origin, model.stream, model.name)
    source = routes.run(alone, "auto", True, **settings)
    is_sure = all((site.distribution and site.distribution.proper) or _is_bounded(site) for site in unknowns)
    if not (is_sure or source.diagnostics.ok or source.partial):
        try:
            log_prior_mass(alone)
        except InferenceError as error:
            message = f"The prior cannot be sampled, and may be improper: {error.message.partition('because ')[2]}"
            raise InferenceError(message, error.span, "Give each unknown a proper prior, wide if need be.") from None
    return source


def _all_hold(checks: Sequence[Term], source: Source) -> bool:
    total, given = graph.grand_total(term.density for term in checks), statements.variables_of(source.model)
    rows = {x: source.draws([given[x]])[0].reshape(math.prod(source.shape), *x.shape) for x in total.free}
    try:
        at_each_draw([total], rows, math.prod(source.shape), lambda _: np.random.default_rng(0), list)
    except SumruleError:
        return False
    return True
