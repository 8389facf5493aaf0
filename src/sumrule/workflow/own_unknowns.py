"""Leave-one-out with the unknowns integrated out that a unit pins down almost alone.

Without its row such an unknown returns to its prior, which the posterior's draws do not cover. If it is discrete, they
may hold just one of its values, and then Pareto's k cannot even notice.
"""

import math
from collections.abc import Sequence

import numpy as np

from sumrule.compiler import graph, native, ops
from sumrule.compiler.graph import Array, Node
from sumrule.compiler.graph.cost import operations
from sumrule.diagnostics.pareto import HeldOut, leave_one_out
from sumrule.errors import SumruleError
from sumrule.models.discrete import sum_out
from sumrule.models.forward import Leaf, leaves
from sumrule.posterior.points import PointSource
from sumrule.workflow.elements import readers
from sumrule.workflow.likelihood import Likelihood

_MOST_OPERATIONS = 10**10
_MOST_VALUES = 2**25
_FEWEST_DRAWS = 1000


def _thinning(source: PointSource, units: int, cost: int) -> int | None:
    """One draw in how many can be afforded, if enough can. ``cost`` is that of one draw."""
    draws = math.prod(source.shape)
    step = math.ceil(draws * max(cost / _MOST_OPERATIONS, units / _MOST_VALUES))
    return step if step == 1 or draws // step >= _FEWEST_DRAWS else None


def _draws_read(source: PointSource, nodes: Sequence[Node], step: int) -> dict[Node, Array]:
    read = [site.variable for site in source.model.unknowns if any(site.variable in node.free for node in nodes)]
    return {variable: values[::step] for variable, values in zip(read, source.values(read), strict=True)}


class OwnUnknowns:
    """The elements of unknowns that one unit reads, and otherwise only their own prior."""

    def __init__(self, likelihood: Likelihood) -> None:
        self.likelihood, self.masks = likelihood, dict[Leaf, Array]()
        self.units = np.zeros(likelihood.count, bool)  # Those that have some.
        self.shared: set[Node] = {site.variable for site in likelihood.model.unknowns}
        found = leaves(likelihood.model.unknowns, likelihood.rest)
        found = [x for x in found if not any(x.site.variable in y.term.density.free for y in found if y is not x)]
        groups = {part.log_density: part.units for part in likelihood.parts}
        for leaf, (least, most) in zip(found, readers(groups, [x.site.variable for x in found]), strict=True):
            event = tuple(range(leaf.term.density.ndim, least.ndim))  # The elements of one event go together.
            least, most = least.min(event, keepdims=True), most.max(event, keepdims=True)
            if (is_own := (least == most) & (least >= 0)).any():
                self.masks[leaf], self.units[least[is_own].astype(int)] = is_own, True
            if (least >= most).all():
                self.shared.discard(leaf.site.variable)

    @property
    def names(self) -> list[str]:
        return [leaf.site.name for leaf in self.masks]

    def integrated(self, source: PointSource, proposals: int) -> HeldOut | None:
        """For the ``units``, or None if that costs too much.

        The likelihood is averaged over draws from the prior and the posterior's own draw. With that one among them, the
        reciprocal of the average is unbiased for the importance ratio, however few the others are.
        """
        stream, drawn = graph.variable("stream"), graph.gather(self.likelihood.by_unit(), [np.flatnonzero(self.units)])
        fresh = {
            leaf.site.variable: ops.where(
                mask, leaf.distribution.random(stream, leaf.site.value.shape), leaf.site.value
            )
            for leaf, mask in self.masks.items()
        }
        (redrawn,) = graph.expand(graph.substitute([drawn], fresh))
        if (step := _thinning(source, drawn.size, proposals * operations([redrawn]))) is None:
            return None
        (many,) = graph.vectorize([redrawn], {stream: graph.broadcast_to(stream, [proposals])}, proposals)
        both = graph.concatenate([graph.expand_dims(drawn, 0), many])
        outputs = graph.expand([graph.logsumexp(both, [0]) - math.log(proposals + 1)])
        rows = _draws_read(source, outputs, step)
        function, count = native.compile_function([stream, *rows], outputs), len(next(iter(rows.values())))
        try:
            (values,) = function.rows(count, [0.0, *rows.values()], np.random.default_rng([source.seed, proposals]))
        except SumruleError:  # Some check cuts the prior off, so it is not the one that was drawn from.
            return None
        return leave_one_out(values.T)


def with_discrete_summed(likelihood: Likelihood, source: PointSource) -> HeldOut | None:
    """Every unit's ratio from the density with all discrete unknowns summed out, if that can be afforded."""
    held = graph.variable("held", (), ops.INT)
    model = likelihood.without(lambda units: ops.equal(graph.data("units", units), held))
    try:
        terms, _ = sum_out(model.unknowns, model.split_terms, model.stream)
    except SumruleError:
        return None
    (total,) = graph.expand([graph.grand_total([term.weighted for term in terms if held in term.density.free])])
    cost = likelihood.count * operations([total]) if total.free - {held} else 0
    if (step := _thinning(source, likelihood.count, cost)) is None:
        return None
    rows, draws = _draws_read(source, [total], step), len(range(0, math.prod(source.shape), step))
    function = native.compile_function([held, *rows], [total])
    units = range(likelihood.count + 1)  # The last is no unit, so nothing is held out.
    totals = np.array([function.rows(draws if rows else 1, [unit, *rows.values()])[0] for unit in units])
    return leave_one_out(np.broadcast_to(totals[-1] - totals[:-1], (likelihood.count, draws)).copy())
