"""The commands and their options."""

import gc
import io
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from sumrule import __version__
from sumrule.api import METHODS, check_method, infer
from sumrule.cli.loading import DataFile, load_fit, load_model
from sumrule.cli.reporting import reported
from sumrule.cli.results import notes_on, present, present_comparison, require_folders, verdict_in_result
from sumrule.errors import InferenceError, ModelError
from sumrule.frontend.python.binding import PythonModel
from sumrule.posterior.routes import ROUTES

_PATH, _COUNT = click.Path(path_type=Path, readable=False), click.IntRange(min=1)

_FIT = click.argument("fit", type=_PATH)
_MODEL = click.option("--model", metavar="FILE.py", help="The model of a Python fit.")
_OUTPUT = click.option("--output", type=_PATH, metavar="FIT", help="Save the result, with its data.")
_SEED = click.option("--seed", type=click.IntRange(min=0), metavar="N", help="Makes the run repeatable.")
_CSV = click.option("--csv", type=_PATH, metavar="FILE", help="Write Stan CSV, one file a chain.")
_REPORT = click.option("--report", type=_PATH, metavar="PAGE", help="Write one self-contained HTML page.")
_JSON = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
_DELIMITER = click.option("--delimiter", help="Of the data file, if it cannot be detected.")
_DECIMAL = click.option("--decimal", help="The data file's decimal mark.")
_ENCODING = click.option("--encoding", help="The data file's encoding.")
_INCLUDES = click.option(
    "--include-path",
    "include_paths",
    type=_PATH,
    multiple=True,
    metavar="FOLDER",
    help="Where Stan's #include looks; repeatable.",
)


def _method(context: click.Context, option: click.Parameter, name: str) -> str:
    try:
        check_method(name)
    except InferenceError as error:
        raise click.BadParameter(f"{error.message} {error.hint}") from None
    return name


def _share(context: click.Context, option: click.Parameter, value: float) -> float:
    if not 0 < value < 1:
        raise click.BadParameter(f"{value} is not between 0 and 1, as 0.9 is.")
    return value


@click.group(context_settings={"show_default": True})
@click.version_option(__version__, message="sumrule %(version)s", help="Show the version.")
def app() -> None:
    """Bayesian inference, compiled.

    Exit status: 0 fine, 1 bad input, 2 usage, 3 finished but the diagnostics failed.
    """


@app.command()
@click.argument("model")
@click.option("--data", type=_PATH, metavar="FILE", help="A table, JSON or an R dump.")
@click.option("--method", default="auto", callback=_method, help=f"One of {', '.join(METHODS)}.")
@_SEED
@click.option("--chains", type=_COUNT, default=4, metavar="N")
@click.option("--draws", type=_COUNT, default=1000, metavar="N", help="In each chain.")
@click.option("--warmup", type=click.IntRange(min=0), metavar="N", help="Draws of tuning in each chain.")
@click.option("--target-accept", default=0.8, callback=_share, metavar="P", help="Higher: smaller steps.")
@click.option("--max-depth", type=_COUNT, default=10, metavar="N", help="A draw takes under 2^N steps.")
@_OUTPUT
@_CSV
@_REPORT
@_JSON
@_DELIMITER
@_DECIMAL
@_ENCODING
@_INCLUDES
def fit(
    model: str,
    data: Path | None,
    method: str,
    seed: int | None,
    chains: int,
    draws: int,
    output: Path | None,
    csv: Path | None,
    report: Path | None,
    as_json: bool,
    delimiter: str | None,
    decimal: str | None,
    encoding: str | None,
    include_paths: Sequence[Path],
    **tuning: Any,
) -> None:
    """Fit a model to data, and print the posterior.

    MODEL is FILE.stan, FILE.py or FILE.py:function.
    """
    with reported():
        require_folders(output, csv, report)
        bound = load_model(model, DataFile(data, delimiter, decimal, encoding) if data else None, include_paths)
        options = {name: value for name, value in tuning.items() if name in ROUTES[method].options}
        with verdict_in_result():
            posterior = infer(bound, method, chains, draws, seed, **options)
        result = present(posterior, as_json, output, csv, report=report)
    result.finish()


@app.command()
@_FIT
@_REPORT
@_JSON
def summary(fit: Path, report: Path | None, as_json: bool) -> None:
    """Print a fit that --output or post.save has saved."""
    with reported():
        result = present(load_fit(fit), as_json, report=report)
    result.finish()


@app.command()
@_FIT
@click.option("--data", type=_PATH, metavar="FILE", help="New inputs; without, the fitted ones.")
@_MODEL
@_SEED
@_OUTPUT
@_CSV
@_JSON
@_DELIMITER
@_DECIMAL
@_ENCODING
def predict(
    fit: Path,
    data: Path | None,
    model: str | None,
    seed: int | None,
    output: Path | None,
    csv: Path | None,
    as_json: bool,
    **dialect: str | None,
) -> None:
    """Print what a saved fit predicts at new inputs."""
    from sumrule.workflow.comparison import outcomes_of

    with reported():
        require_folders(output, csv)
        posterior = load_fit(fit, [model] if model else [])
        inputs = DataFile(data, **dialect).for_model(posterior.model) if data else {}
        prediction = posterior.predict(**inputs, seed=seed)
        if not (names := outcomes_of(posterior, prediction)):
            hint = "Give a Python model a site with observed=, and a Stan program generated quantities."
            raise ModelError(f"The model {posterior.model.name} has nothing to predict.", hint=hint)
        for note in notes_on(prediction, posterior, inputs):
            print(note)
        result = present(prediction, as_json, output, csv, names)
    result.finish()


@app.command()
@_FIT
@click.option(
    "--data", type=_PATH, required=True, metavar="FILE", help="The new rows; for a Stan program, all the data."
)
@click.option("--output", type=_PATH, required=True, metavar="FIT2", help="Where to save the new fit; it may be FIT.")
@_MODEL
@_SEED
@_CSV
@_JSON
@_DELIMITER
@_DECIMAL
@_ENCODING
def update(
    fit: Path,
    data: Path,
    output: Path,
    model: str | None,
    seed: int | None,
    csv: Path | None,
    as_json: bool,
    **dialect: str | None,
) -> None:
    """Add rows to a saved fit, and save the result. A Stan program is refitted with its data replaced."""
    with reported():
        require_folders(output, csv)
        posterior = load_fit(fit, [model] if model else [])
        values = DataFile(data, **dialect).for_model(posterior.model)
        if is_stan := not isinstance(posterior.model, PythonModel):
            print(f"A Stan program takes no more rows, so {', '.join(values)} of {data} replace the fitted data.")
        with verdict_in_result():
            updated = (posterior.refit if is_stan else posterior.update)(**values, seed=seed)
        result = present(updated, as_json, output, csv)
    result.finish()


@app.command()
@click.argument("fits", type=_PATH, nargs=-1, required=True, metavar="FIT FIT...")
@click.option("--model", "models", multiple=True, metavar="FILE.py", help="For refits and --by; repeatable.")
@click.option("--by", metavar="FACTOR", help="Hold out each level whole.")
@_JSON
def compare(fits: Sequence[Path], models: Sequence[str], by: str | None, as_json: bool) -> None:
    """Compare saved fits by leave-one-out cross-validation and by their evidence."""
    from sumrule.workflow import comparison

    if len(set(fits)) < 2:
        raise click.BadParameter("Give at least two different fits.", param_hint="FIT")
    names = [path.stem for path in fits] if len({path.stem for path in fits}) == len(fits) else list(map(str, fits))
    with reported():
        loaded = {name: load_fit(path, models, optional=True) for name, path in zip(names, fits, strict=True)}
        with verdict_in_result():
            result = present_comparison(comparison.compare(loaded, by=by), as_json)
    result.finish()


@app.command()
@click.argument("program", type=_PATH, metavar="MODEL.stan")
@_INCLUDES
def check(program: Path, include_paths: Sequence[Path]) -> None:
    """Parse and type-check a Stan program, without data."""
    from sumrule.frontend.stan import checker, read_program

    with reported():
        if program.suffix == ".py":
            raise ModelError(f"{program} is not a Stan program.", hint="A Python model is checked when it is fitted.")
        checker.check(read_program(program), str(program), include_paths)
    print(f"{program} is a valid Stan program.")


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A label may be outside the terminal's encoding.
    gc.freeze()  # What was imported stays to the end, so the collector need not walk it, then or before.
    app(prog_name="sumrule")
