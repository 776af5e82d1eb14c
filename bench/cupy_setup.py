"""Compiles and launches the hand-written CUDA kernels of the CuPy benchmark implementations."""

from pathlib import Path
from typing import Any

import cupy
import numpy as np

from bench.timing import Setup

THREADS_PER_BLOCK = 128


def compile_kernel(path: Path, constants: str, precision: str, trial_thread_count: int) -> Any:
    """Returns the kernel `simulate` of the file at `path`. `constants` is C++ source."""
    parts = [
        f"using Real = {'float' if precision == 'single' else 'double'};",
        f"constexpr int kTrialThreads = {trial_thread_count};",
        constants,
        Path(__file__).with_name("cupy_prelude.cuh").read_text(encoding="utf-8"),
        path.read_text(encoding="utf-8"),
    ]
    return cupy.RawKernel("\n".join(parts), "simulate", ("-std=c++17", "--use_fast_math"))


def launch_kernel(
    kernel: Any, setup: Setup, shape: tuple[int, ...], dtype: Any, seed: int, *arguments: Any
) -> Any:
    """Returns the records on the GPU, as [trial, *shape]. The kernel writes the trial axis last."""
    batch = setup["batch"]
    records = cupy.empty((*shape, batch), dtype)
    kernel(
        (batch * setup["trial_threads"] // THREADS_PER_BLOCK,),
        (THREADS_PER_BLOCK,),
        (records, np.int32(batch), np.int32(shape[0]), np.uint32(seed), *arguments),
    )
    cupy.cuda.get_current_stream().synchronize()
    return cupy.moveaxis(records, -1, 0)
