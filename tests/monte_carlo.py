import numpy as np


def within_error(values, truth):
    """Is the mean of (chain, draw) values within five standard errors, by batch means?"""
    means = values.reshape(40, -1).mean(axis=1)
    return abs(means.mean() - truth) < 5 * means.std(ddof=1) / np.sqrt(40)
