"""What features.py times sumrule against. Parameters are named after the attributes of ``subjects.Case``.

The NumPy ones are written for their one model, with its gradient worked out by hand, and check nothing.
"""

import json

import arviz
import numpy as np
import stanli
from arviz_stats.base import array_stats
from scipy import optimize, special

DRAWS = 4000
rng = np.random.default_rng(0)


def stanli_nuts(code, data, **options):
    model = stanli.Model(stan_code=code, data=data, fast_math=True)
    return model.sample(chains=4, parallel_chains=2, seed=1, refresh=0, **options)


def stanli_mode(code, data):
    return stanli.Model(stan_code=code, data=data, fast_math=True).optimize()


def stanli_pathfinder(code, data):
    """It offers Pathfinder only as a start for NUTS, so NumPy is left to weigh the draws."""
    starts = stanli_nuts(code, data, warmup=0, samples=1, pathfinder_init={}).draws("beta")[:, 0]
    return _weighed(data, starts.mean(0), np.eye(data["K"]) / data["N"] ** 0.5)


def stanli_summary(draws):
    columns = np.concatenate([x.reshape(4, 1000, -1) for x in draws.values()], axis=2)
    return stanli.Fit([f"x{k}" for k in range(columns.shape[2])], columns, None, 10, 1).summary()


def _log_density(data, betas):
    """Of the logistic regression at each row of ``betas``, in blocks that stay in the cache."""
    signed = (data["x"].T * (1 - 2 * data["y"])).copy()
    blocks = np.array_split(betas, -(-len(betas) * data["N"] // 2**16))
    return -np.concatenate([np.log1p(np.exp(block @ signed)).sum(1) for block in blocks]) - (betas**2).sum(1) / 2


def _gradient(data, beta):
    return (data["y"] - special.expit(data["x"] @ beta)) @ data["x"] - beta


def _weighed(data, centre, factor):
    """Draws from a normal approximation, their smoothed log weights and Pareto's k."""
    z = rng.normal(size=(DRAWS, len(centre)))
    draws = centre + z @ factor.T
    return draws, array_stats.psislw(-_log_density(data, draws) - (z**2).sum(1) / 2)


def _mode(data):
    """With a factor of the covariance there."""
    x, loss = data["x"], lambda beta: (-_log_density(data, beta[None])[0], -_gradient(data, beta))
    mode = optimize.minimize(loss, np.zeros(data["K"]), jac=True, method="L-BFGS-B").x
    p = special.expit(x @ mode)
    return mode, np.linalg.cholesky(np.linalg.inv((x.T * (p * (1 - p))) @ x + np.eye(len(mode))))


def laplace(data):
    return _weighed(data, *_mode(data))


def advi(data):
    """Mean-field, in 1,000 steps of one draw."""
    state, squares = np.zeros((2, data["K"])), 0.0
    for step in range(1, 1001):
        shift = np.exp(state[1]) * rng.normal(size=data["K"])
        slope = _gradient(data, state[0] + shift)
        slopes = np.array([slope, slope * shift + 1])
        squares = 0.9 * squares + 0.1 * slopes**2
        state += slopes / (step**0.5 * (1 + np.sqrt(squares)))
    return _weighed(data, state[0], np.diag(np.exp(state[1])))


def _walk(points, values, factor, log_density, steps):
    for _ in range(steps):
        proposed = points + rng.normal(size=points.shape) @ factor.T * 2.38 / len(factor) ** 0.5
        found = log_density(proposed)
        moves = found - values > -rng.exponential(size=len(points))
        points, values = np.where(moves[:, None], proposed, points), np.where(moves, found, values)
        yield points


def metropolis(data):
    """As in sumrule, four steps a dimension between draws. Started at the mode, it needs less warm-up."""
    (mode, factor), thin = _mode(data), 4 * data["K"]
    points, log_density = np.tile(mode, (4, 1)), lambda betas: _log_density(data, betas)
    return list(_walk(points, log_density(points), factor, log_density, 1250 * thin))[250 * thin :: thin]


def smc(data):
    """Tempered from the prior, so that half the particles stay effective, with five moves a stage."""

    def likelihood(betas):
        return _log_density(data, betas) + (betas**2).sum(1) / 2

    def surplus(step):
        return 1 / (special.softmax(step * values) ** 2).sum() - DRAWS / 2

    def tempered(betas):
        return power * likelihood(betas) - (betas**2).sum(1) / 2

    points, power = rng.normal(size=(DRAWS, data["K"])), 0.0
    while power < 1:
        values = likelihood(points)
        step = 1 - power if surplus(1 - power) > 0 else optimize.brentq(surplus, 0, 1 - power)
        kept, power = rng.choice(DRAWS, DRAWS, p=special.softmax(step * values)), power + step
        points, values = points[kept], power * values[kept] - (points[kept] ** 2).sum(1) / 2
        *_, points = _walk(points, values, np.linalg.cholesky(np.cov(points.T)), tempered, 5)
    return points


def _means(draws, data):
    return draws["a"][..., data["group"] - 1] + draws["b"][..., None] * data["x"]


def _replicates(draws, data):
    means = _means(draws, data)
    return (means + draws["sigma"][..., None] * rng.standard_normal(means.shape)).reshape(DRAWS, -1)


def _described(values):
    return values.mean(0), values.std(0), np.quantile(values, [0.05, 0.5, 0.95], axis=0)


def predict(draws, new):
    return _described(_replicates(draws, new))


def forecast(draws, data):
    values, last = np.empty((data["N"] // 10, DRAWS)), data["y"][-1]
    for step in range(len(values)):
        last = values[step] = draws["phi"].ravel() * last + draws["sigma"].ravel() * rng.standard_normal(DRAWS)
    return _described(values.T)


def check(draws, data):
    def statistics(values):
        gaps, sd = values - values.mean(1, keepdims=True), values.std(1)
        return np.array([values.mean(1), sd, values.min(1), values.max(1), (gaps * gaps * gaps).mean(1) / sd**3])

    return (statistics(_replicates(draws, data)) <= statistics(data["y"][None])).mean(1)


def _with_likelihood(draws, data):
    sigma = draws["sigma"][..., None]
    pointwise = -0.5 * ((data["y"] - _means(draws, data)) / sigma) ** 2 - np.log(sigma * (2 * np.pi) ** 0.5)
    return arviz.from_dict({"posterior": draws, "log_likelihood": {"y": pointwise}})


def loo(draws, data):
    return arviz.loo(_with_likelihood(draws, data), pointwise=True)


def compare(draws, rival_draws, data):
    return arviz.compare({"first": loo(draws, data), "second": loo(rival_draws, data)})


def utility(action, b, sigma):
    return -np.abs(action - b) / sigma


def actions(rows):
    return np.linspace(0, 1, rows // 25).tolist()


def decide(draws, rows):
    values = np.array([utility(action, draws["b"], draws["sigma"]) for action in actions(rows)])
    means = values.mean((1, 2))
    return means.argmax(), array_stats.mcse(values), values.max(0).mean() - means.max()


def report(draws, output):
    """A table of all, and densities and traces of the scalars and of ten groups."""
    fit = arviz.from_dict({"posterior": draws})
    arviz.summary(fit).to_html(output)
    arviz.plot_trace_dist(fit, coords={"a_dim_0": range(10)}, backend="matplotlib").savefig(output.with_suffix(".png"))


def read_json(json_file):
    return {name: np.array(values) for name, values in json.loads(json_file.read_text()).items()}
