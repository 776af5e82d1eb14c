"""A Numba kernel whose loops vectorize across trials, which suits matrices with short rows."""

import math
from types import SimpleNamespace
from typing import Any

import numpy as np

from bench.custom.job import RECORD_EVERY
from bench.linear.numba_peer import fill_normal
from bench.numba_setup import jit_compile_closure
from bench.timing import Array


def make_perturbation_kernel(p: SimpleNamespace, real: Any, uses_sign: bool, lanes: int) -> Any:
    """As in numba_kernels.py, with `lanes` trials along the last axis of each array."""
    m, n, sigma = p.outputs, p.inputs, real(p.sigma)
    rate, tau = (real(p.eta), real(p.tau)) if uses_sign else (real(p.rate), real(1))
    sigma_decay = real(1 if uses_sign else math.exp(-0.5 / p.decay_time))

    @jit_compile_closure
    def simulate(rng: np.random.Generator, records: Array) -> None:
        d = np.empty((m, n, lanes), real)
        z, e = np.empty((m, lanes), real), np.empty((m, lanes), real)
        x, next_x = np.empty((n, lanes), real), np.empty((n, lanes), real)
        signal, baseline = np.empty(lanes, real), np.empty(lanes, real)
        total, total_loss = np.empty(lanes, real), np.empty(lanes, real)
        for first_trial in range(0, len(records), lanes):
            fill_normal(rng, d, math.sqrt(2 / (m * n)))
            fill_normal(rng, x, 1.0)
            e[:] = 0
            for i in range(m):
                for j in range(n):
                    for k in range(lanes):
                        e[i, k] += d[i, j, k] * x[j, k]
            baseline[:] = 1
            half_sigma = sigma / real(2)
            for record in range(records.shape[1]):
                total_loss[:] = 0
                for _ in range(RECORD_EVERY if record > 0 else 0):
                    fill_normal(rng, next_x, 1.0)
                    fill_normal(rng, z, 1.0)
                    total[:] = 0
                    for i in range(m):
                        for k in range(lanes):
                            if uses_sign:
                                residual = e[i, k] + sigma * z[i, k]
                                total[k] += residual * residual
                            else:
                                total[k] += z[i, k] * (e[i, k] + half_sigma * z[i, k])
                    for k in range(lanes):
                        if uses_sign:
                            loss = real(0.5) * total[k]
                            signal[k] = rate if loss > baseline[k] else -rate
                            baseline[k] += (loss - baseline[k]) / tau
                            total_loss[k] += loss
                        else:
                            signal[k] = rate * total[k]
                    half_sigma *= sigma_decay
                    for i in range(m):
                        for k in range(lanes):
                            z[i, k] *= signal[k]
                            e[i, k] = 0
                        for j in range(n):
                            for k in range(lanes):
                                entry = d[i, j, k] - z[i, k] * x[j, k]
                                d[i, j, k] = entry
                                e[i, k] += entry * next_x[j, k]
                    x, next_x = next_x, x
                total[:] = 0
                for i in range(m):
                    for j in range(n):
                        for k in range(lanes):
                            total[k] += d[i, j, k] * d[i, j, k]
                for k in range(lanes):
                    records[first_trial + k, record, 0] = total[k] / 2
                    records[first_trial + k, record, 1] = total_loss[k] / RECORD_EVERY

    return simulate
