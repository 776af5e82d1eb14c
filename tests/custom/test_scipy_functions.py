"""The traced functions of SciPy match SciPy."""

from pathlib import Path

import pytest
from comparison import assert_matches_numpy
from test_against_numpy import disable_optimization

# x has shape (5, 4), k is an even kernel, and c is positive definite.
EXPRESSIONS = [
    "special.ndtri(10 ** (-100 * x**2)) + special.ndtri(1 - x**2) + special.erfinv(x)",
    "special.log_ndtr(40 * x) + special.digamma(30 * x**4) + special.betaln(x**2, 3)",
    "stats.entropy(x**2) + stats.entropy(x**2, abs(x[0]), 2, axis=1)[0]",
    "special.rel_entr(np.maximum(x, 0), abs(x[0]))",
    "stats.norm.pdf(x, 1, x[0] ** 2 + 1) + stats.norm(x[1], scale=2).cdf(x) + stats.norm.sf(x)",
    "stats.norm(1, 3).logpdf(x) + stats.norm.logcdf(x) + stats.norm.ppf(x**2, 1, 2)",
    "stats.multivariate_normal.pdf(x, x[0], c) + stats.multivariate_normal([1] * 4, 2).logpdf(x)",
    "stats.t.logpdf(x, 3 + x[0], loc=1, scale=2) + stats.t(df=x[1] ** 2).pdf(x)",
    "stats.beta.pdf(x, 2, b=1 + x[0]) + stats.gamma.pdf(x, 2, scale=3) + stats.expon(x[0]).pdf(x)",
    "stats.binom.pmf(np.rint(5 * x), 3, x**2) + stats.poisson(x**2).pmf(np.rint(8 * x) / 2)",
    "stats.bernoulli.logpmf(x > 0, x[0] ** 2)",
    "linalg.cho_solve(linalg.cho_factor(c), x.T) + linalg.solve(c, x.T, assume_a='pos')",
    "linalg.eigh(c)[0] + linalg.svdvals(x) + linalg.pinv(x)[:, 0] + linalg.qr(x)[0][0, :4]",
    "distance.cdist(x, x[:2], 'cosine') + distance.cdist(x, c, 'cityblock')[:, :2]",
    "distance.pdist(x) + distance.pdist(x, 'sqeuclidean')",
    "signal.lfilter([1, 0.5], [1, -0.9], x, axis=0)",
    "signal.convolve2d(x, k, 'same', 'wrap') + signal.correlate2d(x, k, 'same', 'symm')",
    "signal.convolve2d(x, k, fillvalue=2) + signal.correlate2d(x, k, 'valid').sum()",
    "ndimage.gaussian_filter1d(x, 0.7, 0, mode='wrap')",
    "ndimage.convolve(x, k) + ndimage.correlate(x, k, mode='mirror')",
    "ndimage.convolve((9 * x).astype(int), k, mode='constant', cval=1)",
]
SCIPY_MODEL = f"""
import numpy as np
from scipy import linalg, ndimage, signal, special, stats
from scipy.spatial import distance
def init(state, p, rng):
    x, k = rng.uniform(-1, 1, (5, 4)), rng.normal(size=(2, 4))
    c = x.T @ x + np.eye(4)
    state.results = [{", ".join(EXPRESSIONS)}]
def step(state, p, rng, t):
    return {{"t": t}}
"""


@pytest.mark.slow
def test_scipy_functions(learnsim, monkeypatch):
    pytest.importorskip("scipy")
    disable_optimization(monkeypatch)
    Path("model.py").write_text(SCIPY_MODEL)
    assert_matches_numpy(learnsim, Path("model.py"), step_count=1)
