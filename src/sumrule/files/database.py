"""A private, offline DuckDB session."""

from collections.abc import Iterator
from contextlib import contextmanager

import duckdb

from sumrule.errors import DataError
from sumrule.files.request import Request

Database = duckdb.DuckDBPyConnection


@contextmanager
def connect(request: Request) -> Iterator[Database]:
    """A session in memory that loads no extensions and writes no files. Its errors become ``DataError``."""
    with duckdb.connect(
        config={"autoinstall_known_extensions": False, "autoload_known_extensions": False, "temp_directory": ""}
    ) as database:
        database.execute("SET enable_progress_bar = false")
        try:
            yield database
        except duckdb.Error as error:
            cause = str(error).partition("Possible")[0].partition("LINE 1")[0].strip()  # The rest is about SQL.
            raise DataError(f"Cannot read {request.path}: {cause}") from None


def literal(text: str) -> str:
    """Text as an SQL constant. Passing it as a parameter would make DuckDB import pandas."""
    return "'" + text.replace("'", "''") + "'"
