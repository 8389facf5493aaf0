"""Families of whole numbers, and of vectors of counts."""

from sumrule.distributions.discrete.beta_mixtures import BetaBinomial, BetaNegativeBinomial, YuleSimon
from sumrule.distributions.discrete.binomial import Bernoulli, Binomial
from sumrule.distributions.discrete.categorical import Categorical
from sumrule.distributions.discrete.hypergeometric import Hypergeometric
from sumrule.distributions.discrete.multinomial import DirichletMultinomial, Multinomial
from sumrule.distributions.discrete.negative_binomial import GammaPoisson, Geometric, NegativeBinomial
from sumrule.distributions.discrete.ordinal import OrderedLogistic, OrderedProbit
from sumrule.distributions.discrete.poisson import Poisson
from sumrule.distributions.discrete.uniform import DiscreteUniform

__all__ = [
    "Bernoulli",
    "BetaBinomial",
    "BetaNegativeBinomial",
    "Binomial",
    "Categorical",
    "DirichletMultinomial",
    "DiscreteUniform",
    "GammaPoisson",
    "Geometric",
    "Hypergeometric",
    "Multinomial",
    "NegativeBinomial",
    "OrderedLogistic",
    "OrderedProbit",
    "Poisson",
    "YuleSimon",
]
