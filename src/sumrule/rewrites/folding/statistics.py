"""Observations of an exponential family that share their parameters, as one observation and a remainder.

The statistics are centred: raw sums of powers would cancel when the values are far from 0.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from sumrule import distributions as families
from sumrule.compiler import graph, ops
from sumrule.compiler.graph import Array, Node, is_op
from sumrule.compiler.math.beta import lchoose
from sumrule.compiler.math.elementary import exp
from sumrule.compiler.math.gamma import lgamma
from sumrule.distributions import Distribution
from sumrule.rewrites.folding.rows import Groups

Parts = list[tuple[Any, Any]]  # Densities and their weights.


class Sample(NamedTuple):
    """``sizes`` are the trials of a binomial row, or the exposure of a Poisson one."""

    values: Array
    sizes: Array
    weights: Array
    groups: Groups
    axis: int

    def total(self, values: Any) -> Array:
        return self.groups.total(self.weights * values, self.axis)

    def mean(self, values: Array) -> Array:
        """Measured from each group's first value, which a group of no weight keeps."""
        first, count = values.take(self.groups.first, self.axis), self.total(1.0)
        return np.asarray(first + self.total(values - self.spread(first)) / np.where(count > 0, count, 1.0))

    def spread(self, of_groups: Array) -> Array:
        return of_groups.take(self.groups.of_row, self.axis)


def _data(values: Any, type: ops.Scalar = ops.FLOAT) -> Node:
    return graph.cast(graph.data("statistic", values), type)


def _binomial(sample: Sample, family: Any) -> Parts:
    successes, trials = sample.total(sample.values), sample.total(sample.sizes)
    merged = families.Binomial.trusting(n=_data(trials, ops.INT), **family.parameters)
    ways = sample.total(lchoose(sample.sizes, sample.values)) - lchoose(trials, successes)
    return [(merged.log_density(_data(successes, ops.INT)), 1.0), (_data(ways.sum()), 1.0)]


def _poisson(sample: Sample, family: Any) -> Parts:
    count, exposure = sample.total(sample.values), sample.total(sample.sizes)
    is_seen, exposure = exposure > 0, np.where(exposure > 0, exposure, 1.0)
    shares = sample.values * np.log(sample.sizes / sample.spread(exposure)) - lgamma(sample.values + 1.0)
    if "rate" in family.parameters:
        merged = families.Poisson.trusting(rate=_data(exposure) * family.rate)
    else:
        merged = families.Poisson.trusting(log_rate=_data(np.log(exposure)) + family.log_rate)
    ways = sample.total(shares) + lgamma(count + 1.0)
    return [(merged.log_density(_data(count, ops.INT)), is_seen * 1.0), (_data(ways.sum()), 1.0)]


def _about(sample: Sample, family: Distribution, centre: Array, remainder: Any) -> Parts:
    """Every row as if it were at the centre, and the sum of what the rows differ from that by."""
    return [(family.log_density(_data(centre)), sample.total(1.0)), (remainder, 1.0)]


def _normal(sample: Sample, family: Any) -> Parts:
    is_log = isinstance(family, families.LogNormal)
    values = np.log(sample.values) if is_log else sample.values
    centre = sample.mean(values)
    squares = sample.total((values - sample.spread(centre)) ** 2)
    squares = squares if family.scale.shape else squares.sum()
    return _about(
        sample, family, np.exp(centre) if is_log else centre, _data(-0.5 * squares) / ops.square(family.scale)
    )


def _log_ratios(sample: Sample, values: Array, centre: Array) -> Node:
    return _data(sample.total(np.log(values / sample.spread(centre))))


def _exponential(sample: Sample, family: Any) -> Parts:
    return _about(sample, family, sample.mean(sample.values), 0.0)


def _gamma(sample: Sample, family: Any) -> Parts:
    centre = sample.mean(sample.values)
    return _about(sample, family, centre, (family.shape - 1.0) * _log_ratios(sample, sample.values, centre))


def _inverse_gamma(sample: Sample, family: Any) -> Parts:
    centre = 1.0 / sample.mean(1.0 / sample.values)
    return _about(sample, family, centre, -(family.shape + 1.0) * _log_ratios(sample, sample.values, centre))


def _beta(sample: Sample, family: Any) -> Parts:
    values, centre = sample.values, sample.mean(sample.values)
    low, high = _log_ratios(sample, values, centre), _log_ratios(sample, 1.0 - values, 1.0 - centre)
    return _about(sample, family, centre, (family.a - 1.0) * low + (family.b - 1.0) * high)


MERGES: dict[type[Distribution], Callable[[Sample, Any], Parts]] = {
    families.Bernoulli: _binomial,
    families.Binomial: _binomial,
    families.Poisson: _poisson,
    families.Normal: _normal,
    families.LogNormal: _normal,
    families.Exponential: _exponential,
    families.Gamma: _gamma,
    families.InverseGamma: _inverse_gamma,
    families.Beta: _beta,
}


def _without_offset(node: Node, depth: int = 16) -> tuple[Node, Any]:
    """A sum, as its unknown part and its known part."""
    if not node.free:
        return graph.constant(0.0), node.value
    if not is_op(node, ops.add) or not depth:
        return node, 0.0
    (left, first), (right, second) = (_without_offset(arg, depth - 1) for arg in node.args)
    return left + right, first + second


def _without_exposure(rate: Node) -> tuple[Node, Any]:
    if is_op(rate, ops.multiply) and not all(arg.free for arg in rate.args):
        known, other = rate.args[::-1] if rate.args[0].free else rate.args
        rest, exposure = _without_exposure(other)
        return rest, exposure * known.value
    if is_op(rate, exp):
        rest, offset = _without_offset(rate.args[0])
        return exp(rest), np.exp(offset)
    return rate, 1.0


def sizes_apart(family: Any) -> tuple[Distribution, Any] | None:
    """The family on the parameters that rows must share, and each row's size; None if that is not known."""
    if isinstance(family, families.Binomial):
        chance = {name: node for name, node in family.parameters.items() if name != "n"}
        return None if family.n.free else (families.Bernoulli.trusting(**chance), family.n.value)
    if not isinstance(family, families.Poisson):
        return family, 1.0
    ((name, node),) = family.parameters.items()
    with np.errstate(over="ignore"):
        rest, size = _without_exposure(node) if name == "rate" else _without_offset(node)
        size = size if name == "rate" else np.exp(size)
    is_ordinary = np.all((size > 1e-100) & (size < 1e100))
    return (family.trusting(**{name: rest}), size) if is_ordinary else (family, 1.0)
