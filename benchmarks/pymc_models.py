"""The five models of models.py, as a user of PyMC writes and runs them."""

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt


def wells(dist, arsenic, educ, switched):
    x = np.column_stack([dist / 100, arsenic, educ / 4])
    pm.Bernoulli("switched", logit_p=pm.Flat("alpha") + x @ pm.Flat("beta", shape=3), observed=switched)


def radon(county_idx, floor_measure, log_radon):
    def varying(name):
        raw = pm.Normal(f"{name}_raw", shape=int(county_idx.max()))
        return (pm.Normal(f"mu_{name}", 0, 10) + pm.HalfNormal(f"sigma_{name}") * raw)[county_idx - 1]

    mean = varying("alpha") + floor_measure * varying("beta")
    pm.Normal("log_radon", mean, pm.HalfNormal("sigma_y"), observed=log_radon)


def garch(y, sigma1):
    mu, alpha0, alpha1 = pm.Flat("mu"), pm.HalfFlat("alpha0"), pm.Uniform("alpha1")
    beta1 = pm.Uniform("beta1", 0, 1 - alpha1)
    pm.Potential("flat", pt.log1p(-alpha1))
    first, shocks = pt.as_tensor(sigma1**2, dtype="float64"), alpha0 + alpha1 * (y[:-1] - mu) ** 2
    later, _ = pytensor.scan(lambda shock, last, beta1: shock + beta1 * last, shocks, first, beta1)
    pm.Normal("y", mu, pt.sqrt(pt.concatenate([first[None], later])), observed=y)


def hmm(y):
    theta = pt.stack([pm.Dirichlet(name, np.ones(2)) for name in ("theta1", "theta2")])
    mu = pm.Normal("mu", [3, 10], transform=pm.distributions.transforms.ordered, initval=[3, 10])
    emitted = pm.logp(pm.Normal.dist(mu), y[:, None])

    def forward(emitted, gamma, log_theta):
        return pm.math.logsumexp(gamma[:, None] + log_theta, axis=0, keepdims=False) + emitted

    gammas, _ = pytensor.scan(forward, emitted[1:], emitted[0], pt.log(theta))
    pm.Potential("y", pm.math.logsumexp(gammas[-1], keepdims=False))


def gp_poisson(x, k):
    rho, alpha = pm.Gamma("rho", 25, 4), pm.HalfNormal("alpha", 2)
    covariance = alpha**2 * pt.exp(-0.5 * (x[:, None] - x) ** 2 / rho**2) + 1e-10 * np.eye(len(x))
    pm.Poisson("k", pt.exp(pt.linalg.cholesky(covariance) @ pm.Normal("f_tilde", shape=len(x))), observed=k)


def fit(model, data, draws, seed):
    with pm.Model():
        model(**data)
        trace = pm.sample(
            draws, tune=draws, chains=4, cores=2, random_seed=seed, progressbar=False, compute_convergence_checks=False
        )
    return {name: values.values for name, values in trace.posterior.items()}
