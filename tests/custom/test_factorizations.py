"""The iterative factorizations stay accurate for difficult matrices, in both precisions."""

from pathlib import Path

import numpy as np
import pytest
from comparison import run_in_engine
from test_against_numpy import disable_optimization

FIRST_STEP = 10  # after the check of single precision, to which null spaces would differ
MODEL = f"""
import numpy as np
from learnsim import when
A, B, TRIANGULAR = np.load("matrices.npz").values()
def factorize(k):
    return [
        *np.linalg.svd(A[k]), *np.linalg.eigh(B[k]), np.linalg.pinv(A[k]),
        np.linalg.matrix_rank(A[k]), max(abs(np.linalg.eigvals(TRIANGULAR[k % 2]))),
    ]
def init(state, p, rng):
    state.results = [np.zeros((len(A), *np.shape(x))) for x in factorize(0)]
def step(state, p, rng, t):
    def store_results():
        for results, result in zip(state.results, factorize(t - {FIRST_STEP})):
            results[t - {FIRST_STEP}] = result
    when(t >= {FIRST_STEP}, store_results)
    return {{"t": t}}
"""


def make_matrices(size, extreme_scale):
    """Returns tall and symmetric matrices, and their ranks, with None for a graded spectrum."""
    rng, indices = np.random.default_rng(0), np.arange(size)
    left, right = (np.linalg.qr(rng.normal(size=(n, size)))[0] for n in (size + 1, size))
    spectra = [
        (np.logspace(0, -15, size), None),
        (indices % 3 - 1 + 1e-9 * rng.normal(size=size), None),
        (1.0 * (indices < size // 2), size // 2),
        (extreme_scale * (1 + indices), size),
        ((1 + indices) / extreme_scale, size),
        (0 * indices, 0),
    ]
    cases = [(left * s @ right.T, right * s @ right.T, rank) for s, rank in spectra]
    cases.append((np.ones((size + 1, size)), np.ones((size, size)), 1))
    return zip(*cases, strict=True)


@pytest.mark.parametrize(
    ("precision", "size"),
    [("double", 15), *(pytest.param(x, 63, marks=pytest.mark.slow) for x in ("double", "single"))],
)
def test_difficult_spectra(learnsim, monkeypatch, precision, size):
    dtype, extreme_scale = (float, 1e200) if precision == "double" else (np.float32, 1e25)
    monkeypatch.setenv("LEARNSIM_CUSTOM_LAYOUT", "within")
    disable_optimization(monkeypatch)
    tall, symmetric, ranks = make_matrices(size, extreme_scale)
    shift = np.eye(20, k=1)
    np.savez("matrices.npz", tall, symmetric, [shift, shift + 0.9 * np.eye(20)])
    Path("model.py").write_text(MODEL + f"experiment = {{'precision': '{precision}'}}")
    saved = run_in_engine(learnsim, "model.py", FIRST_STEP + len(tall), 1)
    epsilon = np.finfo(dtype).eps
    for k in range(len(tall)):
        u, s, vh, values, vectors, inverse, rank, radius = (
            saved[f"state.results.{index}"][0, k].astype(float) for index in range(8)
        )
        a, b, scale = tall[k], symmetric[k], np.linalg.norm(tall[k], 2) or 1
        errors = {
            "singular values": (s - np.linalg.svd(a, compute_uv=False)) / scale,
            "svd": (u[:, :size] * s @ vh - a) / scale,
            "eigenvalues": (values - np.linalg.eigvalsh(b)) / scale,
            "eigh": (b @ vectors - vectors * values) / scale,
            "radius": (radius - 0.9 * (k % 2)) / 1e4,
        }
        errors |= {n: q.T @ q - np.eye(len(q)) for n, q in (("u", u), ("vh", vh), ("v", vectors))}
        if ranks[k] is not None:
            errors["rank"] = rank - ranks[k]
            errors["pinv"] = (inverse - np.linalg.pinv(a, 1e-10)) * scale / size
        for name, error in errors.items():
            assert np.abs(error).max() < 6 * size * epsilon, f"{name} of matrix {k}"
