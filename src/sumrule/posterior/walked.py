"""The draws of random-walk Metropolis."""

from typing import Any

from sumrule.inference import metropolis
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
    return WalkedSource(problem, metropolis.sample(problem.model, **settings))
