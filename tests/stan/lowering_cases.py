"""Small programs whose log density Python can compute too. Each is a body for one shared frame of data."""

from typing import NamedTuple

import numpy as np

import sumrule as sr
from sumrule.compiler import graph
from sumrule.frontend.stan import checker
from sumrule.frontend.stan.lowering import StanModel

DATA = {
    "N": 10,
    "y": [0.3, -1.2, 0.8, 1.9, -0.4, 0.1, -2.2, 1.1, 0.6, -0.9],
    "g": [1, 3, 2, 1, 1, 3, 2, 3, 3, 1],
    "s": [2, 5, 3],
    "X": np.random.default_rng(0).normal(size=(10, 3)),
}
FRAME = """
functions {{ {functions} }}
data {{ int N; vector[N] y; array[N] int g; array[3] int s; matrix[N, 3] X; }}
parameters {{ real a; vector[3] b; vector[N] x; }}
model {{ {body} }}
"""


class Case(NamedTuple):
    body: str
    functions: str = ""
    lifts: bool = True  # Without the general path.


def lowered(body, functions="", lifts=True):
    return StanModel(checker.check(FRAME.format(body=body, functions=functions)), DATA, _lifts=lifts)


def kinds(model, kind):
    return [node for node in graph.walk([model.total], lambda node: bool(node.free)) if node.free and node.kind is kind]


def is_lifted(model):
    return not any(node.attr[0].name.startswith("line") for node in kinds(model, graph.Kind.CALL))


def computed(declarations, functions="", data=None, block="transformed parameters"):
    """The variables of a block that follows the one parameter ``a``, at a = 0.5."""
    code = f"functions {{ {functions} }} parameters {{ real a; }} {block} {{ {declarations} }}"
    model = sr.from_stan(code=code, data=data)
    return {name: value[0] for name, value in model.values(model.variables, [[0.5]], seed=1).items()}


CASES = {
    "map": Case("vector[N] m; for (n in 1:N) m[n] = a + X[n] * b; y ~ normal(m, 1);"),
    "scratch declared outside": Case(
        "real m; for (n in 1:N) { m = a * x[n]; m += b[g[n]]; y[n] ~ normal(m, 1); } target += m;"
    ),
    "scratch vector": Case(
        "for (n in 1:N) { vector[3] l = b; for (k in 1:3) l[k] += normal_lpdf(y[n] | x[k], 1);"
        "target += log_sum_exp(l); }"
    ),
    "inner sum": Case("for (t in 4:N) { real m = a; for (k in 1:3) m += b[k] * y[t - k]; y[t] ~ normal(m, 1); }"),
    "sums by group": Case("vector[3] t = b; for (n in 1:N) t[g[n]] -= x[n] ^ 2; target += dot_self(t);"),
    "running sum": Case("real t = a; for (n in 1:N) { t += x[n]; y[n] ~ normal(t, 2); }"),
    "running sums by group": Case("vector[3] t = b; for (n in 1:N) { t[g[n]] += x[n]; y[n] ~ normal(t[g[n]], 2); }"),
    "sum in both arms": Case(
        "real t = 0; for (n in 1:N) { t += a; if (y[n] > 0) t += x[n]; else t -= square(x[n]); } target += t ^ 2;"
    ),
    "sum under a guard": Case("real t = 0; for (n in 1:N) if (x[n] > 0) t += sqrt(x[n]); target += t ^ 2;"),
    "product": Case("real t = 1; for (n in 1:N) t *= 1 + x[n] / 3; target += t;"),
    "counter": Case(
        "int p = 1; vector[N] v; for (k in 1:3) for (j in 1:s[k]) { v[p] = b[k] * j + x[p]; p += 1; } y ~ normal(v, p);"
    ),
    "counter in a branch": Case(
        "int p = 0; vector[6] v; for (n in 1:N) if (y[n] > 0) { p += 1; v[p] = x[n]; } target += v' * y[1:6];"
    ),
    "ragged with outer work": Case(
        "for (k in 1:3) { real e = exp(b[k]); for (j in k:s[k] + 1) y[j] ~ normal(x[j], e); }"
    ),
    "triangle": Case(
        "matrix[N, N] K; for (i in 1:N) { K[i, i] = a;"
        "for (j in i + 1:N) { K[i, j] = x[i] * y[j]; K[j, i] = K[i, j]; } }"
        "target += y' * K * x;"
    ),
    "bound chosen by a branch": Case(
        "for (n in 1:N) { int m; if (y[n] > 0) m = 2; else m = 3; for (k in 1:m) target += b[k] * x[n]; }"
    ),
    "last write wins": Case("vector[3] v; for (n in 1:N) v[g[n]] = x[n] * n; target += v' * b;"),
    "read before the write": Case("vector[N] v = x; for (n in 1:N - 1) v[n] = v[n + 1] * a; target += v' * y;"),
    "guarded index": Case("for (n in 1:N) if (n > 1 && y[n - 1] > 0) target += x[n - 1] * (n < N ? x[n + 1] : a);"),
    "continue": Case("for (n in 1:N) { if (g[n] == 2) continue; if (x[n] > 0.3) continue; target += x[n] * a; }"),
    "branch on unknowns": Case(
        "for (n in 1:N) { real m; if (x[n] > 0) m = normal_lpdf(y[n] | a, x[n]); else m = log(-x[n]); target += m; }"
    ),
    "element under a guard": Case("vector[N] v = y; for (n in 1:N) if (x[n] > 0) v[n] = log(x[n]); target += v' * x;"),
    "loop under a guard": Case("if (a > 0) for (n in 1:N) y[n] ~ normal(x[n], a); else y ~ normal(x, -a);"),
    "index from unknowns": Case("for (n in 1:N) target += b[1 + (x[n] > 0)] * x[n];"),
    "whole range": Case("for (n in 1:N) target += X[n, 1:3] * b[1:] * x[n];"),
    "table from an earlier loop": Case(
        "matrix[N, 3] m; for (n in 1:N) m[n] = x[n] * b';"
        "for (n in 1:N) target += m[n, 1 + (x[n] > 0)] + sum(m[1:n, 2]);"
    ),
    "window": Case("for (t in 4:N) x[t] ~ normal(-sum(x[t - 3:t - 1]), 1);"),
    "for each": Case(
        "for (v in x) target += v * a; for (k in g) target += b[k] ^ 2; for (v in X) target += v * a ^ 2;"
    ),
    "first-order recurrence": Case(
        "vector[N] v; v[1] = 1;"
        "for (t in 2:N) v[t] = sqrt(exp(a) + 0.5 * square(v[t - 1]) + x[t] ^ 2); y ~ normal(0, v);"
    ),
    "second-order recurrence": Case(
        "vector[N] v; v[1] = a; v[2] = b[3];"
        "for (t in 3:N) v[t] = b[1] * v[t - 1] + b[2] * sin(v[t - 2]); y ~ normal(v, 1);"
    ),
    "two variables recur": Case(
        "real u = a; real v = 1; for (t in 1:N) { real w = u; u = tanh(v + x[t]);"
        "v = w * b[1]; y[t] ~ normal(u + v, 1); }"
    ),
    "backwards": Case(
        "vector[N] v; v[N] = a; for (t in 1:N - 1) v[N - t] = x[t] + b[1] * v[N - t + 1]; y ~ normal(v, 1);"
    ),
    "start inside the loop": Case(
        "vector[N] v; for (t in 1:N) { if (t == 1) v[t] = a; else v[t] = x[t] * v[t - 1] + 1; } y ~ normal(v, 1);"
    ),
    "filter with gaps": Case(
        "real m = a; real p = 1; for (t in 1:N) { p += exp(b[1]); if (y[t] > 0) { y[t] ~ normal(m, sqrt(p + 1));"
        "m += p / (p + 1) * (y[t] - m); p = p / (p + 1); } } target += m * p;"
    ),
    "check in a padded step": Case(
        "real m = 1; for (t in 1:N) { if (y[t] > 0) m = exp(normal_lpdf(x[t] | a, m)); else m = 1 + m * x[t] ^ 2; }"
        "target += m;"
    ),
    "forward algorithm": Case(
        "array[N, 3] real f; array[3] real acc; for (k in 1:3) f[1, k] = b[k]; for (t in 2:N) for (k in 1:3) {"
        "for (j in 1:3) acc[j] = f[t - 1, j] + x[j + 2 * k] + normal_lpdf(y[t] | b[k], 1);"
        "f[t, k] = log_sum_exp(acc); }"
        "target += log_sum_exp(f[N]);"
    ),
    "series abreast": Case(
        "matrix[3, N] v; for (k in 1:3) { v[k, 1] = b[k]; for (t in 2:N) v[k, t] = sin(v[k, t - 1]) * x[t] + X[t, k]; }"
        "target += b' * v * y;"
    ),
    "ragged series": Case(
        "for (k in 1:3) { real v = b[k]; for (t in 1:s[k]) { v = cos(v) * x[t]; y[t] ~ normal(v, 1); } target += v; }"
    ),
    "series by group": Case(
        "vector[3] v = b; for (n in 1:N) { v[g[n]] = sin(v[g[n]]) + x[n]; target += v[g[n]] * y[n]; }"
    ),
    "vector recurrence": Case(
        "vector[3] v = b; for (t in 1:N) { v = tanh(X[1:3] * v + x[t]); y[t] ~ normal(v[2], 1); } target += sum(v);"
    ),
    "sum inside a recurrence": Case(
        "vector[N] e = x; for (t in 3:N) { real m = a; for (k in 1:2) m += b[k] * e[t - k]; e[t] = y[t] - m; }"
        "e ~ std_normal();"
    ),
    "running maximum": Case("real m = a; for (n in 1:N) if (x[n] > m) m = x[n]; target += m * m;"),
    "multiple indices": Case(
        "matrix[N, 3] M = X; vector[N] v = x; M[{2, 5}, {3, 1}] = b[2:3] * x[1:2]';"
        "M[ : , 2] = x[g]; v[2:N] = v[1:N - 1];"
        "v[{1, 1, 3}] = b; M[3][2:] = b[:2]'; target += v' * M * b + sum(M[g][2:4, 1]);"
    ),
    "tuples": Case(
        "array[2] tuple(real, vector[3]) t; real u = a; real v = 2; for (k in 1:2) t[k] = pair(b, k); t[2].2[1] = a;"
        "(u, v) = (v, u); target += t[1].1 * u + t[2].2' * b * v;",
        "tuple(real, vector) pair(vector v, real k) { return (sum(v) * k, v .* v); }",
    ),
    "early return": Case(
        "for (n in 1:N) target += f(y[n], x[n]);",
        "real f(real y, real x) { if (y > 1) return x; if (x > 0) { real z = log(x); return z * y; } return x * x; }",
    ),
    "density function": Case(
        "y ~ own(x, exp(a)); add_lp(b); target += 0.1 * target();",
        "real own_lpdf(vector y, vector m, real s) { real t = 0;"
        "for (n in 1:rows(y)) t += normal_lupdf(y[n] | m[n], s);"
        "return t; } void add_lp(vector b) { b ~ std_normal(); }",
    ),
    "function with a loop, in a loop": Case(
        "for (n in 1:N) target += b' * powers(x[n], 3);",
        "vector powers(real x, int K) { vector[K] v; v[1] = x; for (k in 2:K) v[k] = v[k - 1] * x; return v; }",
    ),
    "shallow recursion": Case(
        "target += power(a, 5);", "real power(real x, int n) { return n == 0 ? 1 : x * power(x, n - 1); }"
    ),
    "truncation": Case(
        "x ~ normal(a, 2) T[-3, ]; y[1:3] ~ normal(b, 1) T[-4, 5]; for (n in 1:N) g[n] ~ poisson(exp(a)) T[1, 3];"
    ),
    "segments": Case("int p = 1; for (k in 1:3) { segment(y, p, s[k]) ~ normal(b[k], 1); p += s[k]; }"),
    "while": Case(
        "real t = exp(a); int n = 0; while (t < 30) { t *= 1.5 + x[1] ^ 2; n += 1; } target += t / n;", lifts=False
    ),
    "break": Case(
        "for (n in 1:N) { if (x[n] > 0.5) break; for (k in 1:3) { if (k > g[n]) break; target += x[n] * b[k]; } }",
        lifts=False,
    ),
    "return from a loop": Case(
        "for (n in 1:3) target += first(x, b[n]) * a;",
        "real first(vector x, real c) { for (v in x) if (v > c) return v * c; return c; }",
        lifts=False,
    ),
    "size from unknowns": Case("int k = 2 + (a > 0); { vector[k] v = b[1:k]; v[k] = a; target += dot_self(v); }"),
    "ragged slices": Case(
        "vector[N] m; int p = 1; for (k in 1:3) { int q = p + s[k] - 1; m[p:q] = X[p:q] * b + x[p:q] * k; p = q + 1; }"
        "for (n in 2:N) y[n] ~ normal(m[n] + dot_product(x[1:n - 1], y[1:n - 1]) + x[1:n][g[n] > n ? 1 : g[n]], 2);"
    ),
    "ragged variables": Case(
        "for (n in 1:N) { vector[g[n]] v = cumulative_sum(head(b, g[n])) * x[n];"
        "target += log_softmax(v)[1] * v[g[n]]; }"
    ),
    "factorisation under a guard": Case(
        "for (n in 1:N) if (x[n] > 0) y[1:2] ~ multi_normal(b[1:2], [[x[n], 0], [0, 1]]);", lifts=False
    ),
    "extremes of many lengths": Case("for (n in 1:N) target += log_sum_exp(x[1:n]) * y[n] + min(X[n:N] * b);"),
    "variables of many lengths": Case(
        "for (n in 1:N) { vector[N - n + 1] v; matrix[n, 3] m = X[1:n] * a;"
        "for (j in 1:rows(v)) v[j] = x[n + j - 1] * j + m[n, 2]; if (y[n] > 0) v[1] += b[1];"
        "target += log_sum_exp(v) + sum(m[:, g[n]]) * v[size(v)]; v = v .* v; y[n:N] ~ normal(v, 3); }"
    ),
    "a recurrence of many lengths": Case(
        "for (n in 1:N) { array[n] real v; v[1] = a; for (j in 2:n) v[j] = sin(v[j - 1]) * x[j]; target += sum(v); }"
    ),
    "a recurrence through short loops": Case(
        "array[40, 2] real v; v[1] = {a, b[1]}; for (t in 2:40) for (k in 1:2) { v[t, k] = negative_infinity();"
        "for (j in 1:2) { real p = 0.5 * v[t - 1, j] + b[j] * x[t % N + 1] * k; if (p > v[t, k]) v[t, k] = p; } }"
        "target += sum(v[40]);"
    ),
    "too many lengths": Case("for (n in 1:N) target += prod(cumulative_sum(x[1:n])) * y[n];", lifts=False),
    "results of several sizes": Case(
        "target += sum(pick(x, a) ^ 2) + sum(a > 0 ? b : x) ^ 2;",
        "vector pick(vector x, real a) { if (a > 0) return x[1:3]; return rep_vector(sum(x), 300) * a; }",
        lifts=False,
    ),
    "deep recursion": Case(
        "target += halve(exp(a) * 40, b) + sum(grown(x[1], 300)) * 0.01;",
        "real halve(real t, vector b) { if (t < 1) return t * b[1]; return sin(halve(t / 2, b * 1.1)) + b[2]; }"
        "vector grown(real x, int n) { if (n == 1) return [x]'; return append_row(grown(x, n - 1), x * x / n); }",
        lifts=False,
    ),
}
