"""Families of single real numbers."""

from sumrule.distributions.continuous.beta import Beta
from sumrule.distributions.continuous.exponential import Exponential
from sumrule.distributions.continuous.gamma import Gamma
from sumrule.distributions.continuous.normal import Normal

__all__ = ["Beta", "Exponential", "Gamma", "Normal"]
