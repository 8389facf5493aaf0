"""Hamiltonian dynamics: the metric and the leapfrog step. No randomness and no tuning.

Momenta and forces live in whitened coordinates, where the mass is 1. Vectors are padded with zeros to whole lanes.
"""

import math
from collections.abc import Callable

from sumrule.compiler.kernel import Context, Floats, Record, kernel, whole_lanes


class Point(Record):
    position: Floats
    gradient: Floats
    force: Floats  # The gradient, whitened.
    momentum: Floats
    log_density: float
    energy: float
    users: int  # How many places in the tree hold it.
    next_spare: "Point"


class Metric(Record):
    """A whitened vector v is the displacement scale * (v + sum of stretch[k] (u[k] . v) u[k])."""

    scale: Floats
    rank: int
    directions: Floats  # The orthonormal u[k], one after another.
    stretch: Floats


class System(Record):
    dim: int
    size: int  # The padded length of a vector.
    density: Callable[[Floats, Floats], float]
    context: Context
    metric: Metric
    buffer: Floats
    gradients: int


@kernel
def add_stretch(system: System, vector: Floats, result: Floats) -> None:
    metric = system.metric
    for k in range(metric.rank):
        direction = metric.directions[k * system.size :]
        along = 0.0
        for i in whole_lanes(system.size):
            along += direction[i] * vector[i]
        amount = along * metric.stretch[k]
        for i in whole_lanes(system.size):
            result[i] += amount * direction[i]


@kernel
def kick(system: System, point: Point, time: float) -> None:
    """Whiten the point's gradient, let it act for ``time``, and work out the energy."""
    metric = system.metric
    for i in whole_lanes(system.size):
        point.force[i] = metric.scale[i] * point.gradient[i]
    if metric.rank > 0:
        for i in whole_lanes(system.size):
            system.buffer[i] = point.force[i]
        add_stretch(system, system.buffer, point.force)
    kinetic = 0.0
    for i in whole_lanes(system.size):
        momentum = point.momentum[i] + time * point.force[i]
        point.momentum[i] = momentum
        kinetic += momentum * momentum
    point.energy = 0.5 * kinetic - point.log_density


@kernel
def evaluate(system: System, point: Point) -> None:
    system.gradients += 1
    point.log_density = system.density(point.position, point.gradient)
    if system.context.status > 0:  # A rule rejects the point.
        system.context.status = 0
        point.log_density = -math.inf
    elif system.context.status < 0:  # The run ends, and Python will ask why.
        for i in whole_lanes(system.size):
            system.buffer[i] = point.position[i]


@kernel
def leapfrog(system: System, start: Point, end: Point, step: float) -> None:
    metric, velocity = system.metric, end.momentum
    for i in whole_lanes(system.size):
        end.momentum[i] = start.momentum[i] + 0.5 * step * start.force[i]
    if metric.rank > 0:
        velocity = system.buffer
        for i in whole_lanes(system.size):
            velocity[i] = end.momentum[i]
        add_stretch(system, end.momentum, velocity)
    for i in whole_lanes(system.size):
        end.position[i] = start.position[i] + step * metric.scale[i] * velocity[i]
    evaluate(system, end)
    kick(system, end, 0.5 * step)
