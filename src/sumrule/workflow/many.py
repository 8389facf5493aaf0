"""Many fits at once, each of which fails alone."""

import contextlib
import gc
import secrets
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor
from typing import Any

from sumrule.errors import ModelError, SumruleError, SumruleWarning
from sumrule.inference.scheduling import progress_bar
from sumrule.models import Model
from sumrule.posterior import Posterior, routes
from sumrule.posterior.source import Source
from sumrule.workflow.executors import Parcel, run_each
from sumrule.workflow.travel import SentSource, sendable

_MOST_NAMED, _MOST_REDRAWS = 5, 200
_WORTH_SETTING_ASIDE = 100  # Fits. With fewer, collecting garbage costs little.


def infer_many(
    models: Sequence[Model | Callable[[], Model]],
    executor: Executor | None,
    seed: int | None,
    progress: bool,
    **settings: Any,
) -> list[Posterior | SumruleError]:
    first = secrets.randbits(62) if seed is None else seed
    jobs = [(model, first + k, settings | {"progress": False}) for k, model in enumerate(models)]
    results: list[Posterior | SumruleError] = []
    done = 0

    def count() -> None:
        nonlocal done
        done += 1
        set_aside()
        if done % (1 + len(jobs) // _MOST_REDRAWS) == 0:
            redraw()

    with (
        progress_bar(progress, len(jobs), lambda: (done, f"{done:,} of {len(jobs):,} fits")) as redraw,
        _setting_aside(executor is None and len(jobs) >= _WORTH_SETTING_ASIDE) as set_aside,
    ):
        outcomes = run_each(_fit, jobs, executor, sendable, count)
    for model, outcome in zip(models, outcomes, strict=True):
        if isinstance(outcome, SentSource) and isinstance(model, Model):
            outcome.parcel = Parcel(model)
        results.append(outcome if isinstance(outcome, SumruleError) else Posterior(outcome))
    _warn(results)
    return results


@contextlib.contextmanager
def _setting_aside(wanted: bool) -> Iterator[Callable[[], None]]:
    """Yields a function that frees garbage, and spares the collector from going through what is left again and again.

    A program that manages the collector itself is left alone.
    """
    if not wanted or not gc.isenabled() or gc.get_freeze_count():
        yield lambda: None
        return

    def set_aside() -> None:
        gc.collect()
        gc.freeze()

    try:
        yield set_aside
    finally:
        gc.unfreeze()


def _fit(model: Any, seed: int, settings: dict[str, Any]) -> Source:
    model = model() if callable(model) else model
    if not isinstance(model, Model):
        raise ModelError(f"sr.infer_many needs models, or functions that make them, but got {model!r:.60}.")
    source = routes.requested(model, seed=seed, **settings)
    if source.partial:  # The sampler took the Ctrl-C that was meant for all the fits.
        raise KeyboardInterrupt
    _ = source.diagnostics
    return source


def _warn(results: Sequence[Posterior | SumruleError]) -> None:
    failed = {k: str(result) for k, result in enumerate(results) if isinstance(result, SumruleError)}
    verdicts = {k: result.diagnostics for k, result in enumerate(results) if isinstance(result, Posterior)}
    doubtful = {k: verdict.problems[0] for k, verdict in verdicts.items() if not verdict.ok}
    sources = {k: result._source for k, result in enumerate(results) if isinstance(result, Posterior)}
    unheard = {k: source.caution for k, source in sources.items() if isinstance(source, SentSource) and source.caution}
    lines, kinds = [], ("ended with an error", "failed their diagnostics", "gave a warning in another process")
    for faults, what in zip((failed, doubtful, unheard), kinds, strict=True):
        if faults:
            places = ", ".join(map(str, list(faults)[:_MOST_NAMED])) + ", ..." * (len(faults) > _MOST_NAMED)
            lines.append(
                f"{len(faults):,} of {len(results):,} fits {what} ({places}). The first: {faults[min(faults)]}"
            )
    if lines:
        warnings.warn("\n".join(lines), SumruleWarning, stacklevel=4)
