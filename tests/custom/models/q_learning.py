"""Tabular Q-learning with a softmax policy in a grid world, whose goal moves every 15 steps."""

import numpy as np

import learnsim

parameters = {"size": 3, "alpha": 0.5, "gamma": 0.9, "temperature": 0.3}
MOVES = np.array([[0, 1], [1, 0], [0, -1], [-1, 0]])


def init(state, p, rng):
    state.q = np.zeros((p.size, p.size, len(MOVES)))
    state.position = np.array([0, 0])
    state.goal = rng.integers(1, p.size, size=2)
    state.episodes = 0


def step(state, p, rng, t):
    values = state.q[tuple(state.position)]
    policy = np.exp((values - values.max()) / p.temperature)
    action = rng.choice(len(MOVES), p=policy / policy.sum())
    row, column = state.position = np.clip(state.position + MOVES[action], 0, p.size - 1)
    done = np.array_equal(state.position, state.goal)
    error = float(done) + p.gamma * (1 - done) * state.q[row, column].max() - values[action]
    values[action] += p.alpha * error

    def restart():
        state.position[:] = 0
        state.episodes += 1

    def move_goal():
        state.goal = rng.integers(1, p.size, size=2)

    learnsim.when(done, restart)
    learnsim.when(t % 15 == 14, move_goal)
    return {"td_error": abs(error)}


def record(state, p):
    return {"episodes": state.episodes, "value": state.q.max(axis=2)}
