"""The network simulation in JAX, with jit and scan, and vmap over networks.

job.py describes the simulation and its gates (dropout rules), including "rs" (RS-Dropout).
"""

import math
from functools import cache, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from bench.jax_setup import select_device
from bench.network.data import CLASS_COUNT, PIXEL_COUNT, load_split
from bench.network.job import KEEP_PROBABILITY, LEARNING_RATE, RS_ALPHA, NetworkJob
from bench.timing import Setup

HOLDS_GIL = False

# One call draws the random numbers for this many steps. It divides every segment's length, so all
# segments share one compilation.
BLOCK_STEP_COUNT = 20
MAX_HIDDEN_OUTPUT_COUNT = 1 << 28


# The weights and biases of both layers, then RS-Dropout's value and count for each hidden unit.
class Network(NamedTuple):
    w1: Any
    b1: Any
    w2: Any
    b2: Any
    values: Any
    counts: Any


def get_tuning_choices(job: NetworkJob) -> dict[str, list[Any]]:
    return {"workers": [select_device(job.device)], "batch": job.get_batch_sizes(1, 4)}


@cache
def copy_data_to_device(job: NetworkJob) -> Any:
    train, test = load_split(job.data, "train"), load_split(job.data, "t10k")
    # Pad each phase's array of example indices to the same shape.
    phases = [(jnp.resize(pool, len(train.labels)), len(pool)) for pool in job.get_phase_examples()]
    return jax.device_put(((train.images, train.labels), (test.images, test.labels), phases))


@partial(jax.jit, static_argnums=(0, 1))
def initialize(batch: int, width: int, key: Any) -> Network:
    def make_weights(key: Any, fan_in: int, fan_out: int) -> Any:
        bound = 1 / math.sqrt(fan_in)
        return jax.random.uniform(key, (batch, fan_in, fan_out), minval=-bound, maxval=bound)

    keys = jax.random.split(key, 3)
    w1, w2 = make_weights(keys[0], PIXEL_COUNT, width), make_weights(keys[1], width, CLASS_COUNT)
    zeros, values = jnp.zeros((batch, width)), jax.random.uniform(keys[2], (batch, width))
    return Network(w1, zeros, w2, jnp.zeros((batch, CLASS_COUNT)), values, zeros)


def train_step(
    gate: str, kept_unit_count: int, network: Network, x: Any, label: Any, bernoulli_masks: Any
) -> Network:
    """One step of one network."""
    w1, b1, w2, b2, values, counts = network
    hidden = jax.nn.sigmoid(x @ w1 + b1)
    if gate == "bernoulli":
        hidden *= bernoulli_masks
    elif gate == "rs":
        reference = jax.lax.top_k(values, kept_unit_count)[0][-1]
        scores = counts * (values - reference)
        # top_k breaks ties by index, but distinguishes -0 from +0.
        _, chosen = jax.lax.top_k(jnp.where(scores == 0, 0, -scores), kept_unit_count)
        kept = jnp.zeros_like(hidden).at[chosen].set(1, unique_indices=True)
        hidden *= kept
        counts += kept
    deltas = jax.nn.softmax(hidden @ w2 + b2) - jax.nn.one_hot(label, CLASS_COUNT)
    if gate == "rs":
        distance = jnp.linalg.norm(deltas)
        norm_ratio = jnp.where(distance > 0, jnp.abs(deltas).sum() / distance, 0)
        values += RS_ALPHA * (norm_ratio * hidden - values)
    change = LEARNING_RATE * deltas
    hidden_deltas = (w2 @ change) * hidden * (1 - hidden)
    w1, w2 = w1 - jnp.outer(x, hidden_deltas), w2 - jnp.outer(hidden, change)
    return Network(w1, b1 - hidden_deltas, w2, b2 - change, values, counts)


@partial(jax.jit, static_argnums=(0, 1), donate_argnums=2)
def train(
    gate: str,
    kept_unit_count: int,
    networks: Network,
    key: Any,
    data: Any,
    phase: Any,
    block_count: Any,
) -> Any:
    (images, labels), (pool, pool_size) = data, phase
    steps = jax.vmap(partial(train_step, gate, kept_unit_count))

    def train_block(_: Any, state: Any) -> Any:
        networks, key = state
        key, example_key, mask_key = jax.random.split(key, 3)
        examples = pool[
            jax.random.randint(example_key, (BLOCK_STEP_COUNT, len(networks.b1)), 0, pool_size)
        ]
        bernoulli_masks = jax.random.bernoulli(
            mask_key, KEEP_PROBABILITY, (BLOCK_STEP_COUNT, *networks.b1.shape)
        )
        networks, _ = jax.lax.scan(
            lambda networks, step_inputs: (
                steps(networks, images[step_inputs[0]], labels[step_inputs[0]], step_inputs[1]),
                None,
            ),
            networks,
            (examples, bernoulli_masks),
        )
        return networks, key

    return jax.lax.fori_loop(0, block_count, train_block, (networks, key))


@jax.jit
def evaluate(networks: Network, data: Any, scale: Any) -> Any:
    images, labels = data
    targets = jax.nn.one_hot(labels, CLASS_COUNT)

    def evaluate_network(network: Network) -> Any:
        logits = (
            jax.nn.sigmoid(images @ network.w1 + network.b1) @ (scale * network.w2) + network.b2
        )
        accuracies = (logits.argmax(axis=1) == labels) @ targets / targets.sum(axis=0)
        loss = -(jax.nn.log_softmax(logits) * targets).sum() / len(labels)
        return jnp.append(accuracies, loss)

    batch, width = networks.b1.shape
    chunk_size = min(batch, MAX_HIDDEN_OUTPUT_COUNT // (len(labels) * width))
    return jax.lax.map(evaluate_network, networks, batch_size=chunk_size)


def simulate(job: NetworkJob, setup: Setup, seed: int) -> Any:
    train_data, test_data, phases = copy_data_to_device(job)
    init_key, key = jax.random.split(jax.random.key(seed))
    networks = initialize(setup["batch"], job.width, init_key)
    records = []
    for phase, steps, is_recorded in job.get_segments():
        block_count = steps // BLOCK_STEP_COUNT
        networks, key = train(
            job.gate, job.kept_unit_count, networks, key, train_data, phases[phase], block_count
        )
        if is_recorded:
            records.append(evaluate(networks, test_data, job.evaluation_scale))
    jax.block_until_ready(networks)
    return np.reshape(jax.device_get(records), (-1, setup["batch"], CLASS_COUNT + 1)).swapaxes(0, 1)
