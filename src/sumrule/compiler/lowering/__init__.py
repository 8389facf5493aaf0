"""From graphs to kernels: fused loops over views."""

from sumrule.compiler.lowering.lower import lower
from sumrule.compiler.lowering.views import Computed, Scalars, Stored, View, indices, is_tiny

__all__ = ["Computed", "Scalars", "Stored", "View", "indices", "is_tiny", "lower"]
