"""FORCE learning (Sussillo and Abbott 2009): recursive least squares on a sparse reservoir."""

import numpy as np

parameters = {"units": 33, "gain": 1.5, "density": 0.3, "dt": 0.1, "noise": 0.0}


def init(state, p, rng):
    n = p.units
    state.j = rng.normal(size=(n, n)) * p.gain / np.sqrt(p.density * n)
    state.j[rng.random((n, n)) > p.density] = 0
    np.fill_diagonal(state.j, 0)
    state.feedback = rng.uniform(-1, 1, n)
    state.x = 0.5 * rng.standard_normal(n)
    state.readout = np.zeros(n)
    state.inverse_correlation = np.eye(n)


def step(state, p, rng, t):
    rates = np.tanh(state.x)
    output = state.readout @ rates
    state.x += p.dt * (-state.x + state.j @ rates + state.feedback * output)
    if p.noise > 0:
        state.x += p.noise * rng.normal(size=p.units)
    error = output - np.sin(2 * np.pi * t * p.dt / 6)
    k = state.inverse_correlation @ rates
    c = 1.0 / (1.0 + rates @ k)
    state.inverse_correlation -= c * k[:, None] * k[None, :]
    state.readout -= error * c * k
    return {"error": error**2}
