"""The overlaps of a soft committee machine and its teacher, as an exact Markov chain."""

import math

import numpy as np

parameters = {"inputs": 12, "students": 2, "teachers": 2, "eta": 1.5}
erf = np.vectorize(math.erf)


def factor_semidefinite(c):
    factor = np.zeros_like(c)
    for j in range(len(c)):
        pivot = np.sqrt(max(c[j, j] - factor[j, :j] @ factor[j, :j], 0.0))
        factor[j, j] = pivot
        for i in range(j + 1, len(c)):
            factor[i, j] = (c[i, j] - factor[i, :j] @ factor[j, :j]) / max(pivot, 1e-12)
    return factor


def get_signs(p):
    return np.array([-1.0] * p.students + [1.0] * p.teachers)


def init(state, p, rng):
    student = rng.normal(0, 0.5 / math.sqrt(p.inputs), (p.students, p.inputs))
    weights = np.vstack([student, np.eye(p.teachers, p.inputs)])
    state.c = weights @ weights.T


def step(state, p, rng, t):
    size = p.students + p.teachers
    z = rng.normal(size=size)
    h = factor_semidefinite(state.c) @ z
    input_square = z @ z + rng.chisquare(p.inputs - size)
    error = get_signs(p) @ erf(h / math.sqrt(2))
    delta = np.zeros(size)
    slopes = math.sqrt(2 / math.pi) * np.exp(-(h[: p.students] ** 2) / 2)
    delta[: p.students] = p.eta / p.inputs * slopes * error
    state.c += np.outer(delta, h) + np.outer(h, delta) + input_square * np.outer(delta, delta)


def record(state, p):
    scale = np.sqrt(1 + np.diag(state.c))
    return {
        "error": get_signs(p) @ np.arcsin(state.c / np.outer(scale, scale)) @ get_signs(p) / np.pi
    }
