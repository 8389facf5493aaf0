"""Write draws in the files that CmdStan's sampler leaves, for CmdStanPy, CmdStanR and ArviZ to read."""

import contextlib
import itertools
import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sumrule.errors import DataError
from sumrule.files.replacing import replacing, seal
from sumrule.files.values import Array

SAMPLER_COLUMNS = ("lp__", "accept_stat__", "stepsize__", "treedepth__", "n_leapfrog__", "divergent__", "energy__")
_STAN_VERSION = {"major": "2", "minor": "39", "patch": "0"}  # Whose file format this is.


@dataclass(frozen=True)
class SamplerSettings:
    """What the files' headers record about the run."""

    model: str = "model"
    seed: int = 0
    warmup: int = 0
    target_accept: float = 0.8
    max_depth: int = 10
    inverse_metric: ArrayLike | None = None  # Its diagonal, as (chain, unconstrained dimension).
    warmup_seconds: float = 0.0
    sampling_seconds: float = 0.0


def write_stan_csv(
    path: str | os.PathLike[str],
    draws: Mapping[str, ArrayLike],
    stats: Mapping[str, ArrayLike] | None = None,
    settings: SamplerSettings | None = None,
) -> list[Path]:
    """Write one CSV file a chain, and return their paths: ``path`` for one chain, else ``<stem>_1.csv`` and so on.

    ``draws`` holds arrays of shape (chain, draw, ...); the parts of a tuple are named ``t.1``, ``t.2``. ``stats``
    holds (chain, draw) arrays under the names in ``SAMPLER_COLUMNS``, and any that is left out is written as 0.
    Beside each file go ``_config.json`` and ``_metric.json``, from which CmdStanPy 2 takes the settings.
    """
    path, settings, stats = Path(path), settings or SamplerSettings(), stats or {}
    if unknown := stats.keys() - set(SAMPLER_COLUMNS):
        raise ValueError(f"{sorted(unknown)} are not among the sampler's columns {SAMPLER_COLUMNS}")
    variables = {name: np.asarray(values) for name, values in draws.items()}
    if not variables:
        raise DataError(f"There are no draws to write to {path}.")
    chains, count = next(iter(variables.values())).shape[:2]
    columns = {name: np.broadcast_to(stats.get(name, 0), (chains, count)) for name in SAMPLER_COLUMNS} | variables
    stems = {name: _stem(name) for name in columns}
    owners = {stem: name for name, stem in stems.items()}
    for name, stem in stems.items():
        if owners[stem] != name:
            message = f"{name!r} and {owners[stem]!r} would both be called {stem} in {path}."
            raise DataError(message, hint="Stan CSV allows only letters, digits and '_' in names: rename one.")
    names = [column for name, values in columns.items() for column in _column_names(stems[name], values.shape[2:])]

    paths = [path] if chains == 1 else [path.with_stem(f"{path.stem}_{chain + 1}") for chain in range(chains)]
    with contextlib.ExitStack() as drafts:  # No file is replaced until all are written, so two runs are not mixed.
        for chain, target in enumerate(paths):
            rows = {name: values[chain] for name, values in columns.items()}
            for place, lines in _chain_files(target, chain, names, rows, settings).items():
                file = drafts.enter_context(replacing(place))
                file.writelines(f"{line}\n".encode() for line in lines)
                seal(file)
    return paths


def _plain_name(name: str) -> str:
    """Readers give meaning to dots, commas and colons, and spreadsheets to a leading sign."""
    return re.sub(r"\W", "_", name)


def _stem(name: str) -> str:
    return ":".join(map(_plain_name, re.split(r"\.(?=\d+(?:\.|$))", name)))


def _column_names(stem: str, shape: tuple[int, ...]) -> Iterator[str]:
    for reverse_index in np.ndindex(shape[::-1]):  # The first index moves fastest.
        yield ".".join([stem, *(str(i + 1) for i in reversed(reverse_index))])


def _chain_files(
    path: Path, chain: int, names: list[str], columns: dict[str, Array], settings: SamplerSettings
) -> dict[Path, Iterable[str]]:
    count = len(columns["lp__"])
    step = float(columns["stepsize__"][-1]) if count else 0.0
    diagonal = [] if settings.inverse_metric is None else np.asarray(settings.inverse_metric, float)[chain].tolist()
    metric = "diag_e" if diagonal else "unit_e"
    config = _config(path, chain, count, metric, settings)
    adaptation = ["Adaptation terminated", f"Step size = {step}"]
    if diagonal:
        adaptation += ["Diagonal elements of inverse mass matrix:", ", ".join(map(str, diagonal))]
    else:
        adaptation += ["No free parameters for unit metric"]
    timing = [
        "",
        f" Elapsed Time: {settings.warmup_seconds:.3f} seconds (Warm-up)",
        f"               {settings.sampling_seconds:.3f} seconds (Sampling)",
        f"               {settings.warmup_seconds + settings.sampling_seconds:.3f} seconds (Total)",
        "",
    ]
    blocks = [values.astype(np.int8) if values.dtype == bool else values for values in columns.values()]
    lines = itertools.chain(
        (f"# {line}" for line in _config_lines(config)),
        [",".join(names)],
        (f"# {line}" for line in adaptation),
        (",".join([str(x) for block in blocks for x in block[draw].ravel("F").tolist()]) for draw in range(count)),
        (f"# {line}" for line in timing),
    )
    tuning = {"stepsize": step or np.nan, "metric_type": metric, "inv_metric": diagonal}
    return {
        path: lines,
        path.with_name(f"{path.stem}_config.json"): [json.dumps(config, indent=2)],
        path.with_name(f"{path.stem}_metric.json"): [json.dumps(tuning)],
    }


def _config(path: Path, chain: int, count: int, metric: str, settings: SamplerSettings) -> dict[str, Any]:
    """CmdStan's tree of arguments, in which a choice is ``{"value": name, name: its arguments}``."""
    engine = {"value": "nuts", "nuts": {"max_depth": settings.max_depth}}
    hmc = {"engine": engine, "metric": metric, "metric_file": "", "stepsize": 1, "stepsize_jitter": 0}
    sample = {
        "num_samples": count,
        "num_warmup": max(settings.warmup, 1),  # CmdStanPy 1 refuses a file that records none.
        "save_warmup": False,
        "thin": 1,
        "adapt": {"engaged": True, "delta": settings.target_accept},
        "algorithm": {"value": "hmc", "hmc": hmc},
        "num_chains": 1,
    }
    return {
        **{f"stan_version_{part}": number for part, number in _STAN_VERSION.items()},
        **{f"stan_{part}_version": number for part, number in _STAN_VERSION.items()},
        "model": _plain_name(settings.model),
        "model_name": _plain_name(settings.model),
        "method": {"value": "sample", "sample": sample},
        "id": chain + 1,
        "init": "2",
        "random": {"seed": settings.seed},
        "output": {"file": path.name, "sig_figs": 17},
    }


def _config_lines(config: dict[str, Any], indent: str = "") -> Iterator[str]:
    for key, value in config.items():
        if not isinstance(value, dict):
            yield f"{indent}{key} = {str(value).lower() if isinstance(value, bool) else value}"
        else:
            yield f"{indent}{key} = {value['value']}" if "value" in value else f"{indent}{key}"
            yield from _config_lines({name: part for name, part in value.items() if name != "value"}, indent + "  ")
