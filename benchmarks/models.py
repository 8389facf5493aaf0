"""Five posteriors of posteriordb written in Python, and the models that the other benchmarks need.

Their arguments have the names of the Stan programs' data.
"""

import inspect

import numpy as np

import sumrule as sr


@sr.model
def wells(dist, arsenic, educ, switched):
    alpha = sr.sample("alpha", sr.Flat())
    beta = sr.sample("beta", sr.Flat(), shape=3)
    x = np.column_stack([dist / 100, arsenic, educ / 4])
    sr.sample("switched", sr.Bernoulli(logit=alpha + x @ beta), observed=switched)


@sr.model
def radon(county_idx, floor_measure, log_radon):
    county = sr.factor("county", county_idx)
    sigma_y = sr.sample("sigma_y", sr.HalfNormal(1))
    sigma_alpha = sr.sample("sigma_alpha", sr.HalfNormal(1))
    sigma_beta = sr.sample("sigma_beta", sr.HalfNormal(1))
    alpha_raw = sr.sample("alpha_raw", sr.Normal(0, 1), over=county)
    beta_raw = sr.sample("beta_raw", sr.Normal(0, 1), over=county)
    alpha = sr.sample("mu_alpha", sr.Normal(0, 10)) + sigma_alpha * alpha_raw
    beta = sr.sample("mu_beta", sr.Normal(0, 10)) + sigma_beta * beta_raw
    sr.sample("log_radon", sr.Normal(alpha[county] + floor_measure * beta[county], sigma_y), observed=log_radon)


@sr.model
def garch(y, sigma1):
    mu = sr.sample("mu", sr.Flat())
    alpha0 = sr.sample("alpha0", sr.Flat(lower=0))
    alpha1 = sr.sample("alpha1", sr.Flat(0, 1))
    beta1 = sr.sample("beta1", sr.Flat(0, 1 - alpha1))

    def step(variance, y):
        sr.sample("y", sr.Normal(mu, np.sqrt(variance)), observed=y)
        return alpha0 + alpha1 * (y - mu) ** 2 + beta1 * variance, None

    sr.scan(step, sigma1**2, y)


@sr.model
def hmm(y):
    theta = np.stack([sr.sample(name, sr.Dirichlet(np.ones(2))) for name in ("theta1", "theta2")])
    mu = sr.sample("mu", sr.Ordered(sr.Flat(lower=0)), shape=2)
    sr.add_log_density("prior", sr.Normal([3, 10], 1).logpdf(mu))

    def forward(gamma, y):
        return sr.logsumexp(gamma[:, None] + np.log(theta), axis=0) + sr.Normal(mu, 1).logpdf(y), None

    gamma, _ = sr.scan(forward, sr.Normal(mu, 1).logpdf(y[0]), y[1:])
    sr.add_log_density("y", sr.logsumexp(gamma))


@sr.model
def gp_poisson(x, k):
    rho = sr.sample("rho", sr.Gamma(25, 4))
    alpha = sr.sample("alpha", sr.HalfNormal(2))
    f_tilde = sr.sample("f_tilde", sr.Normal(0, 1), shape=len(x))
    covariance = alpha**2 * np.exp(-0.5 * (x[:, None] - x) ** 2 / rho**2) + 1e-10 * np.eye(len(x))
    f = sr.track("f", np.linalg.cholesky(covariance) @ f_tilde)
    sr.sample("k", sr.Poisson(log_rate=f), observed=k)


FIVE = {
    "wells_data-wells_dae_model": wells,
    "radon_all-radon_variable_intercept_slope_noncentered": radon,
    "garch-garch11": garch,
    "hmm_example-hmm_example": hmm,
    "gp_pois_regr-gp_pois_regr": gp_poisson,
}


def bind(model, data):
    """The model on those of a Stan program's data that it names."""
    return model(**{name: data[name] for name in inspect.signature(model).parameters})


@sr.model
def standard_normal(dim):
    sr.sample("x", sr.Normal(0, 1), shape=dim)


@sr.model
def logistic(x, y):
    beta = sr.sample("beta", sr.Normal(0, 1), shape=x.shape[1])
    sr.sample("y", sr.Bernoulli(logit=x @ beta), observed=y)
