"""Node perturbation with a decaying amplitude, as the built-in linear model defines it."""

import numpy as np

parameters = {"outputs": 17, "inputs": 10, "rate": 1 / 228, "sigma": 0.01, "decay_time": 1000.0}


def init(state, p, rng):
    """`d` is the student's weights minus the teacher's."""
    state.d = rng.normal(size=(p.outputs, p.inputs)) / np.sqrt(p.outputs * p.inputs / 2)


def step(state, p, rng, t):
    x = rng.normal(size=p.inputs)
    z = rng.normal(size=p.outputs)
    sigma = p.sigma * np.exp(-0.5 * t / p.decay_time)
    signal = z @ (state.d @ x + 0.5 * sigma * z)
    state.d -= p.rate * signal * np.outer(z, x)


def record(state, p):
    return {"error": 0.5 * np.sum(state.d**2)}


def theory(p, steps):
    """The exact mean, from the recurrence in docs/theory.md."""
    m, n, g = p.outputs, p.inputs, p.rate
    contraction = 1 - 2 * g + (m + 2) * (n + 2) * g**2
    noise = (g * p.sigma) ** 2 * m * n * (m + 2) * (m + 4) / 8
    errors = [1.0]
    for t in range(int(max(steps))):
        errors.append(contraction * errors[-1] + noise * np.exp(-t / p.decay_time))
    return {"error": np.array(errors)[np.asarray(steps, int)]}
