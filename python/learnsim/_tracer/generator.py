"""The traced `rng`. It has the methods of numpy.random.Generator, with the same distributions.

Results depend on the number and order of the draws that each method makes.
"""

import math
import operator
import sys
from typing import Any

import numpy as np

from .array import as_array, parse_dtype, parse_shape, wrap_node
from .control import run_loop
from .creation import full, make_iota
from .elementwise import get_constant, to_real, where
from .errors import TraceError, suggest_name
from .graph import broadcast_shapes, get_graph
from .indexing import take, take_along_axis
from .linear_algebra import factor_cholesky
from .masking import MaskedSelection
from .node import INT, REAL, Shape
from .sampling import draw_binomial, draw_gamma, draw_integers, draw_poisson, draw_von_mises
from .sequences import argsort, search_sorted
from .streams import FIRST_STREAM, StreamAllocator

MAX_BERNOULLI_COUNT = 1 << 16  # up to this static n, a binomial is a sum of n Bernoulli draws
PROBABILITY_SUM_TOLERANCE = 1e-4  # allows for single precision
COVARIANCE_TOLERANCE = 1e-14  # relative to the trace


def get_output_shape(size: Any, *parameters: Any) -> Shape:
    shape = broadcast_shapes(*(as_array(parameter).shape for parameter in parameters))
    if size is None:
        return shape
    if broadcast_shapes(shape, parse_shape(size)) != parse_shape(size):
        raise TraceError(f"size={parse_shape(size)} does not match parameters of shape {shape}")
    return parse_shape(size)


def reject_invalid(is_invalid: Any, message: str) -> None:
    """Raises an error while tracing if the condition is static, and else stops the run."""
    is_invalid = as_array(is_invalid).any() if np.ndim(is_invalid) else as_array(is_invalid)
    if is_invalid.node.block is not None:
        get_graph().check_index(is_invalid.astype(int).node, 1)
    elif is_invalid:
        raise TraceError(message)


def require_nonnegative(value: Any, name: str) -> Any:
    """Returns `value` as reals. One that varies by trial is NaN where it is negative."""
    value = to_real(value)
    if value.node.block is not None:
        return where(value < 0, math.nan, value)
    reject_invalid(value < 0, f"the distribution's {name} must not be negative")
    return value


def shift_and_scale(value: Any, loc: Any, scale: Any) -> Any:
    value = value if get_constant(scale) == 1 else value * scale
    return value if get_constant(loc) == 0 else value + loc


def to_result(value: Any, size: Any) -> Any:
    """Without a size, most methods of a Generator return a Python scalar."""
    return value.item() if size is None and not value.shape else value


def check_dtype(dtype: Any, type: str) -> None:
    if parse_dtype(dtype, type) != type:
        raise TraceError(f"this method of rng does not support the dtype {np.dtype(dtype)}")


class TracedGenerator:
    def __init__(self, streams: StreamAllocator, used_streams: set[int]) -> None:
        self._streams = streams
        self._used_streams = used_streams

    def __getattr__(self, name: str) -> Any:
        names = [name for name in vars(TracedGenerator) if not name.startswith("_")]
        if name.startswith("_"):
            raise AttributeError(name)
        raise TraceError(f"rng.{name} is not supported. {suggest_name(name, names)}")

    def _draw(self, distribution: str, shape: Shape) -> Any:
        if get_graph().blocks[0].fields["name"] == "record":
            raise TraceError("record cannot draw from rng. Draw in init or step.")
        stream = self._streams.allocate_stream(sys._getframe())
        while stream in self._used_streams:  # a hash collision
            stream = FIRST_STREAM | (stream + 1) % FIRST_STREAM
        self._used_streams.add(stream)
        graph, type = get_graph(), INT if distribution == "bits" else REAL
        if min(shape, default=1) <= 0:
            return full(shape, 0, int if type == INT else float)
        fields = {"distribution": distribution, "stream": stream}
        return wrap_node(graph.add_effect("draw", type, shape, (), **fields))

    def _transform_uniform(self, quantile: Any, loc: Any, scale: Any, size: Any) -> Any:
        uniform = self._draw("uniform", get_output_shape(size, loc, scale))
        scale = require_nonnegative(scale, "scale")
        return to_result(shift_and_scale(quantile(uniform), loc, scale), size)

    def normal(self, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
        value = self._draw("normal", get_output_shape(size, loc, scale))
        return to_result(shift_and_scale(value, loc, require_nonnegative(scale, "scale")), size)

    def standard_normal(self, size: Any = None, dtype: Any = None) -> Any:
        check_dtype(dtype, REAL)
        return self.normal(size=size)

    def lognormal(self, mean: Any = 0.0, sigma: Any = 1.0, size: Any = None) -> Any:
        return to_result(np.exp(self.normal(mean, sigma, size)), size)

    def multivariate_normal(
        self, mean: Any, cov: Any, size: Any = None, *, method: Any = None
    ) -> Any:
        mean, cov = to_real(mean), to_real(cov)
        if mean.ndim != 1 or cov.shape != mean.shape * 2:
            raise TraceError(f"mean of shape {mean.shape} does not match cov of shape {cov.shape}")
        if cov.node.is_constant and np.linalg.eigvalsh(cov)[0] > COVARIANCE_TOLERANCE * cov.trace():
            factor = np.linalg.cholesky(cov)
        else:
            factor = factor_cholesky(cov, COVARIANCE_TOLERANCE * cov.trace())
        return mean + self._draw("normal", get_output_shape(size) + mean.shape) @ factor.T

    def uniform(self, low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Any:
        value = self._draw("uniform", get_output_shape(size, low, high))
        return to_result(shift_and_scale(value, low, to_real(high) - low), size)

    def random(self, size: Any = None, dtype: Any = None) -> Any:
        check_dtype(dtype, REAL)
        return self.uniform(size=size)

    def exponential(self, scale: Any = 1.0, size: Any = None) -> Any:
        return self._transform_uniform(lambda u: -np.log(u), 0, scale, size)

    def standard_exponential(self, size: Any = None) -> Any:
        return self.exponential(size=size)

    def laplace(self, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
        def compute_quantile(u: Any) -> Any:
            return where(u < 0.5, 1, -1) * np.log(2 * np.minimum(u, 1 - u))

        return self._transform_uniform(compute_quantile, loc, scale, size)

    def logistic(self, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
        return self._transform_uniform(lambda u: np.log(u / (1 - u)), loc, scale, size)

    def gumbel(self, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
        return self._transform_uniform(lambda u: -np.log(-np.log(u)), loc, scale, size)

    def rayleigh(self, scale: Any = 1.0, size: Any = None) -> Any:
        return self._transform_uniform(lambda u: np.sqrt(-2 * np.log(u)), 0, scale, size)

    def standard_cauchy(self, size: Any = None) -> Any:
        return self._transform_uniform(lambda u: np.tan(math.pi * (u - 0.5)), 0, 1, size)

    def weibull(self, a: Any, size: Any = None) -> Any:
        value = self.exponential(size=get_output_shape(size, a))
        return to_result(value ** (1 / require_nonnegative(a, "a")), size)

    def pareto(self, a: Any, size: Any = None) -> Any:
        value = self.exponential(size=get_output_shape(size, a))
        return to_result(np.expm1(value / require_nonnegative(a, "a")), size)

    def gamma(self, shape: Any, scale: Any = 1.0, size: Any = None) -> Any:
        output_shape = get_output_shape(size, shape, scale)
        value = draw_gamma(self._draw, require_nonnegative(shape, "shape"), output_shape)
        return to_result(shift_and_scale(value, 0, require_nonnegative(scale, "scale")), size)

    def standard_gamma(self, shape: Any, size: Any = None) -> Any:
        return self.gamma(shape, size=size)

    def chisquare(self, df: Any, size: Any = None) -> Any:
        return self.gamma(to_real(df) / 2, 2.0, size)

    def beta(self, a: Any, b: Any, size: Any = None) -> Any:
        shape = get_output_shape(size, a, b)
        first, second = self.gamma(a, size=shape), self.gamma(b, size=shape)
        return to_result(first / (first + second), size)

    def dirichlet(self, alpha: Any, size: Any = None) -> Any:
        values = self.gamma(alpha, size=(*get_output_shape(size), len(alpha)))
        return values / values.sum(-1, keepdims=True)

    def standard_t(self, df: Any, size: Any = None) -> Any:
        shape = get_output_shape(size, df)
        return to_result(self.normal(size=shape) / np.sqrt(self.chisquare(df, shape) / df), size)

    def vonmises(self, mu: Any, kappa: Any, size: Any = None) -> Any:
        shape = get_output_shape(size, mu, kappa)
        angle = draw_von_mises(self._draw, require_nonnegative(kappa, "kappa"), shape)
        return to_result((angle + mu + math.pi) % (2 * math.pi) - math.pi, size)

    def integers(
        self,
        low: Any,
        high: Any = None,
        size: Any = None,
        dtype: Any = None,
        endpoint: bool = False,
    ) -> Any:
        low, high = (as_array(x).astype(int) for x in ((0, low) if high is None else (low, high)))
        count = (high if get_constant(low) == 0 else high - low) + bool(endpoint)
        reject_invalid((count < 1) | (count > 1 << 31), "high - low must be from 1 to 2**31")
        value = draw_integers(self._draw, count, get_output_shape(size, count))
        return shift_and_scale(value, low, 1).astype(np.int64 if dtype is None else dtype)

    def binomial(self, n: Any, p: Any, size: Any = None) -> Any:
        n, p = as_array(n), to_real(p)
        reject_invalid(n < 0, "n must not be negative")
        reject_invalid((p < 0) | (p > 1), "p must be in [0, 1]")
        if n.node.block is not None or (limit := int(n.max())) > MAX_BERNOULLI_COUNT:
            shape = get_output_shape(size, n, p)
            return to_result(draw_binomial(self._draw, n.astype(int), p, shape), size)
        is_success = self._draw("uniform", (*get_output_shape(size, n, p), limit)) < p[..., None]
        if n.shape:
            is_success &= make_iota(limit) < n[..., None]
        return to_result(is_success.sum(-1), size)

    def geometric(self, p: Any, size: Any = None) -> Any:
        p = to_real(p)
        reject_invalid((p <= 0) | (p > 1), "p must be in (0, 1]")
        failure_count = np.log(self._draw("uniform", get_output_shape(size, p))) / np.log1p(-p)
        return to_result(failure_count.astype(int) + 1, size)

    def poisson(self, lam: Any = 1.0, size: Any = None) -> Any:
        reject_invalid(to_real(lam) < 0, "lam must not be negative")
        return to_result(draw_poisson(self._draw, to_real(lam), get_output_shape(size, lam)), size)

    def multinomial(self, n: Any, pvals: Any, size: Any = None) -> Any:
        # As in NumPy, the last category takes the remaining probability.
        p = to_real(pvals)
        p[-1] = np.maximum(1 - p[:-1].sum(), 0)
        outcomes = self.choice(len(p), (*get_output_shape(size), operator.index(n)), p=p)
        return (outcomes[..., None, :] == make_iota(len(p))[:, None]).sum(-1)

    def choice(
        self, a: Any, size: Any = None, replace: bool = True, p: Any = None, axis: int = 0
    ) -> Any:
        if isinstance(a, MaskedSelection) and replace and p is None:
            return a.get_element(self.integers(a.size, size=size))
        population, shape = as_array(a), get_output_shape(size)
        if p is None and replace and not population.ndim:
            return to_result(self.integers(population, size=shape), size)
        count = population.shape[axis] if population.ndim else operator.index(population)
        if not replace and math.prod(shape) > count:
            raise TraceError(f"size={shape} exceeds the {count} items, and replace is False")
        if p is not None:
            indices = self._choose_weighted(to_real(p), count, shape, replace)
        elif replace:
            indices = self.integers(count, size=shape)
        else:
            indices = self._choose_distinct(count, math.prod(shape)).reshape(shape)[()]
        return take(population, indices, axis) if population.ndim else to_result(indices, size)

    def _choose_weighted(self, p: Any, count: int, shape: Shape, replace: bool) -> Any:
        if p.shape != (count,):
            raise TraceError(f"p has shape {p.shape}, but there are {count} items")
        sums = np.cumsum(p)
        is_invalid = (p.min() < 0) | (abs(sums[-1] - 1) > PROBABILITY_SUM_TOLERANCE)
        reject_invalid(is_invalid, "p must be non-negative, and sum to 1")
        if replace:
            return search_sorted(sums[:-1], self._draw("uniform", shape) * sums[-1], "right")
        reject_invalid((p != 0).sum() < math.prod(shape), "p has fewer non-zero entries than size")
        # The order in which exponential clocks with rates p ring.
        return argsort(self.exponential(size=count) / p)[: math.prod(shape)].reshape(shape)[()]

    def _choose_distinct(self, count: int, chosen_count: int) -> Any:
        """Runs the first steps of a Fisher-Yates shuffle."""
        positions = make_iota(chosen_count)
        partners = positions + draw_integers(self._draw, count - positions, (chosen_count,))

        def swap_items(k: Any, order: Any) -> Any:
            order[k], order[partners[k]] = order[partners[k]], order[k]
            return (order,)

        return run_loop(chosen_count, swap_items, make_iota(count))[0][:chosen_count]

    def permutation(self, x: Any, axis: int = 0) -> Any:
        count = as_array(x).shape[axis] if as_array(x).ndim else operator.index(x)
        return self.choice(x, count, replace=False, axis=axis)

    def permuted(self, x: Any, *, axis: int | None = None) -> Any:
        # Two keys of 62 bits are equal too seldom to bias the order.
        x = as_array(x)
        keys = self._draw("bits", x.shape) << 30 ^ self._draw("bits", x.shape)
        return take_along_axis(x, argsort(keys, axis), axis).reshape(x.shape)

    def shuffle(self, x: Any, axis: int = 0) -> None:
        if isinstance(x, list):
            raise TraceError("rng.shuffle needs an array, not a list")
        as_array(x).assign(self.permutation(x, axis))
