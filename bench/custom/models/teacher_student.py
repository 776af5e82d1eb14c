"""A network with one tanh layer learns a random teacher of the same shape, by online SGD."""

import numpy as np

parameters = {"inputs": 784, "hidden": 100, "outputs": 10, "eta": 2e-3}


def draw_weights(rng, row_count, column_count):
    return rng.normal(size=(row_count, column_count)) / np.sqrt(column_count)


def init(state, p, rng):
    state.teacher1 = draw_weights(rng, p.hidden, p.inputs)
    state.teacher2 = draw_weights(rng, p.outputs, p.hidden)
    state.w1 = draw_weights(rng, p.hidden, p.inputs)
    state.w2 = draw_weights(rng, p.outputs, p.hidden)


def step(state, p, rng, t):
    x = rng.normal(size=p.inputs)
    hidden = np.tanh(state.w1 @ x)
    error = state.w2 @ hidden - state.teacher2 @ np.tanh(state.teacher1 @ x)
    delta = (error @ state.w2) * (1 - hidden**2)
    state.w2 -= p.eta * np.outer(error, hidden)
    state.w1 -= p.eta * np.outer(delta, x)
    return {"online_loss": 0.5 * np.sum(error**2)}


def record(state, p):
    return {"squared_output_norm": np.sum(state.w2**2)}
