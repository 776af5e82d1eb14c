"""Numba kernels that simulate one trial at a time. Each fills records[trial, record, metric].

`p` holds a model's parameters, and `real` is np.float32 or np.float64. Where a step updates a
matrix, the same pass over it also computes the next step's product.
"""

import math
from types import SimpleNamespace
from typing import Any

import numpy as np

from bench.custom.job import RECORD_EVERY
from bench.linear.numba_peer import fill_normal
from bench.numba_setup import jit_compile_closure
from bench.timing import Array


@jit_compile_closure
def sum_squares(array: Array) -> Any:
    flat = array.reshape(-1)
    total = array.dtype.type(0)
    for i in range(flat.size):
        total += flat[i] * flat[i]
    return total


@jit_compile_closure
def multiply_matvec(matrix: Array, x: Array, product: Array) -> None:
    for i in range(matrix.shape[0]):
        total = matrix.dtype.type(0)
        for j in range(matrix.shape[1]):
            total += matrix[i, j] * x[j]
        product[i] = total


@jit_compile_closure
def apply_tanh(array: Array) -> None:
    """Without Intel's SVML, exp() and a division are about twice as fast as tanh()."""
    one = array.dtype.type(1)
    for i in range(len(array)):
        array[i] = one - (one + one) / (math.exp(array[i] + array[i]) + one)


def make_momentum_kernel(p: SimpleNamespace, real: Any) -> Any:
    eta, beta, noise = real(p.eta), real(p.beta), real(p.noise)

    @jit_compile_closure
    def simulate(rng: np.random.Generator, records: Array) -> None:
        for trial in range(len(records)):
            x, velocity = real(rng.standard_normal()), real(0)
            records[trial, 0, 0] = x * x / 2
            for record in range(1, records.shape[1]):
                total = real(0)
                for _ in range(RECORD_EVERY):
                    velocity = beta * velocity - eta * (x + noise * real(rng.standard_normal()))
                    x += velocity
                    total += x * x
                records[trial, record, 0] = x * x / 2
                records[trial, record, 1] = total / (2 * RECORD_EVERY)

    return simulate


def make_bandit_kernel(p: SimpleNamespace, real: Any) -> Any:
    """One uniform decides both whether to explore and which arm."""
    arm_count, epsilon = p.arms, p.epsilon

    @jit_compile_closure
    def simulate(rng: np.random.Generator, records: Array) -> None:
        means, estimates = np.empty(arm_count, real), np.empty(arm_count, real)
        counts = np.empty(arm_count, real)
        for trial in range(len(records)):
            fill_normal(rng, means, 1.0)
            for i in range(arm_count):
                estimates[i] = counts[i] = 0
            best_mean, greedy_arm = means.max(), 0
            records[trial, 0, 0] = best_mean - means[0]
            for record in range(1, records.shape[1]):
                total = real(0)
                for _ in range(RECORD_EVERY):
                    uniform = rng.random()
                    arm = greedy_arm
                    if uniform < epsilon:
                        arm = min(int(uniform * (arm_count / epsilon)), arm_count - 1)
                    reward = means[arm] + real(rng.standard_normal())
                    counts[arm] += real(1)
                    estimates[arm] += (reward - estimates[arm]) / counts[arm]
                    total += reward
                    best_estimate = estimates[greedy_arm]
                    for i in range(arm_count):
                        if estimates[i] > best_estimate:
                            greedy_arm, best_estimate = i, estimates[i]
                records[trial, record, 0] = best_mean - means[greedy_arm]
                records[trial, record, 1] = total / RECORD_EVERY

    return simulate


def make_perturbation_kernel(p: SimpleNamespace, real: Any, uses_sign: bool) -> Any:
    """`sign_rule` or `node`. `d` is the student's weights minus the teacher's, and e = dx."""
    m, n, sigma = p.outputs, p.inputs, real(p.sigma)
    rate, tau = (real(p.eta), real(p.tau)) if uses_sign else (real(p.rate), real(1))
    sigma_decay = real(1 if uses_sign else math.exp(-0.5 / p.decay_time))

    @jit_compile_closure
    def simulate(rng: np.random.Generator, records: Array) -> None:
        d, z, e = np.empty((m, n), real), np.empty(m, real), np.empty(m, real)
        x, next_x = np.empty(n, real), np.empty(n, real)
        for trial in range(len(records)):
            fill_normal(rng, d, math.sqrt(2 / (m * n)))
            fill_normal(rng, x, 1.0)
            multiply_matvec(d, x, e)
            baseline, half_sigma = real(1), sigma / real(2)
            records[trial, 0, 0] = sum_squares(d) / 2
            for record in range(1, records.shape[1]):
                total_loss = real(0)
                for _ in range(RECORD_EVERY):
                    for j in range(n):
                        next_x[j] = rng.standard_normal()
                    total = real(0)
                    for i in range(m):
                        z[i] = rng.standard_normal()
                        if uses_sign:
                            total += (e[i] + sigma * z[i]) * (e[i] + sigma * z[i])
                        else:
                            total += z[i] * (e[i] + half_sigma * z[i])
                    if uses_sign:
                        loss = real(0.5) * total
                        signal = rate if loss > baseline else -rate
                        baseline += (loss - baseline) / tau
                        total_loss += loss
                    else:
                        signal = rate * total
                        half_sigma *= sigma_decay
                    for i in range(m):
                        factor, total = signal * z[i], real(0)
                        for j in range(n):
                            entry = d[i, j] - factor * x[j]
                            d[i, j] = entry
                            total += entry * next_x[j]
                        e[i] = total
                    for j in range(n):
                        x[j] = next_x[j]
                records[trial, record, 0] = sum_squares(d) / 2
                records[trial, record, 1] = total_loss / RECORD_EVERY

    return simulate


def make_oja_kernel(p: SimpleNamespace, real: Any) -> Any:
    stddevs, eta = p.stddevs.astype(real), real(p.eta)
    m, n = p.components, len(stddevs)

    @jit_compile_closure
    def simulate(rng: np.random.Generator, records: Array) -> None:
        w, x, y = np.empty((m, n), real), np.empty(n, real), np.empty(m, real)
        for trial in range(len(records)):
            fill_normal(rng, w, 1 / math.sqrt(n))
            for record in range(records.shape[1]):
                total_error = real(0)
                for _ in range(RECORD_EVERY if record > 0 else 0):
                    for j in range(n):
                        x[j] = stddevs[j] * rng.standard_normal()
                    multiply_matvec(w, x, y)
                    for j in range(n):
                        residual = x[j]
                        for i in range(m):
                            residual -= y[i] * w[i, j]
                        for i in range(m):
                            w[i, j] += eta * y[i] * residual
                        total_error += residual * residual
                variance = real(0)
                for i in range(m):
                    for j in range(n):
                        variance += w[i, j] * stddevs[j] * w[i, j] * stddevs[j]
                records[trial, record, 0] = variance
                records[trial, record, 1] = total_error / RECORD_EVERY

    return simulate


def make_hebbian_kernel(p: SimpleNamespace, real: Any) -> Any:
    n, gain, noise, eta, retention = p.units, p.gain, p.noise, real(p.eta), real(p.retention)

    @jit_compile_closure
    def simulate(rng: np.random.Generator, records: Array) -> None:
        w, drive = np.empty((n, n), real), np.empty(n, real)
        rates, previous_rates = np.empty(n, real), np.empty(n, real)
        for trial in range(len(records)):
            fill_normal(rng, w, gain / math.sqrt(n))
            for i in range(n):
                rates[i] = drive[i] = 0
            records[trial, 0, 0] = sum_squares(w)
            for record in range(1, records.shape[1]):
                activity = real(0)
                for _ in range(RECORD_EVERY):
                    for i in range(n):
                        previous_rates[i] = rates[i]
                        rates[i] = drive[i] + noise * rng.standard_normal()
                    apply_tanh(rates)
                    activity += sum_squares(rates)
                    for i in range(n):
                        factor, total = eta * rates[i], real(0)
                        for j in range(n):
                            entry = retention * w[i, j] + factor * previous_rates[j]
                            w[i, j] = entry
                            total += entry * rates[j]
                        drive[i] = total
                records[trial, record, 0] = sum_squares(w)
                records[trial, record, 1] = activity / (n * RECORD_EVERY)

    return simulate


def make_teacher_student_kernel(p: SimpleNamespace, real: Any) -> Any:
    n, h, m, eta = p.inputs, p.hidden, p.outputs, real(p.eta)

    @jit_compile_closure
    def simulate(rng: np.random.Generator, records: Array) -> None:
        teacher1, teacher2 = np.empty((h, n), real), np.empty((m, h), real)
        w1, w2 = np.empty((h, n), real), np.empty((m, h), real)
        x, next_x = np.empty(n, real), np.empty(n, real)
        hidden, teacher_hidden, delta = np.empty(h, real), np.empty(h, real), np.empty(h, real)
        for trial in range(len(records)):
            for weights in (teacher1, teacher2, w1, w2):
                fill_normal(rng, weights, 1 / math.sqrt(weights.shape[1]))
            fill_normal(rng, x, 1.0)
            multiply_matvec(w1, x, hidden)
            multiply_matvec(teacher1, x, teacher_hidden)
            records[trial, 0, 0] = sum_squares(w2)
            for record in range(1, records.shape[1]):
                total_loss = real(0)
                for _ in range(RECORD_EVERY):
                    apply_tanh(hidden)
                    apply_tanh(teacher_hidden)
                    delta[:] = 0
                    for k in range(m):
                        error = real(0)
                        for i in range(h):
                            error += w2[k, i] * hidden[i] - teacher2[k, i] * teacher_hidden[i]
                        total_loss += error * error
                        for i in range(h):
                            delta[i] += error * w2[k, i]
                            w2[k, i] -= eta * error * hidden[i]
                    fill_normal(rng, next_x, 1.0)
                    for i in range(h):
                        factor = eta * delta[i] * (real(1) - hidden[i] * hidden[i])
                        total, teacher_total = real(0), real(0)
                        for j in range(n):
                            entry = w1[i, j] - factor * x[j]
                            w1[i, j] = entry
                            total += entry * next_x[j]
                            teacher_total += teacher1[i, j] * next_x[j]
                        hidden[i], teacher_hidden[i] = total, teacher_total
                    x, next_x = next_x, x
                records[trial, record, 0] = sum_squares(w2)
                records[trial, record, 1] = total_loss / (2 * RECORD_EVERY)

    return simulate
