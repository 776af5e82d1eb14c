"""Scans, sorting, searching and convolution along one axis."""

import functools
import operator
from typing import Any

import numpy as np

from .array import as_array, parse_dtype
from .control import run_loop
from .creation import make_iota, zeros, zeros_like
from .dispatch import IMPLEMENTATIONS, implements
from .elementwise import get_common_type, require_in_range, to_real, where
from .errors import TraceError, UnsupportedError
from .indexing import add_at, put_along_axis
from .joining import concatenate, pad
from .node import DTYPES, INT, REAL, promote_types
from .shapes import expand_dims, index_axis, move_axis, normalize_axes, ravel, view_windows

# Up to this length, comparing with every element is faster than a binary search.
MAX_LINEAR_SEARCH_LENGTH = 32


def accumulate(ufunc: np.ufunc, a: Any, axis: int | None = None, dtype: Any = None) -> Any:
    rows = ravel(a) if axis is None else move_axis(a, axis, 0)
    type = promote_types(rows.type, INT) if ufunc in (np.add, np.multiply) else rows.type
    rows = rows.astype(DTYPES[parse_dtype(dtype, type)])

    def add_row(index: Any, result: Any, total: Any) -> Any:
        result[index + 1] = total = ufunc(total, rows[index + 1])
        return result, total

    if len(rows):
        rows, _ = run_loop(len(rows) - 1, add_row, rows, rows[0])
    return move_axis(rows, 0, axis or 0).copy()


implements(np.cumsum, fold=True)(functools.partial(accumulate, np.add))
implements(np.cumprod, fold=True)(functools.partial(accumulate, np.multiply))
for _ufunc in (np.add, np.multiply, np.maximum, np.minimum):
    IMPLEMENTATIONS[f"{_ufunc.__name__}.accumulate"] = lambda array, axis=0, ufunc=_ufunc: (
        accumulate(ufunc, array, axis)
    )


@implements(np.diff)
def compute_differences(
    a: Any, n: int = 1, axis: int = -1, *, prepend: Any = None, append: Any = None
) -> Any:
    a = as_array(a)
    (axis,) = normalize_axes(axis, a.ndim)
    if n and (prepend is not None or append is not None):
        edge_shape = (*a.shape[:axis], 1, *a.shape[axis + 1 :])
        parts = [as_array(part) for part in (prepend, a, append) if part is not None]
        a = concatenate([x if x.ndim else np.broadcast_to(x, edge_shape) for x in parts], axis)
    subtract = np.not_equal if a.dtype == bool else np.subtract
    for _ in range(n):
        a = subtract(index_axis(a, axis, slice(1, None)), index_axis(a, axis, slice(-1)))
    return a


def precedes(a: Any, b: Any) -> Any:
    """The order of sorting, in which NaN is last."""
    return (a < b) | ((b != b) & (a == a)) if get_common_type(a, b) == REAL else a < b


def sort_by_rank(keys: Any, axis: int | None, returns_indices: bool) -> Any:
    """Sorts stably, by counting the elements that precede each one."""
    rows = ravel(keys) if axis is None else move_axis(keys, axis, -1)
    index = make_iota(rows.shape[-1])
    own, other = rows[..., None], rows[..., None, :]
    ranks = where(index < index[:, None], ~precedes(own, other), precedes(other, own)).sum(-1)
    result = zeros(rows.shape, int if returns_indices else rows.dtype)
    put_along_axis(result, ranks, index if returns_indices else rows, -1)
    return move_axis(result, -1, axis or 0).copy()


@implements(np.sort, fold=True)
def sort(a: Any, axis: int | None = -1, kind: Any = None, *, stable: Any = None) -> Any:
    return sort_by_rank(a, axis, returns_indices=False)


@implements(np.argsort, fold=True)
def argsort(a: Any, axis: int | None = -1, kind: Any = None, *, stable: Any = None) -> Any:
    return sort_by_rank(a, axis, returns_indices=True)


@implements(np.partition)
def partition(a: Any, kth: Any, axis: int | None = -1) -> Any:
    return sort(a, axis)


@implements(np.argpartition)
def argpartition(a: Any, kth: Any, axis: int | None = -1) -> Any:
    return argsort(a, axis)


@implements(np.quantile, fold=True)
def compute_quantile(a: Any, q: Any, axis: int | None = None, *, keepdims: bool = False) -> Any:
    a, q = to_real(a), to_real(q)
    if not np.all((q >= 0) & (q <= 1)):
        raise TraceError("a quantile must be in [0, 1]")
    rows = sort(ravel(a) if axis is None else move_axis(a, operator.index(axis), 0), 0)
    position = q * (len(rows) - 1)
    lower = np.floor(position).astype(int)
    below, above = rows[lower], rows[np.minimum(lower + 1, len(rows) - 1)]
    result = below + (above - below) * (position - lower)[(..., *[None] * (rows.ndim - 1))]
    result = where(rows[-1] != rows[-1], np.nan, result)
    axes = [k + q.ndim for k in normalize_axes(axis, a.ndim)]
    return expand_dims(result, axes) if keepdims else result


@implements(np.percentile, fold=True)
def compute_percentile(a: Any, q: Any, axis: int | None = None, *, keepdims: bool = False) -> Any:
    return compute_quantile(a, to_real(q) / 100, axis, keepdims=keepdims)


@implements(np.median, fold=True)
def compute_median(a: Any, axis: int | None = None, *, keepdims: bool = False) -> Any:
    return compute_quantile(a, 0.5, axis, keepdims=keepdims)


@implements(np.searchsorted, fold=True)
def search_sorted(a: Any, v: Any, side: str = "left") -> Any:
    a, v = as_array(a), as_array(v)
    if a.ndim != 1 or side not in ("left", "right"):
        raise TraceError("a must have one axis, and side must be 'left' or 'right'")

    def is_before(element: Any, value: Any) -> Any:
        return precedes(element, value) if side == "left" else ~precedes(value, element)

    if a.size <= MAX_LINEAR_SEARCH_LENGTH:
        return is_before(a, v[..., None]).sum(-1)
    count = zeros_like(v, int)[()]
    for bit in reversed(range(a.size.bit_length())):
        candidate = np.minimum(count + (1 << bit), a.size)
        count = where(is_before(a[candidate - 1], v), candidate, count)
    return count


@implements(np.digitize, fold=True)
def digitize(x: Any, bins: Any, right: bool = False) -> Any:
    bins, side = as_array(bins), "left" if right else "right"
    reversed_index = bins.size - search_sorted(bins[::-1], x, side)
    if bins.node.block is None:
        return reversed_index if bins[0] > bins[-1] else search_sorted(bins, x, side)
    return where(bins[0] > bins[-1], reversed_index, search_sorted(bins, x, side))


@implements(np.interp, fold=True)
def interpolate(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None) -> Any:
    x, xp, fp = to_real(x), to_real(xp), to_real(fp)
    if xp.shape != fp.shape:
        raise TraceError("xp and fp must have the same length")
    index = np.clip(search_sorted(xp, x, "right") - 1, 0, max(xp.size - 2, 0))
    following = np.minimum(index + 1, xp.size - 1)
    slope = (fp[following] - fp[index]) / (xp[following] - xp[index])
    result = where(x == xp[-1], fp[-1], slope * (x - xp[index]) + fp[index])
    result = where(x < xp[0], fp[0] if left is None else left, result)
    return where(x > xp[-1], fp[-1] if right is None else right, result)


@implements(np.isin, fold=True)
def test_membership(element: Any, test_elements: Any) -> Any:
    return (as_array(element)[..., None] == ravel(test_elements)).any(-1)


@implements(np.bincount, fold=True)
def count_integers(x: Any, weights: Any = None, minlength: int = 0) -> Any:
    x, count = as_array(x), operator.index(minlength)
    if count == 0 or x.ndim != 1 or x.type == REAL:
        raise UnsupportedError("x must be a vector of integers, and minlength must exceed them all")
    result = zeros(count, int if weights is None else float)
    add_at(result, require_in_range(x.astype(int), count), 1 if weights is None else weights)
    return result


@implements(np.histogram, fold=True)
def compute_histogram(a: Any, bins: Any = 10, range: Any = None, *, weights: Any = None) -> Any:
    if as_array(bins).ndim:
        edges = as_array(bins).copy()
    elif range is not None:
        edges = IMPLEMENTATIONS[np.linspace](*range, bins + 1)
    else:
        raise UnsupportedError("it needs range, or the edges as bins")
    a, bin_count = ravel(a), edges.size - 1
    is_inside = (a >= edges[0]) & (a <= edges[-1])
    index = np.clip(search_sorted(edges, a, "right") - 1, 0, bin_count - 1)
    increments = where(is_inside, 1 if weights is None else ravel(weights), 0)
    counts = zeros(bin_count, increments.dtype)
    add_at(counts, index, increments)
    return counts, edges


@implements(np.convolve, fold=True)
def convolve(a: Any, v: Any, mode: str = "full") -> Any:
    a, v = sorted((np.atleast_1d(as_array(x)) for x in (a, v)), key=len, reverse=True)
    widths = {"full": (v.size - 1,) * 2, "same": (v.size // 2, (v.size - 1) // 2), "valid": (0, 0)}
    if mode not in widths or (a.ndim, v.ndim) != (1, 1):
        raise TraceError("both arrays must have one axis, and mode must be full, same or valid")
    return view_windows(pad(a, widths[mode]), v.size) @ v[::-1]


@implements(np.correlate, fold=True)
def correlate(a: Any, v: Any, mode: str = "valid") -> Any:
    a, v = as_array(a), as_array(v)
    return convolve(a, v[::-1], mode) if a.size >= v.size else convolve(v, a[::-1], mode)[::-1]


@implements(np.polyval, fold=True)
def evaluate_polynomial(p: Any, x: Any) -> Any:
    result = zeros_like(x)
    for coefficient in as_array(p):
        result = result * as_array(x) + coefficient
    return result
