"""torch.compile and CUDA graphs for the PyTorch benchmark implementations.

On a CPU, where the GPU benchmarks are only rehearsed, functions are traced but not compiled.
"""

from collections.abc import Callable
from typing import Any

import torch

# The first calls compile kernels and create library handles, which a capture does not allow.
WARM_UP_COUNT = 3


def compile_function(function: Callable[..., Any], device: str, tunes_kernels: bool) -> Any:
    """`tunes_kernels` also lets the compiler turn matrix-vector products into fused reductions."""
    if device == "cpu":
        return torch.compile(function, fullgraph=True, dynamic=False, backend="aot_eager")
    torch.set_float32_matmul_precision("high")  # TF32, which JAX and learnsim use by default.
    options = {"coordinate_descent_tuning": tunes_kernels}
    return torch.compile(function, fullgraph=True, dynamic=False, options=options)


def capture_graph(function: Callable[[], None], device: str) -> Callable[[], None]:
    """Returns a function that replays the kernels of `function`, which runs a few times first."""
    if device == "cpu":
        return function
    stream = torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        for _ in range(WARM_UP_COUNT):
            function()
    torch.cuda.current_stream().wait_stream(stream)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        function()
    replay: Callable[[], None] = graph.replay
    return replay
