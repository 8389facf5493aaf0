"""The built-ins that call a function of the user's: solvers, integrals, sums and maps."""

import math
from collections.abc import Callable
from typing import Any

from sumrule.compiler import graph, ops, solvers
from sumrule.compiler.graph import Node
from sumrule.compiler.solvers.ode import MOST_STEPS
from sumrule.frontend.stan.library.checks import filled, insist, same, sized
from sumrule.frontend.stan.library.registry import Call, builtin, first_leaf

Function = Callable[..., Any]

# Stan holds the sensitivities to the tolerances too, which makes its states far more accurate than it was asked for.
# Programs have been tuned to that, and this share of the tolerances gives about the same.
_RUNGE_KUTTA_SHARE = 0.02


def _with_tol(names: str) -> str:
    return " ".join(f"{name} {name}_tol" for name in names.split())


def _split_controls(call: Call, rest: tuple[Any, ...]) -> tuple[tuple[Any, ...], tuple[Any, ...]]:
    """The three controls of a ``_tol`` form, and the arguments that are passed on."""
    count = 3 * call.name.endswith("_tol")
    return rest[:count], rest[count:]


def _like(call: Call, x: Node, result: Node) -> Node:
    """What the user's function returned, which must be as long as its argument."""
    checked = same(call, x.shape[0], result.shape[0], what="sizes of its vector and of the function's result")
    return graph.section(sized(result, checked), 0, x.shape[0])


# Differential equations


def _ode(call: Call, f: Function, y0: Node, t0: Node, times: Node, controls: tuple[Any, ...], args: Any) -> Node:
    times = filled(call, times)
    first = graph.gather(times, [0])
    t0 = insist(call, t0, t0 < first, "the initial time {0} to precede the first time {1}", t0, first, fatal=False)
    tolerance = 1e-6 if "rk" in call.name else 1e-10
    stiff = "bdf" in call.name or "adjoint" in call.name
    relative, absolute, most_steps = controls or (tolerance, tolerance, MOST_STEPS)
    share = _RUNGE_KUTTA_SHARE if "rk" in call.name else 1.0
    controls = (share * relative, share * absolute, most_steps)
    return solvers.solve_ode(lambda t, y: _like(call, y, f(t, y, *args)), filled(call, y0), t0, times, stiff, *controls)


@builtin(_with_tol("ode_rk45 ode_ckrk ode_adams ode_bdf"))
def _variadic_ode(call: Call, f: Function, y0: Node, t0: Node, times: Node, *rest: Any) -> Node:
    return _ode(call, f, y0, t0, times, *_split_controls(call, rest))


@builtin("integrate_ode_rk45 integrate_ode_adams integrate_ode_bdf")
def _packed_ode(call: Call, f: Function, y0: Node, t0: Node, times: Node, *rest: Any) -> Node:
    return _ode(call, f, y0, t0, times, rest[3:], rest[:3])


@builtin("ode_adjoint_tol_ctl")
def _adjoint_ode(call: Call, f: Function, y0: Node, t0: Node, times: Node, *rest: Any) -> Node:
    """The gradient comes from the forward steps, so the controls of the backward problem have nothing to control."""
    return _ode(call, f, y0, t0, times, (rest[0], _like(call, y0, rest[1]), rest[6]), rest[11:])


# Algebraic equations


def _root(call: Call, f: Function, guess: Node, controls: tuple[Any, ...], args: Any) -> Node:
    """The first control is a tolerance on the step. The search goes on until steps are far below any in use."""
    return solvers.find_root(lambda x: _like(call, x, f(x, *args)), filled(call, guess), *controls[1:])


@builtin(_with_tol("solve_newton solve_powell"))
def _variadic_root(call: Call, f: Function, guess: Node, *rest: Any) -> Node:
    return _root(call, f, guess, *_split_controls(call, rest))


@builtin("algebra_solver algebra_solver_newton")
def _packed_root(call: Call, f: Function, guess: Node, *rest: Any) -> Node:
    return _root(call, f, guess, rest[3:], rest[:3])


# Integrals


@builtin(_with_tol("integrate_1d_double_exponential integrate_1d_gauss_kronrod"))
def _variadic_integral(call: Call, f: Function, lower: Node, upper: Node, *rest: Any) -> Node:
    controls, args = _split_controls(call, rest)
    if "kronrod" not in call.name:
        return solvers.integrate(lambda x, gap: f(x, gap, *args), lower, upper, *controls)
    return solvers.integrate(lambda x, gap: f(x, graph.constant(math.nan), *args), lower, upper, *controls[:2])


@builtin("integrate_1d")
def _packed_integral(call: Call, f: Function, lower: Node, upper: Node, *rest: Any) -> Node:
    return solvers.integrate(lambda x, gap: f(x, gap, *rest[:3]), lower, upper, *rest[3:])


# Sums and maps. Chains have the threads, and the whole is one loop in lanes.


@builtin("reduce_sum reduce_sum_static")
def _reduce_sum(call: Call, f: Function, terms: Any, grain: Node, *args: Any) -> Any:
    count = first_leaf(terms).shape[0]
    if count == 0:
        return 0.0
    total = ops.where(graph.as_node(count) > 0, f(terms, graph.constant(1), graph.as_node(count), *args), 0.0)
    return insist(call, total, grain > 0, "a positive grainsize, but it is {0}", grain)


@builtin("map_rect")
def _map_rect(call: Call, f: Function, shared: Node, *per_job: Node) -> Node:
    jobs = same(call, *(x.shape[0] for x in per_job), what="numbers of jobs")
    if jobs == 0:
        return graph.broadcast_to(0.0, [0])

    def run(job: Any) -> Any:
        return f(shared, *(graph.gather(sized(x, jobs), [job]) for x in per_job))

    job = graph.step_variable(jobs)
    try:
        (results,) = graph.vectorize([run(job)], {job: graph.iota(jobs)}, jobs)
    except graph.RaggedError:  # Each job takes its sizes from its own data.
        if isinstance(jobs, Node):
            return insist(call, shared, False, "a number of jobs that is fixed by the data, since they differ in size")
        return graph.concatenate([run(job) for job in range(jobs)])
    return graph.reshape(results, [results.size])
