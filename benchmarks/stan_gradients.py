"""Gradients of Stan programs beside stanli's, with no folding on either side.

python benchmarks/stan_gradients.py POSTERIORDB [REGEX]

Each side is called from Python, less its own time on a model with one parameter.
"""

import statistics
import sys
from pathlib import Path

from corpus import RACE_SET, cases
from timing import gradient_seconds

import sumrule as sr

if __name__ == "__main__":
    ratios = []
    for case in cases(Path(sys.argv[1]), sys.argv[2] if len(sys.argv) > 2 else RACE_SET):
        ours, theirs = gradient_seconds(sr.from_stan(code=case.code, data=case.data), case)
        ratios.append(theirs / ours)
        print(f"{case.name}: {1e6 * ours:.2f} us, stanli {1e6 * theirs:.2f} us, {ratios[-1]:.1f}x", flush=True)
    print(f"geometric mean {statistics.geometric_mean(ratios):.1f}x of {len(ratios)}, worst {min(ratios):.1f}x")
