"""The online training methods in Numba, with one thread per core and one network per thread.

Every method accesses only the first layer's rows for nonzero pixels. Weight decay, momentum and
normalization would change the other rows too, so each uses a representation that avoids this.

This is a "peer": an implementation in another library that learnsim is timed against.
"""

import math
from typing import Any

import numpy as np

from bench.network.data import CLASS_COUNT, PIXEL_COUNT, load_split
from bench.network.numba_peer import (
    ONE,
    ZERO,
    Network,
    SparseImages,
    compute_first_layer,
    compute_output_deltas,
    load_sparse_images,
)
from bench.network.online.job import WIDTH, OnlineJob
from bench.network.online.layers import (
    add_to_pixel_rows,
    apply_sigmoid,
    compute_hidden_layers,
    compute_loss,
)
from bench.network.online.rule_peers import train_by_feedback, train_by_weight_perturbation
from bench.numba_setup import jit_compile
from bench.timing import CORE_COUNT, Array, Setup

HOLDS_GIL = False
MIN_MOMENTUM_SCALE = 1e-20


@jit_compile
def backpropagate_output_layer(
    network: Network, hidden: Array, deltas: Array, rate: Any, decay: Any, hidden_deltas: Array
) -> None:
    """Also updates the output layer, whose parameters are first multiplied by `decay`."""
    w2, b2 = network.w2, network.b2
    hidden_deltas[:] = 0
    for c in range(CLASS_COUNT):
        delta, change = deltas[c], rate * deltas[c]
        b2[c] = decay * b2[c] - change
        for j in range(len(hidden)):
            hidden_deltas[j] += delta * w2[c, j]
            w2[c, j] = decay * w2[c, j] - change * hidden[j]
    for j in range(len(hidden)):
        hidden_deltas[j] *= hidden[j] * (ONE - hidden[j])


@jit_compile
def train_with_decay(
    network: Network, images: SparseImages, labels: Array, examples: Array, rate: Any, decay: Any
) -> None:
    """The first layer's weights and biases are `scale` times the stored values."""
    w1, b1, _, b2 = network
    hidden, hidden_deltas, deltas = np.empty_like(b1), np.empty_like(b1), np.empty_like(b2)
    scale = ONE
    for example in examples:
        compute_first_layer(w1, b1, images, example, hidden)
        for j in range(len(b1)):
            hidden[j] *= scale
        apply_sigmoid(hidden)
        compute_output_deltas(network, hidden, labels[example], deltas)
        backpropagate_output_layer(network, hidden, deltas, rate, decay, hidden_deltas)
        scale *= decay
        factor = -rate / scale
        for j in range(len(b1)):
            b1[j] += factor * hidden_deltas[j]
        add_to_pixel_rows(w1, images, example, factor, hidden_deltas)
    w1 *= scale
    b1 *= scale


@jit_compile
def train_normalized(
    network: Network,
    images: SparseImages,
    labels: Array,
    examples: Array,
    rate: Any,
    scale: Any,
    offset: Any,
) -> None:
    """An input is scale * intensity + offset. Pixel i has the weights w1[i] + shared_row."""
    w1, b1, _, b2 = network
    hidden, hidden_deltas, deltas = np.empty_like(b1), np.empty_like(b1), np.empty_like(b2)
    shared_row, zeros, column_sums = np.zeros_like(b1), np.zeros_like(b1), w1.sum(axis=0)
    for example in examples:
        intensity_sum = ZERO
        for k in range(images.starts[example], images.starts[example + 1]):
            intensity_sum += images.intensities[k]
        compute_first_layer(w1, zeros, images, example, hidden)
        for j in range(len(b1)):
            sparse_sum = hidden[j] + intensity_sum * shared_row[j]
            hidden[j] = scale * sparse_sum + offset * column_sums[j] + b1[j]
        apply_sigmoid(hidden)
        compute_output_deltas(network, hidden, labels[example], deltas)
        backpropagate_output_layer(network, hidden, deltas, rate, ONE, hidden_deltas)
        input_sum = scale * intensity_sum + np.float32(PIXEL_COUNT) * offset
        for j in range(len(b1)):
            change = rate * hidden_deltas[j]
            b1[j] -= change
            shared_row[j] -= offset * change
            column_sums[j] -= input_sum * change
        add_to_pixel_rows(w1, images, example, -rate * scale, hidden_deltas)
    w1 += shared_row


@jit_compile
def train_with_momentum(
    network: Network, images: SparseImages, labels: Array, examples: Array, rate: Any, momentum: Any
) -> None:
    """The first layer's momenta are scale * m1, and its weights are w1 + lag * scale * m1.

    The stored w1 is then the limit of the weights if no further gradient came, and so it follows
    vanilla SGD with the learning rate rate / (1 - momentum).
    """
    w1, b1, w2, b2 = network
    m1, mb1, m2, mb2 = np.zeros_like(w1), np.zeros_like(b1), np.zeros_like(w2), np.zeros_like(b2)
    hidden, hidden_deltas, deltas = np.empty_like(b1), np.empty_like(b1), np.empty_like(b2)
    momentum_sums, zeros = np.empty_like(b1), np.zeros_like(b1)
    lag, scale = rate * momentum / (ONE - momentum), ONE
    for example in examples:
        compute_first_layer(w1, b1, images, example, hidden)
        compute_first_layer(m1, zeros, images, example, momentum_sums)
        for j in range(len(b1)):
            hidden[j] += lag * scale * momentum_sums[j]
        apply_sigmoid(hidden)
        compute_output_deltas(network, hidden, labels[example], deltas)
        hidden_deltas[:] = 0
        for c in range(CLASS_COUNT):
            delta = deltas[c]
            mb2[c] = momentum * mb2[c] + delta
            b2[c] -= rate * mb2[c]
            for j in range(len(b1)):
                hidden_deltas[j] += delta * w2[c, j]
                m2[c, j] = momentum * m2[c, j] + delta * hidden[j]
                w2[c, j] -= rate * m2[c, j]
        for j in range(len(b1)):
            hidden_deltas[j] *= hidden[j] * (ONE - hidden[j])
            mb1[j] = momentum * mb1[j] + hidden_deltas[j]
            b1[j] -= rate * mb1[j]
        scale *= momentum
        if scale < MIN_MOMENTUM_SCALE:
            flat = m1.reshape(-1)
            for j in range(len(flat)):  # Flushing to zero avoids denormals.
                flat[j] = scale * flat[j] if abs(flat[j]) > ONE else ZERO
            scale = ONE
        add_to_pixel_rows(w1, images, example, -rate - lag, hidden_deltas)
        add_to_pixel_rows(m1, images, example, ONE / scale, hidden_deltas)
    w1 += lag * scale * m1


@jit_compile
def train_by_node_perturbation(
    network: Network,
    images: SparseImages,
    labels: Array,
    examples: Array,
    rate: Any,
    sigma: Any,
    rng: np.random.Generator,
) -> None:
    w1, b1, w2, b2 = network
    hidden, perturbed, hidden_noise = np.empty_like(b1), np.empty_like(b1), np.empty_like(b1)
    logits, output_noise = np.empty_like(b2), np.empty_like(b2)
    for example in examples:
        compute_first_layer(w1, b1, images, example, hidden)
        for j in range(len(b1)):
            hidden_noise[j] = rng.standard_normal()
            perturbed[j] = hidden[j] + sigma * hidden_noise[j]
        apply_sigmoid(hidden)
        apply_sigmoid(perturbed)
        logits[:] = 0
        loss = compute_loss(network, hidden, labels[example], logits)
        for c in range(CLASS_COUNT):
            output_noise[c] = rng.standard_normal()
            logits[c] = sigma * output_noise[c]
        factor = -rate * (compute_loss(network, perturbed, labels[example], logits) - loss) / sigma
        for c in range(CLASS_COUNT):
            change = factor * output_noise[c]
            b2[c] += change
            for j in range(len(b1)):
                w2[c, j] += change * hidden[j]
        for j in range(len(b1)):
            b1[j] += factor * hidden_noise[j]
        add_to_pixel_rows(w1, images, example, factor, hidden_noise)


@jit_compile
def train_deep(
    network: Network,
    middle: Array,
    images: SparseImages,
    labels: Array,
    examples: Array,
    rate: Any,
) -> None:
    w1, b1, _, b2 = network
    width = len(b1)
    hidden = np.empty((len(middle) + 1, width), np.float32)
    hidden_deltas, input_deltas, deltas = np.empty_like(b1), np.empty_like(b1), np.empty_like(b2)
    for example in examples:
        compute_hidden_layers(network, middle, images, example, hidden)
        compute_output_deltas(network, hidden[-1], labels[example], deltas)
        backpropagate_output_layer(network, hidden[-1], deltas, rate, ONE, hidden_deltas)
        for layer in range(len(middle) - 1, -1, -1):
            w, x = middle[layer], hidden[layer]
            for i in range(width):
                row, total, factor = w[i], ZERO, rate * x[i]
                for j in range(width):
                    total += row[j] * hidden_deltas[j]
                    row[j] -= factor * hidden_deltas[j]
                input_deltas[i] = total
            for j in range(width):
                w[width, j] -= rate * hidden_deltas[j]
                hidden_deltas[j] = input_deltas[j] * x[j] * (ONE - x[j])
        for j in range(width):
            b1[j] -= rate * hidden_deltas[j]
        add_to_pixel_rows(w1, images, example, -rate, hidden_deltas)


def compute_test_loss(job: OnlineJob, network: Network, middle: Array) -> float:
    test = load_split(job.data, "t10k")
    inputs = (test.images - job.method.pixel_mean) / job.method.pixel_sd
    hidden = 1 / (1 + np.exp(-(inputs @ network.w1 + network.b1)))
    for layer in middle:
        hidden = 1 / (1 + np.exp(-(hidden @ layer[:-1] + layer[-1])))
    logits = hidden @ network.w2.T + network.b2
    target_logits = logits[np.arange(len(logits)), test.labels]
    return float(np.mean(np.logaddexp.reduce(logits, axis=1) - target_logits))


def get_tuning_choices(job: OnlineJob) -> dict[str, list[Any]]:
    load_sparse_images(job.data, "train")  # Cache before the threads start.
    return {"workers": [CORE_COUNT], "batch": [1]}


def train(
    job: OnlineJob, network: Network, middle: Array, examples: Array, rng: np.random.Generator
) -> None:
    method, to_float = job.method, np.float32
    images, labels = load_sparse_images(job.data, "train"), load_split(job.data, "train").labels
    arguments = (images, labels, examples, to_float(method.rate))
    if method.rule == "weight":
        train_by_weight_perturbation(network, *arguments, to_float(method.sigma), rng)
    elif method.rule.endswith("feedback-alignment"):
        train_by_feedback(network, middle, *arguments, method.rule.startswith("direct"), rng)
    elif method.hidden_layer_count > 1:
        train_deep(network, middle, *arguments)
    elif method.pixel_mean != 0:
        scale = to_float(1 / method.pixel_sd)
        train_normalized(network, *arguments, scale, to_float(-method.pixel_mean) * scale)
    elif method.momentum > 0:
        train_with_momentum(network, *arguments, to_float(method.momentum))
    elif method.rule == "node":
        train_by_node_perturbation(network, *arguments, to_float(method.sigma), rng)
    else:
        train_with_decay(network, *arguments, to_float(1 - method.rate * method.weight_decay))


def simulate(job: OnlineJob, setup: Setup, seed: int) -> Array:
    rng = np.random.Generator(np.random.SFC64(seed))

    def make_weights(shape: tuple[int, ...], fan_in: int) -> Array:
        return (2 * rng.random(shape, np.float32) - 1) / math.sqrt(fan_in)

    network = Network(
        make_weights((PIXEL_COUNT, WIDTH), PIXEL_COUNT),
        np.zeros(WIDTH, np.float32),
        make_weights((CLASS_COUNT, WIDTH), WIDTH),
        np.zeros(CLASS_COUNT, np.float32),
    )
    middle = make_weights((job.method.hidden_layer_count - 1, WIDTH + 1, WIDTH), WIDTH)
    middle[:, WIDTH] = 0
    example_count = len(load_split(job.data, "train").labels)
    train(job, network, middle, rng.integers(example_count, size=job.work_per_trial), rng)
    return np.array([compute_test_loss(job, network, middle) if job.evaluates else np.nan])
