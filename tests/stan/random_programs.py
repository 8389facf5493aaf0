"""Random nests of loops and branches over a few shared variables, with every index in range."""

import random

import numpy as np
from numpy.testing import assert_allclose
from stan.lowering_cases import lowered

FUNCTIONS = """
real soft(real u, int i) { if (i % 3 == 0) return u; if (u > 0) return log1p(u); return -u * u / (1 + u * u); }
vector bump(vector u, int i) { vector[3] r = u; for (k in 1:3) if (k != i) r[k] += sin(u[4 - k]); return r; }
tuple(real, int) both(real u, int i) { return (sin(u), 1 + i % 3); }
real nested(real u, int i) { if (i <= 1) return u; return sin(nested(u, i - 1)); }
real first_above(vector u, real c) { for (k in 1:rows(u)) if (u[k] > c) return u[k]; return c; }
real wide_lpdf(real u, real m) { return student_t_lupdf(u | 4, m, 2); }
real kept_lp(real u) { target += -0.1 * u * u; return tanh(u); }
"""


def assert_paths_agree(body):
    """The lifted path against the general one, and that against differences along a random direction."""
    lifted, general = (lowered(body, FUNCTIONS, lifts) for lifts in (True, False))
    point, direction = np.random.default_rng(len(body)).uniform(-1, 1, (2, 14))
    value, gradient = general.log_density(point)
    assert np.isfinite(value)
    assert_allclose(np.hstack(lifted.log_density(point)), [value, *gradient], rtol=1e-9, atol=1e-10 * abs(value))
    ahead, behind = (general.log_density(point + step * direction)[0] for step in (1e-7, -1e-7))
    assert_allclose(gradient @ direction, (ahead - behind) / 2e-7, rtol=1e-4, atol=1e-6 * (1 + abs(value)))


def wider_body(seed):
    """As ``random_body``, with more of the language."""
    rng = random.Random(seed)
    statements = _WiderWriter(rng).block([], ["u", "w", "p.1"], depth=0, count=rng.randint(1, 2))
    return _framed(f"""tuple(real, int) p = (a, 2); array[2] vector[3] r = {{b, -b}}; array[3] int h = s;
        {statements}
        target += p.1 * p.2 + r[1]' * cos(r[2]) + to_row_vector(h) * b;""")


def random_body(seed):
    rng = random.Random(seed)
    return _framed(_Writer(rng).block([], ["u", "w"], depth=0, count=rng.randint(1, 3)))


def _framed(statements):
    return f"""real u = a; real w = 0.5; int c = 1; vector[N] v = x; vector[3] t = b; matrix[3, N] m = X';
        {statements}
        target += u + 2 * w + c * a + v' * y + t' * b + t' * m * x;"""


class _Writer:
    def __init__(self, rng):
        self.pick, self.random, self.names = rng.choice, rng.random, (f"n{k}" for k in range(999))

    def index(self, loops, length):
        """Loop variables run from 1 to at most 10."""
        i = self.pick([*loops, *loops[-1:] * 3, "2"])
        if length == 3:
            return self.pick([f"g[{i}]", f"1 + {i} % 3", f"min({i}, 3)", "1", "1 + c % 3"])
        return self.pick([i, i, f"max({i} - 1, 1)", f"max({i} - 2, 1)", f"min({i} + 1, N)", f"11 - {i}", "1 + c % N"])

    def place(self, loops, scalars):
        short, long = self.index(loops, 3), self.index(loops, 10)
        return self.pick([self.pick(scalars), self.pick(scalars), f"v[{long}]", f"t[{short}]", f"m[{short}, {long}]"])

    def real(self, loops, scalars):
        i, short, place = self.index(loops, 10), self.index(loops, 3), self.place(loops, scalars)
        plain = [f"x[{i}]", f"y[{i}] * a", f"b[{short}]", f"sum(x[1:{i}])"]
        fed = [
            place,
            f"sin({place})",
            f"0.5 * {place}",
            f"soft({place}, {i})",
            "tanh(sum(t))",
            f"cos(sum(v[1:g[{i}]]))",
        ]
        return self.pick(plain + fed)

    def condition(self, loops, scalars):
        i = self.index(loops, 10)
        return self.pick([f"y[{i}] > 0", f"g[{i}] == 1", f"{i} > 1 && y[{i} - 1] < 0.5", f"x[{i}] > 0", "c % 2"])

    def block(self, loops, scalars, depth, count):
        head = ""
        if loops and self.random() < 0.4:
            name = next(self.names)
            head, scalars = f"real {name} = {self.real(loops, scalars)}; ", [*scalars, name]
        return "{ " + head + " ".join(self.statement(loops, scalars, depth) for _ in range(count)) + " }"

    def statement(self, loops, scalars, depth):
        chance, count = self.random(), self.pick([1, 2, 2, 3])
        if depth == 0 or (depth < 3 and chance < 0.17):
            name, outer = next(self.names), self.pick([*loops, "3"])
            ends = self.pick(["1:N", "2:N", "1:3", f"1:g[{outer}]", f"{outer} + 1:4"])
            return f"for ({name} in {ends}) {self.block([*loops, name], scalars, depth + 1, count)}"
        if depth < 3 and chance < 0.36:
            arms = [self.block(loops, scalars, depth + 1, length) for length in (count, self.pick([0, 1]))]
            return f"if ({self.condition(loops, scalars)}) {arms[0]} else {arms[1]}"
        first, second, place = self.real(loops, scalars), self.real(loops, scalars), self.place(loops, scalars)
        return self.pick(
            [
                *[f"{place} = {first} - 0.3 * {second};"] * 4,
                *[f"{place} += 0.1 * {first};"] * 3,
                f"{first} ~ normal({second}, 2);",
                f"t = 0.5 * bump(t, {self.index(loops, 3)});",
                f"m[ : , {self.index(loops, 10)}] = t * sin({first});",
                f"v[2:1 + g[{loops[-1]}]] = b[1:g[{loops[-1]}]] * sin({first});",
                "c += 1;",
                f"if ({self.condition(loops, scalars)}) continue;",
            ]
        )


class _WiderWriter(_Writer):
    def index(self, loops, length):
        i = self.pick([*loops, "2"])
        wider = ["p.2", f"1 + h[g[{i}]] % 3", f"y[{i}] > 0 ? 1 : 3", f"1 + (x[{i}] > 0)", f"({i} + 3) %/% 4"]
        index = self.pick(wider) if self.random() < 0.2 else super().index(loops, length)
        return f"({index})" if " " in index else index

    def place(self, loops, scalars):
        wider = f"r[1 + {self.index(loops, 10)} % 2, {self.index(loops, 3)}]"
        return wider if self.random() < 0.15 else super().place(loops, scalars)

    def vector(self, loops, scalars):
        """Of length 3."""
        i, k, z = self.index(loops, 10), self.index(loops, 3), self.place(loops, scalars)
        return self.pick(
            [
                *["t", "b", "r[2]", "reverse(t)", "softmax(t)", "t .* sin(b)", "cumulative_sum(t) / 3", "v[s]"],
                *[f"X[{i}]'", f"col(m, {i})", f"segment(v, {k}, 3)", f"t[{{{k}, 1, {k}}}]", f"[{z}, a, {i}]'"],
                *[
                    f"rep_vector({z}, 3)",
                    f"append_row({z}, t[2: ])",
                    "tanh(m * y)",
                    f"diagonal(block(m, 1, {k}, 3, 3))",
                ],
            ]
        )

    def real(self, loops, scalars):
        i, z, other = self.index(loops, 10), self.place(loops, scalars), super().real(loops, scalars)
        first, second = self.vector(loops, scalars), self.vector(loops, scalars)
        wider = [
            *[f"({self.condition(loops, scalars)} ? {z} : {other})", f"({z} > 0.01 ? log({z}) : 1)"],
            *[f"both({z}, {i}).1", f"nested({z}, g[{i}])", f"first_above({first}, 0.11)", f"kept_lp({z})"],
            *[f"tanh(dot_product({first}, {second}))", f"log_sum_exp({first})", f"max({first})", f"mean(v[{i}: ])"],
            *[f"log_mix(0.3, {z}, {other})", f"fmin({z}, 0.21)", f"inv_logit({z}) ^ {i}", f"(-{i} % 3)"],
            *[f"sum(v[2:{i}]) / N", f"sin(prod({first}))", f"log1p(dot_self({first}))", f"({first})[g[{i}]]"],
        ]
        return self.pick(wider) if self.random() < 0.4 else other

    def condition(self, loops, scalars):
        i, z = self.index(loops, 10), self.place(loops, scalars)
        wider = [f"{z} > 0.123", f"{i} == N || y[{i} + 1] > 0", f"!(h[g[{i}]] % 2)", f"a > 0 && g[{i}] != 2"]
        return self.pick(wider) if self.random() < 0.4 else super().condition(loops, scalars)

    def statement(self, loops, scalars, depth):
        if depth == 0 or self.random() < 0.45:
            return super().statement(loops, scalars, depth)
        i, k, name = self.index(loops, 10), self.index(loops, 3), next(self.names)
        if depth < 3 and self.random() < 0.2:
            count, inner = f"{name}_count", depth + 1
            return self.pick(
                [
                    f"for ({name} in {self.pick(['s', 'g[2:4]'])}) {self.block([*loops, name], scalars, inner, 2)}",
                    f"""{{ int {count} = 0; while ({count} < g[{i}])
                        {{ {count} += 1; {self.block([*loops, count], scalars, inner, 2)} }} }}""",
                ]
            )
        z, place, vector = self.real(loops, scalars), self.place(loops, scalars), self.vector(loops, scalars)
        return self.pick(
            [
                *[f"t = {vector};", f"t -= 0.1 * {vector};", f"r[1 + {i} % 2] = {vector};", f"t .*= cos({vector});"],
                *[f"v[s] = {vector};", f"v[{k}:{k} + 2] = {vector};", f"m[{k}] = sin(v');", "v[2: ] = v[ : N - 1];"],
                *[f"p = both({z}, {i});", "(u, w) = (w, u);", f"h[{k}] += {i};", f"t[{{1, {k}}}] = [{z}, a]';"],
                *[f"{place} *= cos({z});", f"{place} /= 2 + sin({z});", f"target += {vector};"],
                *[f"{place} ~ wide({z});", f"{vector} ~ cauchy({z}, 2);", f"g[{i}] ~ categorical_logit({vector});"],
                *[f"g[{i}] ~ poisson(2 + sin({z})) T[1, ];", f"y[{i}] ~ normal(sin({z}), 2) T[-3, 3];"],
                *[f"(y[{i}] > 0) ~ bernoulli_logit({z});", f"if ({self.condition(loops, scalars)}) break;"],
            ]
        )
