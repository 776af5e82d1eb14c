"""Prints the table of plateau.md: python table.py RESULTS_DIRECTORY"""

import sys

import numpy as np

import learnsim

trials = learnsim.load(sys.argv[1]).trials
for condition in dict.fromkeys(name.partition(":")[0] for name in trials):
    pair = [trials[f"{condition}: {schedule}"] for schedule in ("constant", "adaptive")]
    constant, adaptive = (saved["escape_alpha"][:, -1] for saved in pair)
    saving = constant - adaptive
    half_width = 1.965 * saving.std(ddof=1) / np.sqrt(len(saving))  # Student's t, for 500 trials
    shares = ", ".join(f"{saved['escaped'][:, -1].mean():.1%}" for saved in pair)
    print(
        f"| {condition} | {constant.mean():.1f} | {adaptive.mean():.1f} | "
        f"{saving.mean():+.1f} ± {half_width:.1f} | {shares} |"
    )
