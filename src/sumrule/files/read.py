"""Choose the reader for a data file. Each is imported only when its format is met."""

import os
from collections.abc import Iterable
from pathlib import Path

from sumrule.errors import DataError
from sumrule.files.request import Request
from sumrule.files.values import Value


def read_data(
    path: str | os.PathLike[str],
    wanted: Iterable[str] | None = None,
    *,
    required: Iterable[str] = (),
    delimiter: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
) -> dict[str, Value]:
    """Read a table, a JSON file or an R dump into values by name.

    With ``wanted``, only those names are read, and the file may spell them with other letter case or
    spacing. A wanted name that the file lacks is left out, unless it is ``required``. ``delimiter``,
    ``decimal`` and ``encoding`` are needed only where an error asks for them.

    Arrays are int64 (all whole, none missing), float64 (NaN for gaps), bool, or object (labels as str, None for
    gaps). Stan's tuples are tuples, and arrays of them are object arrays.
    """
    if decimal not in (None, ".", ","):
        raise DataError(f"The option decimal must be '.' or ',', not {decimal!r}.")
    delimiter = "\t" if delimiter in ("tab", r"\t") else delimiter
    if delimiter is not None and (len(delimiter) != 1 or delimiter in '"\r\n\0'):
        raise DataError(f"The option delimiter must be one character, such as ';', or 'tab', not {delimiter!r}.")
    names = None if wanted is None else tuple(wanted)
    try:
        return _read(Request(Path(path), names, tuple(required), delimiter, decimal, encoding))
    except OSError as error:
        raise DataError(f"Cannot read {path}: {error.strerror or error}.") from None
    except RecursionError:
        raise DataError(f"{path} is nested too deeply to read.") from None


def _read(request: Request) -> dict[str, Value]:
    match request.suffix:
        case ".json" | ".jsonl" | ".ndjson":
            from sumrule.files.json_data import read_json as reader
        case ".r" | ".rdump":
            from sumrule.files.rdump import read_rdump as reader
        case ".csv" | ".tsv" | ".tab" | ".txt" | ".dat":
            from sumrule.files.delimited import read_delimited as reader
        case ".xlsx":
            from sumrule.files.workbook import read_workbook as reader
        case ".parquet":
            from sumrule.files.parquet import read_parquet as reader
        case _:
            raise DataError(
                f"Cannot tell the format of {request.path} from its name.",
                hint="Data files end in .csv, .tsv, .txt, .dat, .xlsx, .parquet, .json, .jsonl, .R or .rdump.",
            )
    return reader(request)
