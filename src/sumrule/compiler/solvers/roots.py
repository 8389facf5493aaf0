"""Systems of nonlinear equations, by Powell's dogleg: Newton's method inside a region of trust."""

import math
from collections.abc import Callable
from typing import Any

from sumrule.compiler import graph, linalg, ops
from sumrule.compiler.graph import Node
from sumrule.compiler.ops import sqrt, stop_gradient, where
from sumrule.compiler.solvers.closures import jacobian, traced
from sumrule.compiler.solvers.loops import iterate, or_reject

_SETTLED = 1e-11  # A step this small, in proportion, ends the search.


def _length(x: Node) -> Any:
    return sqrt(graph.total(x * x))


def _newton_step(slopes: Node, miss: Node) -> Any:
    """NaN where the slopes are singular, which must not reject the point."""
    is_regular = ops.is_finite(linalg.log_determinant(slopes)[1])
    return where(is_regular, linalg.solve(where(is_regular, slopes, graph.eye(miss.shape[0])), miss), math.nan)


def _dogleg(slopes: Node, miss: Node, radius: Node) -> Any:
    """The step to subtract: down the gradient of the squared miss, and then towards Newton's point, up to the edge."""
    newton, uphill = _newton_step(slopes, miss), miss @ slopes
    cauchy = uphill * ops.square(_length(uphill) / _length(slopes @ uphill))
    onward = (newton - cauchy) / _length(newton - cauchy)
    along = graph.total(cauchy * onward)
    bent = cauchy + onward * (sqrt(along * along + radius * radius - graph.total(cauchy * cauchy)) - along)
    straight = cauchy * ops.minimum(radius / _length(cauchy), 1.0)
    can_bend = (_length(cauchy) < radius) & ops.is_finite(_length(newton))
    return where(_length(newton) <= radius, newton, where(can_bend, bent, straight))


def find_root(function: Callable[[Node], Any], guess: Node, tolerance: Any = 1e-6, most_steps: Any = 200) -> Node:
    """A vector at which ``function``, which keeps its shape, is 0; a rejection if its length stays above ``tolerance``.

    The search carries no gradient. One more Newton step from its end has that of the implicit function.
    """
    f, guess = traced(function, guess), stop_gradient(guess)

    def attempt(x: Node, miss: Node, radius: Node, turns: Node) -> tuple[Any, ...]:
        slopes = jacobian(f, x)
        step = _dogleg(slopes, miss, radius)
        trial, before = stop_gradient(f(x - step)), graph.total(miss * miss)
        kept = (before - graph.total(trial * trial)) / (before - ops.square(_length(miss - slopes @ step)))
        radius = where(kept > 0.75, ops.maximum(radius, 2.0 * _length(step)), radius)
        radius = where(kept > 0.1, radius, 0.5 * _length(step))
        is_better = graph.total(trial * trial) < before
        goes_on = graph.any_of(abs(step) > _SETTLED * abs(x)) & (turns < most_steps)
        return goes_on, where(is_better, x - step, x), where(is_better, trial, miss), radius, turns + 1

    radius = 100.0 * ops.maximum(_length(guess), 1.0)
    root, miss, _, _ = iterate(attempt, True, guess, stop_gradient(f(guess)), radius, 1)
    message = "The algebraic solver found no root: the equations still miss by {0}."
    root = or_reject(root, _length(miss) <= tolerance, message, _length(miss), hint="Try a guess nearer to the root.")
    step = _newton_step(jacobian(f, root), f(root))
    return graph.as_node(root - where(ops.is_finite(step), step - stop_gradient(step), 0.0))
