"""Adam with warm-up and gradient clipping, for logistic regression on a fixed data set."""

from dataclasses import dataclass

import numpy as np

generator = np.random.default_rng(0)
INPUTS = generator.normal(size=(40, 5))
LABELS = INPUTS @ generator.normal(size=5) > 0

parameters = {"rate": 0.05, "betas": (0.9, 0.999), "batch": 8, "warmup": 10, "clip": 0.5}


@dataclass
class Adam:
    m: np.ndarray
    v: np.ndarray
    count: int = 0

    def compute_direction(self, gradient, betas):
        self.count += 1
        self.m = betas[0] * self.m + (1 - betas[0]) * gradient
        self.v = betas[1] * self.v + (1 - betas[1]) * gradient**2
        m, v = self.m / (1 - betas[0] ** self.count), self.v / (1 - betas[1] ** self.count)
        return m / (np.sqrt(v) + 1e-8)


def init(state, p, rng):
    state.w = np.zeros(INPUTS.shape[1])
    state.optimizer = Adam(np.zeros_like(state.w), np.zeros_like(state.w))


def step(state, p, rng, t):
    batch = rng.choice(len(INPUTS), size=p.batch, replace=False)
    x, y = INPUTS[batch], LABELS[batch]
    gradient = x.T @ (1 / (1 + np.exp(-x @ state.w)) - y) / p.batch
    gradient *= min(1.0, p.clip / np.linalg.norm(gradient))
    rate = p.rate * min(1, (t + 1) / p.warmup)
    state.w -= rate * state.optimizer.compute_direction(gradient, p.betas)


def record(state, p):
    logits = INPUTS @ state.w
    loss = np.mean(np.logaddexp(0, logits) - LABELS * logits)
    return {"loss": loss, "accuracy": np.mean((logits > 0) == LABELS)}
