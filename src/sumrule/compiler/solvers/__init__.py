"""Differential equations, roots and integrals of functions that are given as graphs.

Each method is ordinary graph code around ``iterate``, so its gradient is that of the steps which it took.
"""

from sumrule.compiler.solvers.closures import enclosed, mapped
from sumrule.compiler.solvers.integrals import integrate
from sumrule.compiler.solvers.loops import iterate
from sumrule.compiler.solvers.ode import solve_ode
from sumrule.compiler.solvers.roots import find_root

__all__ = ["enclosed", "find_root", "integrate", "iterate", "mapped", "solve_ode"]
