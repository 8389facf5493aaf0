"""Hidden Markov models, by the forward and backward recursions on rescaled probabilities."""

import math
from typing import Any, NamedTuple

from sumrule.compiler import graph, ops
from sumrule.compiler.graph import Node
from sumrule.compiler.graph.payloads import UNIFORM
from sumrule.compiler.math.elementary import exp, log
from sumrule.compiler.ops import INT, where
from sumrule.distributions.constraints import simplex
from sumrule.frontend.stan.library.checks import same
from sumrule.frontend.stan.library.registry import Call, builtin


class _Filtered(NamedTuple):
    """The arrays over time have a row a step."""

    transitions: Node
    emissions: Node  # Scaled, so that the largest of each row is 1.
    joint: Node  # Proportional to the probabilities of the states, given the outputs so far.
    log_density: Any


def _normalised(weights: Node) -> Any:
    total = graph.total(weights, -1, keepdims=True)
    return weights * where(total > 0.0, 1.0 / total, 0.0)


def _forward(call: Call, log_omega: Node, gamma: Node, rho: Node) -> _Filtered:
    states, steps = (
        same(call, log_omega.shape[0], *gamma.shape, *rho.shape, what="numbers of states"),
        log_omega.shape[1],
    )
    transitions = simplex.require(graph.reshape(gamma, [states, states]), call.name, "Gamma", origin=1)
    first = simplex.require(graph.reshape(rho, [states]), call.name, "rho", origin=1)
    logs = graph.transpose(graph.reshape(log_omega, [states, steps]))
    peaks = graph.largest(ops.stop_gradient(logs), 1, keepdims=True)
    peaks = where(peaks > -math.inf, peaks, 0.0)
    emissions = exp(logs - peaks)
    step, predicted = graph.step_variable(steps), graph.variable("predicted", [states])
    following = _normalised(predicted * graph.gather(emissions, [step])) @ transitions
    (history,) = graph.scan(steps, step, [predicted], [first], [following])
    joint = graph.section(history, 0, steps) * emissions
    return _Filtered(transitions, emissions, joint, graph.total(log(graph.total(joint, 1))) + graph.total(peaks))


@builtin("hmm_marginal")
def _marginal(call: Call, *values: Node) -> Any:
    return _forward(call, *values).log_density


@builtin("hmm_hidden_state_prob")
def _smoothed(call: Call, *values: Node) -> Node:
    transitions, emissions, joint, _ = _forward(call, *values)
    steps, states = joint.shape
    step, ahead = graph.step_variable(steps), graph.variable("ahead", [states])
    earlier = _normalised(transitions @ (graph.gather(emissions, [steps - 1 - step]) * ahead))
    (history,) = graph.scan(steps, step, [ahead], [1.0], [earlier])
    return graph.transpose(_normalised(joint * graph.flip(graph.section(history, 0, steps), 0)))


@builtin("hmm_latent_rng")
def _path(call: Call, *values: Node) -> Any:
    """From the last state back, each given the one after it."""
    transitions, _, joint, _ = _forward(call, *values)
    steps, states = joint.shape
    step, later = graph.step_variable(steps), graph.variable("later", (), INT)
    onward = where(step > 0, graph.take(transitions, later, 1, trusted=True), 1.0)
    running = graph.cumsum(_normalised(graph.gather(joint, [steps - 1 - step]) * onward))
    mark = graph.gather(graph.random(UNIFORM, graph.broadcast_to(call.stream, [steps])), [step])
    (history,) = graph.scan(steps, step, [later], [0], [ops.minimum(graph.total(running <= mark), states - 1)])
    return graph.flip(graph.section(history, 1, steps)) + 1
