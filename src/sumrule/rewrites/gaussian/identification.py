"""Finds a direction in which a block's density is flat, which makes the posterior improper."""

import numpy as np

from sumrule.compiler.graph import Array, Node
from sumrule.errors import InferenceError
from sumrule.models.sites import element_name
from sumrule.rewrites.affine import Entries
from sumrule.rewrites.gaussian import ordering
from sumrule.rewrites.gaussian.sparse import Factorisation
from sumrule.rewrites.gaussian.system import System, joined
from sumrule.rewrites.words import listed

_DEPENDENT = 1e-12  # The least part of a column that the earlier ones may leave unexplained.
_MOST_ROUNDS, _MOST_SHOWN = 50, 6


def refuse_flat_directions(system: System, origin: int) -> None:
    if _all_have_priors(system):
        return
    entries, is_loose = _typical_entries(system), np.ones(system.size, bool)
    for _ in range(_MOST_ROUNDS):  # A row with one loose element pins it, as every proper prior does.
        pinned = entries.columns[np.bincount(entries.rows)[entries.rows] == 1]
        if not len(pinned):
            break
        is_loose[pinned] = False
        entries = entries.only(is_loose[entries.columns])
    if is_loose.any() and (direction := _flat_direction(entries, is_loose)) is not None:
        raise _error(system, direction, origin)


def _all_have_priors(system: System) -> bool:
    """Has each element a row that reads nothing else?"""
    is_pinned = np.zeros(system.size, bool)
    for rows in system.rows:
        if [part.width for part in rows.plain.parts] == [1]:
            is_pinned[system.matrix(rows, rows.plain)[0].columns] = True
    return bool(is_pinned.all())


def _typical_entries(system: System) -> Entries:
    """The rows, with no repeated entry. Scales cannot change the rank; unknown coefficients are set at will."""
    none = np.zeros(0, int)
    pieces, start, values = [Entries(none, none, np.zeros(0), None, none)], 0, dict[Node, Array]()
    for rows in system.rows:
        for entries in system.matrix(rows, rows.plain):
            if (factor := entries.factor) is not None:
                values.setdefault(factor, 1 - 0.01 * abs(np.sin(np.arange(factor.size) ** 2.0 + len(values) + 1)))
                entries = entries._replace(values=entries.values * values[factor][entries.picks])
            pieces.append(entries._replace(rows=entries.rows + start))
        start += len(rows.active)
    entries = joined(pieces)
    keys, place = np.unique(entries.rows * system.size + entries.columns, return_inverse=True)
    totals = np.bincount(place, entries.values)
    return Entries(keys // system.size, keys % system.size, totals, None, 0 * keys).only(totals != 0)


def _flat_direction(entries: Entries, is_loose: Array) -> Array | None:
    size = len(is_loose)
    lengths = np.sqrt(np.bincount(entries.columns, entries.values**2, size))
    if (unread := is_loose & (lengths == 0)).any():
        return np.where(np.arange(size) == unread.argmax(), 1.0, 0.0)
    entries = entries._replace(values=entries.values / lengths[entries.columns])
    dependent = np.concatenate([at[pivots.value < _DEPENDENT] for at, pivots in _factorised(entries, size).pivots()])
    if not len(dependent):
        return None
    first = dependent[0]
    # The dependent column, regressed on the others. A faint ridge sets aside any further dependence among those.
    moved = entries._replace(columns=np.where(entries.columns == first, size, entries.columns))
    everything = np.arange(size)
    ridge = Entries(entries.rows.max() + 1 + everything, everything, np.full(size, 1e-8), None, everything)
    direction = np.array(_factorised(joined([moved, ridge]), size).solved().value)
    direction[first] = 1.0
    return np.where(abs(direction) > 1e-6 * abs(direction).max(), direction / np.where(lengths, lengths, 1.0), 0.0)


def _factorised(entries: Entries, size: int) -> Factorisation:
    plan = ordering.plan([entries], size)
    assert plan is not None
    return Factorisation([entries], size, plan)


def _error(system: System, direction: Array, origin: int) -> InferenceError:
    elements, starts = np.flatnonzero(direction), system.starts
    direction = direction / direction[elements[0]]
    ends = np.cumsum([site.variable.size for site in system.block])
    owners = [system.block[k] for k in np.searchsorted(ends, elements, side="right")]
    moves = []
    for element, site in list(zip(elements, owners, strict=True))[:_MOST_SHOWN]:
        index = np.unravel_index(element - starts[site.variable], site.variable.shape)
        step = {"1": "c", "-1": "-c"}.get(multiple := f"{direction[element]:.4g}", f"{multiple} c")
        moves.append(f"{step} to {element_name(site, [int(i) for i in index], origin)}")
    if len(elements) > _MOST_SHOWN:
        moves.append(f"so on for {len(elements) - _MOST_SHOWN:,} more")
    names = listed(list(dict.fromkeys(site.name for site in owners)))
    return InferenceError(
        f"The posterior is improper, because {names} cannot be identified: "
        f"for any c, adding {listed(moves)} leaves the density unchanged.",
        owners[0].span,
        "Give it a proper prior." if len(elements) == 1 else "Give them proper priors, or drop one from the model.",
    )
