"""From the files named on the command line to a model bound to its data."""

import inspect
import sys
import types
import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, cast

from sumrule.errors import DataError, ModelError, SumruleWarning, did_you_mean
from sumrule.files import Value, read_data
from sumrule.frontend.python import binding
from sumrule.models import Factor, Model
from sumrule.posterior import Posterior

if TYPE_CHECKING:
    from sumrule.frontend.stan.lowering import StanModel

USER_MODULE = "__model__"  # Not "__main__", so that a script's own fit does not run.


class DataFile(NamedTuple):
    path: Path
    delimiter: str | None
    decimal: str | None
    encoding: str | None

    def read(self, wanted: list[str] | None, required: list[str]) -> dict[str, Value]:
        dialect = {"delimiter": self.delimiter, "decimal": self.decimal, "encoding": self.encoding}
        return read_data(self.path, wanted, required=required, **dialect)

    def for_model(self, model: Model) -> dict[str, Any]:
        """The values of whichever of a model's arguments the file has."""
        names = list(model.arguments)
        if isinstance(model, binding.PythonModel):
            values = self.read(names, [])
        else:  # As in a fit, a table's length gives the size that its columns are declared with.
            from sumrule.frontend.stan.data import Data

            values = Data(self.path, cast("StanModel", model).program.data, self.read).values
        if not values:
            raise DataError(f"{self.path} has none of the data of {model.name}: {', '.join(names) or 'it takes none'}.")
        return values


def load_fit(path: Path, targets: Sequence[str] = (), optional: bool = False) -> Posterior:
    """A saved fit, with its model from one of ``targets``. If ``optional``, they may all be for other fits."""
    from sumrule.workflow.storage import load
    from sumrule.workflow.stored import Absent

    fit = load(path)
    if not targets or (optional and not isinstance(fit.model, Absent)):
        return fit
    refusals = []
    for target in targets:
        file, function = _parts(target)
        if file.suffix != ".py":
            raise ModelError(f"--model must be a Python file, not {file}.", hint="A Stan fit holds its own program.")
        defined = _run(file)
        name = function or (fit.model.name if _is_model_function(defined.get(fit.model.name)) else "")
        try:
            return load(path, _model_function(defined, file, name))
        except ModelError as error:
            refusals.append(error)
    if not optional:
        raise refusals[0]
    warnings.warn(f"{path} is compared without its model. {refusals[-1].message}", SumruleWarning, stacklevel=1)
    return fit


def _parts(target: str) -> tuple[Path, str]:
    file, _, function = target.rpartition(":") if ".py:" in target.lower() else (target, "", "")
    return Path(file), function


def load_model(target: str, data: DataFile | None, include_paths: Sequence[Path] = ()) -> Model:
    """``target`` is ``FILE.stan``, ``FILE.py`` or ``FILE.py:function``."""
    path, function = _parts(target)
    if path.suffix.lower() == ".stan":
        return _stan_model(path, data, include_paths)
    if path.suffix.lower() != ".py":
        raise ModelError(f"Cannot tell the language of {path} from its name.", hint="Models end in .py or .stan.")
    return _bound(_model_function(_run(path), path, function), data)


def _stan_model(path: Path, data: DataFile | None, include_paths: Sequence[Path]) -> Model:
    from sumrule.frontend.stan import checker, lowering, read_program
    from sumrule.frontend.stan.data import Data

    if not (code := read_program(path)).strip():
        raise ModelError(f"{path} is empty.")
    program = checker.check(code, str(path), include_paths)
    lowering.warn_of_integer_division(program)
    values = data and Data(data.path, program.data, data.read).values
    return lowering.StanModel(program, values, path.stem)


def read_source(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise ModelError(f"Cannot read {path}: {error.strerror or error}.") from None


def _run(path: Path) -> dict[str, Any]:
    """The names that a Python file defines. As a script does, it can import its neighbours."""
    code = compile(read_source(path), str(path), "exec")
    module = sys.modules[USER_MODULE] = types.ModuleType(USER_MODULE)
    module.__file__ = str(path)
    sys.path.insert(0, str(path.resolve().parent))
    exec(code, vars(module))
    return vars(module)


def _is_model_function(value: object) -> bool:
    return inspect.isfunction(value) and value.__globals__ is vars(binding) and hasattr(value, "__wrapped__")


def _model_function(defined: Mapping[str, Any], path: Path, name: str) -> Callable[..., Model]:
    models = {key: value for key, value in defined.items() if _is_model_function(value)}
    if not name:
        own = [key for key, value in models.items() if value.__module__ == USER_MODULE] or list(models)
        if not own:
            raise ModelError(f"{path} has no model.", hint="Write @sr.model above the function that is the model.")
        if len(own) > 1:
            raise ModelError(f"{path} has several models: {', '.join(own)}.", hint=f"Choose one, as in {path}:{own[0]}")
        (name,) = own
    if name not in models:
        listed = did_you_mean(name, models) or f"It has {', '.join(models) or 'none'}."
        hint = "Write @sr.model above its function." if name in defined else listed
        raise ModelError(f"{path} has no model '{name}'.", hint=hint)
    function: Callable[..., Model] = models[name]
    return function


def _bound(function: Callable[..., Model], data: DataFile | None) -> Model:
    parameters = inspect.signature(function).parameters.values()
    named = [p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    required = [p.name for p in named if p.default is p.empty]
    if data is None:
        if required:
            raise DataError(f"The model {function.__name__} needs {', '.join(required)}.", hint="Pass --data FILE.")
        return function()
    takes_all = any(p.kind is p.VAR_KEYWORD for p in parameters)
    values = data.read(None if takes_all else [p.name for p in named], required)
    model = function(**values)
    if absent := [p.name for p in named if p.default is None and p.name not in values]:
        if not model.observed and not any(isinstance(site, Factor) for site in model.sites):
            data.read(absent, absent)  # Raises: without its outcome, the fit would pass the prior off as a posterior.
        warnings.warn(f"{data.path} has no {', '.join(absent)}, so the model got None.", SumruleWarning, stacklevel=1)
    return model
