"""Draws of the unknowns that remain, completed to draws of every variable."""

import math
import warnings
from collections.abc import Mapping, Sequence

import numpy as np

from sumrule.compiler import native
from sumrule.compiler.graph import Array, Node
from sumrule.errors import SumruleError, SumruleWarning
from sumrule.models import Tracked
from sumrule.posterior.source import Source
from sumrule.rewrites import Problem
from sumrule.rewrites.words import listed

# These tell the random streams of a result from each other, and from those of the chains.
_REDRAWN, _GENERATED = 2**31, 2**31 + 1


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


class PointSource(Source):
    """A method finds equally weighted ``positions`` of ``problem.model``, with the shape (chain, draw, coordinate).

    What was integrated out is drawn once at each of them, and tracked values follow, when first asked for. A method's
    own subclass adds ``method``, ``diagnostics`` and ``account``. One that weights its points resamples them.
    """

    caution: str | None = None  # The warning that was given when some draws could not be computed.

    def __init__(self, problem: Problem, positions: Array, seed: int, stream: int = 0) -> None:
        super().__init__(problem.original)
        self.problem, self.positions, self.seed, self._stream = problem, positions, seed, stream
        self.remarks: list[str] = []  # Why this method was chosen.
        self._values: dict[Node, Array] = {}

    @property
    def shape(self) -> tuple[int, int]:
        chains, length, _ = self.positions.shape
        return chains, length

    def account(self) -> list[str]:
        """The line that heads the summary, and then what the method did."""
        raise NotImplementedError

    def explain(self) -> str:
        title, *details = self.account()
        problem, names = self.problem, ", ".join(site.name for site in self.problem.unknowns)
        left = f"{counted(problem.model.dim, 'dimension')}: {names}" if names else "0 dimensions"
        verdict = f"That leaves {left}." if problem.removals else f"Nothing was integrated out, which leaves {left}."
        return "\n".join([title, *problem.notes, verdict, *self.remarks, *details])

    def values(self, variables: Sequence[Node]) -> list[Array]:
        """The joint draws of unknowns' variables, removed or not, with chains and draws on one first axis."""
        problem, lacking = self.problem, {variable for variable in variables if variable not in self._values}
        if sites := [site for site in problem.unknowns if site.variable in lacking]:
            points = self.positions.reshape(math.prod(self.shape), problem.model.dim)
            found = problem.model.values([site.name for site in sites], points)
            self._values |= {site.variable: found[site.name] for site in sites}
        if lacking - self._values.keys():
            redraws = problem.redraws
            self._values |= zip(redraws, self.evaluate(list(redraws.values()), self._rng(_REDRAWN)), strict=True)
        return [self._values[variable] for variable in variables]

    def evaluate(self, nodes: Sequence[Node], rng: "np.random.Generator | None" = None) -> list[Array]:
        """Functions of the unknowns at every draw, with chains and draws on one first axis."""
        return native.evaluate_rows(nodes, self._rows(nodes), rng)

    def _rows(self, nodes: Sequence[Node]) -> dict[Node, Array]:
        streams = [self.model.stream, self.problem.stream]
        read = sorted({x for node in nodes for x in node.free}.difference(streams), key=lambda x: x.serial)
        return dict(zip(read, self.values(read), strict=True)) or {streams[0]: np.zeros(math.prod(self.shape))}

    def _tracked(self, sites: Sequence[Tracked], is_random: bool) -> list[Array]:
        """As in Stan, a generated quantity is NaN at a draw where it is rejected. Random ones fail together."""
        nodes = [site.value for site in sites]
        rows = self._rows(nodes)
        try:
            return native.evaluate_rows(nodes, rows, self._rng(_GENERATED) if is_random else None)
        except SumruleError:
            if all(site.reported for site in sites):
                raise
        if len(sites) > 1 and not is_random:  # So that it does not matter which are asked for together.
            return [self._tracked([site], is_random)[0] for site in sites]
        values, errors = native.evaluate_rows_or_nan(nodes, rows, self._rng(_GENERATED))
        if errors and not self.caution:
            self.caution = (
                f"{listed([site.name for site in sites])} could not be computed at {len(errors):,} of "
                f"{counted(len(values[0]), 'draw')}, and NaN stands there. At the first:\n{errors[0]}"
            )
            warnings.warn(self.caution, SumruleWarning, stacklevel=2)
        return values

    def _rng(self, purpose: int) -> "np.random.Generator":
        sequence = np.random.SeedSequence(self.seed, spawn_key=[purpose, self._stream])
        return np.random.Generator(np.random.SFC64(sequence))

    def _draw(self, names: Sequence[str]) -> Mapping[str, Array]:
        sites, stream = [self.model.variables[name] for name in names], self.model.stream
        unknowns = [site for site in sites if not isinstance(site, Tracked)]
        found = list(zip(unknowns, self.values([site.value for site in unknowns]), strict=True))
        plain = [site for site in sites if isinstance(site, Tracked) and stream not in site.value.free]
        tracked = list(zip(plain, self._tracked(plain, is_random=False), strict=True)) if plain else []
        if len(unknowns) + len(plain) < len(sites):  # All together, so that they share what they draw.
            random = [site for site in self.model.sites if isinstance(site, Tracked) and stream in site.value.free]
            tracked += zip(random, self._tracked(random, is_random=True), strict=True)
        results = {site.name: values for site, values in found} | {site.name: values for site, values in tracked}
        return {name: values.reshape(self.shape + values.shape[1:]) for name, values in results.items()}
