"""A ReLU classifier with dropout, trained by backpropagation over shuffled epochs."""

import itertools

import numpy as np

import learnsim

ANGLES = np.linspace(0, 6, 24)
parameters = {
    "x": np.column_stack([np.cos(ANGLES), np.sin(ANGLES)]),
    "labels": np.arange(24) // 8,
    "hidden": [9, 5],
    "batch": 4,
    "rate": 0.1,
    "keep": 0.9,
}


def init(state, p, rng):
    widths = [p.x.shape[1], *p.hidden, p.labels.max() + 1]
    state.layers = [
        {"w": rng.normal(size=(m, n)) * np.sqrt(2 / m), "b": np.full(n, 0.1)}
        for m, n in itertools.pairwise(widths)
    ]
    state.order = np.arange(len(p.x))


def propagate(layers, x, drop=lambda h: h):
    activations = [x]
    for layer in layers[:-1]:
        activations.append(drop(np.maximum(activations[-1] @ layer["w"] + layer["b"], 0)))
    logits = activations[-1] @ layers[-1]["w"] + layers[-1]["b"]
    exponentials = np.exp(logits - logits.max(axis=1, keepdims=True))
    return activations, exponentials / exponentials.sum(axis=1, keepdims=True)


def step(state, p, rng, t):
    def shuffle():
        state.order = rng.permutation(len(p.x))

    start = t * p.batch % len(p.x)
    learnsim.when(start == 0, shuffle)
    batch = state.order[start : start + p.batch]
    activations, delta = propagate(
        state.layers, p.x[batch], lambda h: h * (rng.random(h.shape) < p.keep)
    )
    loss = -np.log(delta[np.arange(p.batch), p.labels[batch]]).mean()
    delta[range(p.batch), p.labels[batch]] -= 1
    for layer, h in zip(reversed(state.layers), reversed(activations), strict=True):
        previous_delta = delta @ layer["w"].T
        previous_delta[h <= 0] = 0
        layer["w"] -= p.rate / p.batch * np.einsum("bi,bj->ij", h, delta)
        layer["b"] -= p.rate * delta.mean(axis=0)
        delta = previous_delta
    return {"loss": loss}


def record(state, p):
    return {"accuracy": (propagate(state.layers, p.x)[1].argmax(axis=1) == p.labels).mean()}
