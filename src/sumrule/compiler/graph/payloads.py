"""What the nodes of each kind hold besides their arguments."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from sumrule.compiler import ops
from sumrule.compiler.graph.node import Node
from sumrule.compiler.ops import FLOAT, INT, Formula, Scalar


@dataclass(frozen=True, eq=False)
class Variable:
    name: str
    lower: float = -math.inf  # What is known of its values. Checks that this implies are left out.
    upper: float = math.inf
    symbol: Any = None  # The SymPy expression that it stands for, if it is a hyperparameter left as one.


@dataclass(frozen=True, eq=False)
class Reduction:
    name: str
    combine: Formula
    identity: float
    numpy: np.ufunc

    def start(self, type: Scalar) -> float:
        return self.identity if type is FLOAT else int(max(min(self.identity, 2**63 - 1), -(2**63)))


SUM = Reduction("sum", ops.add, 0.0, np.add)
PRODUCT = Reduction("product", ops.multiply, 1.0, np.multiply)
MAXIMUM = Reduction("maximum", ops.maximum, -math.inf, np.maximum)
MINIMUM = Reduction("minimum", ops.minimum, math.inf, np.minimum)


@dataclass(frozen=True, eq=False)
class Variate:
    """A generator of NumPy's: the name of its ``Generator`` method and of its C entry point."""

    name: str
    parameters: tuple[Scalar, ...] = ()
    type: Scalar = FLOAT


@dataclass(frozen=True, eq=False)
class Procedure:
    """Work that the graph does not look into, such as a Cholesky factorisation or a block of Stan statements.

    ``emit(builder, operands, results)`` writes its kernel code. Both lists hold dense row-major ``Stored`` views,
    and the operands are never overwritten. ``numpy(*operands)``, if given, returns the tuple of results for any
    leading batch axes; without it, work on constants is compiled.
    """

    name: str
    emit: Callable[[Any, Sequence[Any], Sequence[Any]], None]
    numpy: Formula | None = None


@dataclass(frozen=True, eq=False)
class Macro:
    """A formula that is kept whole, such as a family's log density, so that rewrites can recognise it and it is
    written out only when it is known which operands are data. ``ranks`` count the axes that do not broadcast."""

    name: str
    formula: Callable[[Sequence[Node]], Node]
    ranks: tuple[int, ...]
    meaning: Any = None


@dataclass(frozen=True, eq=False)
class Recurrence:
    """``carries`` become ``nexts`` at each ``step``. Its results are the carries' histories, first value included."""

    step: Node
    carries: tuple[Node, ...]
    nexts: tuple[Node, ...]


UNIFORM = Variate("standard_uniform")
NORMAL = Variate("standard_normal")
EXPONENTIAL = Variate("standard_exponential")
GAMMA = Variate("standard_gamma", (FLOAT,))
VON_MISES = Variate("vonmises", (FLOAT, FLOAT))
POISSON = Variate("poisson", (FLOAT,), INT)
BINOMIAL = Variate("binomial", (INT, FLOAT), INT)
