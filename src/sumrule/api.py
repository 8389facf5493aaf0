"""The entry to inference: check what was asked, and take the route."""

import inspect
import numbers
import warnings
from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import TYPE_CHECKING, Any

from sumrule.errors import InferenceError, ModelError, SumruleError, SumruleWarning, did_you_mean
from sumrule.inference import peaks
from sumrule.inference.starts import Init
from sumrule.inference.turns import streams
from sumrule.limits import require_room_for_fit
from sumrule.models import Model
from sumrule.posterior import Posterior, routes

if TYPE_CHECKING:
    from concurrent.futures import Executor

    from sumrule.workflow.calibration import Calibration

METHODS = tuple(routes.ROUTES)
_WHOLE_NUMBERS = {"chains": 1, "draws": 1, "seed": 0, "warmup": 0, "max_depth": 1, "threads": 1}  # And their least.
_WHOLE_NUMBERS |= {"particles": 1, "paths": 1, "simulations": 1}
_MAY_BE_NONE = ("seed", "warmup", "threads", "particles")
_SWITCHES = ("correct", "full_rank", "jacobian")


def infer(
    model: Model,
    method: str = "auto",
    chains: int = 4,
    draws: int = 1000,
    seed: int | None = None,
    progress: bool = True,
    rewrite: bool = True,
    **options: Any,
) -> Posterior:
    """The posterior of a model, with ``draws`` draws in each chain. It warns if its diagnostics are not ok.

    NUTS takes the options ``init``, ``warmup``, ``target_accept``, ``max_depth``, ``keep_warmup`` and ``threads``.
    ``rewrite=False`` integrates out nothing but discrete unknowns.

    >>> @sr.model
    ... def coin(tosses):
    ...     theta = sr.sample("theta", sr.Beta(1, 1))
    ...     sr.sample("tosses", sr.Bernoulli(theta), observed=tosses)
    >>> post = sr.infer(coin([1, 1, 0, 1]), seed=1)
    >>> post.method, round(post["theta"].mean(), 4)
    ('exact', 0.6667)
    """
    _check_model(model)
    settings = _settings(method, chains=chains, draws=draws, seed=seed, progress=progress, **options)
    return _judged(Posterior(routes.requested(model, method, rewrite, **settings)))


def infer_many(
    models: Iterable[Model | Callable[[], Model]],
    executor: "Executor | None" = None,
    method: str = "auto",
    chains: int = 4,
    draws: int = 1000,
    seed: int | None = None,
    rewrite: bool = True,
    progress: bool = True,
    **options: Any,
) -> list[Posterior | SumruleError]:
    """For each model in order its posterior, or the error that its fit ended with. One warning names those at fault.

    Fit ``k`` is ``sr.infer(models[k], seed=seed + k, ...)``, wherever it runs. In a model's place may stand a function
    that makes it, such as ``functools.partial(line, x, y)``: then data that cannot be bound also fail alone.

    >>> @sr.model
    ... def coin(tosses):
    ...     theta = sr.sample("theta", sr.Beta(1, 1))
    ...     sr.sample("tosses", sr.Bernoulli(theta), observed=tosses)
    >>> [round(post["theta"].mean(), 2) for post in sr.infer_many([coin([1, 1]), coin([0, 1])])]
    [0.75, 0.5]
    """
    from sumrule.workflow import many

    if not isinstance(models, Iterable) or isinstance(models, str | Mapping):
        raise ModelError(f"sr.infer_many needs a list of models, but got {models!r:.60}.")
    settings = _settings(method, chains=chains, draws=draws, seed=seed, progress=progress, **options)
    return many.infer_many(list(models), executor, method=method, rewrite=rewrite, **settings)


def calibrate(
    model: Model,
    executor: "Executor | None" = None,
    simulations: int = 500,
    simulator: Model | None = None,
    method: str = "auto",
    chains: int = 4,
    draws: int = 1000,
    seed: int | None = None,
    rewrite: bool = True,
    **options: Any,
) -> "Calibration":
    """Fit ``model`` to outcomes simulated from its prior, or from ``simulator``'s, and test the ranks of the truth.

    The model's outcomes give only their shape and their gaps. It warns if the result is not ``ok``.

    >>> @sr.model
    ... def coin(tosses):
    ...     theta = sr.sample("theta", sr.Beta(1, 1))
    ...     sr.sample("tosses", sr.Bernoulli(theta), observed=tosses)
    >>> sr.calibrate(coin([0, 0, 0]), simulations=10, seed=1).ok
    True
    """
    from sumrule.workflow import calibration

    simulator = model if simulator is None else simulator
    for given in (model, simulator):
        _check_model(given, "calibrate")
    settings = _settings(method, chains=chains, draws=draws, seed=seed, **options | {"progress": False})
    count = _checked("simulations", simulations)
    return calibration.calibrate(model, simulator, count, executor, method=method, rewrite=rewrite, **settings)


def closed_form(model: Model, name: str, seconds: float = 5.0) -> Any:
    """The normalised posterior density of a variable or of one element, as a SymPy expression in ``Symbol(name)``.

    An outcome's name gives its predictive density. The symbol is positive if the variable must be, and otherwise real;
    the formula holds over the variable's own range. If none is found within ``seconds``, an ``InferenceError`` says so.

    >>> @sr.model
    ... def coin(tosses):
    ...     theta = sr.sample("theta", sr.Beta(1, 1))
    ...     sr.sample("tosses", sr.Bernoulli(theta), observed=tosses)
    >>> sr.closed_form(coin([1, 1]), "theta")
    3*theta**2
    """
    from sumrule import symbolic

    _check_model(model, "closed_form")
    if not isinstance(seconds, int | float) or not seconds > 0:
        raise InferenceError(f"seconds must be a positive number, but is {seconds!r:.60}.")
    return symbolic.closed_form(model, name, seconds)


def prior(
    model: Model, chains: int = 4, draws: int = 1000, seed: int | None = None, progress: bool = True
) -> Posterior:
    """The model without its observations: the prior of the unknowns, and the prior predictive of the outcomes.

    >>> @sr.model
    ... def coin(tosses):
    ...     theta = sr.sample("theta", sr.Beta(1, 1))
    ...     sr.sample("tosses", sr.Bernoulli(theta), observed=tosses)
    >>> round(sr.prior(coin([1, 1, 0, 1]), seed=1)["theta"].mean(), 1)
    0.5
    """
    from sumrule.workflow import prior

    _check_model(model, "prior")
    settings = {"chains": chains, "draws": draws, "seed": seed, "progress": progress}
    checked = {name: _checked(name, value) for name, value in settings.items()}
    require_room_for_fit(0, checked)
    return _judged(Posterior(prior.prior(model, **checked)))


def _judged(posterior: Posterior) -> Posterior:
    if not posterior.diagnostics.ok:
        warnings.warn(str(posterior.diagnostics), SumruleWarning, stacklevel=3)
    return posterior


def optimize(model: Model, jacobian: bool = False, init: Init = None, seed: int = 0) -> dict[str, Any]:
    """The mode, by name, with what follows from it. Discrete unknowns are summed out.

    With ``jacobian`` it is the mode on the unconstrained scale. Without ``init`` it is the best of four climbs.

    >>> @sr.model
    ... def coin(tosses):
    ...     theta = sr.sample("theta", sr.Beta(1, 1))
    ...     sr.sample("tosses", sr.Bernoulli(theta), observed=tosses)
    >>> round(float(sr.optimize(coin([1, 1, 0, 1]))["theta"]), 3)
    0.75
    """
    _check_model(model, "optimize")
    jacobian, (rng,) = _checked("jacobian", jacobian), streams(_checked("seed", seed) or 0, 1)
    if not model.dim:
        raise InferenceError("The model has no continuous unknown to optimize.", hint="Use sr.infer.")
    density = model.density if jacobian else model.density_without_jacobian
    peak = peaks.highest(model, density, init, rng, "Use sr.infer, which needs no mode.")
    return {name: value[()] for name, value in model.constrain(peak.position).items()}


def _check_model(model: object, call: str = "infer") -> None:
    if isinstance(model, Model):
        return
    if inspect.isfunction(model):
        bound = f"{model.__name__}({', '.join(inspect.signature(model).parameters)})"
        first = "Call" if hasattr(model, "__wrapped__") else "Mark it with @sr.model, and call"
        hint = f"{first} it with its data: sr.{call}({bound})."
        raise ModelError(
            f"sr.{call} needs a model bound to data, but got the function {model.__name__} itself.", hint=hint
        )
    hint = "Call a function marked @sr.model with its data, or load a Stan program with sr.from_stan."
    raise ModelError(f"sr.{call} needs a model, but got {model!r:.60}.", hint=hint)


def check_method(method: object) -> None:
    hint = f"Choose one of {', '.join(map(repr, METHODS))}."
    if method not in METHODS:
        raise InferenceError(f"There is no method {method!r}.", hint=did_you_mean(str(method).lower(), METHODS) or hint)


def _settings(method: str, **settings: Any) -> dict[str, Any]:
    check_method(method)
    known = routes.ROUTES[method].options
    for name in settings:
        if name not in known and name not in ("chains", "draws", "seed", "progress"):
            takes = f"The method '{method}' takes {', '.join(known) or 'none'}."
            hint = did_you_mean(name, [*known, *inspect.signature(infer).parameters])
            raise InferenceError(f"There is no option '{name}'.", hint=hint or takes)
    checked = {name: _checked(name, value) for name, value in settings.items()}
    require_room_for_fit(0, checked)
    return checked


def _checked(name: str, value: Any) -> Any:
    if name in _WHOLE_NUMBERS and not (value is None and name in _MAY_BE_NONE):
        least = _WHOLE_NUMBERS[name]
        if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < least:
            raise InferenceError(f"{name} must be an integer of at least {least}, but is {value!r:.60}.")
        return int(value)
    if name in _SWITCHES and not (isinstance(value, Hashable) and value in (True, False)):
        raise InferenceError(f"{name} must be True or False, but is {value!r:.60}.")
    if name == "target_accept" and not (isinstance(value, numbers.Real) and 0 < float(value) < 1):
        raise InferenceError(f"target_accept must lie between 0 and 1, as 0.9 does, but is {value!r:.60}.")
    return float(value) if name == "target_accept" else value
