"""The linear simulation in NumPy. job.py defines the symbols D (`d` here), x, z and e.

There is one process per core, and each simulates a batch of trials that fits in the core's cache.
"""

from typing import Any

import numpy as np

from bench.linear.job import LinearJob
from bench.timing import CORE_COUNT, Array, Setup

HOLDS_GIL = True


def get_tuning_choices(job: LinearJob) -> dict[str, list[Any]]:
    values_per_trial = 2 * (job.size + job.outputs + job.inputs)
    return {
        "workers": [CORE_COUNT],
        "trial_axis": ["last", "first"] if job.size <= 32 * 32 else ["first"],
        "batch": [job.compute_batch_size(kib << 10, values_per_trial) for kib in (2048, 512, 4096)],
    }


def simulate(job: LinearJob, setup: Setup, seed: int) -> Array:
    rng = np.random.Generator(np.random.SFC64(seed))
    trials_last = setup["trial_axis"] == "last"

    def draw_normal(*shape: int) -> Array:
        """Returns normal variates whose first axis is the trial, in either memory layout."""
        if trials_last:
            return np.moveaxis(rng.standard_normal((*shape, setup["batch"]), job.dtype), -1, 0)
        return rng.standard_normal((setup["batch"], *shape), job.dtype)

    def multiply_matvec(matrix: Array, x: Array) -> Array:
        return np.asarray(
            np.einsum("bmn,bn->bm", matrix, x) if trials_last else np.matvec(matrix, x)
        )

    def compute_signal(e: Array, z: Array, half_sigma: np.floating) -> Array:
        e += half_sigma * z
        return np.asarray(job.rate * np.einsum("bm,bm->b", z, e))

    d = draw_normal(job.outputs, job.inputs)
    d *= job.initial_stddev
    update = np.empty_like(d)
    squares = [np.einsum("bmn,bmn->b", d, d)]
    for segment in job.get_half_sigmas():
        for half_sigma in segment:
            x = draw_normal(job.inputs)
            e = multiply_matvec(d, x)
            if job.rule == "gradient":
                e *= job.rate
                d -= np.einsum("bm,bn->bmn", e, x, out=update)
            elif job.rule == "node":
                z = draw_normal(job.outputs)
                z *= compute_signal(e, z, half_sigma)[:, None]
                d -= np.einsum("bm,bn->bmn", z, x, out=update)
            else:
                z = draw_normal(job.outputs, job.inputs)
                z *= compute_signal(e, multiply_matvec(z, x), half_sigma)[:, None, None]
                d -= z
        squares.append(np.einsum("bmn,bmn->b", d, d))
    return np.asarray(np.transpose(squares) / 2)
