"""From a checked Stan program to a ``Model``.

``interpreter`` turns expressions into graphs. ``lifting`` runs statements on it and makes arrays of their loops, with
the analysis in ``dataflow``; what it cannot lift, ``general`` writes as kernel code. ``program`` joins the blocks.
"""

from sumrule.frontend.stan.lowering.program import StanModel, warn_of_integer_division

__all__ = ["StanModel", "warn_of_integer_division"]
