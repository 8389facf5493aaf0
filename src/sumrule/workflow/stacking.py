"""The mixture of models that predicts best (Yao, Vehtari, Simpson and Gelman 2018, Bayesian Analysis 13, 917)."""

import numpy as np

from sumrule.compiler.graph import Array

_BARRIERS = np.logspace(-2, -10, 5)
_MOST_STEPS = 60
_NEGLIGIBLE = 1e-6


def stacking_weights(pointwise: Array) -> Array:
    """From (unit, model) log predictive densities. Models that predict alike share their weight equally.

    The mean log density of the mixture less the sum of the weights is concave, and at its peak they sum to 1. Newton's
    method follows that peak as a barrier at 0 is taken away.
    """
    best = pointwise.max(axis=1, keepdims=True)
    densities = np.exp(pointwise[np.isfinite(best[:, 0])] - best[np.isfinite(best[:, 0])])
    rows, models = densities.shape
    weights = np.full(models, 1 / models)
    for barrier in _BARRIERS if rows else ():
        for _ in range(_MOST_STEPS):
            shares = densities * weights / (densities @ weights)[:, None]
            slope = shares.mean(axis=0) - weights + barrier  # By each weight's relative change, as is the step.
            step = np.linalg.solve(shares.T @ shares / rows + barrier * np.eye(models), slope)
            weights *= 1 + step / max(1, -step.min() / 0.9, step.max() / 2)
            if slope @ step < 1e-6 * barrier:
                break
    weights[weights < _NEGLIGIBLE] = 0
    return np.asarray(weights / weights.sum())
