"""Where chains begin."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from sumrule.compiler.kernel import Floats
from sumrule.errors import DataError, InferenceError
from sumrule.models import Model
from sumrule.rewrites.centring import Coordinates

Init = Mapping[str, Any] | Sequence[Mapping[str, Any]] | None

# Far in a tail a chain can freeze, and the best of very many points would leave all chains in one mode.
_CANDIDATES = 8
_COMPARED = 16
_RADII = [2.0] * 100 + [0.5, 0.1, 5.0, 10.0, 20.0] * 40 + [0.0]


def starting_points(
    model: Model,
    init: Init,
    rngs: Sequence["np.random.Generator"],
    coordinates: Coordinates | None = None,
    candidates: int = _CANDIDATES,
) -> list[Floats]:
    """One point a chain, with a finite density and gradient. Unknowns that ``init`` does not name are drawn.

    Each point is the best of so many ``candidates``.
    """
    given = list(init) if isinstance(init, Sequence) else [init or {}] * len(rngs)
    if not given:
        raise InferenceError("init is an empty list.", hint="Leave it out, and starting points are drawn.")
    if len(given) != len(rngs) or not all(isinstance(values, Mapping) for values in given):
        raise InferenceError(f"init must map names to values, or be a list of {len(rngs)} such mappings, one a chain.")
    points: list[Floats] = []
    coordinates = coordinates or Coordinates(model.density)
    for values, rng in zip(given, rngs, strict=True):
        points.append(
            _best_start(model, coordinates, values, rng, points[0] if points and not values else None, candidates)
        )
    return points


def _with_init(model: Model, values: Mapping[str, Any], others: Floats) -> Floats:
    try:
        return model.unconstrain(values, others)
    except DataError as error:
        error.hint = "Correct the value in init=, or leave it out and one is drawn."
        raise


def _best_start(
    model: Model,
    coordinates: Coordinates,
    values: Mapping[str, Any],
    rng: "np.random.Generator",
    spare: Floats | None,
    candidates: int,
) -> Floats:
    finite, tried = [], []
    for radius in _RADII:
        point = rng.uniform(-radius, radius, model.dim)
        point = coordinates.from_model(_with_init(model, values, coordinates.to_model(point))) if values else point
        tried.append(point)
        height, gradient = coordinates.density(point)
        if np.isfinite(height) and np.isfinite(gradient).all():
            finite.append((height, point))
        if len(finite) == candidates or values.keys() >= model.coordinates.keys():
            break
    if finite:
        return max(finite, key=lambda pair: pair[0])[1]
    if spare is not None:
        return spare
    # Where least is wrong, what is left is most likely what no point could mend.
    error = model.explain_failure(min(coordinates.to_model(np.array(tried[:_COMPARED])), key=model.count_faults))
    error.message = f"No starting point has a finite log density and gradient. At the best one tried:\n{error.message}"
    error.hint = error.hint or "Give each unknown a prior that keeps it where the model is valid, or pass init=."
    raise error
