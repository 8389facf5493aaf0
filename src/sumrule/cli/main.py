"""The commands and their options."""

import io
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from sumrule import __version__
from sumrule.api import METHODS, check_method, infer
from sumrule.cli.loading import DataFile, load_fit, load_model
from sumrule.cli.reporting import reported
from sumrule.cli.results import present, present_comparison, require_folders, verdict_in_result
from sumrule.errors import InferenceError, ModelError
from sumrule.frontend.python.binding import PythonModel
from sumrule.posterior.routes import ROUTES

app = typer.Typer(add_completion=False, no_args_is_help=True, rich_markup_mode=None, pretty_exceptions_enable=False)

Fit = Annotated[Path, typer.Argument(metavar="FIT", help="A file from --output, or from post.save.")]
PythonFile = Annotated[str | None, typer.Option("--model", metavar="FILE.py", help="The model of a Python fit.")]
Output = Annotated[Path | None, typer.Option(metavar="FIT", help="Save the result, with its data.")]
Seed = Annotated[int | None, typer.Option(min=0, metavar="N", help="Makes the run repeatable.")]
Csv = Annotated[Path | None, typer.Option(metavar="FILE", help="Write Stan CSV, one file a chain.")]
Report = Annotated[Path | None, typer.Option(metavar="PAGE", help="Write one self-contained HTML page.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
Delimiter = Annotated[str | None, typer.Option(help="Of the data file, if it cannot be detected.")]
Decimal = Annotated[str | None, typer.Option(help="The data file's decimal mark.")]
Encoding = Annotated[str | None, typer.Option(help="The data file's encoding.")]
IncludePaths = Annotated[
    list[Path] | None, typer.Option("--include-path", metavar="FOLDER", help="Where Stan's #include looks; repeatable.")
]


def _show_version(asked: bool) -> None:
    if asked:
        print(f"sumrule {__version__}")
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
    seed: Seed = None,
    chains: Annotated[int, typer.Option(min=1, metavar="N")] = 4,
    draws: Annotated[int, typer.Option(min=1, metavar="N", help="In each chain.")] = 1000,
    warmup: Annotated[int | None, typer.Option(min=0, metavar="N", help="Draws of tuning in each chain.")] = None,
    target_accept: Annotated[float, typer.Option(callback=_share, metavar="P", help="Higher: smaller steps.")] = 0.8,
    max_depth: Annotated[int, typer.Option(min=1, metavar="N", help="A draw takes under 2^N steps.")] = 10,
    output: Output = None,
    csv: Csv = None,
    report: Report = None,
    as_json: AsJson = False,
    delimiter: Delimiter = None,
    decimal: Decimal = None,
    encoding: Encoding = None,
    include_paths: IncludePaths = None,
) -> None:
    """Fit a model to data, and print the posterior."""
    with reported():
        require_folders(output, csv, report)
        bound = load_model(model, DataFile(data, delimiter, decimal, encoding) if data else None, include_paths or ())
        tuning: dict[str, Any] = {"warmup": warmup, "target_accept": target_accept, "max_depth": max_depth}
        options = {name: value for name, value in tuning.items() if name in ROUTES[method].options}
        with verdict_in_result():
            posterior = infer(bound, method, chains, draws, seed, **options)
        result = present(posterior, as_json, output, csv, report=report)
    result.finish()


@app.command()
def summary(fit: Fit, report: Report = None, as_json: AsJson = False) -> None:
    """Print a saved fit."""
    with reported():
        result = present(load_fit(fit), as_json, report=report)
    result.finish()


@app.command()
def predict(
    fit: Fit,
    data: Annotated[Path | None, typer.Option(metavar="FILE", help="New inputs; without, the fitted ones.")] = None,
    model: PythonFile = None,
    seed: Seed = None,
    output: Output = None,
    csv: Csv = None,
    as_json: AsJson = False,
    delimiter: Delimiter = None,
    decimal: Decimal = None,
    encoding: Encoding = None,
) -> None:
    """Print what a saved fit predicts at new inputs."""
    from sumrule.workflow.comparison import outcomes_of

    with reported():
        require_folders(output, csv)
        posterior = load_fit(fit, [model] if model else [])
        inputs = DataFile(data, delimiter, decimal, encoding).for_model(posterior.model) if data else {}
        prediction = posterior.predict(**inputs, seed=seed)
        if not (names := outcomes_of(posterior, prediction)):
            hint = "Give a Python model a site with observed=, and a Stan program generated quantities."
            raise ModelError(f"The model {posterior.model.name} has nothing to predict.", hint=hint)
        result = present(prediction, as_json, output, csv, names)
    result.finish()


@app.command()
def update(
    fit: Fit,
    data: Annotated[Path, typer.Option(metavar="FILE", help="The new rows; for a Stan program, all the data.")],
    output: Annotated[Path, typer.Option(metavar="FIT2", help="Where to save the new fit; it may be FIT.")],
    model: PythonFile = None,
    seed: Seed = None,
    csv: Csv = None,
    as_json: AsJson = False,
    delimiter: Delimiter = None,
    decimal: Decimal = None,
    encoding: Encoding = None,
) -> None:
    """Add rows to a saved fit, and save the result. A Stan program is refitted with its data replaced."""
    with reported():
        require_folders(output, csv)
        posterior = load_fit(fit, [model] if model else [])
        values = DataFile(data, delimiter, decimal, encoding).for_model(posterior.model)
        if is_stan := not isinstance(posterior.model, PythonModel):
            print(f"A Stan program takes no more rows, so {', '.join(values)} of {data} replace the fitted data.")
        with verdict_in_result():
            updated = (posterior.refit if is_stan else posterior.update)(**values, seed=seed)
        result = present(updated, as_json, output, csv)
    result.finish()


@app.command()
def compare(
    fits: Annotated[list[Path], typer.Argument(metavar="FIT FIT...", help="Saved fits to the same data.")],
    models: Annotated[
        list[str] | None, typer.Option("--model", metavar="FILE.py", help="For refits and --by; repeatable.")
    ] = None,
    by: Annotated[str | None, typer.Option(metavar="FACTOR", help="Hold out each level whole.")] = None,
    as_json: AsJson = False,
) -> None:
    """Compare saved fits by leave-one-out cross-validation and by their evidence."""
    from sumrule.workflow import comparison

    if len(set(fits)) < 2:
        raise typer.BadParameter("Give at least two different fits.", param_hint="FIT")
    names = [path.stem for path in fits] if len({path.stem for path in fits}) == len(fits) else list(map(str, fits))
    with reported():
        loaded = {name: load_fit(path, models or [], optional=True) for name, path in zip(names, fits, strict=True)}
        with verdict_in_result():
            result = present_comparison(comparison.compare(loaded, by=by), as_json)
    result.finish()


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
