"""Made-up draws of shape (chain, draw, column) whose mixing is known."""

import numpy as np
from scipy.signal import lfilter


def autoregressive(correlation, shape=(4, 1000, 3), seed=0):
    """Stationary and standard normal, with an autocorrelation time of (1 + correlation) / (1 - correlation)."""
    noise = np.random.default_rng(seed).normal(size=shape)
    noise[:, 1:] *= np.sqrt(1 - correlation**2)
    return lfilter([1], [1, -correlation], noise, axis=1)


def by_chain(*values):
    return np.reshape(values, (-1, 1, 1))
