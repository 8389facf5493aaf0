"""A GIF of one density, as observations arrive."""

import io
import itertools
import os
from collections.abc import Mapping, Sized
from typing import TYPE_CHECKING, Any

import numpy as np

from sumrule.errors import DataError
from sumrule.files.archive import as_path
from sumrule.files.replacing import replacing
from sumrule.posterior import Posterior
from sumrule.posterior.points import counted
from sumrule.report.chart import Chart, spaced
from sumrule.report.densities import density
from sumrule.report.draws import marginal_of, whole
from sumrule.report.figures import figure, pyplot

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MILLISECONDS, _LAST_MILLISECONDS = 350, 2000


def _frames(posterior: Posterior, name: str, rows: Mapping[str, Any], most: int, seed: int | None) -> list[Chart]:
    """On one pair of scales, so that the eye follows the density and not the axes."""
    lengths = {len(x) if isinstance(x, Sized) and not isinstance(x, str) else 0 for x in rows.values()}
    if len(lengths) != 1 or not (length := lengths.pop()):
        hint = 'Pass them as to post.update: sr.plot.animation(post, "theta", "coin.gif", tosses=[1, 0, 1]).'
        raise DataError("An animation needs new rows, equally many in each argument.", hint=hint)
    counts, marginals = spaced(length + 1, whole("frames", most, 2)).tolist(), [marginal_of(posterior, name)]
    for start, stop in itertools.pairwise(counts):
        posterior = posterior.update(**{key: x[start:stop] for key, x in rows.items()}, seed=seed)
        marginals.append(posterior[name])
    charts = list(map(density, marginals))
    places = np.concatenate([mark.x for chart in charts for mark in chart.marks])
    low, high, top = places.min(), places.max(), max(chart.y_limits[1] or 0 for chart in charts)
    margin = 0.6 * any(mark.kind == "bars" for chart in charts for mark in chart.marks)
    if not margin:  # Each curve then runs the whole width.
        charts = [density(marginal, between=(low, high)) for marginal in marginals]
    for count, chart in zip(counts, charts, strict=True):
        chart.title = f"After {counted(count, 'new row')}"
        chart.x_limits, chart.y_limits = (low - margin, high + margin), (0, top)
    return charts


def animate(
    posterior: Posterior,
    name: str,
    path: str | os.PathLike[str],
    rows: Mapping[str, Any],
    frames: int,
    seed: int | None,
    ax: Any,
) -> "Figure":
    pyplot()
    from PIL import Image  # Matplotlib depends on it.

    with replacing(as_path(path)) as file:
        first, *later = _frames(posterior, name, rows, frames, seed)
        drawn = figure([first], ax)
        panel, images = drawn.axes[0] if ax is None else np.ravel(ax)[0], []
        for chart in [first, *later]:
            panel.clear()
            figure([chart], panel).savefig(buffer := io.BytesIO(), format="png", dpi=80, bbox_inches=drawn.bbox_inches)
            images.append(Image.open(buffer).convert("RGB"))
        pauses = [_MILLISECONDS] * len(later) + [_LAST_MILLISECONDS]
        images[0].save(file, "GIF", save_all=True, append_images=images[1:], duration=pauses, loop=0)
    return drawn
