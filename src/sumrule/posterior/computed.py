"""The routes without a Markov chain."""

import numpy as np

from sumrule.compiler import graph
from sumrule.diagnostics import Diagnostics
from sumrule.posterior.points import PointSource, counted
from sumrule.rewrites import Problem


class ComputedSource(PointSource):
    method = "exact"

    @classmethod
    def run(cls, problem: Problem, chains: int, draws: int, seed: int) -> "ComputedSource":
        if not np.isfinite(graph.evaluate([problem.model.total], {problem.model.q: []})[0]):
            raise problem.model.explain_failure([])
        return cls(problem, np.empty((chains, draws, 0)), seed)

    @property
    def diagnostics(self) -> Diagnostics:
        return Diagnostics()

    def account(self) -> list[str]:
        return [f"Exact, with {counted(self.shape[0] * self.shape[1], 'independent draw')}, seed {self.seed}."]
