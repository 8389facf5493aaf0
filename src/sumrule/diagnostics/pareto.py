"""Pareto-smoothed importance sampling (Vehtari, Simpson, Gelman, Yao and Gabry 2024, JMLR 25, 72).

The largest ratios are replaced by the quantiles of a generalised Pareto distribution that is fitted to them. Its shape
k says how far the result can be trusted. Draws lie along the last axis, and many rows are smoothed at once.
"""

import math
from typing import NamedTuple

import numpy as np

from sumrule.compiler.graph import Array
from sumrule.compiler.kernel import Floats, kernel, lanes, scratch
from sumrule.compiler.math.elementary import exp, log
from sumrule.compiler.program import compiled

_SHORTEST_TAIL = 5
_PRIOR_DRAWS, _PRIOR_SHAPE = 10, 0.5
_ENOUGH_EFFECTIVE = 100
_FACTORS_A_LOG = 16  # Their product overflows only in a tail that is far too heavy to use.


class Smoothed(NamedTuple):
    log_weights: Array  # Normalised.
    pareto_k: Array


class HeldOut(NamedTuple):
    """For each unit: its log predictive density without it, the same with it, and how reliable the first is."""

    elpd: Array
    fitted: Array
    pareto_k: Array
    efficiency: Array  # The weights' effective sample size, as a share of the draws.


def k_limit(draws: int) -> float:
    """The largest k at which so many draws give a reliable estimate."""
    return min(1 - 1 / math.log10(max(draws, 2)), 0.7)


def _tail_length(draws: int) -> int:
    return int(3 * math.sqrt(draws)) if draws > 225 else draws // 5


@kernel
def _add_logs(count: int, length: int, points: int, rates: Floats, excess: Floats, sums: Floats) -> None:
    """For each row and each of its rates, the sum of log(1 - rate * excess)."""
    products = scratch(points)
    for row in range(count):
        rate, total = rates[row * points :], sums[row * points :]
        for block in range((length + _FACTORS_A_LOG - 1) // _FACTORS_A_LOG):
            for j in lanes(points):
                products[j] = 1.0
            for i in range(block * _FACTORS_A_LOG, min((block + 1) * _FACTORS_A_LOG, length)):
                x = excess[row * length + i]
                for j in lanes(points):
                    products[j] *= 1.0 - rate[j] * x
            for j in lanes(points):
                total[j] += log(products[j])


@kernel
def _sum_ratios(count: int, draws: int, skipped: int, values: Floats, least: Floats, sums: Floats) -> None:
    """For each row, past its first values, the sums of exp(least - value), of the reciprocals and of the squares."""
    for row in range(count):
        rest, lowest = values[row * draws + skipped :], least[row]
        ratios, reciprocals, squares = 0.0, 0.0, 0.0
        for i in lanes(draws - skipped):
            ratio = exp(lowest - rest[i])
            ratios += ratio
            reciprocals += 1.0 / ratio
            squares += ratio * ratio
        sums[row] = ratios
        sums[count + row] = reciprocals
        sums[2 * count + row] = squares


def _fit(excess: Array) -> tuple[Array, Array]:
    """The shape and scale for sorted rows, by Zhang and Stephens' (2009) average over the profile likelihood."""
    length = excess.shape[1]
    points = 30 + math.isqrt(length)
    offsets = (1 - np.sqrt(points / (np.arange(points) + 0.5))) / 3
    rates = 1 / excess[:, -1:] + offsets / excess[:, int(length / 4 + 0.5) - 1, None]
    shapes = np.zeros(rates.shape)
    compiled(_add_logs)(len(rates), length, points, np.ascontiguousarray(rates), np.ascontiguousarray(excess), shapes)
    shapes /= length
    profile = np.nan_to_num(length * (np.log(-rates / shapes) - shapes), nan=-np.inf, posinf=-np.inf)
    weights = np.exp(profile - profile.max(axis=1, keepdims=True))
    rate = np.vecdot(weights, rates) / weights.sum(axis=1)
    shape = np.log1p(-rate[:, None] * excess).mean(axis=1)
    return (length * shape + _PRIOR_DRAWS * _PRIOR_SHAPE) / (length + _PRIOR_DRAWS), -shape / rate


def _smoothed_tail(largest: Array, rest: Array) -> tuple[Array, Array]:
    """New values for all but the first of sorted ratios that end in 1, and k. The others sum to ``rest``."""
    cutoff, tail = largest[:, :1], largest[:, 1:]
    length = tail.shape[1]
    if length < _SHORTEST_TAIL:
        return tail, np.full(len(tail), np.inf)
    k, scale = _fit(tail - cutoff)
    exponential = -np.log1p(-(np.arange(length) + 0.5) / length)
    quantiles = np.minimum(cutoff + np.expm1(k[:, None] * exponential) * (scale / k)[:, None], 1)
    # Ties, as under a discrete posterior, leave no tail to fit: the ratios then serve if none of them dominates.
    fitted, are_even = np.isfinite(quantiles).all(axis=1), rest + tail.sum(axis=1) > min(_ENOUGH_EFFECTIVE, length)
    return np.where(fitted[:, None], quantiles, tail), np.where(fitted, k, np.where(are_even, 0.0, np.inf))


def smooth(log_ratios: Array) -> Smoothed:
    """Importance weights from the logs of the ratios of the target to the proposal, which may lack a constant."""
    rows = np.array(log_ratios, float).reshape(-1, log_ratios.shape[-1])
    body = rows.shape[1] - _tail_length(rows.shape[1])
    with np.errstate(all="ignore"):
        rows -= rows.max(axis=1, keepdims=True)
        order = rows.argsort(axis=1)
        ratios = np.exp(np.take_along_axis(rows, order, axis=1))
        rest = ratios[:, :body].sum(axis=1)
        tail, k = _smoothed_tail(ratios[:, body - 1 :], rest)
        np.put_along_axis(rows, order[:, body:], np.log(tail), axis=1)
        rows -= np.log(rest + tail.sum(axis=1))[:, None]
    return Smoothed(rows.reshape(log_ratios.shape), k.reshape(log_ratios.shape[:-1]))


def leave_one_out(log_likelihood: Array) -> HeldOut:
    """From (unit, draw) values, which are reordered. Only each row's tail is sorted, and no weights are kept."""
    rows = np.ascontiguousarray(log_likelihood, float)
    count, draws = rows.shape
    length, sums = _tail_length(draws), np.empty((3, count))
    rows.partition(length, axis=1)
    lowest = np.sort(rows[:, : length + 1], axis=1)
    least, (rest, reciprocals, squares) = lowest[:, 0].copy(), sums
    compiled(_sum_ratios)(count, draws, length, rows, least, sums)
    with np.errstate(all="ignore"):
        largest = np.exp(least[:, None] - lowest[:, ::-1])
        fitted = least + np.log((reciprocals + (1 / largest[:, 1:]).sum(axis=1)) / draws)
        if (wide := ~np.isfinite(fitted)).any():
            fitted[wide] = log_mean_exp(rows[wide])
        tail, k = _smoothed_tail(largest, rest)
        # A ratio that was not smoothed cancels its likelihood.
        changes = np.where(tail == largest[:, 1:], 1.0, tail / largest[:, 1:])
        total = rest + tail.sum(axis=1)
        elpd = least + np.log((draws - length + changes.sum(axis=1)) / total)
        efficiency = total**2 / (squares + np.vecdot(tail, tail)) / draws
    return HeldOut(np.where(least == -np.inf, least, elpd), fitted, k, efficiency)


def log_mean_exp(values: Array) -> Array:
    """Along the last axis."""
    top = np.nan_to_num(values.max(axis=-1), posinf=0, neginf=0)
    with np.errstate(divide="ignore"):
        return np.asarray(top + np.log(np.exp(values - top[..., None]).mean(axis=-1)))
