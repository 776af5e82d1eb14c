"""`sign_rule` as a hand-written CUDA kernel, sign_rule.cu, which CuPy compiles and launches.

This is a "peer": an implementation in another library that learnsim is timed against.
"""

import functools
from pathlib import Path
from typing import Any

from bench.cupy_setup import compile_kernel, launch_kernel
from bench.custom.job import RECORD_EVERY, CustomJob, load_parameters
from bench.timing import Setup

HOLDS_GIL = False


def get_tuning_choices(job: CustomJob) -> dict[str, list[Any]]:
    """In double precision, one thread's registers cannot hold a trial."""
    return {
        "workers": [1],
        "batch": [1 << 20],
        "trial_threads": [1, 2, 4] if job.precision == "single" else [2, 4, 8],
    }


@functools.cache
def make_kernel(precision: str, trial_thread_count: int) -> Any:
    p = load_parameters("sign_rule")
    constants = f"""\
constexpr int kOutputs = {p.outputs}, kInputs = {p.inputs};
constexpr Real kEta = {p.eta}, kSigma = {p.sigma}, kTau = {p.tau};
constexpr int kRecordEvery = {RECORD_EVERY};
"""
    path = Path(__file__).with_name("sign_rule.cu")
    return compile_kernel(path, constants, precision, trial_thread_count)


def simulate(job: CustomJob, setup: Setup, seed: int) -> Any:
    kernel = make_kernel(job.precision, setup["trial_threads"])
    return launch_kernel(kernel, setup, (job.record_count, 2), job.dtype, seed)
