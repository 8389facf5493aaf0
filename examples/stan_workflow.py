"""A Stan program is fitted, checked, compared and saved, and then predicts in a new process."""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import sumrule as sr

PROGRAM = """
data { int N; vector[N] dose, y; real df, new_dose; }
parameters { real a, b; real<lower=0> sigma; }
model { a ~ normal(0, 5); b ~ normal(0, 2); sigma ~ exponential(1); y ~ student_t(df, a + b * dose, sigma); }
generated quantities { real y_new = student_t_rng(df, a + b * new_dose, sigma); }
"""
rng = np.random.default_rng(1)
dose = rng.uniform(0, 10, 120)
data = {"N": 120, "dose": dose, "y": 1 + 0.5 * dose + rng.standard_t(3, 120), "new_dose": 5}  # Some wild readings.

tails = {"heavy": 3, "light": 100}
fits = {name: sr.infer(sr.from_stan(code=PROGRAM, data=data | {"df": df}), seed=1) for name, df in tails.items()}
comparison = sr.compare(fits)
best = fits[comparison.best]
print(comparison, best, best.check(seed=1), sep="\n\n", flush=True)

with tempfile.TemporaryDirectory() as folder:
    fit, new = Path(folder, "best.fit"), Path(folder, "new.json")
    best.save(fit)  # The file holds the program and the data too.
    new.write_text('{"new_dose": 8}')
    subprocess.run([sys.executable, "-m", "sumrule", "predict", fit, "--data", new, "--seed", "1"], check=True)
