"""Models with a Gaussian block, and a dense closed form for the integral over it."""

import numpy as np

import sumrule as sr
from sumrule.compiler import graph, native
from sumrule.rewrites import Problem, reduce
from sumrule.rewrites.gaussian import fold_affine, integrate_gaussian

RULES = (fold_affine, integrate_gaussian)
RNG = np.random.default_rng(0)
N = 120
X, Y = RNG.normal(size=(N, 3)), RNG.normal(1, 2, N)
GROUP, OTHER = np.sort(RNG.integers(0, 20, N)), RNG.integers(0, 6, N)
TIMES = np.linspace(0, 5, 12)
CASES = {}


def case(dimension):
    def register(function):
        CASES[function.__name__] = sr.model(function), dimension
        return CASES[function.__name__][0]

    return register


def scale(name, shape=None):
    return sr.sample(name, sr.HalfNormal(2), shape=shape)


def normal(name, loc=0.0, scale=1.0, shape=None):
    return sr.sample(name, sr.Normal(loc, scale), shape=shape)


def observe(loc, scale, y=Y):
    sr.sample("y", sr.Normal(loc, scale), observed=y)


@case(0)
def known_noise():
    observe(sr.sample("a", sr.Flat()) + X @ normal("b", 1, [1, 2, 3]), 1 + X[:, 0] ** 2)


@case(1)
def regression():
    observe(normal("a", 2, 10) + X @ normal("b", 0, 3, 3), scale("sigma"))


@case(1)
def flat_regression():
    observe(X @ sr.sample("b", sr.Flat(), shape=3), 2 * scale("sigma"))


@case(1)
def collinear_regression():
    observe(np.c_[X, X[:, 0] + X[:, 1], np.zeros(N)] @ normal("b", 0, 3, 5), scale("sigma"))


@case(2)
def wide_ridge():
    observe(X.T[:, :10] @ normal("b", 0, scale("tau"), 10), scale("sigma"), Y[:3])


@case(2)
def heavy_tailed_intercept():
    observe(sr.sample("a", sr.StudentT(3, 0, 5)) + X @ normal("b", shape=3), scale("sigma"))


@case(1)
def lognormal():
    sr.sample("y", sr.LogNormal(normal("a") + X[:, 0] * normal("b"), scale("sigma")), observed=np.exp(Y))


@case(1)
def centred_schools():
    observe(normal("theta", normal("mu", 0, 5), scale("tau"), 8), 1 + np.arange(8), Y[:8])


@case(1)
def non_centred_schools():
    observe(normal("mu", 0, 5) + scale("tau") * normal("z", shape=8), 1 + np.arange(8), Y[:8])


@case(2)
def non_centred_with_a_modelled_prior():
    observe(scale("tau") * (X @ normal("z", 0, scale("omega"), 3)), 1.5)


@case(2)
def random_intercepts():
    a = normal("a", normal("mu"), scale("tau"), 22)
    observe(a[GROUP] + X @ normal("b", shape=3), scale("sigma"), np.where(np.arange(N) % 7, Y, np.nan))


@case(3)
def non_centred_slopes():
    a, b = (normal(f"mu_{k}") + scale(f"tau_{k}") * normal(k, shape=20)[GROUP] for k in "ab")
    observe(a + b * (X[:, 0] > 1), scale("sigma"))


@case(4)
def correlated_slopes():
    factor = scale("tau", 2)[:, None] * sr.sample("L", sr.LKJCholesky(2, 2))
    u = sr.sample("u", sr.MultivariateNormal(normal("mu", shape=2), cholesky=factor), shape=(20, 2))
    observe(u[GROUP, 0] + u[GROUP, 1] * X[:, 0], scale("sigma"))


@case(4)
def non_centred_correlated_slopes():
    factor = scale("tau", 2)[:, None] * sr.sample("L", sr.LKJCholesky(2, 2))
    u = (factor @ normal("z", shape=(2, 20))).T
    observe(normal("mu") + np.sum(u[GROUP] * X[:, :2], axis=1), scale("sigma"))


@case(2)
def groups_of_few_designs():
    group = np.r_[np.arange(110), np.arange(70), np.arange(3)]
    a = normal("mu") + normal("b") * X[:110, 0] + scale("tau") * normal("z", shape=110)
    observe(a[group], scale("sigma"), np.tile(Y, 2)[: len(group)])


@case(3)
def nested():
    school = normal("school", normal("mu"), scale("omega"), 20)
    room = normal("room", school[GROUP[::2]], scale("tau"))
    observe(room[np.arange(N) // 2], scale("sigma"))


@case(3)
def crossed():
    a, b = normal("a", normal("mu"), scale("tau"), 20), normal("b", 0, scale("omega"), 6)
    observe(a[GROUP] + b[OTHER], scale("sigma"))


@case(3)
def a_scale_for_each_group():
    observe(X @ normal("b", shape=3), scale("sigma", 3)[OTHER % 3])


@case(2)
def modelled_scale():
    observe(X @ normal("b", shape=3), np.exp(X[:, :2] @ normal("g", shape=2)))


@case(2)
def random_walk():
    level = sr.sample("level", sr.Flat(), shape=N)
    sr.add_log_density("steps", sr.Normal(level[:-1], scale("tau")).logpdf(level[1:]))
    observe(level, scale("sigma"))


@case(2)
def cumulative_walk():
    observe(normal("start") + np.cumsum(scale("tau") * normal("z", shape=40)), scale("sigma"), Y[:40])


@case(3)
def autoregressive_states():
    rho, tau = sr.sample("rho", sr.Uniform(-1, 1)), scale("tau")

    def step(last, _):
        state = normal("state", rho * last, tau)
        return state, state

    observe(sr.scan(step, normal("start"), np.arange(90))[1], scale("sigma"), Y[:90])


@case(3)
def non_centred_autoregression():
    rho, tau = sr.sample("rho", sr.Uniform(-1, 1)), scale("tau")

    def step(carry, z):
        state = 0.3 + rho * carry[0] - 0.2 * carry[1] + 2 * tau * z
        return (state, carry[0]), state

    observe(sr.scan(step, (normal("start"), 0.0), normal("z", shape=40))[1], scale("sigma"), Y[:40])


@case(2)
def integrated_walk():
    slope = np.cumsum(np.concatenate([[0.1], scale("tau") * normal("z", shape=29)]))
    observe(np.cumsum(slope + 0.5 * normal("w", shape=30)), scale("sigma"), Y[:30])


@sr.model
def some_elements():
    b = sr.sample("b", sr.Flat(), shape=4)
    sr.add_log_density("heavy", sr.Cauchy(0, 1).logpdf(b[1]))
    sr.add_log_density("light", sr.Normal(0, 1).logpdf(b[2:]))
    observe(b[0] + X @ b[1:], scale("sigma"))


@case(3)
def local_trend():
    state = sr.sample("state", sr.Flat(), shape=(50, 2))
    moved = state[:-1] @ np.array([[1.0, 0.0], [1.0, 1.0]])
    sr.add_log_density("steps", sr.Normal(moved, scale("tau", 2)).logpdf(state[1:]))
    observe(state[:, 0], scale("sigma"), Y[:50])


@case(2)
def sums_of_squares():
    z, b, sigma = sr.sample("z", sr.Flat(), shape=20), sr.sample("b", sr.Flat(), shape=3), scale("sigma")
    steps, residual, precision = z[1:] - z[:-1], Y - z[GROUP] - X @ b, scale("precision")
    sr.add_log_density("smooth", -0.5 * precision * (steps @ steps) + 9.5 * np.log(precision))
    sr.add_log_density("ridge", -b @ (X.T @ X / N) @ b / 2 - 0.1 * z * z / 20)
    sr.add_log_density("fit", -np.sum(residual**2) / (2 * sigma**2) - N * np.log(sigma))


def kernel(length):
    return np.exp(-0.5 * (TIMES[:, None] - TIMES) ** 2 / length**2) + 1e-3 * np.eye(12)


@case(2)
def latent_process():
    observe(sr.sample("f", sr.MultivariateNormal(normal("mu"), kernel(scale("length")))), scale("sigma"), Y[:12])


@case(2)
def non_centred_process():
    observe(np.linalg.cholesky(kernel(scale("length"))) @ normal("z", shape=12), scale("sigma"), Y[:12])


@case(1)
def known_precision_matrix():
    observe(X @ sr.sample("b", sr.MultivariateNormal(np.ones(3), precision=X.T @ X / N)), scale("sigma"))


@case(2)
def missing_predictor():
    x = sr.sample("x", sr.Normal(normal("mu"), 1), observed=np.where(np.arange(N) % 9, X[:, 0], np.nan))
    observe(normal("a") + normal("b") * x, scale("sigma"))


@sr.model
def many_groups():
    slope = normal("a", normal("mu"), scale("tau"), 150)[np.arange(600) % 150]
    observe(slope * np.linspace(1, 2, 600), scale("sigma"), np.tile(Y, 5))


@sr.model
def many_unfolded_groups():
    noise = scale("sigma") + np.linspace(0, 1, 600)
    observe(normal("a", normal("mu"), scale("tau"), 100)[np.arange(600) % 100], noise, np.tile(Y, 5))


LARGE = {"many_groups": many_groups, "many_unfolded_groups": many_unfolded_groups}


@sr.model
def composed(seed):
    """Effects of random kinds on ragged groups, with weights, gaps and one of several kinds of noise."""
    rng = np.random.default_rng(seed)
    count = int(rng.choice([12, 60, 200]))
    mean = normal("intercept", 1, 3)
    for k in range(rng.integers(1, 4)):
        levels = int(rng.choice([1, 3, 9, 25]))
        group = rng.choice(levels, count, p=rng.dirichlet(np.full(levels, 0.7)))
        spread = [2.0, rng.uniform(1, 2, levels), None][rng.integers(3)]
        spread = scale(f"tau{k}") if spread is None else spread
        match rng.integers(4):
            case 0:
                effect = normal(f"u{k}", normal(f"mu{k}"), spread, levels)
            case 1:
                effect = spread * normal(f"u{k}", shape=levels)
            case 2:
                effect = np.cumsum(spread * normal(f"u{k}", shape=levels))
            case 3:
                effect = normal(f"u{k}", normal(f"v{k}", shape=3)[rng.integers(0, 3, levels)], spread)
        mean = mean + effect[group] * [1.0, rng.normal(size=count), rng.integers(0, 2, count)][rng.integers(3)]
    noise = [1.0, None, 3][rng.integers(3)]
    noise = noise if noise == 1.0 else scale("sigma") if noise is None else scale("sigma", 3)[rng.integers(0, 3, count)]
    y, likelihood = rng.normal(0, 2, count), sr.Normal(mean, noise * [1.0, rng.uniform(1, 2, count)][rng.integers(2)])
    if rng.integers(2):
        sr.add_log_density("y", rng.choice([0, 0.3, 1, 2], count) * likelihood.logpdf(y))
    else:
        sr.sample("y", likelihood, observed=np.where(rng.random(count) < 0.1, np.nan, y))


def reduced(model):
    return reduce(model, RULES)


def total(problem):
    return graph.grand_total([term.weighted for term in problem.terms])


def some_point(problem, rng):
    point = {}
    for site in problem.unknowns:
        free = rng.normal(0, 0.5, site.constraint.free_shape(site.variable.shape))
        (point[site.variable],) = graph.evaluate(
            [site.constraint.constrain(graph.constant(free), site.variable.shape)[0]], point
        )
    return point


def closed_form(model, problem, point):
    """The log integral, mean and covariance of a quadratic, which its values at a few points determine."""
    removed = [site.variable for site in model.unknowns if site.variable not in point]
    size = sum(x.size for x in removed)
    z = graph.variable("z", [size])
    ends = np.cumsum([x.size for x in removed])
    parts = {x: graph.reshape(z[int(end) - x.size : int(end)], x.shape) for x, end in zip(removed, ends, strict=True)}
    density = graph.substitute([total(Problem.of(model))], point | parts)
    steps = np.vstack([np.zeros(size), np.eye(size)])
    pairs = (steps[:, None] + steps).reshape(-1, size)
    f = native.evaluate_rows(density, {z: pairs})[0].reshape(size + 1, size + 1)
    precision = f[1:, :1] + f[:1, 1:] - f[1:, 1:] - f[0, 0]
    slope = f[0, 1:] - f[0, 0] + np.diag(precision) / 2
    covariance = np.linalg.inv(precision)
    value = f[0, 0] + slope @ covariance @ slope / 2 - np.linalg.slogdet(precision / (2 * np.pi))[1] / 2
    return removed, value, covariance @ slope, covariance
