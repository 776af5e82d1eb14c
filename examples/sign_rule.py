"""Node perturbation that learns from one bit: whether the loss beat its own running mean.

learnsim run examples/sign_rule.py --trials 1e5 --set parameters.eta=1e-4
"""

import numpy as np

parameters = {"outputs": 17, "inputs": 10, "eta": 2e-4, "sigma": 0.1, "tau": 20.0}
experiment = {"steps": 5000, "lower_is_better": ["error", "online_loss"]}


def init(state, p, rng):
    shape = (p.outputs, p.inputs)
    # The scale makes the mean initial error 1.
    state.teacher = np.sqrt(2 / (p.outputs * p.inputs)) * rng.normal(size=shape)
    state.w = np.zeros(shape)
    state.mean_loss = 1.0


def step(state, p, rng, t):
    x = rng.normal(size=p.inputs)
    noise = rng.normal(size=p.outputs)
    residual = (state.w - state.teacher) @ x + p.sigma * noise
    loss = 0.5 * np.sum(residual**2)
    state.w += p.eta * np.sign(state.mean_loss - loss) * np.outer(noise, x)
    state.mean_loss += (loss - state.mean_loss) / p.tau
    return {"online_loss": loss}


def record(state, p):
    return {"error": 0.5 * np.sum((state.w - state.teacher) ** 2)}
