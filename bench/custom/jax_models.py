"""One trial of each custom model in JAX. jax_peer.py supplies the draws, vmap and scan.

`init` and `step` each receive a vector of standard normals. `step` also receives `uniform_count`
uniforms, and returns the new state and its metric.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import jax.numpy as jnp

Matvec = Callable[[Any, Any], Any]


@dataclass(frozen=True)
class JaxModel:
    init: Callable[[Any], Any]
    step: Callable[[Any, Any, Any, Any], tuple[Any, Any]]
    record: Callable[[Any], Any]
    initial_normal_count: int
    normal_count: int
    uniform_count: int = 0


def make_momentum(p: SimpleNamespace, matvec: Matvec) -> JaxModel:
    def step(state: Any, normals: Any, uniforms: Any, t: Any) -> tuple[Any, Any]:
        x, velocity = state
        velocity = p.beta * velocity - p.eta * (x + p.noise * normals[0])
        x += velocity
        return (x, velocity), x * x / 2

    return JaxModel(lambda z: (z[0], jnp.zeros_like(z[0])), step, lambda s: s[0] ** 2 / 2, 1, 1)


def make_bandit(p: SimpleNamespace, matvec: Matvec) -> JaxModel:
    """One uniform decides both whether to explore and which arm. A mask replaces a scatter."""

    def step(state: Any, normals: Any, uniforms: Any, t: Any) -> tuple[Any, Any]:
        means, estimates, counts = state
        random_arm = jnp.minimum((uniforms[0] * (p.arms / p.epsilon)).astype(int), p.arms - 1)
        arm = jnp.where(uniforms[0] < p.epsilon, random_arm, jnp.argmax(estimates))
        mask = jnp.arange(p.arms) == arm
        reward = jnp.sum(jnp.where(mask, means, 0)) + normals[0]
        counts += mask
        estimates = jnp.where(mask, estimates + (reward - estimates) / counts, estimates)
        return (means, estimates, counts), reward

    def record(state: Any) -> Any:
        return jnp.max(state[0]) - state[0][jnp.argmax(state[1])]

    return JaxModel(lambda z: (z, jnp.zeros_like(z), jnp.zeros_like(z)), step, record, p.arms, 1, 1)


def make_sign_rule(p: SimpleNamespace, matvec: Matvec) -> JaxModel:
    """`d` is the student's weights minus the teacher's."""
    m, n = p.outputs, p.inputs

    def init(normals: Any) -> Any:
        return math.sqrt(2 / (m * n)) * normals.reshape(m, n), jnp.ones((), normals.dtype)

    def step(state: Any, normals: Any, uniforms: Any, t: Any) -> tuple[Any, Any]:
        d, baseline = state
        x, z = normals[:n], normals[n:]
        loss = jnp.sum((matvec(d, x) + p.sigma * z) ** 2) / 2
        d -= jnp.outer(p.eta * jnp.sign(loss - baseline) * z, x)
        return (d, baseline + (loss - baseline) / p.tau), loss

    return JaxModel(init, step, lambda state: jnp.sum(state[0] ** 2) / 2, m * n, m + n)


def make_node(p: SimpleNamespace, matvec: Matvec) -> JaxModel:
    m, n = p.outputs, p.inputs

    def init(normals: Any) -> Any:
        return math.sqrt(2 / (m * n)) * normals.reshape(m, n)

    def step(d: Any, normals: Any, uniforms: Any, t: Any) -> tuple[Any, Any]:
        x, z = normals[:n], normals[n:]
        half_sigma = p.sigma / 2 * jnp.exp(-0.5 * t / p.decay_time)
        signal = p.rate * jnp.sum(z * (matvec(d, x) + half_sigma * z))
        return d - jnp.outer(signal * z, x), jnp.zeros((), d.dtype)

    return JaxModel(init, step, lambda d: jnp.sum(d * d) / 2, m * n, m + n)


def make_oja(p: SimpleNamespace, matvec: Matvec) -> JaxModel:
    m, n = p.components, len(p.stddevs)

    def step(w: Any, normals: Any, uniforms: Any, t: Any) -> tuple[Any, Any]:
        x = p.stddevs.astype(w.dtype) * normals
        y = matvec(w, x)
        residual = x - matvec(w.T, y)
        return w + jnp.outer(p.eta * y, residual), jnp.sum(residual**2)

    def record(w: Any) -> Any:
        return jnp.sum((w * p.stddevs.astype(w.dtype)) ** 2)

    return JaxModel(lambda z: z.reshape(m, n) / math.sqrt(n), step, record, m * n, n)


def make_hebbian(p: SimpleNamespace, matvec: Matvec) -> JaxModel:
    n = p.units

    def init(normals: Any) -> Any:
        return p.gain / math.sqrt(n) * normals.reshape(n, n), jnp.zeros(n, normals.dtype)

    def step(state: Any, normals: Any, uniforms: Any, t: Any) -> tuple[Any, Any]:
        w, previous_rates = state
        rates = jnp.tanh(matvec(w, previous_rates) + p.noise * normals)
        w = p.retention * w + jnp.outer(p.eta * rates, previous_rates)
        return (w, rates), jnp.mean(rates**2)

    return JaxModel(init, step, lambda state: jnp.sum(state[0] ** 2), n * n, n)


def make_teacher_student(p: SimpleNamespace, matvec: Matvec) -> JaxModel:
    n, h, m = p.inputs, p.hidden, p.outputs

    def init(normals: Any) -> Any:
        first = normals[: 2 * h * n].reshape(2, h, n) / math.sqrt(n)
        second = normals[2 * h * n :].reshape(2, m, h) / math.sqrt(h)
        return first[0], second[0], first[1], second[1]

    def step(state: Any, x: Any, uniforms: Any, t: Any) -> tuple[Any, Any]:
        teacher1, teacher2, w1, w2 = state
        hidden = jnp.tanh(matvec(w1, x))
        error = matvec(w2, hidden) - matvec(teacher2, jnp.tanh(matvec(teacher1, x)))
        delta = matvec(w2.T, error) * (1 - hidden**2)
        w1 -= jnp.outer(p.eta * delta, x)
        w2 -= jnp.outer(p.eta * error, hidden)
        return (teacher1, teacher2, w1, w2), jnp.sum(error**2) / 2

    return JaxModel(init, step, lambda state: jnp.sum(state[3] ** 2), 2 * h * (n + m), n)
