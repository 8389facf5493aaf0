"""One-dimensional quadrature for each element of a vector whose elements are independent given the rest."""

from sumrule.rewrites.groups.rule import Trial, integrate_groups

__all__ = ["Trial", "integrate_groups"]
