"""Deterministic ADVI (Giordano, Ingram and Broderick 2024): L-BFGS on the ELBO, with its normal draws held fixed."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sumrule.compiler.graph import Array
from sumrule.compiler.kernel import Floats, Record, kernel, lanes, scratch
from sumrule.compiler.math.elementary import exp
from sumrule.compiler.native import Density
from sumrule.compiler.program import compiled
from sumrule.errors import InferenceError
from sumrule.inference import peaks
from sumrule.inference.lbfgs import GOING, Search, new_search, tell
from sumrule.inference.proposals import Dense, LowRank, balanced_normals
from sumrule.inference.starts import Init, starting_points
from sumrule.inference.turns import Target, Task, add, add_product, copy, dot, finish, height_at
from sumrule.models import Model

_DRAWS, _MEMORY, _TOLERANCE = 30, 20, 1e-5
_MOST_EVALUATIONS = 3000  # Of the ELBO.
_HEAD_START = 60  # Evaluations of a climb towards the mode, which cost far less than those of the ELBO.
_MOST_RESPONSIVE = 500  # Dimensions.


class _Fit(Record):
    """The parameters are the means, the logs of the scales, and for full rank the rows below the diagonal."""

    target: Target
    search: Search
    draws: int
    noise: Floats
    full: bool
    # For full rank they describe z, where the point is ``centre + z @ root``.
    centre: Floats
    root: Floats
    transposed: Floats


@kernel
def _elbo(fit: _Fit, parameters: Floats, result: Floats) -> float:
    dim, share, total = fit.target.dim, 1.0 / fit.draws, 0.0
    scale, z, slope, point, gradient = scratch(dim), scratch(dim), scratch(dim), scratch(dim), scratch(dim)
    for i in lanes(fit.search.dim):
        result[i] = 0.0
    for i in lanes(dim):
        scale[i], result[dim + i] = exp(parameters[dim + i]), 1.0
        total += parameters[dim + i]
    for draw in range(fit.draws):
        noise = fit.noise[draw * dim :]
        for i in lanes(dim):
            z[i], slope[i] = parameters[i] + scale[i] * noise[i], 0.0
        if fit.full:
            for row in range(dim):
                z[row] += dot(row, parameters[2 * dim + row * (row - 1) // 2 :], noise)
            copy(dim, fit.centre, point)
            add_product(dim, 1.0, fit.root, z, point)
            total += share * height_at(fit.target, point, gradient)
            add_product(dim, 1.0, fit.transposed, gradient, slope)
            for row in range(dim):
                add(row, share * slope[row], noise, result[2 * dim + row * (row - 1) // 2 :])
        else:
            total += share * height_at(fit.target, z, slope)
        for i in lanes(dim):
            result[i] += share * slope[i]
            result[dim + i] += share * slope[i] * scale[i] * noise[i]
    return total


@kernel
def _improve(fit: _Fit) -> bool:
    target, search, most = fit.target, fit.search, _MOST_EVALUATIONS * fit.draws
    while search.state == GOING and target.evaluations < min(target.limit, most):
        tell(search, _elbo(fit, search.trial, search.trial_gradient))
    return search.state == GOING and target.evaluations < most


class Fitted(NamedTuple):
    shape: Dense | LowRank
    converged: bool
    gradients: int


def _optimised(density: Density, start: Array, diagonal: Array, noise: Array, frame: Dense | None = None) -> Task:
    dim = density.dim
    task = Task(density, _improve, frame.centre if frame else start[:dim])
    task.state = fit = _Fit(target=task.target, draws=len(noise), noise=noise, full=frame is not None)
    if frame:
        fit.centre, fit.root, fit.transposed = map(np.ascontiguousarray, (frame.centre, frame.root, frame.root.T))
    for narrowing in range(0, 20, 2):  # Until no draw falls where the model is not valid.
        narrower = start.copy()
        narrower[dim : 2 * dim] -= narrowing
        fit.search = new_search(narrower, diagonal, _MEMORY, _TOLERANCE)
        finish([task])
        if fit.search.iterations:
            return task
    raise InferenceError(
        "ADVI cannot serve: the model rules out some draws of even the narrowest normal that it tried.",
        hint='Declare the limits of each unknown, or use method="nuts".',
    )


def _linear_response(task: Task) -> Dense | None:
    """The covariance is how the means would move if the density were tilted, which restores correlations."""
    search, dim, elbo = task.state.search, task.density.dim, compiled(_elbo)

    def gradients(rows: Array) -> Array:
        results = np.empty(rows.shape)
        for k, row in enumerate(rows):
            if elbo.run(task.state, row, results[k], workspace=task.workspace) == -math.inf:
                task.check()
                results[k] = math.nan
        return results

    try:
        scale = np.concatenate([np.exp(search.position[dim:]), np.ones(dim)])
        both = peaks.curved(gradients, search.position, scale, passes=1)
    except peaks.NotCurved:
        return None
    return Dense(search.position[:dim], np.asarray(np.linalg.qr(both.root[:, :dim], "r")))


def fit(model: Model, full_rank: bool, respond: bool, init: Init, rng: "np.random.Generator") -> Fitted:
    density, dim = model.density, model.dim
    starts = starting_points(model, init, [rng] * (len(init) if isinstance(init, Sequence) else 1 if init else 4))
    peak = peaks.climb(density, np.array(starts), _HEAD_START, 1e-3)[0]
    scale = np.minimum(peak.scale, 1.0)
    start, diagonal = np.append(peak.position, np.log(scale)), np.append(scale**2, np.full(dim, 0.5))
    task = _optimised(density, start, diagonal, balanced_normals(_DRAWS, dim, rng))
    with np.errstate(all="ignore"):
        centre, scale = task.state.search.position[:dim], np.exp(task.state.search.position[dim:])
        if not (np.abs(centre).max() < 1e30 and 1e-30 < scale.min() <= scale.max() < 1e30):
            name = model.coordinate_name(int(np.nan_to_num(np.abs(np.log(scale)) + np.log1p(np.abs(centre))).argmax()))
            hint = 'The posterior may be improper: give it a proper prior. Otherwise use method="nuts".'
            raise InferenceError(f"ADVI cannot serve: its estimate of {name} runs off without end.", hint=hint)
        response = _linear_response(task) if (respond or full_rank) and dim <= _MOST_RESPONSIVE else None
    shape, spent = response or LowRank(centre, scale, np.empty((0, dim)), np.empty((0, dim))), 0
    if full_rank:
        frame, count, spent = response or Dense(centre, np.diag(scale)), dim * (dim + 3) // 2, task.target.evaluations
        noise = balanced_normals(max(8 * dim, 4 * _DRAWS), dim, rng)  # With fewer than dim, the ELBO has no maximum.
        task = _optimised(density, np.zeros(count), np.ones(count), noise, frame)
        mean, log_scale, below = np.split(task.state.search.position, [dim, 2 * dim])
        lower = np.diag(np.exp(log_scale))
        lower[np.tril_indices(dim, -1)] = below
        shape = Dense(frame.points(mean), lower.T @ frame.root)
    return Fitted(shape, task.state.search.state != GOING, spent + task.target.evaluations)
