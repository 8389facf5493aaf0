"""What a command prints, writes and ends with."""

import contextlib
import json
import math
import warnings
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from sumrule.cli.reporting import DIAGNOSTICS_FAILED
from sumrule.errors import DataError, InferenceError, SumruleWarning
from sumrule.frontend.python.binding import PythonModel
from sumrule.frontend.python.recording import Sampled
from sumrule.posterior import Posterior

if TYPE_CHECKING:
    from sumrule.workflow.comparison import Comparison


class Result(NamedTuple):
    text: str
    ok: bool

    def finish(self) -> None:
        print(self.text)
        if not self.ok:
            raise SystemExit(DIAGNOSTICS_FAILED)


def require_folders(*paths: Path | None) -> None:
    """Before the work is done, rather than after."""
    for path in filter(None, paths):
        if not path.parent.is_dir():
            raise DataError(f"Cannot write {path}: there is no folder {path.parent}.")
        if path.is_dir():
            raise DataError(f"Cannot write {path}: it is a folder.")


@contextlib.contextmanager
def verdict_in_result() -> Iterator[None]:
    """Silence the warning that a result is not ok, since the printed result says so."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", category=SumruleWarning, module=r"sumrule\.(cli\.main|posterior|workflow)")
        yield


def notes_on(prediction: Posterior, fit: Posterior, inputs: Mapping[str, Any]) -> Iterator[str]:
    """What a slip in the file would otherwise change unseen: labels that are new, and columns that are absent."""
    from sumrule.workflow.arguments import has_rows

    known = fit.explain().split("\n")
    yield from (line for line in prediction.explain().split("\n")[1:] if line not in known)
    if inputs and isinstance(model := fit.model, PythonModel):
        outcomes = {
            name for x in model.recording.entries.values() if isinstance(x, Sampled) for name in x.arguments | x.flags
        }
        if kept := [name for name, x in model.arguments.items() if has_rows(x) and name not in {*inputs, *outcomes}]:
            yield f"The file has no {', '.join(kept)}, so the fitted values serve again."


def present(
    posterior: Posterior,
    as_json: bool,
    output: Path | None = None,
    csv: Path | None = None,
    names: Sequence[str] = (),
    report: Path | None = None,
) -> Result:
    if output is not None:
        posterior.save(output)
        print(f"Wrote {output}.")
    if csv is not None:
        print(f"Wrote {', '.join(map(str, posterior.to_stan_csv(csv)))}.")
    if report is not None:
        posterior.report(report, *names)
        print(f"Wrote {report}.")
    verdict = posterior.diagnostics
    if not as_json:
        return Result(str(posterior.summary(*names)), verdict.ok)
    summary = dict(posterior.summary(*names or posterior.names))
    return _json({"method": posterior.method, "ok": verdict.ok, "problems": verdict.problems, "summary": summary})


def present_comparison(comparison: "Comparison", as_json: bool) -> Result:
    if not as_json:
        return Result(str(comparison), comparison.ok)
    try:
        probabilities = comparison.probability
    except InferenceError:
        probabilities = {}
    models = {
        name: {
            "elpd": score.value,
            "elpd_error": score.error,
            "difference": comparison.difference[name].value,
            "difference_error": comparison.difference[name].error,
            "weight": comparison.weight[name],
            "probability": probabilities.get(name),
        }
        for name, score in comparison.elpd.items()
    }
    facts = {"best": comparison.best, "unit": comparison.elpd[comparison.best].unit}
    return _json(facts | {"ok": comparison.ok, "problems": comparison.problems, "models": models})


def _json(result: dict[str, Any]) -> Result:
    return Result(json.dumps(_finite(result), indent=2, allow_nan=False), result["ok"])


def _finite(value: Any) -> Any:
    """JSON has no NaN or infinity, so they are null."""
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    return None if isinstance(value, float) and not math.isfinite(value) else value
