"""Initial value problems: chooses the steps, and reads off the states at the times that are asked for."""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

from sumrule.compiler import graph, ops
from sumrule.compiler.graph import Node
from sumrule.compiler.math.elementary import exp, log, sin
from sumrule.compiler.ops import FLOAT, stop_gradient, where
from sumrule.compiler.solvers.closures import enclosed, jacobian, traced
from sumrule.compiler.solvers.loops import iterate, or_reject
from sumrule.compiler.solvers.steppers import DORMAND_PRINCE, RADAU, Method, Slope, on_curve

MOST_STEPS = 10**6
_SAFETY, _LEAST_GROWTH, _MOST_GROWTH = 0.9, 0.2, 8.0


class _Problem(NamedTuple):
    f: Slope
    method: Method
    relative: Any
    absolute: Any
    most_steps: Any

    def norm(self, y: Node, change: Node, other: Node) -> Node:
        scale = self.absolute + self.relative * ops.maximum(abs(y), abs(other))
        return graph.largest(stop_gradient(abs(change) / scale))


def solve_ode(
    f: Callable[[Node, Node], Any],
    y0: Node,
    t0: Node,
    times: Node,
    stiff: bool = False,
    relative: Any = 1e-6,
    absolute: Any = 1e-6,
    most_steps: Any = MOST_STEPS,
) -> Node:
    """The vector y at each of the times, a row each, where dy/dt = f(t, y) and y(t0) = y0.

    ``f`` must return the shape of ``y0``. A point is rejected if ``most_steps`` do not lead to the next time.
    """
    y0, t0, times = (graph.cast(x, FLOAT) for x in (y0, t0, times))
    for tolerance in map(graph.as_node, (relative, absolute, most_steps)):
        y0 = or_reject(y0, tolerance > 0, "An ODE needs positive tolerances and steps, not {0}.", tolerance)
    y0 = or_reject(y0, ops.is_finite(y0), "An ODE needs a finite initial state, but it holds {0}.", y0)
    before = graph.section(graph.concatenate([graph.expand_dims(t0, 0), times]), 0, times.shape[0])
    in_order = ops.is_finite(times - before) & (times >= before)
    times = or_reject(times, in_order, "An ODE needs finite times in order, but {0} follows {1}.", times, before)
    if 0 in (*times.shape, *y0.shape):
        return graph.broadcast_to(0.0, (*times.shape, *y0.shape))
    if stiff:  # The estimate is of order 3 and the method of order 5, so it asks for far too much at tight tolerances.
        looser = ops.maximum(0.1 * graph.as_node(relative) ** (-1 / 3), 1.0)
        relative, absolute = relative * looser, absolute * looser
    problem = _Problem(traced(f, t0, y0), RADAU if stiff else DORMAND_PRINCE, relative, absolute, most_steps)
    return enclosed("ode", functools.partial(_path, problem), y0, t0, times)


def _path(problem: _Problem, y0: Node, t0: Node, times: Node) -> Any:
    (count,), slope = times.shape, problem.f(t0, y0)
    last = graph.gather(times, [count - 1])
    size, speed = problem.norm(y0, y0, y0), problem.norm(y0, slope, y0)
    first_step = 0.01 * ops.minimum(ops.maximum(size, 1.0) / speed, stop_gradient(last - t0))
    # The time, state and slope; the next step to try; the fastest mode; and the last step's width and curve.
    firsts = [t0, y0, slope, first_step, _any_direction(y0), graph.constant(0.0), graph.constant(1.0), slope]
    firsts += [graph.broadcast_to(0.0, y0.shape)] * problem.method.bends
    carries, row = [graph.variable("carry", x.shape) for x in firsts], graph.step_variable(count)
    time = graph.gather(times, [row])
    nexts = _advanced(problem, carries, time, last if problem.method.bends else time)
    histories = graph.scan(count, row, carries, firsts, nexts)
    t, y, _, _, _, _, width, *curve = (graph.section(history, 1, count) for history in histories)
    return on_curve(y, curve, graph.expand_dims((t - times) / width, 1))


def _any_direction(like: Node) -> Any:
    return sin(graph.iota(like.shape[0]) + 1.0)


def _fastest_mode(f: Slope, t: Node, y: Node, mode: Node) -> tuple[Any, Any]:
    """One turn of the power method on the Jacobian: a direction and its rate. Two turns serve a complex pair too.

    The control of errors can hold the states steady at an unstable step size, but their derivatives would explode.
    """
    image = graph.reshape(jacobian(lambda x: graph.total(mode * f(t, x), keepdims=True), y), y.shape)
    rate = graph.largest(abs(image))
    is_usable = (rate > 0.0) & ops.is_finite(rate)
    return where(is_usable, image / rate + 1e-12 * _any_direction(y), _any_direction(y)), where(is_usable, rate, 0.0)


def _advanced(problem: _Problem, state: list[Node], time: Node, limit: Node) -> list[Node]:
    """The state after the first step that reaches ``time``. No step passes ``limit``."""

    def attempt(
        tries: Node, t: Node, y: Node, slope: Node, h: Node, mode: Node, rate: Node, *_: Node
    ) -> tuple[Any, ...]:
        lands = t + 1.01 * h >= limit
        width = where(lands, limit - t, h)
        step = problem.method.step(problem.f, functools.partial(problem.norm, y), t, y, slope, width)
        is_good = (step.error <= 1.0) & graph.all_of(ops.is_finite(step.y))
        growth = _SAFETY * exp(log(step.error) * (-1.0 / problem.method.error_order))
        growth = where(
            growth > _LEAST_GROWTH, ops.minimum(growth, where(is_good, _MOST_GROWTH, _SAFETY)), _LEAST_GROWTH
        )
        following = stop_gradient(width) * growth
        following = where(is_good & lands, ops.maximum(following, h), following)
        if problem.method.reach < math.inf:
            mode, rate, earlier_rate = *_fastest_mode(problem.f, t, y, mode), rate
            following = ops.minimum(following, problem.method.reach / ops.sqrt(rate * earlier_rate))
        t = where(is_good, where(lands, limit, t + h), t)
        goes_on = (t < time) & (tries < problem.most_steps) & (t + following > t)
        y, slope = where(is_good, step.y, y), where(is_good, step.slope, slope)
        return goes_on, tries + 1, t, y, slope, following, mode, rate, width, *step.curve

    _, t, *rest = iterate(attempt, state[0] < time, 1, *state)
    hint = "If the solution does not blow up there, allow more steps or use a stiff solver."
    return [
        or_reject(t, t >= time, "The ODE solver stalled at time {0}, on its way to {1}.", t, time, hint=hint),
        *rest,
    ]
