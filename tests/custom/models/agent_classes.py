"""An agent whose objects hold sizes, flags, closures, bound methods, a deque, p and rng."""

from collections import deque
from enum import Enum

import numpy as np

parameters = {"inputs": 3, "delay": 2, "rate": 0.1, "momentum": 0.5}


class Task(Enum):
    LINEAR = 1


class Agent:
    def __init__(self, p, rng):
        self.p, self.rng, self.task = p, rng, Task.LINEAR
        self.input_count, self.momentum, self.update_count = p.inputs, p.momentum, 0
        self.w, self.velocity = np.zeros((2, p.inputs))  # disjoint views
        self.weights = [self.w]  # as an optimizer holds them
        self.update = self.apply_momentum

    def draw_input(self):
        return np.array([self.rng.normal(k) for k in range(self.input_count)])

    def apply_momentum(self, gradient):
        if self.momentum > 0 and self.task is Task.LINEAR:
            gradient = self.velocity = self.momentum * self.velocity + gradient
        self.update_count += 1
        self.weights[0] -= self.p.rate / self.update_count * gradient


def init(state, p, rng):
    state.agent = Agent(p, rng)
    state.predict = lambda x: state.agent.w @ x
    state.gradients = deque((np.zeros(p.inputs) for _ in range(p.delay)), maxlen=p.delay)


def step(state, p, rng, t):
    x = state.agent.draw_input()
    state.agent.update(state.gradients[0])
    state.gradients.append((state.predict(x) - x.sum()) * x)


def record(state, p):
    return {"prediction": state.predict(np.ones(p.inputs)), "gradient": np.mean(state.gradients)}
