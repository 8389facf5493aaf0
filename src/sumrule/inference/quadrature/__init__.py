"""Adaptive numerical integration over a few dimensions."""

from sumrule.inference.quadrature.curve import Curve
from sumrule.inference.quadrature.integral import Integral
from sumrule.inference.quadrature.lattice import Lattice, Unresolved

__all__ = ["Curve", "Integral", "Lattice", "Unresolved"]
