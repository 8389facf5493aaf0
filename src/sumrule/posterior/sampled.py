"""The draws of the No-U-Turn sampler, as the model's variables."""

import functools
from collections.abc import Mapping, Sequence

import numpy as np

from sumrule.compiler.graph import Array
from sumrule.diagnostics import Diagnostics, Monitored, Trajectories, judge
from sumrule.files import SamplerSettings
from sumrule.inference.chains import Chains
from sumrule.models import Model
from sumrule.posterior.source import Source

_GENERATED = 2**31  # Tells the random stream of generated values from those of the chains.


class SampledSource(Source):
    method = "nuts"

    def __init__(self, model: Model, chains: Chains, stream: int = _GENERATED) -> None:
        super().__init__(model)
        self.chains, self.partial, self._stream = chains, chains.partial, stream

    def _draw(self, names: Sequence[str]) -> Mapping[str, Array]:
        seed = np.random.SeedSequence(self.chains.seed, spawn_key=[self._stream])
        return self.model.values(names, self.chains.positions, seed)

    @property
    def shape(self) -> tuple[int, int]:
        chains, length, _ = self.chains.positions.shape
        return chains, length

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
        return None if self.chains.warmup is None else SampledSource(self.model, self.chains.warmup, self._stream + 1)

    @functools.cached_property
    def diagnostics(self) -> Diagnostics:
        run, names = self.chains, [site.name for site in self.model.unknowns]
        unknowns = [
            Monitored(name, draws, mixing, self.variable(name).element_name, self._has_fixed_elements(name))
            for name, draws, mixing in zip(names, self.draws(names), self.convergence(names), strict=True)
        ]
        divergent, depth, energy = (run.stats[name] for name in ("divergent", "depth", "energy"))
        trajectories = Trajectories(
            run.positions, self.model.coordinate_name, divergent, depth, energy, run.max_depth, run.target_accept
        )
        return judge(unknowns, trajectories, self.partial)

    def _has_fixed_elements(self, name: str) -> bool:
        """Fewer free numbers than elements, all of which move, leave any constant element to the constraint."""
        free = self.chains.positions[..., self.model.coordinates[name]]
        return free.shape[2] < self.variable(name).size and bool((free != free[:, :1]).any(axis=(0, 1)).all())

    def explain(self) -> str:
        run, (chains, length) = self.chains, self.shape
        names = ", ".join(site.name for site in self.model.unknowns) or "no unknowns"
        return (
            f"NUTS: {_counted(chains, 'chain')} of {_counted(length, 'draw')}{' (interrupted)' * self.partial}, "
            f"seed {run.seed}.\n"
            f"The No-U-Turn sampler drew {names} as written, in {_counted(self.model.dim, 'dimension')}; "
            "nothing was integrated out.\n"
            f"It took {_counted(run.gradients, 'gradient')} and {sum(run.seconds):.2g} s, "
            f"with {_counted(run.warmup_draws, 'draw')} of warm-up a chain."
        )


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
