"""Dropout in the soft committee machine (Mori and Mignacco 2025)."""

from shared.committee import *

parameters |= {"teacher_units": 1, "eta": 1.0, "noise": 0.3, "initial_norm": 0.0}

experiment = {
    "title": "Dropout in the committee machine",
    "description": "A student with two hidden units learns a noisy teacher with one, from zero "
    "weights. Without dropout the two units stay identical. Dropout separates them, and lowers "
    "the error.",
    "asymptotic_in": "inputs",
    "alpha": 5,
    "trials": 2048,
    "lower_is_better": ["error"],
    "variant": [{"name": "no dropout"}, {"name": "keep 0.7", "parameters.keep": 0.7}],
}
