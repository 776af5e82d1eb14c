"""Glauber dynamics of a Hopfield network, from a corrupted pattern."""

import numpy as np

parameters = {"neurons": 33, "patterns": 3, "beta": 2.0, "flips": 8}


def init(state, p, rng):
    state.patterns = rng.choice([-1, 1], size=(p.patterns, p.neurons))
    state.couplings = state.patterns.T @ state.patterns / p.neurons
    state.couplings[np.diag_indices(p.neurons)] = 0
    state.spins = state.patterns[0].copy()
    state.spins[rng.permutation(p.neurons)[: p.flips]] *= -1


def step(state, p, rng, t):
    for i in rng.integers(p.neurons, size=3):
        field = np.dot(state.couplings[i], state.spins)
        state.spins[i] = 2 * (rng.random() < 1 / (1 + np.exp(-2 * p.beta * field))) - 1


def record(state, p):
    energy = -0.5 * state.spins @ state.couplings @ state.spins
    return {"overlap": state.patterns @ state.spins / p.neurons, "energy": energy}
