"""Families of single real numbers."""

from sumrule.distributions.continuous.beta import Beta, BetaProportion
from sumrule.distributions.continuous.exponential import DoubleExponential, Exponential, SkewDoubleExponential
from sumrule.distributions.continuous.extreme_value import Frechet, Gumbel, Rayleigh, Weibull
from sumrule.distributions.continuous.gamma import (
    ChiSquare,
    Gamma,
    InverseChiSquare,
    InverseGamma,
    ScaledInverseChiSquare,
)
from sumrule.distributions.continuous.logistic import Logistic, LogLogistic
from sumrule.distributions.continuous.normal import HalfNormal, LogNormal, Normal
from sumrule.distributions.continuous.pareto import Pareto, ParetoType2
from sumrule.distributions.continuous.skewed_normal import ExpModNormal, SkewNormal
from sumrule.distributions.continuous.student_t import Cauchy, HalfCauchy, HalfStudentT, StudentT
from sumrule.distributions.continuous.uniform import Flat, Uniform
from sumrule.distributions.continuous.von_mises import VonMises

__all__ = [
    "Beta",
    "BetaProportion",
    "Cauchy",
    "ChiSquare",
    "DoubleExponential",
    "ExpModNormal",
    "Exponential",
    "Flat",
    "Frechet",
    "Gamma",
    "Gumbel",
    "HalfCauchy",
    "HalfNormal",
    "HalfStudentT",
    "InverseChiSquare",
    "InverseGamma",
    "LogLogistic",
    "LogNormal",
    "Logistic",
    "Normal",
    "Pareto",
    "ParetoType2",
    "Rayleigh",
    "ScaledInverseChiSquare",
    "SkewDoubleExponential",
    "SkewNormal",
    "StudentT",
    "Uniform",
    "VonMises",
    "Weibull",
]
