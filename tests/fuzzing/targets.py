"""Damaged inputs for each reader. Only a SumruleError may come out.

For a long run: PYTHONPATH=src:tests python -m fuzzing.targets parser 600
"""

import io
import json
import random
import re
import sys
import tempfile
import time
import traceback
import warnings
import zipfile
from collections import Counter
from pathlib import Path

import numpy as np
from stan.lowering_cases import CASES, FRAME

import sumrule as sr
from sumrule.files import read_data
from sumrule.frontend.stan import checker
from sumrule.frontend.stan.signatures import BUILT_INS
from sumrule.frontend.stan.syntax.parser import parse

WHOLE_LANGUAGE = """
functions {
  real twice(real x);
  real twice(real x) { return 2 * x; }
  vector slope(real t, vector y, data real k) { return -k * y; }
  real own_lpdf(real x, real m) { return normal_lupdf(x | m, 1); }
  real own_rng(real m) { return normal_rng(m, 1); }
  void add_lp(array[] real x) { for (u in x) target += u; }
  tuple(real, array[] int) pair(matrix m) { return (m[1, 1], {rows(m), 2}); }
}
data { int<lower=1> N; array[N] int<lower=0, upper=1> k; matrix[N, 2] X; tuple(real, vector[2]) extra; real old[2]; }
transformed data { real c = 1.5e-3; int h = N %/% 2; /* half */ while (h > 1) h -= 1; }
parameters { real<offset=c, multiplier=2> a; simplex[3] w; cholesky_factor_corr[2] L; array[2] ordered[2] o; }
transformed parameters { vector[N] m = X * o[1] + a; jacobian += a; }
model {
  a ~ own(0); // A comment.
  a ~ normal(0, 1) T[-1, ];
  profile("rows") { k ~ bernoulli_logit(m[1:N] .* m); }
  if (a > 0 && !(N == 2)) add_lp({a, twice(a)}); else reject("a is ", a);
  target += ode_rk45(slope, o[2], 0, {1.0, 2}, c)[1]' * [1, 2]' ^ 2;
}
generated quantities { real r = N ? own_rng(pair(X).1) : -extra.2[1]; matrix[2, 2] R = L \\ L'; print(r, "!"); }
"""
PROGRAMS = [FRAME.format(body=case.body, functions=case.functions) for case in CASES.values()]
_WORD = re.compile(r'"[^"]*"|\d+\.?\d*|\w+|\s+|.', re.DOTALL)
_ODD = ["\0", "é", "\ufeff", "\r", '"', "'", "`", "\\", "/*", "#include ", "1e999", "9" * 5000, "2147483648", "٣", "²"]
_TYPES = [
    "int",
    "real",
    "vector",
    "matrix",
    "row_vector",
    "simplex",
    "complex",
    "void",
    "cov_matrix",
    "array[2] int",
    "tuple(int, real)",
]
_VALUES = [
    "1",
    "0",
    "-1",
    "2.5",
    "N",
    "a",
    "X",
    "X'",
    "[]",
    "[1, 2]",
    "[[1], [2]]",
    "{1}",
    "{{1.5}}",
    "(1, 2.0)",
    "(a, X).2",
    "target()",
    "pi()",
    "X[ : ]",
    "slope",
    "1i",
]
_OPERATORS = [
    "+",
    "-",
    "*",
    "/",
    "%",
    ".*",
    "./",
    "\\",
    "%/%",
    "^",
    ".^",
    "&&",
    "||",
    "==",
    "<",
    "=",
    "+=",
    "*=",
    ".*=",
    "~",
    "|",
    ",",
    ":",
]
_BUILT_INS = sorted(BUILT_INS)


def shuffled(rng, text, words):
    """Drop, repeat, move and replace a few words."""
    parts = _WORD.findall(text)
    for _ in range(rng.choice([1, 1, 2, 4])):
        start, other = rng.randrange(len(parts) + 1), rng.randrange(len(parts) + 1)
        end = start + rng.choice([0, 1, 1, 1, 3, 12])
        moved, repeated = parts[other : other + rng.randint(1, 9)], parts[start:end] * rng.choice([2, 2, 2, 400])
        parts[start:end] = rng.choice([[], moved, repeated, [rng.choice(words)], [rng.choice(words)]])
    return "".join(parts)


def _program(rng):
    return WHOLE_LANGUAGE if rng.random() < 0.4 else rng.choice(PROGRAMS)


def parser(rng, folder):
    parse(shuffled(rng, _program(rng), _ODD + _WORD.findall(WHOLE_LANGUAGE)), "<stan>", [folder])


def type_checker(rng, folder):
    """Each word gives way to another of its kind, so that most programs still parse."""
    parts = _WORD.findall(_program(rng))
    names = [part for part in parts if part.isidentifier() and len(part) < 3 and part not in ("if", "in")]
    kinds = [(_TYPES, _TYPES), (_OPERATORS, _OPERATORS), (BUILT_INS, _BUILT_INS), (names, names), (names, _VALUES)]
    for _ in range(rng.choice([1, 1, 2, 3])):
        old, new = rng.choice([*kinds, ("0123", _VALUES), ("0123", None), (names, None)])
        call = f"{rng.choice(_BUILT_INS)}({', '.join(rng.choices(names + _VALUES, k=rng.randint(0, 4)))})"
        if places := [k for k, part in enumerate(parts) if part in old]:
            parts[rng.choice(places)] = rng.choice(new or [call])
    checker.check("".join(parts))


R_LINES = [
    "N <- 3L\n",
    '"y" <-\nc(1.5, -2e3, NA, Inf, NaN)\n',
    "`k` = 5:1; none <- integer(0)\n",
    "m <- structure(c(1, 2, 3, 4, 5, 6), .Dim = c(2L, 3L))\n",
    'z <- structure(1:4, dim = c(2, 2), dimnames = list(NULL, c("a", "b")))\n',
    'f <- structure(c(2L, 1L, NA), levels = c("lo\\u00e9", "hi\\n"), class = "factor")\n',
    'd <- structure(list(u = c(TRUE, FALSE), v = c("p", NA)), class = "data.frame", row.names = c(NA, -2L))\n',
    "s <- list(p = c(first = 0x10, second = .5), q = list(1, 2:3), r = double(2)) # The end.\n",
]
_R_WORDS = _ODD + _WORD.findall("".join(R_LINES)) + ["-1", "0", "1e18", "0.5", "\\U", "\\xff", "NULL", "c()", "list()"]


def r_dump(rng, folder):
    path = folder / "data.R"
    path.write_bytes(shuffled(rng, "".join(rng.sample(R_LINES, rng.randint(1, 2))), _R_WORDS).encode())
    read_data(path)


SAVED = sorted((Path(__file__).parents[1] / "workflow" / "saved").glob("*.fit"))
_JSON = [None, True, 0, -1, 7, 10**30, 0.5, "", "x", [], [0], [[]], ["x", None], {}, {"array": "arrays/0.npy"}]


def _entries(tree):
    for key, value in tree.items() if isinstance(tree, dict) else enumerate(tree) if isinstance(tree, list) else ():
        yield tree, key
        yield from _entries(value)


def _damaged_fit(rng, whole):
    if rng.random() < 0.15:
        start = rng.randrange(len(whole))
        return whole[:start] + rng.randbytes(rng.randint(0, 4)) + whole[start + rng.choice([1, 4, len(whole)]) :]
    # A valid zip file, so that the damage gets past its checksums.
    with zipfile.ZipFile(io.BytesIO(whole)) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    if rng.random() < 0.25:
        name, changed = rng.choice([name for name in members if name != "fit.json"]), io.BytesIO()
        x = np.load(io.BytesIO(members[name]))
        np.save(changed, rng.choice([x.T, x.ravel()[:1], x[..., None], x[None][:0], x.astype(str), x * np.nan, x > 0]))
        members[name] = changed.getvalue()
    else:
        index = json.loads(members["fit.json"])
        entries = list(_entries(index))
        (parent, key), (donor, other) = rng.choices(entries, k=2)
        if rng.random() < 0.15:
            del parent[key]
        else:
            parent[key] = rng.choice([*_JSON, json.loads(json.dumps(donor[other]))])
        members["fit.json"] = json.dumps(index)
    with zipfile.ZipFile(result := io.BytesIO(), "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return result.getvalue()


def saved_fit(rng, folder):
    """A fit that opens must also be fit to use."""
    path = folder / "damaged.fit"
    path.write_bytes(_damaged_fit(rng, rng.choice(SAVED).read_bytes()))
    post = sr.load(path)
    repr(post), post.explain(), post.diagnostics.ok
    for name in post.names:
        post.draws(name), post[name].mean(), post[name].quantile(0.5)
    str(post.log_evidence())


TARGETS = {target.__name__: target for target in (parser, type_checker, r_dump, saved_fit)}


def attempt(name, seed, folder):
    """Whether the input was accepted."""
    with warnings.catch_warnings(action="ignore"):
        try:
            TARGETS[name](random.Random(seed), folder)
        except sr.SumruleError as error:
            assert str(error)
            return False
    return True


def main(name, seconds, first_seed=0):
    outcomes, end = Counter(), time.process_time() + float(seconds)
    with tempfile.TemporaryDirectory() as folder:
        while time.process_time() < end:
            seed = int(first_seed) + outcomes.total()
            try:
                outcome = "accepted" if attempt(name, seed, Path(folder)) else "refused"
            except Exception as error:
                place = [frame for frame in traceback.extract_tb(error.__traceback__) if "sumrule" in frame.filename]
                outcome = f"{type(error).__name__} at {Path(place[-1].filename).name}:{place[-1].lineno}"
                if outcome not in outcomes:
                    print(f"seed {seed}: {outcome}: {error!s:.150}", flush=True)
            outcomes[outcome] += 1
    print(f"{name}: {outcomes.total()} cases in {time.process_time():.0f} s of CPU: {dict(outcomes)}")


if __name__ == "__main__":
    main(*sys.argv[1:])
