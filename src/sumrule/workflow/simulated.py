"""A fit with more variables, which a plan draws at each of its draws."""

import math
import secrets
from collections.abc import Mapping, Sequence, Set
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from sumrule.compiler import graph, native
from sumrule.compiler.graph import Array, Node
from sumrule.diagnostics import Diagnostics
from sumrule.errors import DataError, InferenceError
from sumrule.models import Model
from sumrule.posterior.cubature import MOST_VALUES, Cubature, expanded, reads
from sumrule.posterior.estimate import Estimate
from sumrule.posterior.laws import Law
from sumrule.posterior.source import Source
from sumrule.workflow.batches import Blocks
from sumrule.workflow.exact import rule_for
from sumrule.workflow.plans import Plan, Step
from sumrule.workflow.predictive import Predictive

Kind = Literal["prediction", "intervention", "prior"]

_TITLES = {"prediction": "Prediction", "intervention": "What if", "prior": "Prior and prior predictive"}
_STREAMS = {"prediction": 2**31 + 8, "intervention": 2**31 + 9, "prior": 2**31 + 10}  # Apart from a fit's own.
_MOST_EXPANDED = 16  # Elements of one variable whose states are listed jointly.


def checked_seed(seed: Any) -> int:
    if seed is not None and (isinstance(seed, bool) or not isinstance(seed, int | np.integer) or seed < 0):
        raise DataError(f"seed must be an integer of at least 0, but is {seed!r:.60}.")
    return secrets.randbits(63) if seed is None else int(seed)


class SimulatedSource(Source):
    """The plan's outputs, and the other variables of ``base``. ``subject`` is the model that the user wrote.

    ``fixed`` holds the values that an intervention set, for later predictions to heed.
    """

    def __init__(
        self, base: Source, plan: Plan, kind: Kind, seed: int | None, subject: Model, fixed: Mapping[str, Any] = {}
    ) -> None:
        self.base, self.plan, self.kind, self.subject, self.fixed = base, plan, kind, subject, fixed
        self.seed, self.method, self.partial = checked_seed(seed), base.method, base.partial
        self._depth: int = base._depth + 1 if isinstance(base, SimulatedSource) else 0
        self._outputs = {site.name: site for site in plan.outputs}
        sites = base.model.variables | self._outputs
        order = {site.name: position for position, site in enumerate(subject.sites)}
        names = sorted(sites, key=lambda name: order.get(name, len(order)))
        super().__init__(Model([sites[name] for name in names], subject.origin, name=subject.name))
        # What was derived from the fit would be stale once its variables are replaced.
        if not self._outputs.keys() & set(base.names):
            self._variables = {name: base.variable(name) for name in base.names if name not in sites}
            self.names += self._variables
        self._makers = {variable: step for step in plan.steps for variable in step.variables}
        self._values: dict[Node, Array] = {}
        self._blocks: dict[int, Blocks] = {}
        self._laws: dict[str, Predictive] = {}

    @property
    def diagnostics(self) -> Diagnostics:
        return self.base.diagnostics

    @property
    def shape(self) -> tuple[int, int]:
        return self.base.shape

    @property
    def stats(self) -> Mapping[str, Array]:
        return self.base.stats

    def explain(self) -> str:
        title, *details = self.base.explain().split("\n")
        return "\n".join([f"{_TITLES[self.kind]}, seed {self.seed}. {title}", *details, *self.plan.notes])

    def log_evidence(self) -> Estimate:
        raise InferenceError(f"The {self.kind} has no evidence of its own.", hint="Ask the result of sr.infer.")

    def rng(self, step: Step | None, block: int = 0) -> "np.random.Generator":
        key = [_STREAMS[self.kind], self._depth, 0 if step is None else 1 + self.plan.steps.index(step), block]
        return np.random.Generator(np.random.SFC64(np.random.SeedSequence(self.seed, spawn_key=key)))

    def blocks(self, node: Node) -> Blocks:
        """Arrays with the same number of rows share their blocks, and so the draws in them."""
        length: Any = node.shape[0] if node.shape else 1
        if length not in self._blocks:
            arrays = [*self._makers, *(site.value for site in self.plan.outputs)]
            self._blocks[length] = Blocks(
                self, length, max([0, *(x.size // length for x in arrays if length and x.shape[:1] == (length,))])
            )
        return self._blocks[length]

    def values(self, variable: Node) -> Array:
        """All the draws of one of the plan's variables, with chains and draws on one first axis."""
        count, step = math.prod(self.shape), self._makers.get(variable)
        if variable in self.plan.given:
            return self.base.draws([self.plan.given[variable]])[0].reshape(count, *variable.shape)
        if step is None:
            assert variable.attr.name == "stream"
            return np.zeros(count)
        if variable not in self._values and variable in (blocks := self.blocks(variable)).parts:
            self._values[variable] = blocks.whole(blocks.parts[variable])
        elif variable not in self._values:
            read = sorted(reads(step.draws) | {self.plan.stream}, key=lambda node: node.serial)
            rows, rng = {x: self.values(x) for x in read}, self.rng(step)
            found = step.sampler(rows, rng) if step.sampler else native.evaluate_rows(step.draws, rows, rng)
            self._values |= zip(step.variables, found, strict=True)
        return self._values[variable]

    def _draw(self, names: Sequence[str]) -> Mapping[str, Array]:
        kept = [name for name in names if name not in self._outputs]
        found = dict(zip(kept, self.base.draws(kept), strict=True))
        for name in (name for name in names if name in self._outputs):
            blocks = self.blocks(node := self._outputs[name].value)
            values = self.values(node) if node in self._makers else blocks.whole(blocks.cut(node))
            found[name] = values.reshape(*self.shape, *node.shape)
        return found

    def law(self, name: str) -> Law:
        if name in self._outputs:
            return self._predictive(name)
        return self.base.law(name) if name in self.model.variables else super().law(name)

    def _predictive(self, name: str) -> Predictive:
        if name not in self._laws:
            self.require_draws()
            site, limits = self._outputs[name], self.variable(name).limits
            self._laws[name] = Predictive(site, self.blocks(site.value), limits, self.plan.supplied.get(name))
        return self._laws[name]

    def drawn_law(self, name: str, count: int) -> Law:
        if name in self._outputs:
            return self._predictive(name).take(np.arange(count)).empirical()
        return super().drawn_law(name, count)

    def tables(self, names: Sequence[str], first: int | None = None) -> list[dict[str, Array]]:
        return [self._table(name, first) for name in names]

    def _table(self, name: str, first: int | None) -> dict[str, Array]:
        if name in self._outputs:
            return self._predictive(name).take(np.arange(self.variable(name).size)[:first]).table()
        return self.base.tables([name], first)[0] if name in self.model.variables else super().tables([name], first)[0]

    def rule(self, variables: Set[Node]) -> Cubature | None:
        """The fit's own rule, extended by each step that is needed, if those are single numbers or few states."""
        needed, steps = set(variables), []
        for step in reversed(self.plan.steps):
            if needed.intersection(step.variables):
                family, variable = step.family, step.variables[0]
                if not family or family.event_shape or variable in reads(family.nodes()):
                    return None
                if variable.size > (_MOST_EXPANDED if family.discrete else 1):
                    return None
                steps.append((variable, family))
                needed = (needed - {variable}) | reads(family.nodes())
        named = {x: self.base.model.variables[self.plan.given[x]].value for x in needed if x in self.plan.given}
        rule = rule_for(self.base, (needed - named.keys()) | reads(named.values()))
        if rule is None:
            return None
        rule = replace(rule, rows={**rule.rows, **dict(zip(named, rule.at(list(named.values())), strict=True))})
        for variable, family in reversed(steps):
            rule = rule and _with_elements(rule, variable, family)
        return rule

    def expectation(self, node: Node, drawn: Estimate) -> Estimate:
        if not node.free & self._makers.keys() and not isinstance(self.base, SimulatedSource):
            named = {x: self.base.model.variables[name].value for x, name in self.plan.given.items() if x in node.free}
            return self.base.expectation(graph.substitute([node], named)[0], drawn)
        rule = self.rule(node.free)
        if rule is None or len(rule.weights) * node.size > MOST_VALUES:
            return drawn
        values = rule.at([node])[0].reshape(len(rule.weights), -1).astype(float)
        mean, error = (np.reshape(x, np.shape(drawn.value)) for x in rule.mean(values))
        is_better = rule.is_sum | ((error < drawn.error / 8) & (np.abs(mean - drawn.value) < 5 * drawn.error))
        return Estimate(np.where(is_better, mean, drawn.value), np.where(is_better, error, drawn.error))


def _with_elements(rule: Cubature, variable: Node, family: Any) -> Cubature | None:
    shape: Any = variable.shape
    elements = [graph.variable("element", (), variable.type) for _ in range(variable.size)]
    for element, index in zip(elements, np.ndindex(shape), strict=True):
        if (longer := expanded(rule, element, family.take(shape, index))) is None:
            return None
        rule = longer
    values = np.array([rule.rows[element] for element in elements]).T.reshape(len(rule.weights), *shape)
    return replace(rule, rows={**rule.rows, variable: values})


def context(source: Source) -> tuple[Source, Model, Mapping[str, Any]]:
    """What a further question starts from: the draws, less any prediction; the user's model; and what ``do`` fixed."""
    if not isinstance(source, SimulatedSource):
        _ = source.model.sites  # A fit that was loaded without its model refuses here.
        return source, source.model, {}
    return source.base if source.kind == "prediction" else source, source.subject, source.fixed
