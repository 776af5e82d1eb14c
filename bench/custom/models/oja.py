"""Oja's subspace rule, on Gaussian inputs whose k-th variance is 1/k."""

import numpy as np

parameters = {"components": 4, "stddevs": 1 / np.sqrt(np.arange(1, 65)), "eta": 0.01}


def init(state, p, rng):
    input_count = len(p.stddevs)
    state.w = rng.normal(size=(p.components, input_count)) / np.sqrt(input_count)


def step(state, p, rng, t):
    x = p.stddevs * rng.normal(size=len(p.stddevs))
    y = state.w @ x
    residual = x - y @ state.w
    state.w += p.eta * np.outer(y, residual)
    return {"reconstruction_error": np.sum(residual**2)}


def record(state, p):
    return {"output_variance": np.sum((state.w * p.stddevs) ** 2)}
