"""Device configuration for the JAX benchmark implementations."""

import jax

from bench.timing import CORE_COUNT


def select_device(device: str) -> int:
    """Configures JAX to run on `device` ("cpu" or "cuda"), and returns the number of workers.

    On a CPU, each worker thread executes its own calls. That is as fast as one JAX device per core,
    which would compile everything once for each device.
    """
    jax.config.update("jax_platforms", device)
    jax.config.update("jax_cpu_enable_async_dispatch", False)
    return CORE_COUNT if device == "cpu" else 1
