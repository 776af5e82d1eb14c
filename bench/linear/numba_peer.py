"""The linear simulation in Numba, with one thread per core.

job.py defines the symbols D (`d` here), x, z and e. A single pass over D applies a step's update
and computes the next step's product Dx.

With small matrices, most of the time is spent generating normal variates. Numba's fastest sampler
is the double-precision ziggurat of np.random.Generator, with the SFC64 bit generator. The
single-precision one takes nearly twice as long, and the built-in np.random functions, which prange
would require, take three times as long.
"""

from typing import Any

import numpy as np

from bench.linear.job import RULES, LinearJob
from bench.numba_setup import jit_compile
from bench.timing import CORE_COUNT, Array, Setup

HOLDS_GIL = False
NODE, WEIGHT = RULES.index("node"), RULES.index("weight")


@jit_compile
def fill_normal(rng: np.random.Generator, array: Array, stddev: float) -> None:
    flat = array.reshape(-1)
    for i in range(flat.size):
        flat[i] = stddev * rng.standard_normal()


@jit_compile
def simulate_trial(
    rule: int,
    rng: np.random.Generator,
    d: Array,
    rate: np.floating,
    half_sigmas: Array,
    errors: Array,
) -> None:
    """Simulates one trial, in loops that vectorize along the rows of d[outputs, inputs]."""
    m, n = d.shape
    z, e = np.empty(m, d.dtype), np.zeros(m, d.dtype)
    x, next_x = np.empty(n, d.dtype), np.empty(n, d.dtype)
    noise = np.empty((m if rule == WEIGHT else 0, n), d.dtype)
    zero = d.dtype.type(0)
    fill_normal(rng, x, 1.0)
    for i in range(m):
        for j in range(n):
            e[i] += d[i, j] * x[j]
    for record in range(len(half_sigmas)):
        for half_sigma in half_sigmas[record]:
            fill_normal(rng, next_x, 1.0)
            if rule == NODE:
                fill_normal(rng, z, 1.0)
            elif rule == WEIGHT:
                fill_normal(rng, noise, 1.0)
                for i in range(m):
                    total = zero
                    for j in range(n):
                        total += noise[i, j] * x[j]
                    z[i] = total
            change = zero
            if rule in (NODE, WEIGHT):
                for i in range(m):
                    change += z[i] * (e[i] + half_sigma * z[i])
            for i in range(m):
                total = zero
                if rule == WEIGHT:
                    factor = rate * change
                    for j in range(n):
                        entry = d[i, j] - factor * noise[i, j]
                        d[i, j] = entry
                        total += entry * next_x[j]
                else:
                    factor = rate * (change * z[i] if rule == NODE else e[i])
                    for j in range(n):
                        entry = d[i, j] - factor * x[j]
                        d[i, j] = entry
                        total += entry * next_x[j]
                e[i] = total
            x, next_x = next_x, x
        total = zero
        for i in range(m):
            for j in range(n):
                total += d[i, j] * d[i, j]
        errors[record] = total / 2


@jit_compile
def simulate_vectorized(
    rule: int,
    rng: np.random.Generator,
    d: Array,
    rate: np.floating,
    half_sigmas: Array,
    errors: Array,
) -> None:
    """Simulates a batch, in loops vectorized along the last axis of d[outputs, inputs, trials]."""
    m, n, lane_count = d.shape
    z, e = np.empty((m, lane_count), d.dtype), np.zeros((m, lane_count), d.dtype)
    x, next_x = np.empty((n, lane_count), d.dtype), np.empty((n, lane_count), d.dtype)
    noise = np.empty((m if rule == WEIGHT else 0, n, lane_count), d.dtype)
    change = np.empty(lane_count, d.dtype)
    fill_normal(rng, x, 1.0)
    for i in range(m):
        for j in range(n):
            for k in range(lane_count):
                e[i, k] += d[i, j, k] * x[j, k]
    for record in range(len(half_sigmas)):
        for half_sigma in half_sigmas[record]:
            fill_normal(rng, next_x, 1.0)
            if rule == NODE:
                fill_normal(rng, z, 1.0)
            elif rule == WEIGHT:
                fill_normal(rng, noise, 1.0)
                z[:] = 0
                for i in range(m):
                    for j in range(n):
                        for k in range(lane_count):
                            z[i, k] += noise[i, j, k] * x[j, k]
            if rule in (NODE, WEIGHT):
                change[:] = 0
                for i in range(m):
                    for k in range(lane_count):
                        change[k] += rate * z[i, k] * (e[i, k] + half_sigma * z[i, k])
            for i in range(m):
                for k in range(lane_count):
                    z[i, k] = z[i, k] * change[k] if rule == NODE else rate * e[i, k]
                    e[i, k] = 0
                for j in range(n):
                    if rule == WEIGHT:
                        for k in range(lane_count):
                            entry = d[i, j, k] - change[k] * noise[i, j, k]
                            d[i, j, k] = entry
                            e[i, k] += entry * next_x[j, k]
                    else:
                        for k in range(lane_count):
                            entry = d[i, j, k] - z[i, k] * x[j, k]
                            d[i, j, k] = entry
                            e[i, k] += entry * next_x[j, k]
            x, next_x = next_x, x
        errors[record] = 0
        for i in range(m):
            for j in range(n):
                for k in range(lane_count):
                    errors[record, k] += d[i, j, k] * d[i, j, k]
        errors[record] /= 2


@jit_compile
def simulate_sequentially(
    rule: int,
    rng: np.random.Generator,
    d: Array,
    rate: np.floating,
    half_sigmas: Array,
    errors: Array,
) -> None:
    """Simulates the batch d[trials, outputs, inputs], one trial at a time.

    This loop is compiled because a call from Python costs as much as many steps.
    """
    for trial in range(len(d)):
        simulate_trial(rule, rng, d[trial], rate, half_sigmas, errors[:, trial])


def get_tuning_choices(job: LinearJob) -> dict[str, list[Any]]:
    values_per_trial = job.size + job.perturbation_count + job.outputs + 2 * job.inputs
    return {
        "workers": [CORE_COUNT],
        "trial_axis": ["last", "first"] if job.size <= 32 * 32 else ["first"],
        "batch": [
            min(job.compute_batch_size(kib << 10, values_per_trial), 1024) for kib in (2048, 256)
        ],
    }


def simulate(job: LinearJob, setup: Setup, seed: int) -> Array:
    rng = np.random.Generator(np.random.SFC64(seed))
    m, n, batch = job.outputs, job.inputs, setup["batch"]
    kernel, axes, shape = (
        (simulate_sequentially, "bmn", (batch, m, n))
        if setup["trial_axis"] == "first"
        else (simulate_vectorized, "mnb", (m, n, batch))
    )
    d = np.empty(shape, job.dtype)
    fill_normal(rng, d, job.initial_stddev)
    half_sigmas = job.get_half_sigmas()
    errors = np.empty((len(half_sigmas) + 1, batch), job.dtype)
    errors[0] = np.einsum(f"{axes},{axes}->b", d, d) / 2
    kernel(RULES.index(job.rule), rng, d, job.dtype.type(job.rate), half_sigmas, errors[1:])
    return errors.T
