"""Draws the race's table in docs/benchmarks.md as a chart.

python benchmarks/chart.py
"""

import re
from pathlib import Path

from matplotlib.figure import Figure

DOCS = Path(__file__).parents[1] / "docs"
ROW = re.compile(r"^\| ([^|]+) \| [\d,]+ \| [^|]+ \| ([\d.]+) \| [\d.]+ \| ([\d.]+) \|$", re.MULTILINE)
HEAVY_SECONDS = 0.5

if __name__ == "__main__":
    rows = ROW.findall((DOCS / "benchmarks.md").read_text())[::-1]
    figure = Figure((7, 8), layout="constrained")
    ax = figure.subplots()
    for label, colour, heavy in (("heavy", "#0072B2", True), ("light", "#E69F00", False)):
        chosen = [(k, float(row[2])) for k, row in enumerate(rows) if (float(row[1]) >= HEAVY_SECONDS) == heavy]
        ax.barh([k for k, _ in chosen], [ratio - 1 for _, ratio in chosen], left=1, color=colour, label=label)
    ax.set(xscale="log", xlabel="effective draws a second, sumrule / best peer", ylim=(-1, len(rows)))
    ax.set_xticks([0.5, 1, 3, 10, 30, 100], ["0.5", "1", "3", "10", "30", "100"])
    ax.set_yticks(range(len(rows)), [row[0] for row in rows], fontsize=8)
    ax.axvline(1, color="black", linewidth=0.8)
    ax.legend(loc="lower right")
    figure.savefig(DOCS / "pictures" / "race.png", dpi=90)
