"""The custom models in Numba, with one thread per core and no GIL.

The sampler is Numba's fastest, as bench/linear/numba_peer.py describes. Each kernel is compiled
with its sizes and parameters as constants, and allocates nothing in its step loop.

This is a "peer": an implementation in another library that learnsim is timed against.
"""

import functools
from typing import Any

import numpy as np

from bench.custom import numba_kernels, numba_lane_kernels
from bench.custom.job import CustomJob, load_parameters
from bench.timing import CORE_COUNT, Array, Setup

HOLDS_GIL = False


def get_tuning_choices(job: CustomJob) -> dict[str, list[Any]]:
    """`lanes` is the number of trials that a kernel advances together, in vectorized loops."""
    return {
        "workers": [CORE_COUNT],
        "batch": [1 if job.info.state_size > 1024 else 256 if job.info.state_size > 64 else 2048],
        "lanes": [256, 1] if job.model in ("sign_rule", "node") else [1],
    }


@functools.cache
def make_kernel(model: str, dtype: np.dtype[np.floating], lane_count: int) -> Any:
    parameters = load_parameters(model)
    if model not in ("sign_rule", "node"):
        return getattr(numba_kernels, f"make_{model}_kernel")(parameters, dtype.type)
    if lane_count == 1:
        return numba_kernels.make_perturbation_kernel(parameters, dtype.type, model == "sign_rule")
    return numba_lane_kernels.make_perturbation_kernel(
        parameters, dtype.type, model == "sign_rule", lane_count
    )


def simulate(job: CustomJob, setup: Setup, seed: int) -> Array:
    records = np.zeros((setup["batch"], job.record_count, 2), job.dtype)
    rng = np.random.Generator(np.random.SFC64(seed))
    make_kernel(job.model, job.dtype, setup["lanes"])(rng, records)
    return records
