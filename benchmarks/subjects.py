"""What features.py works on: four models, each in Python and in Stan, with a small and a large set of data."""

import inspect
import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import models
import numpy as np
import pandas

import sumrule as sr


class Subject(NamedTuple):
    function: Callable
    code: str
    simulate: Callable  # From a generator and a number of rows to the Stan program's data.
    small: int
    large: int


@sr.model
def coin(y):
    sr.sample("y", sr.Bernoulli(sr.sample("theta", sr.Beta(1, 1))), observed=y)


COIN = Subject(
    coin,
    """data { int N; array[N] int y; }
    parameters { real<lower=0, upper=1> theta; }
    model { theta ~ beta(1, 1); y ~ bernoulli(theta); }""",
    lambda rng, rows: {"N": rows, "y": rng.binomial(1, 0.3, rows)},
    20,
    100_000,
)


def _logistic_data(rng, rows):
    x = rng.normal(size=(rows, 3 if rows < 1000 else 10))
    y = rng.logistic(size=rows) < x @ np.linspace(-1, 1, x.shape[1])
    return {"N": rows, "K": x.shape[1], "x": x, "y": y.astype(int)}


LOGISTIC = Subject(
    models.logistic,
    """data { int N; int K; matrix[N, K] x; array[N] int y; }
    parameters { vector[K] beta; }
    model { beta ~ normal(0, 1); y ~ bernoulli_logit_glm(x, 0, beta); }""",
    _logistic_data,
    200,
    5000,
)


@sr.model
def groups(group, x, y=None, spread=1.0):
    group = sr.factor("group", group)
    a = sr.sample("a", sr.Normal(0, sr.sample("tau", sr.HalfNormal(1))), over=group)
    b = sr.sample("b", sr.Normal(0, spread))
    sr.sample("y", sr.Normal(a[group] + b * x, sr.sample("sigma", sr.Exponential(1))), observed=y)


def _groups_data(rng, rows):
    group, x = np.arange(rows) % (rows // 10), rng.normal(size=rows)
    y = rng.normal(np.sin(group) + 0.5 * x)
    nothing_new = {"M": 0, "group_new": np.zeros(0, int), "x_new": np.zeros(0)}
    return {"N": rows, "J": rows // 10, "group": group + 1, "x": x, "y": y, "spread": 1.0} | nothing_new


GROUPS = Subject(
    groups,
    """data { int N, J, M; array[N] int group; vector[N] x, y; real spread; array[M] int group_new; vector[M] x_new; }
    parameters { real<lower=0> tau; vector[J] a; real b; real<lower=0> sigma; }
    model {
      tau ~ normal(0, 1); a ~ normal(0, tau); b ~ normal(0, spread); sigma ~ exponential(1);
      y ~ normal(a[group] + b * x, sigma);
    }
    generated quantities { array[M] real y_new = normal_rng(a[group_new] + b * x_new, sigma); }""",
    _groups_data,
    100,
    5000,
)


@sr.model
def series(y):
    phi, sigma = sr.sample("phi", sr.Normal(0, 0.5)), sr.sample("sigma", sr.Exponential(1))
    sr.scan(lambda last, y: (sr.sample("y", sr.Normal(phi * last, sigma), observed=y), None), 0.0, y)


SERIES = Subject(
    series,
    """data { int N, M; vector[N] y; }
    parameters { real phi; real<lower=0> sigma; }
    model { phi ~ normal(0, 0.5); sigma ~ exponential(1); y ~ normal(phi * append_row(0, y[:N - 1]), sigma); }
    generated quantities {
      vector[M] y_new;
      for (t in 1:M) y_new[t] = normal_rng(phi * (t == 1 ? y[N] : y_new[t - 1]), sigma);
    }""",
    lambda rng, rows: {"N": rows, "M": 0, "y": np.convolve(rng.normal(size=rows), 0.6 ** np.arange(40))[:rows]},
    100,
    10_000,
)
TABLE = GROUPS._replace(large=500_000)


@dataclass
class Case:
    """Each attribute is made when it is first asked for. Files are kept in ``folder``, for later processes."""

    subject: Subject
    rows: int
    is_stan: bool
    folder: Path

    @property
    def code(self):
        return self.subject.code

    @cached_property
    def data(self):
        return self.subject.simulate(np.random.default_rng(0), self.rows)

    @cached_property
    def new(self):
        """As many rows again."""
        return self.subject.simulate(np.random.default_rng(1), self.rows)

    @cached_property
    def joined(self):
        """The old rows and the new."""
        rows = {name: np.concatenate([x, self.new[name]]) for name, x in self.data.items() if np.ndim(x)}
        return self.data | rows | {"N": 2 * self.rows}

    @property
    def bind(self):
        data = self.data
        if self.is_stan:
            return lambda: sr.from_stan(code=self.code, data=data)
        return lambda: models.bind(self.subject.function, data)

    @cached_property
    def fit(self):
        return _drawn(self.bind())

    @cached_property
    def rival(self):
        """A fit with a narrower prior."""
        return _drawn(self.fit.model.rebound(spread=0.1))

    @property
    def draws(self):
        return {name: self.fit.draws(name) for name in self.fit}

    @property
    def rival_draws(self):
        return {name: self.rival.draws(name) for name in self.rival}

    def _file(self, suffix, write):
        path = self.folder / f"{self.subject.function.__name__}-{self.rows}-{self.is_stan}-{suffix}"
        if not path.exists():
            write(path)
        return path

    @property
    def output(self):
        return self.folder / "output"

    @property
    def stan_file(self):
        return self._file("model.stan", lambda path: path.write_text(self.code))

    @property
    def python_file(self):
        text = "import sumrule as sr\n" + inspect.getsource(self.subject.function)
        return self._file("model.py", lambda path: path.write_text(text))

    @property
    def json_file(self):
        return self._file("data.json", lambda path: path.write_text(json.dumps(self.data, default=np.ndarray.tolist)))

    @property
    def csv_file(self):
        return self._file("data.csv", lambda path: _frame(self.data).to_csv(path, index=False))

    @property
    def parquet_file(self):
        return self._file("data.parquet", _frame(self.data).to_parquet)

    @property
    def new_csv(self):
        return self._file("new.csv", lambda path: _frame(self.new).to_csv(path, index=False))

    @property
    def inputs_csv(self):
        return self._file("inputs.csv", lambda path: _frame(self.new).drop(columns="y").to_csv(path, index=False))

    @property
    def saved(self):
        return self._file("first.fit", lambda path: self.fit.save(path))

    @property
    def rival_saved(self):
        return self._file("second.fit", lambda path: self.rival.save(path))

    @property
    def npz_file(self):
        return self._file("draws.npz", lambda path: np.savez(path, **self.draws, **self.data))


def _drawn(model):
    """A fit with its draws made, since they are timed with the method."""
    fit = sr.infer(model, seed=1, progress=False)
    for name in fit:
        fit.draws(name)
    return fit


def _frame(data):
    return pandas.DataFrame({name: values for name, values in data.items() if np.shape(values) == (data["N"],)})
