"""The functions of scipy.special that need a series or an iteration."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .dispatch import IMPLEMENTATIONS, implements
from .elementwise import apply_real_formula, compute_log_gamma, where

LOG_SQRT_TWO_PI = math.log(2 * math.pi) / 2
MIN_NORMAL_TAIL = 10  # beyond it, the distribution function comes from a continued fraction
CONTINUED_FRACTION_DEPTH = 12
HALLEY_ITERATION_COUNT = 3
DIGAMMA_SHIFT = 12
DIGAMMA_COEFFICIENTS = (-691 / 32760, 1 / 132, -1 / 240, 1 / 252, -1 / 120, 1 / 12)
compute_normal_cdf = IMPLEMENTATIONS["ndtr"]


def compute_normal_log_pdf(x: Any) -> Any:
    return -x * x / 2 - LOG_SQRT_TWO_PI


def compute_normal_log_cdf(x: Any) -> Any:
    tail, hazard = compute_normal_cdf(-abs(x)), -x
    for k in range(CONTINUED_FRACTION_DEPTH, 0, -1):
        hazard = k / hazard - x
    lower = where(x < -MIN_NORMAL_TAIL, compute_normal_log_pdf(x) - np.log(hazard), np.log(tail))
    return where(x > 0, np.log1p(-tail), lower)


def compute_normal_quantile(p: Any) -> Any:
    """Refines formula 26.2.22 of Abramowitz and Stegun by Halley's method."""
    tail = np.minimum(p, 1 - p)
    r = np.sqrt(-2 * np.log(tail))
    x = (2.30753 + 0.27061 * r) / (1 + r * (0.99229 + 0.04481 * r)) - r
    for _ in range(HALLEY_ITERATION_COUNT):
        newton_step = (compute_normal_cdf(x) - tail) / np.exp(compute_normal_log_pdf(x))
        x = x - newton_step / (1 + x * newton_step / 2)
    return np.sign(0.5 - p) * where(tail == 0, -math.inf, x)


def compute_digamma(x: Any) -> Any:
    """Evaluates the asymptotic series at x + 12, and gives NaN for a negative x."""
    z = x + DIGAMMA_SHIFT
    series = functools.reduce(lambda total, c: total / (z * z) + c, DIGAMMA_COEFFICIENTS) / (z * z)
    shift_sum = sum(1 / (x + k) for k in range(DIGAMMA_SHIFT))
    return where(x < 0, math.nan, np.log(z) - 0.5 / z - series - shift_sum)


def compute_log_beta(a: Any, b: Any) -> Any:
    return compute_log_gamma(a) + compute_log_gamma(b) - compute_log_gamma(a + b)


def compute_relative_entropy(x: Any, y: Any) -> Any:
    return where((x < 0) | (y < 0), math.inf, where((x == 0) & (y == y), 0, x * np.log(x / y)))


SPECIAL_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "betaln": compute_log_beta,
    "erfinv": lambda y: -np.sign(y) * compute_normal_quantile((1 - abs(y)) / 2) * math.sqrt(0.5),
    "log_ndtr": compute_normal_log_cdf,
    "ndtri": compute_normal_quantile,
    "psi": compute_digamma,
    "rel_entr": compute_relative_entropy,
}
for _name, _formula in SPECIAL_FUNCTIONS.items():
    implements(_name, evaluate=True)(functools.partial(apply_real_formula, _formula))
