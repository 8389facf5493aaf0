"""One zip file of JSON and .npy arrays, written atomically and read without running anything that it holds."""

import contextlib
import datetime
import json
import math
import os
import zipfile
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from sumrule.compiler.graph import Array
from sumrule.errors import DataError
from sumrule.files.replacing import replacing

FORMAT, VERSION = "sumrule fit", 1
_INDEX = "fit.json"
_MOMENTS: dict[str, Any] = {"datetime": datetime.datetime, "date": datetime.date, "time": datetime.time}


class UnstorableError(Exception):
    """The value is not plain data."""


def as_path(path: Any) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise DataError(f"Expected the path of a file, but got {path!r:.60}.")
    return Path(path)


class Writer:
    """Turns values into JSON. Each array goes into the file at once, and leaves its name."""

    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive = archive

    def encode(self, value: Any) -> Any:
        kind, library = type(value), type(value).__module__.partition(".")[0]
        if value is None or kind in (bool, int, str) or (kind is float and math.isfinite(value)):
            return value
        if kind is float:
            return {"float": repr(value)}
        if kind in (list, range):
            return [self.encode(item) for item in value]
        if kind is tuple:
            return {"tuple": self.encode(list(value))}
        if kind is dict:
            return {"dict": [self.encode([key, item]) for key, item in value.items()]}
        if kind.__name__ in ("NAType", "NaTType", "MaskedConstant"):
            return None
        if name := next((name for name, moment in _MOMENTS.items() if isinstance(value, moment)), None):
            return {name: value.isoformat()}
        if isinstance(value, np.generic):
            return (
                self.encode(value.item()) if value.dtype.kind in "biufU" else {"scalar": self._array(np.array(value))}
            )
        if isinstance(value, np.ndarray):
            masked = library == "numpy" and hasattr(value, "mask")
            return (
                {"masked": [self._array(np.array(value)), self._array(np.ma.getmaskarray(value))]}
                if masked
                else self._array(value)
            )
        if library in ("pandas", "polars", "pyarrow"):
            return self._table(value, library)
        raise UnstorableError(kind.__name__)

    def _array(self, values: Array) -> Any:
        if values.dtype.kind in "OT":
            return {"objects": self.encode(values.ravel().tolist()), "shape": list(values.shape)}
        if values.dtype.hasobject:
            raise UnstorableError("array of records")
        name = f"arrays/{len(self._archive.filelist)}.npy"
        with self._archive.open(name, "w", force_zip64=True) as member:
            np.lib.format.write_array(member, values, allow_pickle=False)
        return {"array": name}

    def _table(self, value: Any, library: str) -> Any:
        import narwhals

        if library == "pandas" and type(value).__name__ == "Categorical":
            return {"categorical": self.encode([np.asarray(value.codes), np.asarray(value.categories), value.ordered])}
        view = narwhals.from_native(value, eager_only=True, allow_series=True, pass_through=True)
        if view is value:
            if not hasattr(value, "__array__"):
                raise UnstorableError(type(value).__name__)
            return self._array(np.asarray(value))
        is_frame = isinstance(view, narwhals.DataFrame)
        columns = []
        for column in view.iter_columns() if is_frame else [view]:
            native, levels = column.to_native(), None
            if library == "pandas":
                is_plain = isinstance(native.dtype, np.dtype)
                values = native.array if native.dtype == "category" else native.to_numpy(None if is_plain else object)
                values = (
                    native.to_numpy(float, na_value=np.nan) if column.dtype.is_numeric() and not is_plain else values
                )
            else:
                values = (
                    column.to_numpy() if column.dtype.is_numeric() and not column.null_count() else column.to_list()
                )
                levels = list(column.dtype.categories) if column.dtype == narwhals.Enum else None
            columns.append(self.encode([column.name, values, levels]))
        index = self._array(value.index.to_numpy()) if library == "pandas" else None
        return {"frame" if is_frame else "column": columns, "library": library, "index": index}


def write(path: Path, describe: Callable[[Writer], Mapping[str, Any]]) -> None:
    with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        index = {"format": FORMAT, "version": VERSION, **describe(Writer(archive))}
        archive.writestr(_INDEX, json.dumps(index, allow_nan=False), zipfile.ZIP_DEFLATED)


class Reader:
    """The whole of a file, in memory."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            file = open(path, "rb")  # noqa: SIM115
        except OSError as error:
            raise DataError(f"Cannot read {path}: {error.strerror or error}.") from None
        with file, self.checking():
            if not b"PK\x03\x04".startswith(file.read(4)):
                raise self._foreign()
            with zipfile.ZipFile(file) as archive:
                self.index: Any = json.loads(archive.read(_INDEX)) if _INDEX in archive.namelist() else None
                self._check_version()
                names = [name for name in archive.namelist() if name.endswith(".npy")]
                self._arrays = {name: _read_array(archive, name) for name in names}

    def _foreign(self) -> DataError:
        return DataError(f"{self.path} is not a saved fit.", hint="Make one with post.save or sumrule fit --output.")

    def _check_version(self) -> None:
        if not isinstance(self.index, dict) or self.index.get("format") != FORMAT:
            raise self._foreign()
        if self.index["version"] > VERSION:
            message = f"{self.path} has format version {self.index['version']}, and this sumrule reads up to {VERSION}."
            raise DataError(message, hint="It was saved by a newer version: upgrade sumrule to open it.")

    @contextlib.contextmanager
    def checking(self) -> Iterator[None]:
        """Inside, whatever goes wrong is the file's fault."""
        try:
            yield
        except DataError:
            raise
        except ImportError as error:
            raise DataError(f"The data in {self.path} needs {error.name}.", hint="Install it.") from None
        except MemoryError:
            raise DataError(f"There is not enough memory to open {self.path}.") from None
        except Exception as error:
            message = f"{self.path} is truncated or damaged ({type(error).__name__}: {error!s:.100})."
            raise DataError(message, hint="Copy it again, or save the fit again.") from None

    def decode(self, value: Any) -> Any:
        match value:
            case list():
                return [self.decode(item) for item in value]
            case {"array": name}:
                return self._arrays[name]
            case {"float": text}:
                return float(text)
            case {"tuple": items}:
                return tuple(self.decode(items))
            case {"dict": pairs}:
                return dict(self.decode(pairs))
            case {"scalar": array}:
                return self.decode(array)[()]
            case {"masked": parts}:
                return np.ma.MaskedArray(*self.decode(parts))
            case {"objects": items, "shape": shape}:
                return np.fromiter(self.decode(items), object, len(items)).reshape(shape)
            case {"categorical": parts}:
                import pandas

                return pandas.Categorical.from_codes(*self.decode(parts))
            case {"library": "pandas" | "polars" | "pyarrow"}:
                return self._table(value)
            case dict():
                ((name, text),) = value.items()
                return _MOMENTS[name].fromisoformat(text)
        return value

    def _table(self, stored: Mapping[str, Any]) -> Any:
        columns = self.decode(stored["frame"] if "frame" in stored else stored["column"])
        if stored["library"] == "pandas":
            import pandas

            index = self.decode(stored["index"])
            if "frame" in stored:
                return pandas.DataFrame({name: values for name, values, _ in columns}, index)
            return pandas.Series(columns[0][1], index, name=columns[0][0])
        import narwhals

        backend = stored["library"]
        series = {
            name: narwhals.new_series(name, values, levels and narwhals.Enum(levels), backend=backend).to_native()
            for name, values, levels in columns
        }
        return narwhals.from_dict(series, backend=backend).to_native() if "frame" in stored else series[columns[0][0]]


def _read_array(archive: zipfile.ZipFile, name: str) -> Array:
    with archive.open(name) as member:
        values = np.lib.format.read_array(member, allow_pickle=False)
        member.read()  # Its checksum is tested at its end.
    return np.asarray(values)
