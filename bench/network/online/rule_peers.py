"""Weight perturbation and both kinds of feedback alignment in Numba, for numba_peer.py.

As in learnsim, weight perturbation draws noise for every weight at every step.
"""

import math
from typing import Any

import numpy as np

from bench.network.data import CLASS_COUNT
from bench.network.numba_peer import (
    ONE,
    ZERO,
    Network,
    SparseImages,
    compute_first_layer,
    compute_output_deltas,
)
from bench.network.online.layers import (
    add_to_pixel_rows,
    apply_sigmoid,
    compute_hidden_layers,
    compute_loss,
)
from bench.numba_setup import jit_compile
from bench.timing import Array


@jit_compile
def project_deltas(feedback: Array, deltas: Array, hidden: Array, out: Array) -> None:
    """`feedback` is indexed by delta and unit. Takes two rows at a time, of an even number."""
    for j in range(len(out)):
        out[j] = ZERO
    for k in range(0, len(deltas), 2):
        row_0, row_1, delta_0, delta_1 = feedback[k], feedback[k + 1], deltas[k], deltas[k + 1]
        for j in range(len(out)):
            out[j] += delta_0 * row_0[j] + delta_1 * row_1[j]
    for j in range(len(out)):
        out[j] *= hidden[j] * (ONE - hidden[j])


@jit_compile
def train_by_feedback(
    network: Network,
    middle: Array,
    images: SparseImages,
    labels: Array,
    examples: Array,
    rate: Any,
    is_direct: bool,
    rng: np.random.Generator,
) -> None:
    """layers.py describes `middle`. Each hidden layer has a matrix of feedback weights."""
    w1, b1, w2, b2 = network
    width = len(b1)
    uniforms = rng.random((len(middle) + 1, max(width, CLASS_COUNT), width))
    feedback = ((2 * uniforms - 1) / math.sqrt(width)).astype(np.float32)
    hidden = np.empty((len(middle) + 1, width), np.float32)
    hidden_deltas, deltas = np.empty_like(hidden), np.empty_like(b2)
    for example in examples:
        compute_hidden_layers(network, middle, images, example, hidden)
        last_hidden = hidden[-1]
        compute_output_deltas(network, last_hidden, labels[example], deltas)
        for c in range(CLASS_COUNT):
            change = rate * deltas[c]
            b2[c] -= change
            for j in range(width):
                w2[c, j] -= change * last_hidden[j]
        for layer in range(len(middle), -1, -1):
            source = deltas if is_direct or layer == len(middle) else hidden_deltas[layer + 1]
            project_deltas(feedback[layer], source, hidden[layer], hidden_deltas[layer])
        for layer in range(len(middle)):
            w, x, layer_deltas = middle[layer], hidden[layer], hidden_deltas[layer + 1]
            for i in range(width + 1):
                row, factor = w[i], rate * x[i] if i < width else rate
                for j in range(width):
                    row[j] -= factor * layer_deltas[j]
        first_deltas = hidden_deltas[0]
        for j in range(width):
            b1[j] -= rate * first_deltas[j]
        add_to_pixel_rows(w1, images, example, -rate, first_deltas)


@jit_compile
def update_and_redraw(values: Array, noise: Array, factor: Any, rng: np.random.Generator) -> None:
    """Applies the previous step's update, and draws this step's noise, in one pass."""
    flat_values, flat_noise = values.reshape(-1), noise.reshape(-1)
    for k in range(len(flat_values)):
        flat_values[k] += factor * flat_noise[k]
        flat_noise[k] = rng.standard_normal()


@jit_compile
def train_by_weight_perturbation(
    network: Network,
    images: SparseImages,
    labels: Array,
    examples: Array,
    rate: Any,
    sigma: Any,
    rng: np.random.Generator,
) -> None:
    w1, b1, w2, b2 = network
    noise = Network(np.zeros_like(w1), np.zeros_like(b1), np.zeros_like(w2), np.zeros_like(b2))
    hidden, perturbed, logits = np.empty_like(b1), np.empty_like(b1), np.empty_like(b2)
    factor = ZERO
    for example in examples:
        update_and_redraw(w1, noise.w1, factor, rng)
        update_and_redraw(b1, noise.b1, factor, rng)
        update_and_redraw(w2, noise.w2, factor, rng)
        update_and_redraw(b2, noise.b2, factor, rng)
        compute_first_layer(w1, b1, images, example, hidden)
        compute_first_layer(noise.w1, noise.b1, images, example, perturbed)
        for j in range(len(b1)):
            perturbed[j] = hidden[j] + sigma * perturbed[j]
        apply_sigmoid(hidden)
        apply_sigmoid(perturbed)
        logits[:] = 0
        loss = compute_loss(network, hidden, labels[example], logits)
        for c in range(CLASS_COUNT):
            total = noise.b2[c]
            for j in range(len(b1)):
                total += noise.w2[c, j] * perturbed[j]
            logits[c] = sigma * total
        perturbed_loss = compute_loss(network, perturbed, labels[example], logits)
        factor = np.float32(-rate * (perturbed_loss - loss) / sigma)
    w1 += factor * noise.w1
    b1 += factor * noise.b1
    w2 += factor * noise.w2
    b2 += factor * noise.b2
