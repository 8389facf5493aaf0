"""One variable of a posterior, or a part of one."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np
from numpy.typing import ArrayLike

from sumrule.compiler.graph import Array
from sumrule.errors import DataError, ModelError, did_you_mean
from sumrule.models import Labels
from sumrule.posterior.laws import Law
from sumrule.posterior.variables import Variable

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Marginal:
    """The distribution of each element on its own. Results are numbers for one element, and otherwise arrays.

    The examples of the methods go on from this one.

    >>> @sr.model
    ... def survey(town, yes):
    ...     town = sr.factor("town", town)
    ...     share = sr.sample("share", sr.Beta(1, 1), over=town)
    ...     sr.sample("yes", sr.Binomial(8, share[town]), observed=yes)
    >>> post = sr.infer(survey(["Ayr", "Bath"], [2, 6]), seed=1)
    >>> share = post["share"]
    >>> share[0]
    <Marginal share[Ayr]: mean 0.3, sd 0.138>
    """

    def __init__(self, variable: Variable, law: Law, cells: Array | None = None, levels: Labels | None = None) -> None:
        self._variable, self._law = variable, law
        self._cells = np.arange(variable.size).reshape(variable.shape) if cells is None else cells
        self.levels = variable.levels if levels is None else levels  # For each axis, its labels or None.

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of one draw.

        >>> share.shape
        (2,)
        """
        return self._cells.shape

    @property
    def name(self) -> str:
        """The variable's name, or for one element that element's.

        >>> share.name, share[1].name
        ('share', 'share[Bath]')
        """
        return self._variable.name if self.shape else self._variable.element_name(int(self._cells))

    def __repr__(self) -> str:
        if self.shape:
            return f"<Marginal {self.name} of shape {self.shape}>"
        return f"<Marginal {self.name}: mean {self.mean():.4g}, sd {self.sd():.3g}>"

    def _not_a_number(self, *_: object, **__: object) -> NoReturn:
        name = self._variable.name
        hint = f"Use .mean(), post.draws({name!r}), or a function of one draw: post.prob(lambda {name}: {name} > 0)."
        raise ModelError(f"{self.name} is a distribution here, not a number or an array.", hint=hint)

    __array__ = __float__ = __lt__ = __le__ = __gt__ = __ge__ = _not_a_number
    __add__ = __sub__ = __mul__ = __truediv__ = __radd__ = __rsub__ = __rmul__ = __rtruediv__ = _not_a_number

    def _shaped(self, values: Array) -> Any:
        result = values.reshape(values.shape[:-1] + self.shape)
        return result if result.ndim else result.item()

    def mean(self) -> Any:
        """The mean of each element.

        >>> share.mean().round(2).tolist()
        [0.3, 0.7]
        """
        return self._shaped(self._law.mean())

    def sd(self) -> Any:
        """The standard deviation of each element.

        >>> share.sd().round(3).tolist()
        [0.138, 0.138]
        """
        return self._shaped(self._law.sd())

    def mode(self) -> Any:
        """The peak of the density, or the most probable value.

        >>> share.mode().round(2).tolist()
        [0.25, 0.75]
        """
        return self._shaped(self._law.mode())

    def quantile(self, p: ArrayLike) -> Any:
        """As in NumPy, the axes of ``p`` come before the variable's.

        >>> share.quantile([0.1, 0.9]).round(2).tolist()
        [[0.13, 0.51], [0.49, 0.87]]
        """
        return self._shaped(self._law.quantile(_probability("p", p)))

    def interval(self, mass: float = 0.9) -> tuple[Any, Any]:
        """The ends of the central interval, which leaves equal tails.

        >>> np.round(share["Ayr"].interval(0.9), 2).tolist()
        [0.1, 0.55]
        """
        tail = (1 - _probability("mass", mass)) / 2
        return self.quantile(tail), self.quantile(1 - tail)

    def pdf(self, x: Any) -> Any:
        """The density, or the mass of a count or a state. ``x`` is broadcast against the variable.

        >>> round(share["Ayr"].pdf(0.25), 2)
        2.8
        """
        return self._at(self._law.pdf, x)

    def cdf(self, x: Any) -> Any:
        """The probability of at most ``x``, which is broadcast against the variable.

        >>> share.cdf(0.5).round(2).tolist()
        [0.91, 0.09]
        """
        return self._at(self._law.cdf, x)

    def probabilities(self) -> dict[Any, Any]:
        """The probability of each state, or of each value that a count takes.

        >>> @sr.model
        ... def weather():
        ...     sr.sample("sky", sr.Categorical([0.75, 0.25], states=["dry", "rain"]))
        >>> round(sr.infer(weather())["sky"].probabilities()["rain"], 2)
        0.25
        """
        states, outcomes = self._variable.states, self._law.outcomes()
        if outcomes is None:
            raise DataError(f"{self.name} is continuous, so it has no states.", hint="Use .pdf(x) or .cdf(x).")
        named = enumerate(states) if states is not None else ((value, value) for value in outcomes.tolist())
        return {state: self.pdf(code) for code, state in named}

    def plot(self, **options: Any) -> "Figure":
        """``sr.plot.density`` for one element, and ``sr.plot.forest`` for more, with their options.

        >>> figure = share.plot()
        """
        from sumrule.report import plot

        return plot.forest(self, **options) if self._cells.size != 1 else plot.density(self, **options)

    def _at(self, function: Callable[[Array], Array], x: Any) -> Any:
        states = self._variable.states
        if isinstance(x, str):
            x = _find(x, [str(state) for state in states or ()], f"{self.name} has no state")
        try:
            points, cells = np.broadcast_arrays(np.asarray(x, float), self._cells)
        except (TypeError, ValueError):
            message = f"x must be numbers that broadcast against {self.name}, of shape {self.shape}, not {x!r:.60}."
            raise DataError(message, hint="For a grid under every element of a vector, pass x[:, None].") from None
        # Axes along which x alone varies go first, so that each element's points are handled together.
        own = [axis for axis in range(-len(self.shape), 0) if self.shape[axis] == cells.shape[axis]]
        last = range(-len(own), 0)
        moved = np.moveaxis(points, own, last)
        values = function(moved.reshape(*moved.shape[: moved.ndim - len(own)], self._cells.size))
        result = np.moveaxis(values.reshape(moved.shape), last, own)
        return result if result.ndim else result.item()

    def sel(self, *labels: object) -> "Marginal":
        """The part at one level of a factor; with several labels, at one level of each labelled axis in turn.

        >>> share.sel("Bath")
        <Marginal share[Bath]: mean 0.7, sd 0.138>
        """
        if not labels:
            return self
        axis = next((axis for axis, names in enumerate(self.levels) if names is not None), None)
        if axis is None:
            raise DataError(f"{self.name} has no levels to select {labels[0]!r} from.", hint="Index it by position.")
        position = _find(labels[0], list(self.levels[axis] or ()), f"{self.name} has no level")
        return self[(*[slice(None)] * axis, position)].sel(*labels[1:])

    def __getitem__(self, index: Any) -> "Marginal":
        """Positions count from 0, as in NumPy, for a Stan program too."""
        if isinstance(index, str):
            return self.sel(index)
        try:
            cells, chosen = (
                np.asarray(x[index]) for x in (self._cells, np.arange(self._cells.size).reshape(self.shape))
            )
        except IndexError as error:
            raise IndexError(f"{self.name} has shape {self.shape}, and positions count from 0: {error}") from None
        return Marginal(self._variable, self._law.take(chosen.ravel()), cells, self._levels_after(index, cells.ndim))

    def _levels_after(self, index: Any, ndim: int) -> Labels:
        parts = index if isinstance(index, tuple) else (index,)
        if not all(isinstance(part, slice | int | np.integer) for part in parts):
            return (None,) * ndim
        pairs = zip(self.levels, (*parts, *[slice(None)] * len(self.shape)), strict=False)
        return tuple(names and names[part] for names, part in pairs if isinstance(part, slice))

    def __len__(self) -> int:
        return len(self._cells)

    def __iter__(self) -> Iterator["Marginal"]:
        return (self[position] for position in range(len(self)))


def _probability(name: str, given: Any) -> Array:
    values = np.asarray(given)
    if values.dtype.kind not in "iuf" or not ((values >= 0) & (values <= 1)).all():
        raise DataError(f"{name} must lie between 0 and 1, but is {given!r:.60}.", hint="Write 90% as 0.9.")
    return values.astype(float)


def _find(label: object, names: list[str], complaint: str) -> int:
    if str(label) not in names:
        known = ", ".join(names[:10]) + (" and more" if len(names) > 10 else "")
        raise DataError(f"{complaint} {label!r}.", hint=did_you_mean(str(label), names) or f"It has {known or 'none'}.")
    return names.index(str(label))
