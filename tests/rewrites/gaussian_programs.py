"""Stan programs with a Gaussian block: the dimension that remains, the other parameters, and the model."""

from rewrites.gaussian_cases import GROUP, OTHER, TIMES, N, X, Y

import sumrule as sr

PROGRAMS = {
    "looped regression": (
        1,
        "real a; vector[3] b;",
        "for (n in 1:N) { real m = a; for (k in 1:3) m += b[k] * X[n, k]; y[n] ~ normal(m, sigma); }",
    ),
    "glm": (1, "real a; vector[3] b;", "b ~ std_normal(); y ~ normal_id_glm(X, a, b, sigma);"),
    "offset and multiplier": (
        2,
        "real mu; real<lower=0> tau; vector<offset=mu, multiplier=tau>[20] a;",
        "a ~ normal(mu, tau); y ~ normal(a[g], sigma);",
    ),
    "nested": (
        2,
        "real<lower=0> tau; vector[6] a; vector[20] b;",
        "a ~ normal(0, 2); for (j in 1:20) b[j] ~ normal(a[h[j]], tau); y ~ normal(b[g], sigma);",
    ),
    "crossed": (
        2,
        "real<lower=0> tau; vector[6] a; vector[20] b;",
        "a ~ std_normal(); b ~ normal(0, tau); for (n in 1:N) y[n] ~ normal(tau * a[h[n]] + b[g[n]], sigma);",
    ),
    "correlated slopes": (
        4,
        "cov_matrix[2] S; vector[2] mu; array[20] vector[2] u;",
        "u ~ multi_normal(mu, S); for (n in 1:N) y[n] ~ normal(u[g[n], 1] + u[g[n], 2] * X[n, 1], sigma);",
    ),
    "non-centred correlated slopes": (
        4,
        "cholesky_factor_corr[2] L; vector<lower=0>[2] tau; matrix[2, 20] z;",
        "matrix[20, 2] u = (diag_pre_multiply(tau, L) * z)'; to_vector(z) ~ std_normal();"
        "y ~ normal(rows_dot_product(u[g], X[:, 1:2]), sigma);",
    ),
    "seasons": (
        2,
        "real<lower=0> tau; vector[70] s;",
        "for (t in 4:70) s[t] ~ normal(-sum(s[t - 3:t - 1]), tau); y[1:70] ~ normal(s, sigma);",
    ),
    "non-centred walk": (
        2,
        "real<lower=0> tau; real a; vector[50] z;",
        "z ~ std_normal(); y[1:50] ~ normal(a + tau * cumulative_sum(z), sigma);",
    ),
    "non-centred autoregression": (
        3,
        "real<lower=0> tau; real<lower=-1, upper=1> rho; vector[50] z;",
        "vector[50] x; x[1] = tau * z[1] / sqrt(1 - rho^2); for (t in 2:50) x[t] = rho * x[t - 1] + tau * z[t];"
        "z ~ std_normal(); y[1:50] ~ normal(x, sigma);",
    ),
    "autoregression in place": (
        3,
        "real<lower=0> tau; real<lower=-1, upper=1> rho; real mu; vector[50] z;",
        "vector[50] x = tau * z; x[1] /= sqrt(1 - rho^2); x += mu; for (t in 2:50) x[t] += rho * (x[t - 1] - mu);"
        "z ~ std_normal(); y[1:50] ~ normal(x, sigma);",
    ),
    "sums of squares": (
        2,
        "real<lower=0> tau; vector[20] a;",
        "target += -0.5 * dot_self(a[2:20] - a[1:19]) / square(tau) - 0.5 * quad_form(X' * X, a[1:3]);"
        "target += -sum(square((y - a[g]) / sigma)) / 2;",
    ),
    "latent process": (
        2,
        "real<lower=0> rho; vector[12] f;",
        "f ~ multi_normal_cholesky(rep_vector(0, 12), cholesky_decompose(add_diag(gp_exp_quad_cov(at, 1, rho), 0.01)));"
        "y[1:12] ~ normal(f, sigma);",
    ),
    "missing predictors": (
        2,
        "real b; vector[9] gaps;",
        "vector[N] w = X[:, 1]; w[1:9] = gaps; w ~ normal(0, 1); y ~ normal(b * w, sigma);",
    ),
}


def stan_model(name):
    dimension, parameters, model = PROGRAMS[name]
    code = f"""
    data {{ int N; matrix[N, 3] X; vector[N] y; array[N] int g, h; array[12] real at; }}
    parameters {{ real<lower=0> sigma; {parameters} }}
    model {{ {model} }}
    """
    data = {"N": N, "X": X, "y": Y, "g": GROUP + 1, "h": OTHER + 1, "at": TIMES}
    return sr.from_stan(code=code, data=data), dimension
