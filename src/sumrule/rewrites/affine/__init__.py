"""A node as ``A z + b``: the one analysis behind folding, Gaussian blocks and re-centring."""

from sumrule.rewrites.affine.analysis import Analysis, Expansion
from sumrule.rewrites.affine.form import Affine, Entries, NotAffineError, Part

__all__ = ["Affine", "Analysis", "Entries", "Expansion", "NotAffineError", "Part"]
