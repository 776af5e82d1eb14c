"""A noisy recurrent network, whose weights follow a Hebbian rule with decay."""

import numpy as np

parameters = {"units": 256, "gain": 1.5, "noise": 0.5, "eta": 2e-4, "retention": 0.999}


def init(state, p, rng):
    state.w = p.gain * rng.normal(size=(p.units, p.units)) / np.sqrt(p.units)
    state.rates = np.zeros(p.units)


def step(state, p, rng, t):
    rates = np.tanh(state.w @ state.rates + p.noise * rng.normal(size=p.units))
    state.w = p.retention * state.w + p.eta * np.outer(rates, state.rates)
    state.rates = rates
    return {"activity": np.mean(rates**2)}


def record(state, p):
    return {"squared_norm": np.sum(state.w**2)}
