"""Random numbers that are made in bulk, against their distribution functions."""

import dataclasses

import numpy as np
import pytest
from scipy import stats

from sumrule.compiler import graph as g
from sumrule.compiler.graph.payloads import NORMAL, UNIFORM
from sumrule.compiler.llvm.target import current_target
from sumrule.compiler.lowering.variates import layer_edges
from sumrule.compiler.native import compile_function
from sumrule.compiler.program import Program

STREAM = g.variable("stream")
LAWS = pytest.mark.parametrize(("variate", "law"), [(NORMAL, stats.norm), (UNIFORM, stats.uniform)], ids=["z", "u"])


def drawing(variate, *shape):
    return compile_function([STREAM], [g.random(variate, g.broadcast_to(STREAM, shape))])


def is_plausible(counts, chances):
    return 1e-4 < stats.chisquare(counts, chances / chances.sum() * counts.sum()).pvalue < 1 - 1e-4


@LAWS
def test_draws_follow_their_law_into_both_tails(variate, law):
    tail = np.logspace(-6, -2.1, 30)
    levels = np.concatenate([[0], tail, np.linspace(0.01, 0.99, 500), 1 - tail[::-1], [1]])
    (draws,) = drawing(variate, 1000).rows(8000, [0.0], np.random.default_rng(1))
    assert is_plausible(np.diff(np.searchsorted(np.sort(draws, axis=None), law.ppf(levels))), np.diff(levels))


def test_the_far_tail_of_a_normal_has_its_mass_and_its_shape():
    z = abs(g.random(NORMAL, g.broadcast_to(STREAM, [10_000])))
    marks = np.array([0, 3.5, 3.9, 4.04, 4.1, 4.2, 4.4, 4.7, 5])
    function = compile_function([STREAM], [g.total(z >= mark) for mark in marks])
    beyond = np.sum(function.rows(5000, [0.0], np.random.default_rng(2)), axis=1)
    assert is_plausible(-np.diff(beyond, append=0), -np.diff(stats.norm.sf(marks), append=0))


@LAWS
def test_neighbours_in_an_array_and_between_arrays_are_independent(variate, law):
    (draws,) = drawing(variate, 20).rows(20_000, [0.0], np.random.default_rng(3))
    cells = np.searchsorted(law.ppf(np.arange(1, 16) / 16), draws)
    for first, second in (cells[:, ::2], cells[:, 1::2]), (cells[::2], cells[1::2]):
        assert is_plausible(np.bincount((16 * first + second).ravel()), np.ones(256))


def test_the_ziggurat_s_layers_are_equal_up_to_the_peak():
    edges = layer_edges()
    heights = np.append(0, np.exp(-(edges[1:] ** 2) / 2))
    lowest = edges[1] * heights[1] + np.sqrt(2 * np.pi) * stats.norm.sf(edges[1])
    assert edges[:-1] * np.diff(heights) == pytest.approx(lowest, rel=1e-9)


@LAWS
def test_a_seed_repeats_at_any_lane_width(variate, law):
    function, results = drawing(variate, 37, 3), []
    for width in (1, 4):
        function.program = Program(function.program.function, target=dataclasses.replace(current_target(), width=width))
        results += function.rows(50, [0.0], np.random.default_rng(4))
    assert np.array_equal(*results) and np.unique(results[0]).size == results[0].size
