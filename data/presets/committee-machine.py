"""The plateau of the soft committee machine (Saad and Solla 1995)."""

from shared.committee import *

experiment = {
    "title": "The committee machine's plateau",
    "description": "A student with two hidden units learns a teacher with two. From a random "
    "start, both student units first learn the same mixture of the teacher's, and the error stays "
    "on a plateau. With infinitely many inputs N it would stay there for ever. A finite "
    "network leaves after a time that grows as log N, and the theory's curve ends "
    "there. With parameters.initial_overlap = 0.1 the theory leaves too.",
    "asymptotic_in": "inputs",
    "alpha": 100,
    "trials": 512,
    "lower_is_better": ["error"],
    "sweep": {"parameters.inputs": [100, 300, 900]},
}
