"""The linear simulation in JAX, with jit and scan over a batch of trials.

job.py defines the symbols D (`d` here), x, z and e. One call generates the normal variates of all
the steps between two records, which on a CPU is up to three times as fast as one call per step.
"""

import math
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp

from bench.jax_setup import select_device
from bench.linear.job import RECORD_EVERY, LinearJob
from bench.timing import Setup

HOLDS_GIL = False


def get_tuning_choices(job: LinearJob) -> dict[str, list[Any]]:
    jax.config.update("jax_enable_x64", job.precision == "double")
    on_cpu = job.device == "cpu"
    values_per_trial = job.size + RECORD_EVERY * (job.perturbation_count + job.inputs)
    mebibytes = (1, 4) if on_cpu else (2048, 256)
    return {
        "workers": [select_device(job.device)],
        "trial_axis": ["last", "first"] if job.size <= 32 * 32 else ["first"],
        "batch": [job.compute_batch_size(size << 20, values_per_trial) for size in mebibytes],
        # On a CPU, JAX's "rbg" generator takes up to four times as long as "threefry2x32".
        "generator": ["threefry2x32"] if on_cpu else ["threefry2x32", "rbg"],
    }


def draw_normal(key: Any, shape: tuple[int, ...], dtype: Any) -> Any:
    """Generates a flat array and reshapes it, because XLA compiles and runs that faster."""
    flat = jax.random.normal(key, math.prod(shape), dtype)
    return jax.lax.optimization_barrier(flat).reshape(shape)


def multiply_matvec(matrix: Any, x: Any) -> Any:
    """XLA fuses small sums with adjacent operations, but its dot is faster for large matrices."""
    if matrix.size <= 32 * 32:
        return (matrix * x).sum(axis=1)
    return jnp.dot(matrix, x, precision="highest")


def run_step(rule: str, d: Any, rate: Any, draws: Any, half_sigma: Any) -> Any:
    """One step of one trial."""
    x, noise = jnp.split(draws, [d.shape[1]])
    e = multiply_matvec(d, x)
    if rule == "gradient":
        return d - jnp.outer(rate * e, x)
    z = noise if rule == "node" else multiply_matvec(noise.reshape(d.shape), x)
    signal = rate * jnp.sum(z * (e + half_sigma * z))
    return d - (jnp.outer(signal * z, x) if rule == "node" else signal * noise.reshape(d.shape))


def compute_errors(d: Any, axis: int) -> Any:
    return jax.vmap(lambda d: jnp.sum(d * d) / 2, axis)(d)


@partial(jax.jit, static_argnums=(0, 1, 2))
def initialize(shape: tuple[int, ...], dtype: Any, axis: int, key: Any, stddev: Any) -> Any:
    d = stddev * draw_normal(key, shape, dtype)
    return d, compute_errors(d, axis)


@partial(jax.jit, static_argnums=(0, 1), donate_argnums=2)
def run_segment(job: LinearJob, axis: int, d: Any, key: Any, record: Any, half_sigmas: Any) -> Any:
    """Runs the steps up to record number `record`. `axis` (0 or -1) is the trial axis of `d`."""
    count = job.inputs + job.perturbation_count
    shape = (len(d), count) if axis == 0 else (count, d.shape[2])
    draws = draw_normal(jax.random.fold_in(key, record), (RECORD_EVERY, *shape), d.dtype)
    batch_step = jax.vmap(partial(run_step, job.rule), (axis, None, axis, None), axis)
    d, _ = jax.lax.scan(
        lambda d, step_inputs: (batch_step(d, job.rate, *step_inputs), None),
        d,
        (draws, half_sigmas),
    )
    return d, compute_errors(d, axis)


def simulate(job: LinearJob, setup: Setup, seed: int) -> Any:
    key = jax.random.key(seed, impl=setup["generator"])
    m, n, batch = job.outputs, job.inputs, setup["batch"]
    axis, shape = (0, (batch, m, n)) if setup["trial_axis"] == "first" else (-1, (m, n, batch))
    d, error = initialize(shape, job.dtype, axis, key, job.initial_stddev)
    records = [error]
    for half_sigmas in job.get_half_sigmas():
        d, error = run_segment(job, axis, d, key, len(records), half_sigmas)
        records.append(error)
    return jnp.stack(records, axis=1).block_until_ready()
