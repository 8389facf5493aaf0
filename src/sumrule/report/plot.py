"""``sr.plot``: pictures of distributions, fits and what follows from them.

Each function returns a Matplotlib figure. It draws on ``ax`` if that is given: one axes, or one for each panel.
The examples of the functions go on from this one.

>>> @sr.model
... def line(x, y=None):
...     a = sr.sample("a", sr.Normal(0, 1))
...     b = sr.sample("b", sr.Normal(0, 1))
...     sr.sample("y", sr.Normal(sr.track("f", a + b * x), 1), observed=y)
>>> x, y = [1, 2, 3], [1.0, 2.0, 2.5]
>>> post = sr.infer(line(x, y), seed=1)
"""

import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from numpy.typing import ArrayLike

from sumrule.posterior import Marginal, Posterior
from sumrule.report import checks, densities, draws, results
from sumrule.report.animation import animate
from sumrule.report.figures import figure

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from sumrule.workflow.checks import Check
    from sumrule.workflow.comparison import Comparison
    from sumrule.workflow.decisions import Decision

__all__ = [
    "animation",
    "bands",
    "calibration",
    "comparison",
    "curves",
    "density",
    "forest",
    "pairs",
    "predictive",
    "prior_posterior",
    "rank",
    "statistic",
    "trace",
    "utility",
]


def density(
    subject: densities.Subjects,
    *,
    log_y: bool = False,
    log_x: bool = False,
    between: Sequence[float] | None = None,
    ax: Any = None,
) -> "Figure":
    """The density of a distribution or a marginal, or of each in a mapping from labels; bars for counts and states.

    ``log_y`` shows small bumps. With ``log_x`` the curve is the density of the logarithm, so that areas stay masses.

    >>> figure = sr.plot.density(sr.Beta(2, 5))
    """
    return figure([densities.density(subject, log_y, log_x, between)], ax)


def forest(
    subject: Marginal | Mapping[Any, Marginal], *, mass: float = 0.9, sort: bool = False, ax: Any = None
) -> "Figure":
    """The median and a central interval of each element. Several marginals, in a mapping, are matched by level.

    >>> figure = sr.plot.forest(post["f"])
    """
    return figure([densities.forest(subject, mass, sort)], ax)


def prior_posterior(posterior: Posterior, *names: str, prior: Posterior | None = None, ax: Any = None) -> "Figure":
    """What the data changed, by default for each unknown. ``prior`` is ``sr.prior(posterior.model)`` unless given.

    >>> figure = sr.plot.prior_posterior(post, "b")
    """
    elements, note = draws.chosen(posterior, names, draws.MOST_ELEMENTS)
    return figure(results.prior_posterior(posterior, elements, prior), ax, note=note)


def trace(posterior: Posterior, *names: str, warmup: bool = False, ax: Any = None) -> "Figure":
    """Each chain's draws in order, with divergences marked. ``warmup`` needs a fit with ``keep_warmup=True``.

    >>> figure = sr.plot.trace(post, "b")
    """
    elements, note = draws.chosen(posterior, names, draws.MOST_ELEMENTS)
    return figure([draws.trace(posterior, element, warmup) for element in elements], ax, note=note)


def rank(posterior: Posterior, *names: str, ax: Any = None) -> "Figure":
    """Histograms of each chain's ranks among all draws. They are flat if the chains agree.

    >>> figure = sr.plot.rank(post, "b")
    """
    elements, note = draws.chosen(posterior, names, draws.MOST_ELEMENTS)
    return figure([draws.rank(posterior, element) for element in elements], ax, note=note)


def pairs(
    posterior: Posterior, *names: str, contours: bool = True, path: int = 0, chain: int = 0, ax: Any = None
) -> "Figure":
    """The draws of each two elements, with divergences, and contours around 50, 80 and 95% of them.

    ``path`` joins so many first draws of one ``chain``. Two elements make one panel, and n of them n by n.

    >>> figure = sr.plot.pairs(post, "a", "b")
    """
    charts, across, note = draws.pairs(posterior, names, contours=contours, path=path, chain=chain)
    return figure(charts, ax, across, note)


def curves(
    posterior: Posterior,
    name: str,
    x: ArrayLike | None = None,
    *,
    data: tuple[ArrayLike, ArrayLike] | None = None,
    count: int = 30,
    label: str = "",
    ax: Any = None,
) -> "Figure":
    """So many draws of a vector against ``x``, which may be dates, under the points ``data=(x, y)``.

    >>> figure = sr.plot.curves(post, "f", x, data=(x, y))
    """
    return figure([draws.curves(posterior, name, x, data, count, label)], ax)


def bands(
    posterior: Posterior,
    name: str,
    x: ArrayLike | None = None,
    *,
    data: tuple[ArrayLike, ArrayLike] | None = None,
    mass: float | Sequence[float] = (0.5, 0.9),
    label: str = "",
    ax: Any = None,
) -> "Figure":
    """As ``curves``, with the median and central intervals of each element: for a prediction or a forecast.

    >>> figure = sr.plot.bands(post.predict(x=x, seed=1), "y", x)
    """
    return figure([draws.bands(posterior, name, x, data, mass, label)], ax)


def predictive(check: "Check", name: str | None = None, *, count: int = 20, ax: Any = None) -> "Figure":
    """The distribution of an outcome's data, or of each one's, over those of replicates. Pass ``post.check()``.

    >>> figure = sr.plot.predictive(post.check(seed=1), "y")
    """
    return figure(checks.overlays(check, name, count), ax)


def statistic(check: "Check", name: str | None = None, statistic: str | None = None, *, ax: Any = None) -> "Figure":
    """A histogram of a statistic of an outcome's replicates, with a line at that of the data; by default, of all.

    >>> figure = sr.plot.statistic(post.check(seed=1), "y", "sd")
    """
    return figure(checks.statistics(check, name, statistic), ax)


def utility(decision: "Decision", *, ax: Any = None) -> "Figure":
    """The expected utility of each action of ``post.decide``, with the best marked.

    >>> figure = sr.plot.utility(post.decide([0, 1], lambda action, b: action * b))
    """
    return figure([results.utility(decision)], ax)


def animation(
    posterior: Posterior,
    name: str,
    path: str | os.PathLike[str],
    /,
    *,
    frames: int = 25,
    seed: int | None = None,
    ax: Any = None,
    **rows: Any,
) -> "Figure":
    """Write a GIF of a density as ``rows`` arrive, in at most ``frames`` steps of ``update``. It returns the last.

    >>> figure = sr.plot.animation(post, "b", "line.gif", x=[4], y=[4.2])
    """
    return animate(posterior, name, path, rows, frames, seed, ax)


def comparison(result: "Comparison", *, ax: Any = None) -> "Figure":
    """How far each model of ``sr.compare`` falls short of the best, with its stacking weight.

    >>> figure = sr.plot.comparison(sr.compare({"line": post, "flat": post.refit(x=[0, 0, 0], seed=1)}))
    """
    return figure([results.comparison(result)], ax)


def calibration(ranks: Mapping[str, ArrayLike], *, draws: int | None = None, ax: Any = None) -> "Figure":
    """Whether the ranks of true values are uniform. They are shares, or whole numbers from 0 to ``draws``.

    >>> figure = sr.plot.calibration({"b": np.arange(100)}, draws=99)
    """
    return figure(results.calibration(ranks, draws), ax)
