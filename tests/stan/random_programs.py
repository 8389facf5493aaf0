"""Random nests of loops and branches over a few shared variables, with every index in range."""

import random

FUNCTIONS = """
real soft(real u, int i) { if (i % 3 == 0) return u; if (u > 0) return log1p(u); return -u * u / (1 + u * u); }
vector bump(vector u, int i) { vector[3] r = u; for (k in 1:3) if (k != i) r[k] += sin(u[4 - k]); return r; }
"""


def random_body(seed):
    rng = random.Random(seed)
    statements = _Writer(rng).block([], ["u", "w"], depth=0, count=rng.randint(1, 3))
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
