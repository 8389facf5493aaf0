"""Rules for Normal densities whose means are linear in the unknowns."""

from sumrule.rewrites.gaussian.block import integrate_gaussian
from sumrule.rewrites.gaussian.folding import fold_affine, fold_large_affine

__all__ = ["fold_affine", "fold_large_affine", "integrate_gaussian"]
