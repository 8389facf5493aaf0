"""The draws of the No-U-Turn sampler, as the model's variables."""

import functools
from collections.abc import Mapping

from sumrule.compiler.graph import Array
from sumrule.diagnostics import Diagnostics, Monitored, Trajectories, judge, screen
from sumrule.files import SamplerSettings
from sumrule.inference.batches import BatchDensity
from sumrule.inference.chains import Chains
from sumrule.posterior.estimate import Estimate
from sumrule.posterior.points import PointSource, counted
from sumrule.posterior.source import Source
from sumrule.rewrites import Problem

_BRIDGE = 2**31 + 2  # The random stream of its proposals.
_MOST_UNSCREENED = 60  # A summary shows so many rows, and would need their exact values anyway.


class SampledSource(PointSource):
    method, title = "nuts", "NUTS"

    def __init__(self, problem: Problem, chains: Chains, stream: int = 0) -> None:
        super().__init__(problem, chains.positions, chains.seed, stream)
        self.chains, self.partial = chains, chains.partial
        self.doubts: list[str] = []  # Problems that the draws themselves do not show.

    @property
    def stats(self) -> Mapping[str, Array]:
        return self.chains.stats

    @property
    def settings(self) -> SamplerSettings:
        run = self.chains
        tuning = run.warmup_draws, run.target_accept, run.max_depth, run.inverse_metric
        return SamplerSettings(self.model.name, run.seed, *tuning, *run.seconds)

    @functools.cached_property
    def warmup(self) -> Source | None:
        return None if self.chains.warmup is None else type(self)(self.problem, self.chains.warmup, 1)

    @property
    def diagnostics(self) -> Diagnostics:
        return Diagnostics([*self.doubts, *self._verdict.problems])

    @functools.cached_property
    def _verdict(self) -> Diagnostics:
        if self.partial:  # It fails in any case, and whoever pressed Ctrl-C is waiting.
            return judge([], partial=True)
        if self._stream:
            return Diagnostics(["These draws are from warm-up, not from the posterior. Use them only to study tuning."])
        if self.problem.removals:  # Exact redraws mix at least as well as what they are drawn from.
            return type(self)(Problem.of(self.problem.model), self.chains).diagnostics
        names = [site.name for site in self.model.unknowns]
        found = screen(self.draws(names)) if self.model.dim > _MOST_UNSCREENED else self.convergence(names)
        unknowns = [
            Monitored(name, draws, mixing, self.variable(name).element_name, self._has_fixed_elements(name))
            for name, draws, mixing in zip(names, self.draws(names), found, strict=True)
        ]
        return judge(unknowns, self._trajectories())

    def _trajectories(self) -> Trajectories | None:
        run = self.chains
        divergent, depth, energy = (run.stats[name] for name in ("divergent", "depth", "energy"))
        return Trajectories(
            run.positions, self.model.coordinate_name, divergent, depth, energy, run.max_depth, run.target_accept
        )

    def _has_fixed_elements(self, name: str) -> bool:
        """Fewer free numbers than elements, all of which move, leave any constant element to the constraint."""
        free = self.chains.positions[..., self.model.coordinates[name]]
        return free.shape[2] < self.variable(name).size and bool((free != free[:, :1]).any(axis=(0, 1)).all())

    def log_integral(self) -> Estimate:
        return self._bridged

    @functools.cached_property
    def _bridged(self) -> Estimate:
        from sumrule.inference.bridge import bridge

        value, error = bridge(BatchDensity(self.problem.model), self.positions, self._rng(_BRIDGE))
        return Estimate(value, error + sum(step.error for step in self.problem.removals))

    def account(self) -> list[str]:
        run, (chains, length) = self.chains, self.shape
        return [
            f"{self.title}: {counted(chains, 'chain')} of {counted(length, 'draw')}{' (interrupted)' * self.partial}, "
            f"seed {run.seed}.",
            self._effort(),
            *run.notes,
        ]

    def _effort(self) -> str:
        run = self.chains
        return (
            f"The No-U-Turn sampler took {counted(run.gradients, 'gradient')} and {sum(run.seconds):.2g} s, "
            f"with {counted(run.warmup_draws, 'draw')} of warm-up a chain."
        )
