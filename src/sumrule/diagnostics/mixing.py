"""R-hat and effective sample size of split chains, as in Vehtari et al. (2021), Bayesian Analysis 16, 667-718."""

import math

import numpy as np

from sumrule.compiler.graph import Array

_DIRECT_LAGS = (6, 14, 30, 62)  # Most chains forget within a few draws, and so few dot products cost less than an FFT.


def split(draws: Array) -> Array:
    """(column, chain, draw) as twice the chains of half the length. An odd draw in the middle is dropped."""
    columns, chains, length = draws.shape
    even = np.delete(draws, length // 2, axis=2) if length % 2 else draws
    return even.reshape(columns, 2 * chains, length // 2)


class Mixing:
    """How the chains of a (column, chain, draw) array vary, within and between them."""

    def __init__(self, draws: Array) -> None:
        _, self.chains, self.length = draws.shape
        means = draws @ np.ones(self.length, draws.dtype) / self.length
        self.centred = draws - means[..., None]
        variance = self._autocovariance(self.centred, 0)
        self.within = variance * self.length / (self.length - 1)
        self.pooled = variance + means.var(axis=1, ddof=1)

    def _autocovariance(self, centred: Array, lag: int) -> Array:
        products = np.vecdot(centred[..., lag:], centred[..., : self.length - lag])
        return np.asarray(products.sum(axis=1) / (self.chains * self.length))

    def _every_autocovariance(self, centred: Array) -> Array:
        padded = 1 << (2 * self.length - 1).bit_length()
        spectrum = np.fft.rfft(centred, padded)
        power = (spectrum.real**2 + spectrum.imag**2).mean(axis=1)
        return np.asarray(np.fft.irfft(power, padded)[:, : self.length] / self.length)

    def r_hat(self) -> Array:
        return np.asarray(np.sqrt(self.pooled / self.within))

    def effective_size(self) -> Array:
        """Lags are computed only for the columns that still need them. A constant column counts in full."""
        total = self.chains * self.length
        times = np.ones(len(self.centred))
        varies = self.pooled > 1e-25  # Callers give values of order 1, so less is only rounding.
        pending = np.flatnonzero(varies)
        covariances = np.empty((len(pending), 0))
        for lags in (*(lags for lags in _DIRECT_LAGS if lags < self.length), None):
            if not len(pending):
                break
            centred = self.centred if len(pending) == len(times) else self.centred[pending]
            if lags is None:
                covariances = self._every_autocovariance(centred)
            else:
                more = [self._autocovariance(centred, lag) for lag in range(covariances.shape[1], lags)]
                covariances = np.column_stack([covariances, *more])
            correlations = 1 - (self.within[pending, None] - covariances) / self.pooled[pending, None]
            times[pending], ended = _autocorrelation_time(correlations, self.length)
            pending, covariances = pending[~ended], covariances[~ended]
        return np.asarray(np.where(varies, total / np.maximum(times, 1 / math.log10(total)), total))


def _autocorrelation_time(correlations: Array, length: int) -> tuple[Array, Array]:
    """Geyer's initial monotone sequence estimate, and whether the sequence ended within these lags."""
    correlations[:, 0] = 1
    pairs = correlations[:, :-1:2] + correlations[:, 1::2]
    position, rows = np.arange(pairs.shape[1]), np.arange(len(pairs))
    stops = (pairs <= 0) | (position >= (length - 3) // 2)
    end = stops.argmax(axis=1)
    kept = np.minimum.accumulate(pairs, axis=1).sum(axis=1, where=position < end[:, None])
    last = correlations[rows, 2 * end]
    return 2 * kept - 1 + np.where((last > 0) | (pairs[rows, end] >= 0), last, 0), stops[rows, end]
