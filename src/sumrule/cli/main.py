"""The commands and their options."""

import io
import json
import math
import sys
import warnings
from pathlib import Path
from typing import Annotated, Any

import typer

from sumrule.api import METHODS, check_method, infer
from sumrule.cli.loading import DataFile, load_model
from sumrule.cli.reporting import DIAGNOSTICS_FAILED, reported
from sumrule.errors import DataError, InferenceError, ModelError, SumruleWarning
from sumrule.posterior import Posterior
from sumrule.posterior.routes import ROUTES

app = typer.Typer(add_completion=False, no_args_is_help=True, rich_markup_mode=None, pretty_exceptions_enable=False)

IncludePaths = Annotated[
    list[Path] | None, typer.Option("--include-path", metavar="FOLDER", help="Where Stan's #include looks; repeatable.")
]


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"sumrule {version('sumrule')}")
        raise typer.Exit


def _method(name: str) -> str:
    try:
        check_method(name)
    except InferenceError as error:
        raise typer.BadParameter(f"{error.message} {error.hint}") from None
    return name


def _share(value: float) -> float:
    if not 0 < value < 1:
        raise typer.BadParameter(f"{value} is not between 0 and 1, as 0.9 is.")
    return value


@app.callback()
def _common(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """Bayesian inference, compiled.

    Exit status: 0 fine, 1 bad input, 2 usage, 3 finished but the diagnostics failed.
    """


@app.command()
def fit(
    model: Annotated[str, typer.Argument(metavar="MODEL", help="FILE.stan, FILE.py or FILE.py:function.")],
    data: Annotated[Path | None, typer.Option(metavar="FILE", help="A table, JSON or an R dump.")] = None,
    method: Annotated[str, typer.Option(callback=_method, help=f"One of {', '.join(METHODS)}.")] = "auto",
    seed: Annotated[int | None, typer.Option(min=0, metavar="N", help="Makes the run repeatable.")] = None,
    chains: Annotated[int, typer.Option(min=1, metavar="N")] = 4,
    draws: Annotated[int, typer.Option(min=1, metavar="N", help="In each chain.")] = 1000,
    warmup: Annotated[int | None, typer.Option(min=0, metavar="N", help="Draws of tuning in each chain.")] = None,
    target_accept: Annotated[float, typer.Option(callback=_share, metavar="P", help="Higher: smaller steps.")] = 0.8,
    max_depth: Annotated[int, typer.Option(min=1, metavar="N", help="A draw takes under 2^N steps.")] = 10,
    csv: Annotated[Path | None, typer.Option(metavar="FILE", help="Write Stan CSV, one file a chain.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the result as JSON.")] = False,
    delimiter: Annotated[str | None, typer.Option(help="Of the data file, if it cannot be detected.")] = None,
    decimal: Annotated[str | None, typer.Option(help="The data file's decimal mark.")] = None,
    encoding: Annotated[str | None, typer.Option(help="The data file's encoding.")] = None,
    include_paths: IncludePaths = None,
) -> None:
    """Fit a model to data, and print the posterior."""
    with reported():
        if csv is not None and not csv.parent.is_dir():
            raise DataError(f"Cannot write {csv}: there is no folder {csv.parent}.")
        bound = load_model(model, DataFile(data, delimiter, decimal, encoding) if data else None, include_paths or ())
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", category=SumruleWarning, module=__name__)  # The result has the verdict.
            tuning: dict[str, Any] = {"warmup": warmup, "target_accept": target_accept, "max_depth": max_depth}
            options = {name: value for name, value in tuning.items() if name in ROUTES[method].options}
            posterior = infer(bound, method, chains, draws, seed, **options)
        result = _as_json(posterior) if as_json else str(posterior)
        if csv is not None:
            print(f"Wrote {', '.join(map(str, posterior.to_stan_csv(csv)))}.")
    print(result)
    if not posterior.diagnostics.ok:
        raise typer.Exit(DIAGNOSTICS_FAILED)


def _as_json(posterior: Posterior) -> str:
    """JSON has no NaN or infinity, so they are null."""
    summary = {
        name: {statistic: value if math.isfinite(value) else None for statistic, value in row.items()}
        for name, row in posterior.summary(*posterior.names).items()
    }
    verdict = posterior.diagnostics
    result = {"method": posterior.method, "ok": verdict.ok, "problems": verdict.problems, "summary": summary}
    return json.dumps(result, indent=2, allow_nan=False)


@app.command()
def check(
    program: Annotated[Path, typer.Argument(metavar="MODEL.stan")],
    include_paths: IncludePaths = None,
) -> None:
    """Parse and type-check a Stan program, without data."""
    from sumrule.frontend.stan import checker, read_program

    with reported():
        if program.suffix == ".py":
            raise ModelError(f"{program} is not a Stan program.", hint="A Python model is checked when it is fitted.")
        checker.check(read_program(program), str(program), include_paths or ())
    print(f"{program} is a valid Stan program.")


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A label may be outside the terminal's encoding.
    app(prog_name="sumrule")
