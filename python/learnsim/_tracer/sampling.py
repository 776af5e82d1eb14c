"""Samplers that need several primitive draws.

A draw that a sampler does not use is dropped, but still takes a stream. So later draws have the
same streams for all parameters.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .control import run_loop, when
from .creation import full, make_iota
from .elementwise import compute_log_gamma, get_constant, where
from .node import Shape

Draw = Callable[[str, Shape], Any]

# Up to this range, one word biases a probability by less than one part in a million.
MAX_ONE_WORD_RANGE = 1 << 12
# With these counts, all attempts of a rejection sampler fail with probability below 1e-15.
GAMMA_RETRY_COUNT = 11  # each fails with probability below 0.049
POISSON_ATTEMPT_COUNT = 26  # each fails with probability below 0.26
BINOMIAL_ATTEMPT_COUNT = 29  # each fails with probability below 0.3
VON_MISES_ATTEMPT_COUNT = 33  # each fails with probability below 0.35
MIN_REJECTION_MEAN = 10
INVERSION_TERM_COUNTS = (4, 42)  # before and inside the `when` block


def draw_integers(draw: Draw, count: Any, shape: Shape) -> Any:
    """Returns integers in [0, count), for a count up to 2**31."""
    high_word, low_word = draw("bits", shape), draw("bits", shape)
    product, constant = high_word * count, get_constant(count)
    if constant is None or (constant > MAX_ONE_WORD_RANGE and constant.bit_count() > 1):
        product = product + (low_word * count >> 32)
    return product >> 32


def select_first_accepted(values: Any, is_accepted: Any) -> Any:
    """Returns the first accepted value along the last axis, or NaN if there is none."""
    attempts = make_iota(values.shape[-1])
    first = where(is_accepted, attempts, attempts.size).min(-1)
    value = where(attempts == first[..., None], values, 0).sum(-1)
    return where(first < attempts.size, value, math.nan)


def draw_gamma(draw: Draw, a: Any, shape: Shape) -> Any:
    """Marsaglia and Tsang (2000), "A simple method for generating gamma variables"."""
    is_small = a < 1
    may_be_small = not is_small.node.is_constant or bool(is_small.any())
    offset = where(is_small, a + 1, a) - 1 / 3

    def attempt(d: Any, attempt_shape: Shape) -> tuple[Any, Any]:
        z = draw("normal", attempt_shape)
        v = (1 + z * (1 / np.sqrt(9 * d))) ** 3
        log_ratio = z * z / 2 + d * (1 - v + np.log(v))
        return d * v, np.log(draw("uniform", attempt_shape)) < log_ratio

    value, is_accepted = attempt(offset, shape)

    def retry() -> None:
        nonlocal value
        attempts = attempt(offset[..., None], (*shape, GAMMA_RETRY_COUNT))
        value = where(is_accepted, value, select_first_accepted(*attempts))

    when(~is_accepted.all(), retry)
    scaled_value = value * np.exp(np.log(draw("uniform", shape)) / a)
    return where(is_small, scaled_value, value) if may_be_small else value.copy()


def draw_von_mises(draw: Draw, kappa: Any, shape: Shape) -> Any:
    """Applies Best and Fisher's (1979) wrapped Cauchy envelope, in terms that do not cancel."""
    kappa, attempt_shape = kappa[..., None], (*shape, VON_MISES_ATTEMPT_COUNT)
    root = np.sqrt(1 + 4 * kappa**2)
    offset = (1 + 1 / (root + 2 * kappa)) / 2  # κ (r - 1) in their notation
    cauchy = np.tan(math.pi * (draw("uniform", attempt_shape) - 0.5))
    half_angle = np.arctan(np.sqrt(offset / (offset + 2 * kappa)) * cauchy)
    c = offset + 2 * kappa * np.sin(half_angle) ** 2
    return select_first_accepted(
        2 * half_angle, draw("uniform", attempt_shape) <= c * np.exp(1 - c)
    )


def draw_count(
    uniform: Any,
    is_large: Any,
    first_term: Any,
    get_next_term: Callable[[Any, Any, int], Any],
    draw_large: Callable[[], Any],
) -> Any:
    """Inverts the distribution function for a small mean, and uses rejection for a large one.

    The probability of 0 is `first_term`, and `get_next_term(previous, index, offset)` is that of
    index + offset.
    """

    def add_terms(start: int, term_count: int, *values: Any) -> list[Any]:
        def add_term(k: Any, count: Any, term: Any, total: Any) -> Any:
            following = get_next_term(term, k, start + 1)
            # Rounding can keep the total below the uniform, so stop when it no longer grows.
            is_larger = (uniform > total) & (total + following > total)
            return count + is_larger, following, total + following

        return run_loop(term_count, add_term, *values)

    first_count, second_count = INVERSION_TERM_COUNTS
    zero = full(uniform.shape, 0)[()]
    count, term, total = add_terms(0, first_count, zero, first_term, first_term)

    def continue_inversion() -> None:
        nonlocal count
        count = add_terms(first_count, second_count, count, term, total)[0]

    def sample_by_rejection() -> None:
        nonlocal count
        count = where(is_large, draw_large().astype(int), count)

    when(((uniform > total) & ~is_large).any(), continue_inversion)
    when(is_large.any(), sample_by_rejection)
    return count.copy()


def draw_poisson(draw: Draw, mean: Any, shape: Shape) -> Any:
    uniform, is_large = draw("uniform", shape), mean >= MIN_REJECTION_MEAN
    return draw_count(
        uniform,
        is_large,
        np.exp(-mean),
        lambda term, index, offset: term * mean / (index + offset),
        lambda: draw_large_poisson(draw, where(is_large, mean, MIN_REJECTION_MEAN), shape),
    )


def draw_large_poisson(draw: Draw, mean: Any, shape: Shape) -> Any:
    """Applies transformed rejection: algorithm PTRS of Hörmann (1993), without its squeezes."""
    mean, attempt_shape = mean[..., None], (*shape, POISSON_ATTEMPT_COUNT)
    u, v = draw("uniform", attempt_shape) - 0.5, draw("uniform", attempt_shape)
    b = 0.931 + 2.53 * np.sqrt(mean)
    a, margin = -0.059 + 0.02483 * b, 0.5 - abs(u)
    k = np.floor((2 * a / margin + b) * u + mean + 0.43)
    log_height = np.log(v * (1.1239 + 1.1328 / (b - 3.4)) / (a / margin**2 + b))
    log_probability = k * np.log(mean) - mean - compute_log_gamma(k + 1)
    return select_first_accepted(k, (k >= 0) & (log_height <= log_probability))


def draw_binomial(draw: Draw, n: Any, p: Any, shape: Shape) -> Any:
    """Counts the less likely outcome, in a time that does not depend on n."""
    q = np.minimum(p, 1 - p)
    is_large = n * q >= MIN_REJECTION_MEAN
    count = draw_count(
        draw("uniform", shape),
        is_large,
        np.exp(n * np.log1p(-q)),
        lambda term, index, offset: term * q / (1 - q) * ((n + 1) / (index + offset) - 1),
        lambda: draw_large_binomial(
            draw, where(is_large, n, 2 * MIN_REJECTION_MEAN), where(is_large, q, 0.5), shape
        ),
    )
    return where(p > 0.5, n - count, count)


def draw_large_binomial(draw: Draw, n: Any, p: Any, shape: Shape) -> Any:
    """Applies algorithm BTRS of Hörmann (1993), without its squeeze."""
    n, p, attempt_shape = n[..., None], p[..., None], (*shape, BINOMIAL_ATTEMPT_COUNT)
    u, v = draw("uniform", attempt_shape) - 0.5, draw("uniform", attempt_shape)
    deviation, margin = np.sqrt(n * p * (1 - p)), 0.5 - abs(u)
    b = 1.15 + 2.53 * deviation
    a = -0.0873 + 0.0248 * b + 0.01 * p
    k = np.floor((2 * a / margin + b) * u + n * p + 0.5)

    def compute_log_weight(k: Any) -> Any:
        return k * np.log(p / (1 - p)) - compute_log_gamma(k + 1) - compute_log_gamma(n - k + 1)

    log_height = np.log(v * (2.83 + 5.1 / b) * deviation / (a / margin**2 + b))
    log_ratio = compute_log_weight(k) - compute_log_weight(np.floor((n + 1) * p))
    return select_first_accepted(k, (k >= 0) & (k <= n) & (log_height <= log_ratio))
