"""Integrate out a variable whose terms are linear in the statistics of a Beta, Gamma, Dirichlet or Wishart."""

from sumrule.rewrites.conjugacy.joint import normal_gamma
from sumrule.rewrites.conjugacy.rules import conjugate_pair, large_conjugate_pair

__all__ = ["conjugate_pair", "large_conjugate_pair", "normal_gamma"]
