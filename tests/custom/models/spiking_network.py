"""Leaky integrate-and-fire neurons with Poisson input, a synaptic delay and STDP."""

import numpy as np

parameters = {"neurons": 17, "delay": 3, "tau": 10.0, "input_rate": 1.5, "plasticity": 0.01}


def init(state, p, rng):
    state.v, state.trace = np.zeros(p.neurons), np.zeros(p.neurons)
    state.refractory = np.zeros(p.neurons, dtype=int)
    state.w = rng.exponential(0.03, (p.neurons, p.neurons))
    state.history = np.zeros((p.delay, p.neurons), dtype=bool)


def step(state, p, rng, t):
    current = state.w @ state.history[t % p.delay] + 0.13 * rng.poisson(p.input_rate, p.neurons)
    active = state.refractory == 0
    state.v[active] += current[active] - state.v[active] / p.tau
    state.refractory[~active] -= 1
    spikes = state.v >= 1
    state.v[spikes], state.refractory[spikes] = 0.0, 2
    state.history[t % p.delay] = spikes
    state.trace = state.trace * np.exp(-1 / p.tau) + spikes
    state.w[spikes, :] += p.plasticity * state.trace
    state.w -= p.plasticity * np.outer(state.trace, spikes)
    np.clip(state.w, 0, 0.1, out=state.w)
    return {"rate": spikes.mean()}


def record(state, p):
    return {"weight_histogram": np.histogram(state.w, bins=4, range=(-0.01, 0.11))[0]}
