"""The linear simulation as a hand-written CUDA kernel, kernel.cu, which CuPy launches."""

import functools
import math
from pathlib import Path
from typing import Any

import cupy

from bench.cupy_setup import compile_kernel, launch_kernel
from bench.linear.job import RECORD_EVERY, RULES, LinearJob
from bench.timing import BenchmarkError, Setup

HOLDS_GIL = False
MAX_REGISTER_COUNT = 220  # Of a thread's 255, those that may hold D, Z and x.


def get_tuning_choices(job: LinearJob) -> dict[str, list[Any]]:
    def count_registers(thread_count: int) -> int:
        row_count = math.ceil(job.outputs / thread_count) * (2 if job.rule == "weight" else 1)
        return (row_count + 1) * job.inputs * job.dtype.itemsize // 4

    thread_counts = [
        count
        for count in (1, 2, 4, 8, 16, 32)
        if count_registers(count) <= MAX_REGISTER_COUNT and count < 2 * job.outputs
    ]
    if not thread_counts:
        raise BenchmarkError(f"{job.outputs}x{job.inputs} does not fit in the registers of a warp")
    return {
        "workers": [1],
        "batch": [(1 << 20) // thread_counts[0]],
        "trial_threads": thread_counts[:3],
    }


@functools.cache
def make_kernel(rule: str, outputs: int, inputs: int, precision: str, thread_count: int) -> Any:
    flags = ", ".join(f"kIs{name.title()} = {str(name == rule).lower()}" for name in RULES)
    constants = f"""\
constexpr int kOutputs = {outputs}, kInputs = {inputs}, kRecordEvery = {RECORD_EVERY};
constexpr bool {flags};
"""
    return compile_kernel(Path(__file__).with_name("kernel.cu"), constants, precision, thread_count)


def simulate(job: LinearJob, setup: Setup, seed: int) -> Any:
    kernel = make_kernel(job.rule, job.outputs, job.inputs, job.precision, setup["trial_threads"])
    half_sigmas = cupy.asarray(job.get_half_sigmas())
    rate = job.dtype.type(job.rate)
    return launch_kernel(kernel, setup, (len(half_sigmas) + 1,), job.dtype, seed, half_sigmas, rate)
