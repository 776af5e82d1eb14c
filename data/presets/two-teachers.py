"""Forgetting against the similarity of two teachers (Lee, Goldt and Saxe 2021)."""

from shared.committee import *

parameters |= {
    "inputs": 200,
    "tasks": 2,
    "teacher_units": 1,
    "eta": 1.0,
    "head_eta": 1.0,
    "initial_norm": 0.001,
    "initial_heads": [[0.001, 0.0005], [-0.0005, 0.001]],
}

experiment = {
    "title": "Two teachers",
    "description": "A student learns one teacher until alpha = 200, and then a second with a new "
    "head. `error` is that of the first task. The student forgets most when the two teachers are "
    "neither orthogonal nor equal. Orthogonal teachers need many thousands of inputs to follow "
    "the theory, since chance overlaps compete with the small initial head.",
    "asymptotic_in": "inputs",
    "alpha": 400,
    "trials": 256,
    "lower_is_better": ["error", "second_error"],
    "sweep": {"parameters.teacher_overlap": [0.0, 0.25, 0.5, 0.75, 1.0]},
}
