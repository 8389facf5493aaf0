"""The densities and draws of Stan's distributions of vectors and matrices."""

from typing import Any

from sumrule.compiler import graph, linalg, ops
from sumrule.compiler.graph import Node
from sumrule.compiler.math.elementary import log
from sumrule.distributions import Distribution, MultivariateNormal
from sumrule.distributions.base import STAN_FAMILIES
from sumrule.distributions.constraints import TOLERANCE, Condition, cov_matrix, enforce
from sumrule.frontend.stan.library.checks import in_domain, joined, matched, same, size, square, symmetric
from sumrule.frontend.stan.library.densities import form
from sumrule.frontend.stan.library.registry import Call, builtin

_ELLIPTICAL = "multi_normal multi_normal_cholesky multi_student_t multi_student_t_cholesky"
_COVARIANCES = "wishart wishart_cholesky inv_wishart inv_wishart_cholesky"
_CORRELATIONS = "lkj_corr lkj_corr_cholesky"


def _family(call: Call, *parameters: Any, like: str | None = None) -> Distribution:
    """The family of the call, or one ``like`` another whose errors name the call's."""
    name = call.name.rpartition("_")[0]
    return STAN_FAMILIES[like or name]._replace(name=name)(*parameters)


def _vectors_matched(call: Call, a: Node, b: Node) -> tuple[Node, Node]:
    """Two vectors or arrays of them. One vector serves a whole array."""
    a, b = joined(call, a, -1, b, -1)
    return joined(call, a, 0, b, 0, "array sizes") if a.ndim == b.ndim == 2 else (a, b)


@form("dirichlet")
def _dirichlet(call: Call, variate: Node, alpha: Node) -> tuple[Distribution, Node]:
    variate, alpha = _vectors_matched(call, variate, alpha)
    return _family(call, alpha), variate


@form(f"{_ELLIPTICAL} multi_normal_prec")
def _elliptical(call: Call, variate: Node, *parameters: Node) -> tuple[Distribution, Node]:
    variate, loc = _vectors_matched(call, variate, parameters[-2])
    return _family(call, *parameters[:-2], loc, square(call, parameters[-1])), variate


@form(_COVARIANCES)
def _covariance(call: Call, variate: Node, df: Node, scale: Node) -> tuple[Distribution, Node]:
    variate, scale = matched(call, variate, square(call, scale))
    return _family(call, df, scale), variate


@form(_CORRELATIONS)
def _correlation(call: Call, variate: Node, eta: Node) -> tuple[Distribution, Node]:
    variate = square(call, variate)
    return _family(call, variate.shape[0], eta), variate


@builtin(" ".join(f"{name}_rng" for name in f"dirichlet {_ELLIPTICAL} {_COVARIANCES}".split()))
def _draw(call: Call, *parameters: Node) -> Node:
    return _family(call, *parameters).random(call.stream)


@builtin("lkj_corr_rng lkj_corr_cholesky_rng")
def _draw_correlation(call: Call, dim: Node, eta: Node) -> Node:
    return _draw(call, graph.as_node(size(call, dim, least=1)), eta)


@builtin("lkj_cov_lpdf")
def _lkj_cov(call: Call, variate: Node, loc: Node, scale: Node, eta: Node) -> Any:
    """As in Stan, with no Jacobian for taking the matrix apart."""
    variate = square(call, variate)
    sds, loc, scale = matched(call, ops.sqrt(graph.diagonal(variate)), loc, scale)
    correlations = _family(call, sds.shape[0], eta, like="lkj_corr").log_density(variate / graph.outer(sds, sds))
    return correlations + graph.total(_family(call, loc, scale, like="lognormal").log_density(sds))


@builtin("multi_gp_lpdf multi_gp_cholesky_lpdf")
def _multi_gp(call: Call, variate: Node, matrix: Node, weights: Node) -> Any:
    variate, weights = joined(call, variate, 0, in_domain(call, weights, weights > 0.0, "positive", "w"), 0)
    family = _family(call, 0.0, square(call, matrix), like=call.name.removesuffix("_lpdf").replace("gp", "normal"))
    rows = family.log_density(variate * graph.expand_dims(ops.sqrt(weights), 1))
    return graph.total(rows + 0.5 * graph.as_node(variate.shape[1]) * log(weights))


def _semidefinite(call: Call, x: Node, name: str) -> Node:
    x = symmetric(call, x)
    _, holds = linalg.try_cholesky(x + TOLERANCE * (abs(graph.trace(x)) + TOLERANCE) * graph.eye(x.shape[0]))
    need = f"{call.name} needs {name} to be positive semidefinite"
    return enforce(x, [Condition(holds, (), "is not", 2)], need, name, origin=1)


@builtin("gaussian_dlm_obs_lpdf")
def _kalman_filter(call: Call, y: Node, f: Node, g: Node, v: Node, w: Node, m0: Node, c0: Node) -> Node:
    v = _semidefinite(call, v if v.ndim == 2 else graph.diagonal_matrix(v), "V")
    w, c0 = _semidefinite(call, w, "W"), cov_matrix.require(c0, call.name, "C0", origin=1)
    n = same(call, f.shape[0], *g.shape, *w.shape, *m0.shape, *c0.shape, what="numbers of states")
    r, steps = same(call, f.shape[1], y.shape[0], *v.shape, what="numbers of variables"), y.shape[1]
    shapes = (r, steps), (n, r), (n, n), (r, r), (n, n), (n,), (n, n)
    y, f, g, v, w, m0, c0 = map(graph.reshape, (y, f, g, v, w, m0, c0), shapes)

    step = graph.step_variable(steps)
    carries = mean, spread, total = [graph.variable("carry", shape) for shape in ((n,), (n, n), ())]
    ahead, wider = g @ mean, _symmetrised(g @ spread @ graph.transpose(g) + w)
    shared, surprise = graph.transpose(f) @ wider, graph.take(y, step, 1, trusted=True) - ahead @ f
    factor = linalg.cholesky(_symmetrised(shared @ f + v), "the covariance of a forecast", origin=1)
    gain = graph.transpose(linalg.solve_triangular(factor, shared))
    term = MultivariateNormal(0.0, cholesky=factor).log_density(surprise)
    nexts = ahead + gain @ linalg.solve_triangular(factor, surprise), wider - linalg.gram(gain), total + term
    return graph.gather(graph.scan(steps, step, carries, [m0, c0, 0.0], nexts)[-1], [steps])


def _symmetrised(x: Node) -> Any:
    return 0.5 * (x + graph.transpose(x))
