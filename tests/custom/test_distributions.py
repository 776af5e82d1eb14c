"""The distributions of `rng` match those of NumPy's own Generator."""

from pathlib import Path

import numpy as np
from comparison import run_in_engine

DRAWS = [
    "rng.normal(1, 2, n)",
    "rng.uniform(-1, 3, n)",
    "rng.lognormal(0.5, 2, n)",
    "rng.exponential(2, n) + rng.standard_exponential(n)",
    "rng.laplace(1, 2, n)",
    "rng.logistic(1, 2, n)",
    "rng.gumbel(1, 2, n)",
    "rng.rayleigh(2, n)",
    "rng.standard_cauchy(n)",
    "rng.weibull(1.5, n)",
    "rng.pareto(3, n)",
    "rng.gamma(0.3, 2, n)",
    "rng.standard_gamma(1, n)",
    "rng.chisquare(50, n)",
    "rng.beta(0.5, 3, n)",
    "rng.standard_t(3, n)",
    "rng.vonmises(3, 2, n)",
    "rng.vonmises(0, 1e4, n)",
    "rng.permuted(np.tile(np.arange(3), (n, 1)), axis=1) @ [1, 3, 9]",
    "rng.dirichlet([1, 2, 3], n)[:, 1]",
    "rng.multivariate_normal([1, 2, 3], [[1, 1, 0], [1, 1, 0], [0, 0, 2]], n).sum(1)",
    "rng.integers(-2, 3, n, endpoint=True)",
    "rng.integers(1_500_000_000, size=n)",
    "rng.binomial([[7], [3]], 0.3, (2, n))[1]",
    "rng.binomial(rng.integers(0, 70, n), 0.7)",
    "rng.geometric(0.3, n)",
    "rng.poisson(0.4, n)",
    "rng.poisson(9.9, n)",
    "rng.poisson(10, n)",
    "rng.poisson(3000, n)",
    "rng.multinomial(5, [0.2, 0.3, 0.1], n)[:, 2]",
    "rng.choice([5, 1, 3], n, p=[0.2, 0.5, 0.3])",
    "[rng.choice(3, 2, False, [0.6, 0.3, 0.1]) @ [1, 3] for _ in range(n)]",
    "[shuffle(rng, np.arange(4)) @ [1, 4, 16, 64] for _ in range(n)]",
]
MODEL = f"""
import numpy as np
def shuffle(rng, x):
    rng.shuffle(x)
    return x
def draw_all(rng, n):
    return np.array([{", ".join(DRAWS)}])
def init(state, p, rng):
    state.samples = draw_all(rng, 2)
def step(state, p, rng, t):
    return {{"t": t}}
"""
SAMPLE_COUNT = 8000
# By Kolmogorov's distribution, a correct sampler exceeds this with probability below 1e-5.
MAX_DISTANCE = 2.5 * np.sqrt(2 / SAMPLE_COUNT)


def test_distributions(learnsim):
    Path("model.py").write_text(MODEL)
    saved = run_in_engine(learnsim, "model.py", 1, SAMPLE_COUNT // 2)["state.samples"]
    names = {}
    exec(MODEL, names)
    references = names["draw_all"](np.random.default_rng(1), SAMPLE_COUNT)
    for index, draw in enumerate(DRAWS):
        samples = [np.sort(saved[:, index].ravel()), np.sort(references[index])]
        actual, expected = (np.searchsorted(x, np.concatenate(samples), "right") for x in samples)
        assert abs(actual - expected).max() / SAMPLE_COUNT < MAX_DISTANCE, draw
