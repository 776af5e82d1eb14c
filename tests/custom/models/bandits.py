"""Three players on one Bernoulli bandit: epsilon-greedy, UCB1 and Thompson sampling."""

import math

import numpy as np

parameters = {"means": [0.2, 0.5, 0.45, 0.7, 0.1], "epsilon": 0.2, "players": 3}


def init(state, p, rng):
    state.pulls = np.zeros((p.players, len(p.means)), dtype=int)
    state.wins = np.zeros_like(state.pulls)
    state.regret = np.zeros(p.players)
    state.total_reward = 0


def choose_arms(state, p, rng, t):
    estimates = state.wins / np.maximum(state.pulls, 1)
    greedy = np.where(rng.random() < p.epsilon, rng.integers(len(p.means)), estimates[0].argmax())
    bonus = np.sqrt(2 * math.log(t + 1) / np.maximum(state.pulls[1], 1))
    optimistic = np.argmax(np.where(state.pulls[1] == 0, np.inf, estimates[1] + bonus))
    sampled = np.argmax(rng.beta(1 + state.wins[2], 1 + state.pulls[2] - state.wins[2]))
    return int(greedy), optimistic, sampled


def step(state, p, rng, t):
    for player, arm in enumerate(choose_arms(state, p, rng, t)):
        reward = rng.binomial(1, p.means[arm])
        state.pulls[player, arm] += 1
        state.wins[player][arm] += reward
        state.regret[player] += max(p.means) - p.means[arm]
        state.total_reward += reward / p.players


def record(state, p):
    return {"regret": state.regret, "total_reward": state.total_reward}
