"""The parts of a training step that the Numba peers of several methods share.

`middle` holds the hidden layers after the first, indexed by layer, input and unit. A layer's last
input is its bias.
"""

import math
from typing import Any

from bench.network.data import CLASS_COUNT
from bench.network.numba_peer import ONE, ZERO, Network, SparseImages, compute_first_layer
from bench.numba_setup import jit_compile
from bench.timing import Array


@jit_compile
def apply_sigmoid(values: Array) -> None:
    for j in range(len(values)):
        values[j] = ONE / (ONE + math.exp(-values[j]))


@jit_compile
def add_to_pixel_rows(
    weights: Array, images: SparseImages, image: int, factor: Any, deltas: Array
) -> None:
    for k in range(images.starts[image], images.starts[image + 1]):
        pixel, x = images.pixels[k], factor * images.intensities[k]
        for j in range(len(deltas)):
            weights[pixel, j] += x * deltas[j]


@jit_compile
def compute_loss(network: Network, hidden: Array, label: int, logits: Array) -> Any:
    """On entry, `logits` holds the outputs' perturbations."""
    for c in range(CLASS_COUNT):
        total = network.b2[c]
        for j in range(len(hidden)):
            total += network.w2[c, j] * hidden[j]
        logits[c] += total
    max_logit, exponential_sum = logits.max(), ZERO
    for logit in logits:
        exponential_sum += math.exp(logit - max_logit)
    return math.log(exponential_sum) + max_logit - logits[label]


@jit_compile
def compute_hidden_layers(
    network: Network, middle: Array, images: SparseImages, example: int, hidden: Array
) -> None:
    """Takes four rows at a time, so the width must be a multiple of 4."""
    width = len(network.b1)
    compute_first_layer(network.w1, network.b1, images, example, hidden[0])
    apply_sigmoid(hidden[0])
    for layer in range(len(middle)):
        w, x, out = middle[layer], hidden[layer], hidden[layer + 1]
        for j in range(width):
            out[j] = w[width, j]
        for i in range(0, width, 4):
            w_0, w_1, w_2, w_3 = w[i], w[i + 1], w[i + 2], w[i + 3]
            x0, x1, x2, x3 = x[i], x[i + 1], x[i + 2], x[i + 3]
            for j in range(width):
                out[j] += x0 * w_0[j] + x1 * w_1[j] + x2 * w_2[j] + x3 * w_3[j]
        apply_sigmoid(out)
