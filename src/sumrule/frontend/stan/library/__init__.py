"""Stan's built-in functions as graph builders. Each is written once, for one call; mapping a graph batches it.

Importing a module enters its functions in the registry. ``target()`` belongs to the lowering.
"""

from collections.abc import Sequence
from typing import Any

from sumrule.compiler import graph
from sumrule.compiler.graph import Node
from sumrule.distributions import Distribution
from sumrule.frontend.stan.library import (  # noqa: F401
    arithmetic,
    containers,
    covariances,
    decompositions,
    densities,
    higher_order,
    markov,
    multivariate,
    products,
    reductions,
    scalars,
    special,
    transforms,
    wiener,
)
from sumrule.frontend.stan.library.checks import truth
from sumrule.frontend.stan.library.registry import IMPLEMENTATIONS, Call, Context, Value, builtin, each_leaf
from sumrule.frontend.stan.types import Type

__all__ = ["IMPLEMENTATIONS", "Call", "Context", "Value", "builtin", "call", "distribution", "truth"]


def call(name: str, values: Sequence[Value], types: Sequence[Type], context: Context) -> Any:
    """The value of a checked call. Integers are INT nodes and reals FLOAT nodes, going in and coming out."""
    with graph.at(context.span or graph.current_span()):
        return each_leaf(graph.as_node, IMPLEMENTATIONS[name](Call(name, tuple(types), context), *values))


def distribution(
    name: str, values: Sequence[Node], types: Sequence[Type], context: Context
) -> tuple[Distribution, Node] | None:
    """For a call of an ``_lpdf`` or ``_lpmf``, a distribution and a variate whose summed ``log_density`` it is.

    The two broadcast against each other, and categories count from 0. None if the call is no plain distribution.
    """
    with graph.at(context.span or graph.current_span()):
        return densities.statement(Call(name, tuple(types), context), *values)
