"""The routes without a Markov chain: exact and quadrature. Their draws are independent, and most answers need none."""

import contextlib
import functools
import math
from collections.abc import Sequence

import numpy as np

from sumrule.compiler import graph, ops
from sumrule.compiler.graph import Array, Node
from sumrule.compiler.graph.cost import operations
from sumrule.diagnostics import Diagnostics, moments
from sumrule.distributions import Distribution
from sumrule.errors import ModelError, SumruleError
from sumrule.inference.quadrature import Curve, Integral, scan
from sumrule.posterior.cubature import MOST_VALUES, Cubature, Cubatures, reads
from sumrule.posterior.estimate import Estimate
from sumrule.posterior.events import probability
from sumrule.posterior.integrated import Complete, Computed, Coordinates, Listed, Mixed, Moments, settled_moments
from sumrule.posterior.laws import Law
from sumrule.posterior.points import PointSource, counted
from sumrule.posterior.sparklines import histograms
from sumrule.posterior.variables import Variable
from sumrule.rewrites import Problem

_QUANTILES = {"q5": 0.05, "median": 0.5, "q95": 0.95}
_SUMMARY_VALUES = 2**14  # Points times elements, above which a summary takes a mixture's quantiles from the draws.
_SUMMARY_OPERATIONS = 3 * 10**7  # Above this it takes the moments from them too.
_TABLES = 1e-4  # The error in a tabulated distribution function.
_SMOOTH = 3e-3  # A rule's error, in standard deviations, below which it is better than the draws.


class ComputedSource(PointSource):
    """``integrals`` cover the independent components of what remains; on the exact route there are none."""

    def __init__(self, problem: Problem, integrals: Sequence[Integral], chains: int, draws: int, seed: int) -> None:
        super().__init__(problem, np.empty((chains, draws, problem.model.dim)), seed)
        self.integrals, self.cubatures = integrals, Cubatures(problem, integrals)
        self.method = "quadrature" if integrals or not all(step.exact for step in problem.removals) else "exact"
        self._laws: dict[str, Law] = {}
        self._tables: dict[tuple[Variable, int], dict[str, Array]] = {}
        rng = np.random.Generator(np.random.SFC64(seed))
        for integral in integrals:
            points = integral.draws(chains * draws, rng).reshape(chains, draws, -1)
            for name, part in integral.model.coordinates.items():
                self.positions[..., problem.model.coordinates[name]] = points[..., part]
        if not integrals and not math.isfinite(self.log_integral().value):
            raise problem.model.explain_failure([])

    @property
    def diagnostics(self) -> Diagnostics:
        return Diagnostics()  # Quadrature that fails its checks gives no result.

    def account(self) -> list[str]:
        lines = [f"{self.method.title()}, with {counted(math.prod(self.shape), 'independent draw')}, seed {self.seed}."]
        for integral in self.integrals:
            lattice, names = integral.lattice, ", ".join(integral.model.variables)
            lines.append(
                f"Quadrature over {names} took {counted(len(lattice.keys), 'node')} around "
                f"{counted(len(lattice.modes), 'mode')}. Its relative error is under {lattice.error:.0e}."
            )
        return lines

    def log_integral(self) -> Estimate:
        model, lattices = self.problem.model, [integral.lattice for integral in self.integrals]
        if lattices:
            value = sum(lattice.log_integral for lattice in lattices)
        else:
            value = float(graph.evaluate([model.total], {model.q: []})[0])
        error = sum(lattice.error for lattice in lattices) + sum(step.error for step in self.problem.removals)
        return Estimate(value, error + 1e-15 * abs(value))

    def law(self, name: str) -> Law:
        if name not in self.model.variables:
            return super().law(name)
        if name not in self._laws:
            computed = None
            with np.errstate(all="ignore"), contextlib.suppress(SumruleError):  # A node may be where no draw is.
                computed = self._computed(name)
            self._laws[name] = computed or super().law(name)
        return self._laws[name]

    def _given_nodes(self, value: Node) -> tuple[Distribution | None, list[Node]]:
        """Its distribution, if it was removed, and its mean and variance at a node."""
        family = self.cubatures.marginal(value)
        return family, _moments_of(family, value) if family else [value, graph.constant(0.0)]

    def _is_costly(self, name: str) -> bool:
        if name not in self.model.variables:
            return False
        nodes = self._given_nodes(self.model.variables[name].value)[1]
        rule = self.cubatures.over(reads(nodes))
        return rule is not None and len(rule.weights) * operations(nodes) > _SUMMARY_OPERATIONS

    def _computed(self, name: str) -> Law | None:
        value, drawn = self.model.variables[name].value, functools.partial(super().law, name)
        family, nodes = self._given_nodes(value)
        needed = reads(family.nodes() if family else [value])
        rule = self.cubatures.over(needed) if value.size and nodes else None
        if rule is None or len(rule.weights) * value.size > 8 * MOST_VALUES:
            return None

        def given(rule: Cubature) -> Moments:
            means, variances = (x.reshape(len(x), -1).astype(float) for x in rule.at(nodes))
            return means, variances

        def found() -> Moments:
            with np.errstate(all="ignore"), contextlib.suppress(SumruleError):
                return settled_moments(functools.partial(self.cubatures.over, needed), given)
            return drawn().mean(), drawn().sd()

        if family:
            is_whole = not family.event_shape and len(rule.weights) * value.size <= MOST_VALUES
            return Mixed(family, value, rule, found, drawn) if is_whole else Computed(value.size, found, drawn)
        if rule.is_sum:
            listed = rule.at([value])[0].reshape(-1, value.size)
            return None if np.isnan(listed).any() else Listed(listed, rule.weights, found, drawn)
        for integral in self.integrals:
            if any(site.variable is value and site.name == name for site in integral.model.unknowns):
                model = integral.model
                own = sorted(range(model.dim)[model.coordinates[name]], key=lambda k: scan.element_position(model, k))
                if len(ranges := [x for k in own if (x := scan.element_range(model, k))]) == value.size:
                    return Coordinates([functools.partial(Curve.of, integral, k) for k in own], ranges, found, drawn)
                return Computed(value.size, found, drawn)
        values = given(rule)[0]
        mean, error = rule.mean(values)
        is_smooth = (error <= _SMOOTH * np.sqrt(rule.weights @ np.square(values - mean)) + 1e-12 * np.abs(mean)).all()
        return Computed(value.size, found, drawn) if is_smooth and value.type is ops.FLOAT else None

    def tables(self, names: Sequence[str], first: int | None = None) -> list[dict[str, Array]]:
        """R-hat and effective sizes say nothing of independent draws, and a computed mean has no standard error."""
        keys = [(variable, len(range(variable.size)[:first])) for variable in map(self.variable, names)]
        self._tables |= {key: self._table(key[0].name, key[1]) for key in keys if key not in self._tables}
        return [dict(self._tables[key]) for key in keys]

    def _table(self, name: str, first: int) -> dict[str, Array]:
        size = self.variable(name).size
        shown = np.arange(size)[:first]
        law = super().law(name) if self._is_costly(name) else self.law(name).take(shown)
        nothing = np.full(len(shown), np.nan)
        table = dict.fromkeys(("mean", "sd", *_QUANTILES, "mcse_mean", "mcse_sd"), nothing)
        if isinstance(law, Complete) and not (isinstance(law, Mixed) and law.points * len(shown) > _SUMMARY_VALUES):
            table |= zip(_QUANTILES, law.quantile(np.array(list(_QUANTILES.values()))), strict=True)
            table["histogram"] = histograms(self.variable(name), law, table, len(shown))
        else:
            table |= moments([self.draws([name])[0].reshape(*self.shape, size)[..., :first]])[0]._asdict()
        if isinstance(law, Computed):
            table |= {"mean": law.mean(), "sd": law.sd(), "mcse_mean": nothing, "mcse_sd": nothing}
        return table | dict.fromkeys(("r_hat", "ess_bulk", "ess_tail"), nothing)

    def expectation(self, node: Node, drawn: Estimate) -> Estimate:
        found = None
        with np.errstate(all="ignore"), contextlib.suppress(SumruleError):
            found = self._of_event(node) or self._by_rule(node)
        if found is None:
            return drawn
        value, error = (np.reshape(x, np.shape(drawn.value)) for x in (found.value, found.error))
        # A rule can step over a narrow event, which the draws may reveal.
        is_better = (error < drawn.error) & (np.abs(value - drawn.value) < 8 * drawn.error + 0.1 * np.abs(value))
        return Estimate(np.where(is_better, value, drawn.value), np.where(is_better, error, drawn.error))

    def _of_event(self, node: Node) -> Estimate | None:
        names = [name for name, site in self.model.variables.items() if {site.value} == node.free] if node.free else []
        law = self.law(names[0]) if names else None
        value = probability(node, law) if isinstance(law, Complete) else None
        if value is None:
            return None
        lattices, is_mixture = [x.lattice for x in self.integrals], isinstance(law, Mixed) and law.points > 1
        relative = 10 * sum(x.error for x in lattices) + (1e-6 if lattices or is_mixture else 1e-12)
        # A rough density errs in one place rather than in proportion, and a mixture lacks what lies beyond its nodes.
        absolute = sum(10 * x.error for x in lattices if x.error > x.effort.target) + 1e-16 * value + 1e-300
        absolute += is_mixture * (1e-30 + sum(math.exp(-x.effort.depth) for x in lattices))
        absolute += sum(step.error + _TABLES for step in self.problem.removals if not step.exact)
        return Estimate(value, relative * min(value, 1 - value) + absolute)

    def _by_rule(self, node: Node) -> Estimate | None:
        rule = self.cubatures.over(node.free)
        if rule is None or len(rule.weights) * node.size > 8 * MOST_VALUES:
            return None
        values = rule.at([node])[0].reshape(len(rule.weights), -1).astype(float)
        mean, error = rule.mean(values)
        return Estimate(mean, error if rule.is_sum else np.where(np.ptp(values, axis=0) > 0, error, np.inf))


def _moments_of(family: Distribution, variable: Node) -> list[Node]:
    try:
        return [graph.broadcast_to(x, variable.shape) for x in (family.expectation(), family.variance())]
    except ModelError:
        return []
