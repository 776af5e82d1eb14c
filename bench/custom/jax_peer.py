"""The custom models in JAX, with jit, vmap over a batch of trials, and scan over steps.

As in bench/linear/jax_peer.py, one call draws the variates of all the steps between two records.

This is a "peer": an implementation in another library that learnsim is timed against.
"""

import functools
from typing import Any

import jax
import jax.numpy as jnp

from bench.custom import jax_models
from bench.custom.job import RECORD_EVERY, CustomJob, load_parameters
from bench.jax_setup import select_device
from bench.linear.jax_peer import draw_normal
from bench.timing import Setup, compute_batch_size

HOLDS_GIL = False
MATVECS = {
    "sum": lambda matrix, x: (matrix * x).sum(axis=1),
    "dot": functools.partial(jnp.dot, precision="highest"),
}


def make_model(name: str, matvec: str) -> jax_models.JaxModel:
    make = getattr(jax_models, f"make_{name}")
    model: jax_models.JaxModel = make(load_parameters(name), MATVECS[matvec])
    return model


def get_tuning_choices(job: CustomJob) -> dict[str, list[Any]]:
    jax.config.update("jax_enable_x64", job.precision == "double")
    on_cpu = job.device == "cpu"
    state_size, model = job.info.state_size, make_model(job.model, "sum")
    value_count = state_size + RECORD_EVERY * (model.normal_count + model.uniform_count)
    mebibytes = (1, 4) if on_cpu else (2048, 256)
    is_large, has_matrix = state_size > 1024, state_size > 64
    return {
        "workers": [select_device(job.device)],
        "trial_axis": [0] if is_large else [-1, 0] if state_size > 2 else [-1],
        "matvec": ["dot", "sum"] if is_large else ["sum", "dot"] if has_matrix else ["sum"],
        "batch": [
            compute_batch_size(size << 20, value_count * job.dtype.itemsize) for size in mebibytes
        ],
        "unroll": [1] if is_large or (has_matrix and on_cpu) else [1, 10],
        "generator": ["threefry2x32"] if on_cpu else ["threefry2x32", "rbg"],
    }


@functools.cache
def make_functions(name: str, dtype: Any, batch: int, axis: int, matvec: str, unroll: int) -> Any:
    """Returns the jitted functions that start a batch and advance it by one record."""
    model = make_model(name, matvec)
    record_batch = jax.vmap(model.record, axis)
    step_batch = jax.vmap(model.step, (axis, axis, axis, None), axis)

    def get_shape(count: int) -> tuple[int, int]:
        return (batch, count) if axis == 0 else (count, batch)

    def initialize(key: Any) -> Any:
        normals = draw_normal(key, get_shape(model.initial_normal_count), dtype)
        state = jax.vmap(model.init, axis, axis)(normals)
        return state, jnp.stack([record_batch(state), jnp.zeros(batch, dtype)], axis=1)

    def run_step(carry: Any, inputs: Any) -> Any:
        state, value = step_batch(carry[0], *inputs)
        return (state, carry[1] + value), None

    def run_segment(state: Any, key: Any, record: Any) -> Any:
        normal_key, uniform_key = jax.random.split(jax.random.fold_in(key, record))
        inputs = (
            draw_normal(normal_key, (RECORD_EVERY, *get_shape(model.normal_count)), dtype),
            jax.random.uniform(uniform_key, (RECORD_EVERY, *get_shape(model.uniform_count)), dtype),
            ((record - 1) * RECORD_EVERY + jnp.arange(RECORD_EVERY)).astype(dtype),
        )
        carry = (state, jnp.zeros(batch, dtype))
        (state, total), _ = jax.lax.scan(run_step, carry, inputs, unroll=unroll)
        return state, jnp.stack([record_batch(state), total / RECORD_EVERY], axis=1)

    return jax.jit(initialize), jax.jit(run_segment, donate_argnums=0)


def simulate(job: CustomJob, setup: Setup, seed: int) -> Any:
    options = (setup[name] for name in ("batch", "trial_axis", "matvec", "unroll"))
    initialize, run_segment = make_functions(job.model, job.dtype, *options)
    initial_key, step_key = jax.random.split(jax.random.key(seed, impl=setup["generator"]))
    state, metrics = initialize(initial_key)
    records = [metrics]
    for record in range(1, job.record_count):
        state, metrics = run_segment(state, step_key, record)
        records.append(metrics)
    return jnp.stack(records, axis=1).block_until_ready()
