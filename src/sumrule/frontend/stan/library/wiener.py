"""The time at which a diffusion first reaches the upper of two boundaries (Navarro and Fuss, 2009).

The drift may vary normally between trials, and the start and the delay uniformly.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from sumrule.compiler import graph, ops, solvers
from sumrule.compiler.graph import Node
from sumrule.compiler.math.elementary import exp, log, log1p, sin
from sumrule.compiler.ops import where
from sumrule.distributions.constraints import nonnegative, open_unit_interval, positive, real
from sumrule.frontend.stan.library.checks import in_domain, matched
from sumrule.frontend.stan.library.registry import Call, builtin

_DOMAINS = {
    "y": positive,
    "alpha": positive,
    "tau": nonnegative,
    "beta": open_unit_interval,
    "delta": real,
    "var_delta": nonnegative,
    "var_beta": nonnegative,
    "var_tau": nonnegative,
}
_LATE = 0.5  # The scaled time from which the sine series is used. On its own side, each series below is exact to 1e-16.
_BRIEF = 1e-6  # Delays that vary by less than this share of the time are taken at their middle.
_STARTS = 24  # Gauss-Legendre nodes.


def _log_standard(t: Any, gap: Any) -> Any:
    """For boundaries 1 apart, no drift, and a start ``gap`` from the boundary."""
    images = sum((gap + 2 * k) * exp(-2 * k * (k + gap) / t) for k in (-3, -2, -1, 1, 2, 3)) + gap
    early = log(images) - 0.5 * gap * gap / t - 1.5 * log(t) - 0.5 * math.log(2 * math.pi)
    waves = sum(k * exp(-0.5 * math.pi**2 * (k * k - 1) * t) * sin(k * math.pi * gap) for k in (1, 2, 3, 4))
    return where(t < _LATE, early, log(math.pi * waves) - 0.5 * math.pi**2 * t)


def _log_density(t: Any, alpha: Any, beta: Any, delta: Any, spread: Any) -> Any:
    distance, variance = alpha * (1.0 - beta), spread * spread
    tilt = (variance * distance * distance + delta * (2.0 * distance - delta * t)) / (2.0 + 2.0 * variance * t)
    return _log_standard(t / (alpha * alpha), 1.0 - beta) + tilt - 2.0 * log(alpha) - 0.5 * log1p(variance * t)


def _over_starts(t: Node, alpha: Node, beta: Node, delta: Node, spread: Node, width: Node) -> Any:
    if not width.free and not width.value.any():
        return _log_density(t, alpha, beta, delta, spread)
    places, weights = np.polynomial.legendre.leggauss(_STARTS)
    starts = beta + width * graph.constant(0.5 * places)
    return graph.logsumexp(_log_density(t, alpha, starts, delta, spread) + np.log(0.5 * weights))


def _one_trial(name: str, y: Node, alpha: Node, tau: Node, *rest: Node) -> Any:
    """The delay lies up to ``lag`` above tau, so the diffusion took between ``shortest`` and ``longest``."""
    *others, lag = rest
    is_spread = lag > _BRIEF * (y - tau)
    longest = y - tau - where(is_spread, 0.0, 0.5 * lag)
    shortest = where(is_spread, ops.maximum(longest - lag, 0.0), longest)

    def mass(lower: Any, upper: Any, weight: Callable[[Node], Any], log_unit: Any = 0.0) -> Any:
        def integrand(t: Node, _: Node) -> Any:
            return weight(t) * exp(_over_starts(t, alpha, *others) - log_unit)

        return solvers.integrate(integrand, graph.as_node(lower), graph.as_node(upper))

    if name == "wiener_lpdf":
        sharp = _over_starts(longest, alpha, *others)
        unit = ops.stop_gradient(ops.maximum(sharp, _over_starts(0.5 * (shortest + longest), alpha, *others)))
        return where(is_spread, log(mass(shortest, longest, lambda t: 1.0 / lag, unit)) + unit, sharp)
    if name == "wiener_lcdf_unnorm":
        sure, doubtful = mass(0.0, shortest, lambda t: 1.0), lambda t: (longest - t) / lag
    else:
        sure, doubtful = mass(longest, math.inf, lambda t: 1.0), lambda t: 1.0 - (longest - t) / lag
    return log(sure + where(is_spread, mass(shortest, longest, doubtful), 0.0))


@builtin("wiener_lpdf wiener_lcdf_unnorm wiener_lccdf_unnorm")
def _wiener(call: Call, *values: Node) -> Node:
    """A last argument beyond 5, 6 or 8 is a tolerance, which the series and integrals here already exceed."""
    is_density = call.name == "wiener_lpdf"
    count = 8 if len(values) >= 8 else 6 if is_density and len(values) > 5 else 5
    given = [*matched(call, *values[:count]), *[graph.constant(0.0)] * (8 - count)]
    checked = [domain.require(x, call.name, name, 1) for x, (name, domain) in zip(given, _DOMAINS.items(), strict=True)]
    y, alpha, tau, beta, delta, spread, width, lag = checked
    y = in_domain(call, y, y > tau, "above tau", "y")
    if is_density and count < 8:
        return graph.total(_log_density(y - tau, alpha, beta, delta, spread))
    y = in_domain(
        call, y, 0.5 * width < ops.minimum(beta, 1.0 - beta), "such that all starts lie in (0, 1)", "var_beta"
    )
    trial = [y, alpha, tau, beta, delta, spread, width, lag]
    if not (shaped := [x for x in trial if x.shape]):
        return graph.as_node(_one_trial(call.name, *trial))

    def of_row(row: Node) -> Any:
        return _one_trial(call.name, *(graph.gather(x, [row]) if x.shape else x for x in trial))

    return graph.total(solvers.mapped(of_row, graph.iota(shaped[0].shape[0])))
