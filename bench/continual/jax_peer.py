"""Split MNIST (see job.py) in JAX. An epoch is one compiled loop, with vmap over networks."""

import itertools
import math
from functools import cache, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from bench.continual.job import (
    BATCH_SIZE,
    GPU_NETWORK_COUNT,
    LEARNING_RATES,
    TASK_COUNT,
    SplitJob,
    load_tasks,
)
from bench.jax_setup import select_device
from bench.timing import Array, Setup

HOLDS_GIL = False
BETA1, BETA2, EPSILON = 0.9, 0.999, 1e-8


def get_tuning_choices(job: SplitJob) -> dict[str, list[Any]]:
    """With a single worker, XLA's own thread pool uses the cores."""
    batches = [GPU_NETWORK_COUNT, GPU_NETWORK_COUNT // 4] if job.device == "cuda" else [1, 2]
    return {"workers": [select_device(job.device), 1], "batch": batches}


@cache
def copy_data_to_device(job: SplitJob) -> Any:
    """Pads all tasks to the same shape, so that they share one JIT compilation."""

    def load_padded_tasks(split: str) -> list[Any]:
        tasks = load_tasks(job, split)
        size = BATCH_SIZE * math.ceil(max(len(task.targets) for task in tasks) / BATCH_SIZE)
        return [
            (np.resize(x, (size, x.shape[1])), np.resize(targets, size), len(targets))
            for x, targets in tasks
        ]

    return jax.device_put((load_padded_tasks("train"), load_padded_tasks("t10k")))


def map_over_networks(function: Any, *arguments: Any) -> Any:
    """Skips vmap for a single network, because XLA's unbatched matmul can be faster."""
    if len(jax.tree.leaves(arguments)[0]) > 1:
        return jax.vmap(function)(*arguments)
    result = function(*jax.tree.map(lambda array: array[0], arguments))
    return jax.tree.map(lambda array: array[None], result)


@partial(jax.jit, static_argnums=(0, 1))
def initialize(job: SplitJob, batch: int, key: Any) -> Any:
    """Returns the initial layers and optimizer state."""

    def draw_uniform(key: Any, fan_in: int, *shape: int) -> Any:
        bound = 1 / math.sqrt(fan_in)
        return jax.random.uniform(key, (batch, *shape), minval=-bound, maxval=bound)

    keys = iter(jax.random.split(key, 2 * len(job.sizes)))
    layers = [
        (draw_uniform(next(keys), i, i, j), draw_uniform(next(keys), i, j))
        for i, j in itertools.pairwise(job.sizes)
    ]
    zeros = jax.tree.map(jnp.zeros_like, layers)
    return layers, ((zeros, zeros, jnp.zeros(batch)) if job.optimizer == "adam" else ())


def compute_logits(layers: Any, x: Any, active_outputs: Any) -> Any:
    for weights, biases in layers[:-1]:
        x = jax.nn.relu(x @ weights + biases)
    weights, biases = layers[-1]
    outputs = jnp.arange(len(biases))
    return jnp.where(
        (active_outputs[0] <= outputs) & (outputs < active_outputs[1]), x @ weights + biases, -1e30
    )


def apply_sgd(layers: Any, state: Any, gradient: Any) -> Any:
    return jax.tree.map(lambda theta, g: theta - LEARNING_RATES["sgd"] * g, layers, gradient), state


def apply_adam(layers: Any, state: Any, gradient: Any) -> Any:
    # g is the gradient, m and v are Adam's first and second moments, and t is the step count.
    m = jax.tree.map(lambda m, g: BETA1 * m + (1 - BETA1) * g, state[0], gradient)
    v = jax.tree.map(lambda v, g: BETA2 * v + (1 - BETA2) * g * g, state[1], gradient)
    t = state[2] + 1
    rate, bias_correction = LEARNING_RATES["adam"] / (1 - BETA1**t), jax.lax.rsqrt(1 - BETA2**t)
    layers = jax.tree.map(
        lambda theta, m, v: theta - rate * m / (jnp.sqrt(v) * bias_correction + EPSILON),
        layers,
        m,
        v,
    )
    return layers, (m, v, t)


@partial(jax.jit, static_argnums=0, donate_argnums=1)
def train_epoch(optimizer: str, networks: Any, keys: Any, task: Any, active_outputs: Any) -> Any:
    images, targets, count = task
    update = apply_adam if optimizer == "adam" else apply_sgd

    def compute_loss(layers: Any, indices: Any) -> Any:
        is_valid = indices < count  # Excludes the padding in the last batch.
        log_probabilities = jax.nn.log_softmax(
            compute_logits(layers, images[indices], active_outputs)
        )
        return (
            -jnp.take_along_axis(log_probabilities, targets[indices, None], 1)[:, 0]
            @ is_valid
            / is_valid.sum()
        )

    def process_network(network: Any, key: Any) -> Any:
        draws = jax.random.uniform(key, targets.shape) + (jnp.arange(len(targets)) >= count)
        order = draws.argsort().reshape(-1, BATCH_SIZE)

        def train_step(k: Any, network: Any) -> Any:
            layers, state = network
            return update(layers, state, jax.grad(compute_loss)(layers, order[k]))

        return jax.lax.fori_loop(0, (count + BATCH_SIZE - 1) // BATCH_SIZE, train_step, network)

    return map_over_networks(process_network, networks, keys)


@jax.jit
def compute_accuracy(layers: Any, task: Any, active_outputs: Any) -> Any:
    images, targets, count = task

    def process_network(layers: Any) -> Any:
        is_correct = compute_logits(layers, images, active_outputs).argmax(1) == targets
        return is_correct.mean(where=jnp.arange(len(targets)) < count)

    return map_over_networks(process_network, layers)


def simulate(job: SplitJob, setup: Setup, seed: int) -> Array:
    def get_active_range(task: int, phase: int) -> tuple[int, int]:
        outputs = job.get_active_outputs(task, phase)
        return outputs.start, outputs.stop

    train, test = copy_data_to_device(job)
    init_key, key = jax.random.split(jax.random.key(seed))
    networks = initialize(job, setup["batch"], init_key)
    rows = []
    for phase, epochs in enumerate(jax.random.split(key, (TASK_COUNT, job.epochs, setup["batch"]))):
        for keys in epochs:
            networks = train_epoch(
                job.optimizer, networks, keys, train[phase], get_active_range(phase, phase)
            )
        rows.append(
            [
                compute_accuracy(networks[0], test[k], get_active_range(k, phase))
                for k in range(phase + 1)
            ]
        )
    return np.transpose(jax.device_get([[row[-1] for row in rows], rows[-1]]), (2, 0, 1))
