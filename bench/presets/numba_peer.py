"""The presets' models in Numba, in single precision, with one thread per core and no GIL.

This is a "peer": an implementation in another library that learnsim is timed against. Sizes are
compile-time constants. The committee's pass that updates the weights also computes the next fields.
"""

import math
from typing import Any

import numpy as np

from bench.linear.numba_peer import fill_normal
from bench.numba_setup import jit_compile
from bench.presets.job import (
    COMMITTEE_ETA,
    INITIAL_NORM,
    INPUT_COUNT,
    JOBS,
    PERIOD,
    REGRESSION_ETA,
    PresetJob,
)
from bench.timing import CORE_COUNT, Array, Setup

HOLDS_GIL = False

COMMITTEE_RECORD_EVERY = JOBS["committee-machine"].record_every
FAST, INPUTS, UNITS, TARGET_UNITS = 5, 20, 5, 100
PATTERNS_PER_DRAW = 10  # a uniform double has 53 random bits
real = np.float32


def get_tuning_choices(job: PresetJob) -> dict[str, list[Any]]:
    """The regression advances the trials of a batch together, in vectorized loops."""
    if job.preset == "committee-machine":
        return {"workers": [CORE_COUNT], "batch": [1]}
    return {"workers": [CORE_COUNT], "batch": [128, 32, 64, 256]}


@jit_compile
def compute_committee_error(w: Array) -> float:
    """The teacher's two weight vectors are the first two axes."""
    q00 = q01 = q11 = real(0)
    for j in range(INPUT_COUNT):
        q00 += w[0, j] * w[0, j]
        q01 += w[0, j] * w[1, j]
        q11 += w[1, j] * w[1, j]
    total = math.asin(q00 / (1 + q00)) + math.asin(q11 / (1 + q11)) + 2 * math.asin(0.5)
    total += 2 * math.asin(q01 / math.sqrt((1 + q00) * (1 + q11)))
    for i, q in enumerate((q00, q11)):
        for n in range(2):
            total -= 2 * math.asin(w[i, n] / math.sqrt(2 * (1 + q)))
    return total / math.pi


@jit_compile
def simulate_committee(rng: np.random.Generator, records: Array) -> None:
    w = np.empty((2, INPUT_COUNT), real)
    x, next_x = np.zeros(INPUT_COUNT, real), np.empty(INPUT_COUNT, real)
    rate, root_half = COMMITTEE_ETA / INPUT_COUNT * math.sqrt(2 / math.pi), math.sqrt(0.5)
    for trial in range(len(records)):
        fill_normal(rng, w, INITIAL_NORM / math.sqrt(INPUT_COUNT))
        delta0 = delta1 = real(0)
        for record in range(records.shape[1]):
            for _ in range(COMMITTEE_RECORD_EVERY + (record == 0)):
                fill_normal(rng, next_x, 1.0)
                field0 = field1 = real(0)
                for j in range(INPUT_COUNT):
                    w0, w1 = w[0, j] + delta0 * x[j], w[1, j] + delta1 * x[j]
                    w[0, j], w[1, j] = w0, w1
                    field0 += w0 * next_x[j]
                    field1 += w1 * next_x[j]
                x, next_x = next_x, x
                error = math.erf(root_half * x[0]) + math.erf(root_half * x[1])
                error -= math.erf(root_half * field0) + math.erf(root_half * field1)
                delta0 = real(rate * error * math.exp(-field0 * field0 / 2))
                delta1 = real(rate * error * math.exp(-field1 * field1 / 2))
            records[trial, record] = compute_committee_error(w)


@jit_compile
def tabulate_targets(target: Array, slow: Array, table: Array) -> None:
    """target[k, unit] has weights, a bias and an output weight. The last unit is the output."""
    fields = np.empty(1 << FAST, real)
    for k in range(len(table)):
        table[k] = target[k, TARGET_UNITS, 0]
        for unit in target[k, :TARGET_UNITS]:
            fields[0] = 1.5 * unit[INPUTS] - 0.7 * (INPUTS + 1) + INPUTS / 2
            for j in range(INPUTS):
                fields[0] += unit[j] * ((slow[j - FAST, k] if j >= FAST else 0) - 0.5)
            for j in range(FAST):
                for pattern in range(1 << j):
                    fields[pattern + (1 << j)] = fields[pattern] + unit[j]
            for pattern in range(1 << FAST):
                table[k, pattern] += unit[INPUTS + 1] * real(fields[pattern] > 0)


@jit_compile
def train_period(
    rng: np.random.Generator,
    width: tuple[int, ...],
    table: Array,
    w: Array,
    v: Array,
    offset: Array,
    gain: Array,
    loss: Array,
) -> None:
    """Trains len(width) trials, along the last axis. A tuple's length is a compile-time constant.

    As in the preset, the slow inputs and the bias act as one offset. v[UNITS] is the output's bias.
    """
    lanes, rate = len(width), real(2 * REGRESSION_ETA)
    x, h = np.empty((FAST, lanes), real), np.empty((UNITS, lanes), real)
    error, patterns = np.empty(lanes, real), np.empty((PATTERNS_PER_DRAW, lanes), np.int32)
    for t in range(PERIOD):
        row = t % PATTERNS_PER_DRAW
        if row == 0:
            for k in range(lanes):
                bits = np.int64(rng.random() * 2.0**53)
                for r in range(PATTERNS_PER_DRAW):
                    patterns[r, k] = bits >> (FAST * r) & 31
        for k in range(lanes):
            error[k] = v[UNITS, k] - table[k, np.uint32(patterns[row, k])]
        for j in range(FAST):
            for k in range(lanes):
                x[j, k] = real(np.int32(patterns[row, k] >> j & 1))
        for i in range(UNITS):
            for k in range(lanes):
                field = offset[i, k]
                for j in range(FAST):
                    field += w[i, j, k] * x[j, k]
                h[i, k] = max(field, real(0))
                error[k] += v[i, k] * h[i, k]
        for k in range(lanes):
            loss[k] += error[k] * error[k]
            error[k] *= rate
            v[UNITS, k] -= error[k]
        for i in range(UNITS):
            for k in range(lanes):
                output, weight = h[i, k], v[i, k]
                v[i, k] = weight - error[k] * output
                h[i, k] = error[k] * weight * real(output > 0)
                offset[i, k] -= gain[k] * h[i, k]
            for j in range(FAST):
                for k in range(lanes):
                    w[i, j, k] -= h[i, k] * x[j, k]


def simulate_regression(rng: np.random.Generator, records: Array) -> None:
    """Once a period, NumPy's overhead is negligible."""
    lanes = len(records)
    target = real(2) * rng.integers(0, 2, (lanes, TARGET_UNITS + 1, INPUTS + 2)).astype(real) - 1
    w = rng.uniform(-1, 1, (UNITS, INPUTS + 1, lanes)) * math.sqrt(6 / INPUTS)
    v = (rng.uniform(-1, 1, (UNITS + 1, lanes)) * math.sqrt(3 / UNITS)).astype(real)
    w[:, INPUTS] = v[UNITS] = 0
    fast_w, slow_w = w[:, :FAST].astype(real), w[:, FAST:]
    table, slow = np.empty((lanes, 1 << FAST), real), np.ones((INPUTS - FAST + 1, lanes), real)
    for record in records.T:
        slow[:-1] = rng.integers(0, 2, slow[:-1].shape)
        tabulate_targets(target, slow, table)
        start, gain, loss = (slow_w * slow).sum(1), slow.sum(0), np.zeros(lanes, real)
        offset = start.astype(real)
        train_period(rng, (0,) * lanes, table, fast_w, v, offset, gain, loss)
        slow_w += ((offset - start) / gain)[:, None] * slow
        record[:] = loss / PERIOD


def simulate(job: PresetJob, setup: Setup, seed: int) -> Array:
    records = np.zeros((setup["batch"], job.record_count), real)
    rng = np.random.Generator(np.random.SFC64(seed))
    if job.preset == "committee-machine":
        simulate_committee(rng, records)
    else:
        simulate_regression(rng, records)
    return records
