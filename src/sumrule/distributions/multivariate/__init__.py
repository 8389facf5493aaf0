"""Continuous distributions of vectors and matrices."""

from sumrule.distributions.multivariate.dirichlet import Dirichlet
from sumrule.distributions.multivariate.elliptical import MultivariateNormal, MultivariateStudentT
from sumrule.distributions.multivariate.lkj import LKJ, LKJCholesky
from sumrule.distributions.multivariate.wishart import InverseWishart, InverseWishartCholesky, Wishart, WishartCholesky

__all__ = [
    "LKJ",
    "Dirichlet",
    "InverseWishart",
    "InverseWishartCholesky",
    "LKJCholesky",
    "MultivariateNormal",
    "MultivariateStudentT",
    "Wishart",
    "WishartCholesky",
]
