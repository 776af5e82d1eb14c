"""Prints the table of plasticity.md: python table.py RESULTS_DIRECTORY"""

import sys

import numpy as np
from numpy.typing import NDArray

import learnsim


def format_mean(values: NDArray[np.float64]) -> str:
    half_width = 1.972 * values.std(ddof=1) / np.sqrt(len(values))  # Student's t, for 200 trials
    return f"{values.mean():+.3f} ± {half_width:.3f}"


trials = learnsim.load(sys.argv[1]).trials
for name, saved in trials.items():
    early, late = saved["online_loss"][:, 0], saved["online_loss"][:, -1]
    differences = [
        late - trials[other]["online_loss"][:, -1] for other in ("sgd", "continual-backprop")
    ]
    cells = [
        f"{early.mean():.3f}",
        f"{late.mean():.3f}",
        *map(format_mean, [late - early, *differences]),
    ]
    print(f"| {name} |", " | ".join(cells), f"| {saved['dead_units'][:, -1].mean():.0%} |")
