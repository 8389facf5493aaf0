"""The draws of random-walk Metropolis."""

from typing import Any

from sumrule.inference import metropolis
from sumrule.inference.scouting import missed_modes
from sumrule.inference.turns import streams
from sumrule.posterior.points import counted
from sumrule.posterior.sampled import SampledSource
from sumrule.rewrites import Problem


class WalkedSource(SampledSource):
    method, title = "metropolis", "Metropolis"

    def _trajectories(self) -> None:
        return None

    def _effort(self) -> str:
        run, accepted = self.chains, self.stats["acceptance"]
        rate = f" It accepted {accepted.mean():.0%} of its steps." if accepted.size else ""
        warmup = counted(run.warmup_draws, "draw")
        return f"The random walk tried {counted(run.gradients, 'step')}, with {warmup} of warm-up a chain.{rate}"


def walked(problem: Problem, **settings: Any) -> WalkedSource:
    model, source = problem.model, WalkedSource(problem, metropolis.sample(problem.model, **settings))
    if not source.partial:
        source.doubts += missed_modes(model, source.positions.reshape(-1, model.dim), *streams(source.seed, 1, 2))
    return source
