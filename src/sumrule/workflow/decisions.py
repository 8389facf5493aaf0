"""``decide``: the action of greatest expected utility, and what it would be worth to know everything first."""

import functools
import inspect
import math
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from sumrule.compiler import ops
from sumrule.compiler.graph import Array
from sumrule.diagnostics import Diagnostics
from sumrule.errors import DataError, ModelError
from sumrule.frontend.python.binding import PythonModel
from sumrule.posterior.cubature import Cubature, reads
from sumrule.posterior.estimate import Estimate
from sumrule.posterior.functions import Applied, apply, arguments_of, span_of
from sumrule.posterior.source import Source
from sumrule.workflow.exact import rule_for
from sumrule.workflow.simulated import SimulatedSource
from sumrule.workflow.simulation import Fresh, redrawn, sampled


@dataclass(frozen=True)
class Decision:
    """``value_of_information`` is the most that it is worth to learn all that the utility reads before acting."""

    best: Any
    expected_utility: Mapping[Any, Estimate]
    value_of_information: float

    def __repr__(self) -> str:
        width = max(len(str(action)) for action in self.expected_utility)
        lines = [f"  {action!s:{width}}  {_shown(utility)}" for action, utility in self.expected_utility.items()]
        worth = f"Perfect information is worth {self.value_of_information:.4g}."
        return "\n".join([f"The best action is {self.best}. Expected utilities:", *lines, worth])

    def plot(self, ax: Any = None) -> Any:
        """A Matplotlib figure of the expected utility of each action."""
        from sumrule.report import plot

        return plot.utility(self, ax=ax)


def _shown(utility: Estimate) -> str:
    return f"{utility:.6g}" if utility.error <= 1e-7 * abs(utility.value) else str(utility)


class _States(Source):
    """The points of a rule, in the place of a source's draws."""

    def __init__(self, source: Source, rule: Cubature) -> None:
        super().__init__(source.model)
        self.points = rule

    def _draw(self, names: Sequence[str]) -> Mapping[str, Array]:
        values = self.points.at([self.model.variables[name].value for name in names])
        return {name: x[None] for name, x in zip(names, values, strict=True)}

    @property
    def diagnostics(self) -> Diagnostics:
        return Diagnostics()

    @property
    def shape(self) -> tuple[int, int]:
        return 1, len(self.points.weights)

    def explain(self) -> str:
        return "Every state."


def decide(
    source: Source, actions: Iterable[Any], utility: Callable[..., Any], estimate: Callable[[Applied], Estimate]
) -> Decision:
    listed = _checked(actions, utility)
    functions = [_bound(utility, action) for action in listed]
    names = [variable.name for variable in arguments_of(functions[0], source)]
    states = _states(source, names)
    applied = [apply(function, states or source) for function in functions]
    for action, found in zip(listed, applied, strict=True):
        if found.draws.ndim != 2 or np.isnan(found.draws).any():
            fault = f"an array of shape {found.draws.shape[2:]}" if found.draws.ndim != 2 else "NaN"
            raise ModelError(f"The utility of {action!r} must be a number, but is {fault}.", span_of(utility))
    values = np.array([found.draws for found in applied], float)
    if states:
        means = values[:, 0] @ states.points.weights
        estimates = [Estimate(mean, 1e-15 * abs(mean)) for mean in means.tolist()]
    else:
        estimates = [estimate(found) for found in applied]
    best = int(np.argmax([found.value for found in estimates]))
    regrets = values.max(axis=0) - values[best]
    if states:
        worth = float(regrets[0] @ states.points.weights)
    else:
        nodes = [found.node for found in applied if found.node is not None]
        regret = functools.reduce(ops.maximum, nodes) - nodes[best] if len(nodes) == len(applied) else None
        worth = float(estimate(Applied(regrets, (0, math.inf), regret)).value)
    return Decision(listed[best], dict(zip(listed, estimates, strict=True)), worth)


def _checked(actions: Iterable[Any], utility: Any) -> list[Any]:
    if isinstance(actions, str) or not isinstance(actions, Iterable):
        raise DataError(f"decide needs a list of actions, but got {actions!r:.60}.")
    listed = actions.tolist() if isinstance(actions, np.ndarray) else list(actions)
    if not listed or not all(isinstance(action, Hashable) for action in listed) or len(set(listed)) < len(listed):
        raise DataError("decide needs at least one action, and each once.", hint="Use strings, numbers or tuples.")
    if not callable(utility) or not inspect.signature(utility).parameters:
        hint = "Write one such as lambda action, rate: ..., whose other parameters are named after variables."
        raise ModelError("The utility must be a function whose first parameter is the action.", span_of(utility), hint)
    return listed


def _bound(utility: Callable[..., Any], action: Any) -> Callable[..., Any]:
    function: Any = functools.partial(utility, action)
    if hasattr(utility, "__code__"):
        function.__code__ = utility.__code__  # So that errors point to it.
    return function  # type: ignore[no-any-return]


def _states(source: Source, names: Sequence[str]) -> _States | None:
    """If these variables take finitely many values, whose probabilities the route can give."""
    model = source.model
    if not set(names) <= model.variables.keys():
        return None
    if isinstance(model, PythonModel) and any(model.stream in model.variables[name].value.free for name in names):
        unobserved = [
            x
            for x in sampled(model.recording)
            if x.missing is None and model.stream in model.variables[x.name].value.free
        ]
        plan = redrawn(model.recording, {entry.name: Fresh(entry) for entry in unobserved}, [])
        source = SimulatedSource(source, plan, "prediction", 0, model)
    rule = rule_for(source, reads(source.model.variables[name].value for name in names))
    return _States(source, rule) if rule and rule.is_sum else None
