"""The network simulation in Numba, with one thread per core and one network per thread.

job.py describes the simulation and its gates (dropout rules), including "rs" (RS-Dropout).

The first layer's weights have one row per pixel, so that a step accesses only the rows of nonzero
pixels. Evaluation computes that layer with the same loops or BLAS, and the rest with NumPy, whose
exponential is vectorized.
"""

import math
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from bench.network.data import CLASS_COUNT, PIXEL_COUNT, load_split
from bench.network.job import GATES, KEEP_PROBABILITY, LEARNING_RATE, RS_ALPHA, NetworkJob
from bench.numba_setup import jit_compile
from bench.timing import CORE_COUNT, Array, Setup

HOLDS_GIL = False
BERNOULLI, RS = GATES.index("bernoulli"), GATES.index("rs")
EVALUATION_CHUNK = 1000
ZERO, ONE = np.float32(0), np.float32(1)


class SparseImages(NamedTuple):
    """Compressed sparse rows: image i's nonzero pixels are at indices starts[i]:starts[i + 1]."""

    starts: Array
    pixels: Array
    intensities: Array


class Network(NamedTuple):
    w1: Array  # Indexed by pixel and hidden unit.
    b1: Array
    w2: Array  # Indexed by class and hidden unit.
    b2: Array


class Ranking(NamedTuple):
    """RS-Dropout's state: each hidden unit's value, and its count of the steps that kept it."""

    values: Array
    counts: Array


@cache
def load_sparse_images(directory: Path, split: str) -> SparseImages:
    images = load_split(directory, split).images
    is_nonzero = images != 0
    starts = np.concatenate([[0], np.cumsum(is_nonzero.sum(axis=1))]).astype(np.uint32)
    pixels = np.broadcast_to(np.arange(PIXEL_COUNT, dtype=np.uint16), images.shape)[is_nonzero]
    return SparseImages(starts, pixels, images[is_nonzero])


@jit_compile
def compute_first_layer(w1: Array, b1: Array, images: SparseImages, image: int, out: Array) -> None:
    """Adds four rows at a time, which saves most of the loads and stores of `out`."""
    pixels, x = images.pixels, images.intensities
    start, end = images.starts[image], images.starts[image + 1]
    tail_start = end - (end - start) % 4
    for j in range(len(out)):
        out[j] = b1[j]
    for k in range(start, tail_start, 4):
        p0, p1, p2, p3 = pixels[k], pixels[k + 1], pixels[k + 2], pixels[k + 3]
        x0, x1, x2, x3 = x[k], x[k + 1], x[k + 2], x[k + 3]
        for j in range(len(out)):
            out[j] += x0 * w1[p0, j] + x1 * w1[p1, j] + x2 * w1[p2, j] + x3 * w1[p3, j]
    for k in range(tail_start, end):
        p0, x0 = pixels[k], x[k]
        for j in range(len(out)):
            out[j] += x0 * w1[p0, j]


@jit_compile
def compute_first_layer_batch(
    network: Network, images: SparseImages, first: int, out: Array
) -> None:
    for i in range(len(out)):
        compute_first_layer(network.w1, network.b1, images, first + i, out[i])


@jit_compile
def select_by_rank(keys: Array, rank: int) -> Any:
    """Returns sorted(keys)[rank]. A vectorized count is faster than np.partition or sorting."""
    low, high = np.finfo(np.float32).min, np.finfo(np.float32).max
    for key in keys:
        if low < key < high:
            smaller_count = 0
            for j in range(len(keys)):
                smaller_count += keys[j] < key
            if smaller_count <= rank:
                low = key
            else:
                high = key
    return low


@jit_compile
def compute_rs_mask(ranking: Ranking, kept_unit_count: int, scores: Array, kept: Array) -> None:
    values, counts = ranking
    width = len(values)
    reference = select_by_rank(values, width - kept_unit_count)
    for j in range(width):
        scores[j] = counts[j] * (values[j] - reference)
    threshold = select_by_rank(scores, kept_unit_count - 1)
    remaining_count = kept_unit_count
    for j in range(width):
        kept[j] = scores[j] < threshold
        remaining_count -= kept[j]
    for j in range(width):
        if scores[j] == threshold and remaining_count > 0:
            kept[j] = True
            remaining_count -= 1
        counts[j] += kept[j]


@jit_compile
def compute_output_deltas(network: Network, hidden: Array, label: int, deltas: Array) -> None:
    for c in range(CLASS_COUNT):
        total = network.b2[c]
        for j in range(len(hidden)):
            total += network.w2[c, j] * hidden[j]
        deltas[c] = total
    max_logit = deltas.max()
    for c in range(CLASS_COUNT):
        deltas[c] = math.exp(deltas[c] - max_logit)
    deltas /= deltas.sum()
    deltas[label] -= ONE


@jit_compile
def update_values(values: Array, hidden: Array, deltas: Array) -> None:
    total, squares = ZERO, ZERO
    for delta in deltas:
        total += abs(delta)
        squares += delta * delta
    norm_ratio = total / math.sqrt(squares) if squares > 0 else ZERO
    for j in range(len(values)):
        values[j] += np.float32(RS_ALPHA) * (norm_ratio * hidden[j] - values[j])


@jit_compile
def train(
    network: Network,
    ranking: Ranking,
    gate: int,
    kept_unit_count: int,
    images: SparseImages,
    labels: Array,
    examples: Array,
    rng: np.random.Generator,
) -> None:
    w1, b1, w2, b2 = network
    width, rate = len(b1), np.float32(LEARNING_RATE)
    hidden, hidden_deltas, scores = np.empty_like(b1), np.empty_like(b1), np.empty_like(b1)
    deltas = np.empty_like(b2)
    kept = np.ones(width, np.bool_)
    for example in examples:
        if gate == BERNOULLI:
            for j in range(width):
                kept[j] = rng.random() < KEEP_PROBABILITY
        elif gate == RS:
            compute_rs_mask(ranking, kept_unit_count, scores, kept)

        compute_first_layer(w1, b1, images, example, hidden)
        for j in range(width):
            hidden[j] = np.float32(kept[j]) / (ONE + math.exp(-hidden[j]))
        compute_output_deltas(network, hidden, labels[example], deltas)
        if gate == RS:
            update_values(ranking.values, hidden, deltas)

        hidden_deltas[:] = 0
        for c in range(CLASS_COUNT):
            change = rate * deltas[c]
            b2[c] -= change
            for j in range(width):
                hidden_deltas[j] += change * w2[c, j]
                w2[c, j] -= change * hidden[j]
        for j in range(width):
            hidden_deltas[j] *= hidden[j] * (ONE - hidden[j])
            b1[j] -= hidden_deltas[j]
        for k in range(images.starts[example], images.starts[example + 1]):
            pixel, x = images.pixels[k], images.intensities[k]
            for j in range(width):
                w1[pixel, j] -= x * hidden_deltas[j]


def evaluate(job: NetworkJob, network: Network, sparse: bool) -> Array:
    test = load_split(job.data, "t10k")
    logits = np.empty((CLASS_COUNT, len(test.labels)), np.float32)
    for first in range(0, len(test.labels), EVALUATION_CHUNK):
        images = test.images[first : first + EVALUATION_CHUNK]
        if sparse:
            hidden = np.empty((len(images), job.width), np.float32)
            compute_first_layer_batch(network, load_sparse_images(job.data, "t10k"), first, hidden)
        else:
            hidden = images @ network.w1
            hidden += network.b1
        np.exp(np.negative(hidden, out=hidden), out=hidden)
        hidden += 1
        np.divide(job.evaluation_scale, hidden, out=hidden)
        logits[:, first : first + len(images)] = (hidden @ network.w2.T + network.b2).T
    logits -= logits.max(axis=0)
    target_logits = logits[test.labels, np.arange(len(test.labels))]
    accuracies = np.bincount(test.labels, target_logits == 0) / np.bincount(test.labels)
    return np.append(accuracies, np.mean(np.log(np.exp(logits).sum(axis=0)) - target_logits))


def get_tuning_choices(job: NetworkJob) -> dict[str, list[Any]]:
    for split in ("train", "t10k"):
        load_sparse_images(job.data, split)  # Cache before the threads start.
    # A "protocol" job trains and also evaluates the test set repeatedly.
    evaluations = ["sparse", "blas"] if job.kind == "protocol" else ["blas"]
    return {"workers": [CORE_COUNT], "batch": [1], "evaluation": evaluations}


def simulate(job: NetworkJob, setup: Setup, seed: int) -> Array:
    rng = np.random.Generator(np.random.SFC64(seed))

    def make_weights(shape: tuple[int, int], fan_in: int) -> Array:
        return (2 * rng.random(shape, np.float32) - 1) / math.sqrt(fan_in)

    def make_zeros(size: int) -> Array:
        return np.zeros(size, np.float32)

    width = job.width
    w1, w2 = (
        make_weights((PIXEL_COUNT, width), PIXEL_COUNT),
        make_weights((CLASS_COUNT, width), width),
    )
    network = Network(w1, make_zeros(width), w2, make_zeros(CLASS_COUNT))
    ranking = Ranking(rng.random(width, np.float32), make_zeros(width))
    images, labels = load_sparse_images(job.data, "train"), load_split(job.data, "train").labels
    gate, phase_indices = GATES.index(job.gate), job.get_phase_examples()
    records = []
    for phase, steps, is_recorded in job.get_segments():
        examples = rng.choice(phase_indices[phase], steps)
        train(network, ranking, gate, job.kept_unit_count, images, labels, examples, rng)
        if is_recorded:
            records.append(evaluate(job, network, setup["evaluation"] == "sparse"))
    return np.reshape(records, (1, -1, CLASS_COUNT + 1))
