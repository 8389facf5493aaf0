"""What a chain learns by itself: a step size, by dual averaging, and until the chains first pool their draws, a scale
for each coordinate (see ``metric``). It never sees a tree.
"""

import math

from sumrule.compiler.kernel import Floats, Record, kernel, lanes, whole_lanes
from sumrule.compiler.math.elementary import exp, log
from sumrule.compiler.ops import is_finite, sqrt
from sumrule.inference.nuts.dynamics import Point, System

SMALLEST_SCALE, LARGEST_SCALE = 1e-10, 1e10


class StepSize(Record):
    target: float
    gain: float  # How strongly a shortfall moves the size.
    size: float
    log_centre: float
    log_average: float
    shortfall: float  # The running mean of target - acceptance.
    count: int


@kernel
def restart(step: StepSize, size: float) -> None:
    step.size, step.log_average, step.log_centre = size, log(size), log(size)
    step.shortfall, step.count = 0.0, 0


@kernel
def tune(step: StepSize, acceptance: float) -> None:
    step.count += 1
    root = sqrt(step.count)
    step.shortfall += (step.target - acceptance - step.shortfall) / (step.count + 10.0)
    log_size = max(min(step.log_centre - step.shortfall * root * step.gain, math.log(math.pi)), -600.0)
    step.log_average += (log_size - step.log_average) / (root * sqrt(root))
    step.size = exp(log_size)


class Moments(Record):
    """Running means and sums of squared deviations, of positions and of gradients."""

    count: int
    position_mean: Floats
    position_squares: Floats
    gradient_mean: Floats
    gradient_squares: Floats


@kernel
def welford(size: int, count: int, value: Floats, mean: Floats, squares: Floats) -> None:
    for i in whole_lanes(size):
        before = mean[i] if count > 1 else value[i]
        after = before + (value[i] - before) * (1.0 / count)
        mean[i] = after
        squares[i] = (squares[i] if count > 1 else 0.0) + (value[i] - before) * (value[i] - after)


@kernel
def observe(system: System, moments: Moments, point: Point) -> None:
    moments.count += 1
    welford(system.size, moments.count, point.position, moments.position_mean, moments.position_squares)
    welford(system.size, moments.count, point.gradient, moments.gradient_mean, moments.gradient_squares)


@kernel
def fit_scales(system: System, moments: Moments) -> None:
    scale = system.metric.scale
    for i in lanes(system.dim):
        fitted = sqrt(sqrt(moments.position_squares[i] / moments.gradient_squares[i]))
        usable = is_finite(fitted) and fitted > 0.0
        scale[i] = min(max(fitted, SMALLEST_SCALE), LARGEST_SCALE) if usable else scale[i]


class Scales(Record):
    """Two overlapping windows of draws. The older sets the scales; when the younger is full it takes over."""

    learning: bool
    older: Moments
    younger: Moments


_WINDOW = 10  # Short, to forget the start quickly.


@kernel
def learn_scales(system: System, scales: Scales, point: Point) -> None:
    observe(system, scales.older, point)
    observe(system, scales.younger, point)
    if scales.younger.count >= _WINDOW:
        scales.older, scales.younger = scales.younger, scales.older
        scales.younger.count = 0
    if scales.older.count >= 3:
        fit_scales(system, scales.older)
