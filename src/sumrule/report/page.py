"""One HTML page that a colleague can read: the verdict, the route, estimates, plots and checks."""

import math
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from importlib import resources

import numpy as np

from sumrule.compiler.graph import Array
from sumrule.errors import SumruleError
from sumrule.files.archive import as_path
from sumrule.files.replacing import replacing
from sumrule.markup import escaped, html_table, shortened
from sumrule.posterior import Posterior
from sumrule.posterior.summary import Summary
from sumrule.posterior.variables import Variable
from sumrule.report import checks, densities, draws
from sumrule.report.chart import ALARM, Chart, spaced
from sumrule.report.svg import legend, svg
from sumrule.workflow.checks import Check
from sumrule.workflow.simulated import context

# Together these keep the page under 5 MB.
_MOST_TABLE_BYTES = 3_000_000
_MOST_ROWS = 20_000
_MOST_LINES, _LONGEST_LINE = 30, 1000
_MOST_DENSITIES, _MOST_FORESTS, _MOST_TRACES, _MOST_CHAINS = 12, 6, 6, 16
_MOST_OUTCOMES, _MOST_STATISTICS, _MOST_COMPARISONS = 3, 8, 200

_MOST_REPLICATED = 4 * 10**8  # Rows times draws: a few seconds' work.
_OPEN_ROWS = 30
_NAMED_ROWS, _FOREST_ROWS = 40, 300
_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:"  # The browser itself then fetches nothing.


def report(posterior: Posterior, path: str | os.PathLike[str], names: Sequence[str], check: bool) -> None:
    with replacing(as_path(path)) as file:
        file.write(page(posterior, names, check).encode())


def page(posterior: Posterior, names: Sequence[str] = (), check: bool = True) -> str:
    summary, title = posterior.summary(*names), escaped(shortened(posterior.model.name, 200))
    has_draws = posterior._source.shape[1] > 0
    first = summary.cut(_MOST_ROWS)
    checked = _checked(posterior) if check and has_draws else ""
    sections = {
        "How it was computed": [_listed(posterior.explain().split("\n"))],
        "Estimates": _estimates(summary, first) if has_draws else [],
        "Plots": _plots(posterior, summary.tables(first)) if has_draws else [],
        "Checks": [*_predictive(checked), *_sampler(posterior)] if has_draws else [],
    }
    body = "".join(f"<section><h2>{name}</h2>{''.join(parts)}</section>" for name, parts in sections.items())
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">'
        '<meta name="viewport" content="width=device-width, initial-scale=1"><link rel="icon" href="data:,">'
        f"<title>{title}</title><style>{resources.files(__package__).joinpath('page.css').read_text()}</style></head>"
        f"<body><h1>{title}</h1>{_verdict(posterior, checked)}{body}<footer>Made by sumrule.</footer></body></html>\n"
    )


def _paragraph(text: str) -> str:
    return f'<p class="note">{escaped(shortened(text, _LONGEST_LINE))}</p>' if text else ""


def _listed(lines: Sequence[str]) -> str:
    shown = [*lines[:_MOST_LINES], *[f"And {len(lines) - _MOST_LINES:,} more."] * (len(lines) > _MOST_LINES)]
    return f"<ul>{''.join(f'<li>{escaped(shortened(x, _LONGEST_LINE))}</li>' for x in shown)}</ul>" if lines else ""


def _verdict(posterior: Posterior, checked: Check | str) -> str:
    found = posterior.diagnostics
    state, heading, problems = "ok" if found.ok else "failed", str(found).partition("\n")[0], found.problems
    if isinstance(checked, Check) and not checked.ok:
        problems = [*problems, *checked.problems]
        if found.ok:
            state, heading = "doubtful", "The computation is sound, but the model does not reproduce the data:"
    return f'<section id="verdict" class="{state}"><h2>{heading}</h2>{_listed(problems)}</section>'


def _estimates(summary: Summary, first: int | None) -> Iterator[str]:
    """One table of single numbers and short vectors. Each long variable has its own, closed so as to load at once."""
    headings, rows = summary.cells(_MOST_ROWS, drawn=False)
    room, short = _MOST_TABLE_BYTES, list[list[str]]()
    long: dict[Variable, list[list[str]]] = {}
    for variable in sorted(rows, key=lambda variable: variable.size):  # The longest are the first to lose rows.
        for k, (name, *cells) in enumerate(rows[variable]):
            rows[variable][k] = row = [shortened(name, 100), *cells]
            room -= len(escaped("".join(row)).encode()) + 9 * len(row) + 40
            if room < 0:
                rows[variable][k:] = []
                break
    for variable, own in rows.items():
        if variable.size > _OPEN_ROWS and own:
            long[variable] = own
        else:
            short += own
    yield _paragraph("Under this model, each value lies between the 5% and 95% columns with probability 0.9.")
    if short:
        yield _folded("Estimates", headings, short) if len(short) > 4 * _OPEN_ROWS else _table(headings, short)
    for variable, own in long.items():
        yield _folded(f"{variable.name}: {variable.size:,} elements", headings, own)
    if room < 0 or first is not None:
        yield _paragraph("Rows were left out to keep the page small. post.summary().to_frame() has them all.")
    yield from map(_paragraph, summary.omissions[:_MOST_LINES])


def _table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return f'<div class="table">{html_table(headings, rows)}</div>'


def _folded(title: str, headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return f"<details><summary>{escaped(shortened(title, 120))}</summary>{_table(headings, rows)}</details>"


def _grid(charts: Sequence[Chart]) -> str:
    return f'{legend(*charts)}<div class="grid">{"".join(map(svg, charts))}</div>' if charts else ""


def _plots(posterior: Posterior, tables: Mapping[Variable, Mapping[str, Array]]) -> Iterator[str]:
    scalars, vectors = ([v for v in tables if v.size and (v.size == 1) == is_single] for is_single in (True, False))
    charts, notes = [], []
    for variable in scalars[:_MOST_DENSITIES]:
        try:
            chart = densities.density(posterior[variable.name], points=80)
        except SumruleError as error:
            notes.append(error.message)
        else:
            chart.title, chart.x_label = chart.x_label, ""
            chart.y_label = "" if chart.y_label == "density" else chart.y_label
            charts.append(chart)
    yield _grid(charts)
    yield f'<div class="grid wide">{"".join(_forest(v, tables[v]) for v in vectors[:_MOST_FORESTS])}</div>'
    if more := len(scalars[_MOST_DENSITIES:]) + len(vectors[_MOST_FORESTS:]):
        notes.append(f"{more:,} more variables are not drawn. Name those that you want: post.report(path, 'a', 'b').")
    yield from map(_paragraph, notes)


def _forest(variable: Variable, table: Mapping[str, Array]) -> str:
    ends = np.column_stack([np.ravel(table[key]) for key in ("q5", "median", "q95")])
    is_long = len(ends) > _NAMED_ROWS
    kept = np.arange(len(ends))
    if is_long and any(variable.levels):  # Positions have an order of their own, such as time.
        kept = np.argsort(-ends[:, 1], kind="stable")
    kept = kept[spaced(len(kept), _FOREST_ROWS)]
    rows = dict(zip(densities.row_labels(variable, kept), ends[kept], strict=True))
    chart = densities.intervals({"": rows}, "median and 90% interval", most_named=_NAMED_ROWS)
    chart.title = variable.name + f": {len(kept):,} of {variable.size:,} elements" * (len(kept) < variable.size)
    return svg(chart, 490, 380 if is_long else 56 + 17 * len(kept))


def _checked(posterior: Posterior) -> Check | str:
    """The predictive check, or why there is none."""
    try:
        model = context(posterior._source)[1]
        values = sum(term.density.size for term in model.split_terms) * math.prod(posterior._source.shape)
        if values > _MOST_REPLICATED:
            return "The data are too many to replicate for this page. Use post.check()."
        return posterior.check(seed=0)
    except SumruleError as error:
        return f"There is no predictive check. {error.message}"


def _predictive(checked: Check | str) -> Iterator[str]:
    if isinstance(checked, str):
        yield _paragraph(checked)
        return
    headings, *rows = checked.table()
    yield f"<h3>Does the {checked.kind.lower()} reproduce the data?</h3>"
    yield _paragraph("Replicates are data sets drawn from the model. The real one should look like one of them.")
    statistics = sorted(checks.statistics(checked), key=lambda chart: chart.marks[-1].colour != ALARM)
    yield _grid([*checks.overlays(checked, most=_MOST_OUTCOMES), *statistics[:_MOST_STATISTICS]])
    yield _folded("Statistics", headings, ([shortened(name, 100), *cells] for name, *cells in rows[:_MOST_COMPARISONS]))


def _sampler(posterior: Posterior) -> Iterator[str]:
    stats, source = posterior.stats, posterior._source
    if not stats:
        yield _paragraph(f"The method '{posterior.method}' runs no Markov chains, so there are none to check.")
        return
    columns = {"divergent": np.sum, "acceptance": np.mean, "step_size": np.median, "depth": np.max, "steps": np.mean}
    words = {"acceptance": "mean acceptance", "step_size": "step size", "depth": "deepest tree", "steps": "mean steps"}
    shown = [name for name in columns if name in stats]
    rows = [
        [f"chain {k}", *(f"{columns[name](stats[name][k]):.4g}" for name in shown)]  # type: ignore[operator]
        for k in range(min(source.shape[0], _MOST_CHAINS))
    ]
    yield "<h3>Do the chains agree?</h3>" + _table(["", *(words.get(name, name) for name in shown)], rows)
    unknowns = [name for name in posterior if source.variable(name).is_unknown and source.variable(name).size]
    if not unknowns or source.shape[0] > 4 * _MOST_CHAINS:
        return
    elements, note = draws.chosen(posterior, unknowns, _MOST_TRACES)
    yield _paragraph(f"Healthy chains overlap without drifting, and their ranks are flat. {note}")
    yield _grid([draws.trace(posterior, element, points=1600) for element in elements])
    yield _grid([draws.rank(posterior, element, 8) for element in elements])
    if len(elements) > 1 and np.any(stats.get("divergent", False)):
        yield "<h3>Where did it diverge?</h3>"
        suspect = max(elements, key=lambda element: _shift(element.draws(posterior), stats["divergent"]))
        yield _grid([draws.pair(posterior, x, suspect, contours=False) for x in elements if x is not suspect][:3])


def _shift(values: Array, divergent: Array) -> float:
    """How far the divergent draws rank from the middle."""
    return abs(float(values.argsort(axis=None).argsort()[divergent.ravel()].mean()) - values.size / 2)
