"""Online PCA by Sanger's form of Oja's rule, from an orthonormal start."""

import numpy as np
from numpy.linalg import norm, qr

parameters = {"inputs": 17, "components": 3, "eta": 0.02, "decay": 0.7}


def init(state, p, rng):
    state.w = qr(rng.standard_normal((p.inputs, p.components)))[0].T


def step(state, p, rng, t):
    x = np.sqrt(p.decay ** np.arange(p.inputs)) * rng.standard_normal(p.inputs)
    y = state.w @ x
    state.w += p.eta / (1 + t / 100) * (np.outer(y, x) - np.tril(np.outer(y, y)) @ state.w)
    return {"residual": norm(x - state.w.T.dot(y)) ** 2}


def record(state, p):
    overlap = state.w[:, : p.components]
    return {"alignment": np.linalg.eigvalsh(overlap @ overlap.T), "norm": norm(state.w, axis=1)}
