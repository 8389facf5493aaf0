"""``solve_ode``: differential equations in a Python model."""

from collections.abc import Callable
from typing import Any

from sumrule.compiler import graph
from sumrule.compiler.graph import Node
from sumrule.distributions.parameters import to_node
from sumrule.errors import ModelError
from sumrule.frontend.python.recording import active_recording
from sumrule.frontend.python.tracer import Traced


def solve_ode(
    f: Callable[..., Any],
    y0: Any,
    times: Any,
    args: tuple[Any, ...] = (),
    *,
    t0: Any = 0.0,
    stiff: bool = False,
    rtol: float = 1e-6,
    atol: Any = 1e-8,
    max_steps: int = 100_000,
) -> Any:
    """The state at each of the ``times``, along a first axis, where ``dy/dt = f(t, y, *args)`` and ``y(t0) = y0``.

    The state may have any shape, and anything but the tolerances may be unknown. Say ``stiff=True`` if some rates are
    far faster than the changes of interest. A point is rejected if ``max_steps`` do not lead from one time to the next.

    >>> solve_ode(lambda t, y: -y, 1.0, [0.0, 1.0]).round(4)
    array([1.    , 0.3679])
    """
    from sumrule.compiler import solvers

    start, first, moments = to_node(y0), to_node(t0), to_node(times)
    if first.shape or moments.ndim != 1:
        message = f"solve_ode needs one t0 and a vector of times, but got shapes {first.shape} and {moments.shape}."
        raise ModelError(message, graph.current_span())

    def slope(t: Node, y: Node) -> Node:
        result = to_node(f(Traced(t), Traced(graph.reshape(y, start.shape)), *args))
        if result.shape != start.shape:
            message = f"The state of an ODE has shape {start.shape}, but its function returned shape {result.shape}."
            raise ModelError(message, graph.current_span(), "Return one rate of change for each element of y0.")
        return graph.reshape(result, y.shape)

    floor = graph.reshape(graph.broadcast_to(to_node(atol), start.shape), [-1])
    path = solvers.solve_ode(slope, graph.reshape(start, [-1]), first, moments, stiff, rtol, floor, max_steps)
    path = graph.reshape(path, moments.shape + start.shape)
    return Traced(path) if path.free or active_recording() else path.value
