"""The five models of models.py, as a user of NumPyro writes and runs them, in double precision."""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
from numpyro import distributions as d
from numpyro import sample
from numpyro.infer import MCMC, NUTS

numpyro.set_host_device_count(4)
numpyro.enable_x64()


def flat(name, support=d.constraints.real, shape=()):
    return sample(name, d.ImproperUniform(support, (), shape))


def wells(dist, arsenic, educ, switched):
    x = np.column_stack([dist / 100, arsenic, educ / 4])
    sample("switched", d.Bernoulli(logits=flat("alpha") + x @ flat("beta", shape=(3,))), obs=switched)


def radon(county_idx, floor_measure, log_radon):
    def varying(name):
        raw = sample(f"{name}_raw", d.Normal().expand([int(county_idx.max())]))
        return (sample(f"mu_{name}", d.Normal(0, 10)) + sample(f"sigma_{name}", d.HalfNormal()) * raw)[county_idx - 1]

    mean = varying("alpha") + floor_measure * varying("beta")
    sample("log_radon", d.Normal(mean, sample("sigma_y", d.HalfNormal())), obs=log_radon)


def garch(y, sigma1):
    mu, alpha0, alpha1 = flat("mu"), flat("alpha0", d.constraints.positive), sample("alpha1", d.Uniform())
    beta1 = flat("beta1", d.constraints.interval(0, 1 - alpha1))
    _, variances = jax.lax.scan(lambda v, y: (alpha0 + alpha1 * (y - mu) ** 2 + beta1 * v, v), float(sigma1) ** 2, y)
    sample("y", d.Normal(mu, jnp.sqrt(variances)), obs=y)


def hmm(y):
    log_theta = jnp.log(jnp.stack([sample(name, d.Dirichlet(np.ones(2))) for name in ("theta1", "theta2")]))
    mu = flat("mu", d.constraints.positive_ordered_vector, (2,))
    emitted = d.Normal(mu).log_prob(y[:, None])

    def forward(gamma, emitted):
        return jax.nn.logsumexp(gamma[:, None] + log_theta, axis=0) + emitted, None

    gamma, _ = jax.lax.scan(forward, emitted[0], emitted[1:])
    numpyro.factor("y", jax.nn.logsumexp(gamma) + d.Normal(np.array([3, 10])).log_prob(mu).sum())


def gp_poisson(x, k):
    rho, alpha = sample("rho", d.Gamma(25, 4)), sample("alpha", d.HalfNormal(2))
    covariance = alpha**2 * jnp.exp(-0.5 * (x[:, None] - x) ** 2 / rho**2) + 1e-10 * np.eye(len(x))
    f = jnp.linalg.cholesky(covariance) @ sample("f_tilde", d.Normal().expand([len(x)]))
    sample("k", d.Poisson(jnp.exp(f)), obs=k)


def fit(model, data, draws, seed):
    mcmc = MCMC(NUTS(model), num_warmup=draws, num_samples=draws, num_chains=4, progress_bar=False)
    mcmc.run(jax.random.PRNGKey(seed), **data)
    return {name: np.asarray(values) for name, values in mcmc.get_samples(group_by_chain=True).items()}
