"""Parquet files, whose columns carry their own types."""

import glob

import numpy as np

from sumrule.errors import DataError
from sumrule.files.database import connect, literal
from sumrule.files.request import Request
from sumrule.files.values import Array, Value, labels, narrow


def read_parquet(request: Request) -> dict[str, Value]:
    """The wanted columns of a Parquet file."""
    pattern = glob.escape(str(request.path.resolve(strict=True)))
    source = f"read_parquet({literal(pattern)}, hive_partitioning = false)"
    values: dict[str, Value] = {}
    with connect(request) as database:
        schema = database.execute(f"DESCRIBE FROM {source}").fetchall()
        names = [column[0] for column in schema]
        # DuckDB renames a column that differs from an earlier one only in case; the file knows its real name.
        stored = database.execute(f"SELECT name FROM parquet_schema({literal(pattern)})").fetchall()[1:]
        names = [name for (name,) in stored] if len(stored) == len(names) else names
        for name, position in request.bind(names).items():
            kind = schema[position][1]
            if kind.endswith("]") or kind.startswith(("STRUCT", "MAP")):
                raise DataError(f"Column '{name}' of {request.path} is nested ({kind}).", hint="Save flat columns.")
            column = f"#{position + 1}::{_plain_type(kind)}"
            values[name] = _array(database.execute(f"SELECT {column} AS cell FROM {source}").fetchnumpy()["cell"])
    return values


def _plain_type(kind: str) -> str:
    if kind.startswith(("FLOAT", "DOUBLE", "DECIMAL")):
        return "DOUBLE"
    if kind.endswith(("INT", "INTEGER")):
        return "BIGINT"
    return kind if kind == "BOOLEAN" else "VARCHAR"


def _array(cells: Array) -> Array:
    if cells.dtype == object:
        return labels(cells.tolist())
    if np.ma.is_masked(cells) or cells.dtype == np.float64:
        return narrow(np.ma.filled(cells.astype(np.float64), np.nan))
    return np.asarray(cells)
