"""Waste-free tempered sequential Monte Carlo."""

from sumrule.inference.smc.tempering import OverBudget, Particles, sample

__all__ = ["OverBudget", "Particles", "sample"]
