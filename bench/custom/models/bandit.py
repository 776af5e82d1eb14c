"""The 10-armed testbed of Sutton and Barto: epsilon-greedy choices from sample averages."""

import numpy as np

parameters = {"arms": 10, "epsilon": 0.1}


def init(state, p, rng):
    state.means = rng.normal(size=p.arms)
    state.estimates = np.zeros(p.arms)
    state.counts = np.zeros(p.arms)


def step(state, p, rng, t):
    arm = np.where(rng.random() < p.epsilon, rng.integers(p.arms), np.argmax(state.estimates))
    reward = state.means[arm] + rng.normal()
    state.counts[arm] += 1
    state.estimates[arm] += (reward - state.estimates[arm]) / state.counts[arm]
    return {"reward": reward}


def record(state, p):
    return {"regret": np.max(state.means) - state.means[np.argmax(state.estimates)]}
