"""Undoes non-centring: if z has scale s and is read only as f z, then f z has scale f s and known coefficients."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from sumrule.compiler import graph
from sumrule.compiler.graph import Node
from sumrule.rewrites.affine import Entries
from sumrule.rewrites.gaussian.scales import ONE, is_almost_never_zero
from sumrule.rewrites.gaussian.system import Band, Solution, System
from sumrule.rewrites.terms import Term


class Rescaled(NamedTuple):
    """The solution for z, from that for ``multiplier * z``."""

    inner: Solution
    multiplier: Node

    def terms(self) -> list[Term]:
        return self.inner.terms()

    def draw(self, stream: Node) -> Node:
        return graph.as_node(self.inner.draw(stream) / self.multiplier)

    def moments(self) -> tuple[Node, Node]:
        mean, variance = self.inner.moments()
        return mean / self.multiplier, variance / (self.multiplier * self.multiplier)


def centred(system: System, bands: Sequence[Band]) -> tuple[list[Band], Node]:
    """The rows in terms of multiples of the block's elements, and those multiples."""
    if all(entries.factor is None for band in bands for entries in band.entries):
        return list(bands), ONE
    bands, multipliers = list(bands), []
    for variable, start in system.starts.items():
        own = range(start, start + variable.size)
        factor = _common_factor(bands, own)
        if factor is not ONE:
            bands = [_centred(band, own, factor) for band in bands]
        multipliers.append(graph.broadcast_to(factor, [variable.size]))
    return bands, graph.concatenate(multipliers)


def _reads(entries: Entries, own: range) -> bool:
    return int(entries.columns[0]) in own


def _is_prior(band: Band, own: range) -> bool:
    return bool(band.entries) and all(_reads(entries, own) and entries.factor is None for entries in band.entries)


def _common_factor(bands: Sequence[Band], own: range) -> Node:
    factors = {x.factor for band in bands if not _is_prior(band, own) for x in band.entries if _reads(x, own)}
    factor = factors.pop() if len(factors) == 1 else None
    # With one density for each element, their normalising constants take up the Jacobian.
    if factor is None or sum(band.counts.sum() for band in bands if _is_prior(band, own)) != len(own):
        return ONE
    return factor if not factor.shape and graph.bounds(factor)[0] >= 0 and is_almost_never_zero(factor) else ONE


def _centred(band: Band, own: range, factor: Node) -> Band:
    if _is_prior(band, own):
        scale = band.rows.scale
        return band._replace(rows=replace(band.rows, scale=scale._replace(node=scale.node * factor)))
    return band._replace(entries=[x._replace(factor=None) if _reads(x, own) else x for x in band.entries])
