"""Reductions and statistics."""

import functools
import math
from typing import Any

import numpy as np

from .array import as_array, parse_dtype, wrap_node
from .creation import full, make_iota
from .dispatch import IMPLEMENTATIONS, are_static, implements
from .elementwise import is_close, to_bool, to_real, where
from .errors import TraceError, UnsupportedError
from .graph import get_graph
from .node import DTYPES, INT, promote_types
from .shapes import expand_dims, move_axis, normalize_axes, normalize_axis, ravel, transpose


def reduce_axes(op: str, a: Any, axis: Any = None, keepdims: bool = False) -> Any:
    """Applies a reduction of the IR. Booleans are reduced as integers."""
    a, graph = as_array(a), get_graph()
    axes = sorted(normalize_axes(axis, a.ndim))
    kept_axes = [k for k in range(a.ndim) if k not in axes]
    shape, type = tuple(a.shape[k] for k in kept_axes), promote_types(a.type, INT)
    node = graph.cast(transpose(a, kept_axes + axes).node, type)
    count = math.prod(a.shape[k] for k in axes)
    if count == 0:
        if op in ("max", "min"):
            raise TraceError("an empty array has no maximum or minimum")
        node = full(shape, op == "product", DTYPES[type]).node
    else:
        node = (
            graph.add_value(op, type, shape, (node,)) if count > 1 else graph.reshape(node, shape)
        )
    return expand_dims(wrap_node(node), axes) if keepdims else wrap_node(node)


def accumulate_in_dtype(
    op: str, a: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False, **options: Any
) -> Any:
    a = as_array(a)
    type = DTYPES[parse_dtype(dtype, promote_types(a.type, INT))]
    if "where" in options:
        a = where(options.pop("where"), a, op == "product")
    if options:
        raise UnsupportedError(f"the argument {next(iter(options))} is not supported")
    return reduce_axes(op, a.astype(type), axis, keepdims).astype(type)


def find_extreme(
    op: str,
    a: Any,
    axis: Any = None,
    *,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Any:
    dtype = as_array(a).dtype
    if initial is None:
        if where is not True:
            raise TraceError("the argument where needs the argument initial")
        return reduce_axes(op, a, axis, keepdims).astype(dtype)
    initial = as_array(initial).astype(dtype)
    extreme = find_extreme(op, np.where(where, as_array(a), initial), axis, keepdims=keepdims)
    return getattr(np, f"{op}imum")(extreme, initial)


def find_extreme_index(op: str, a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    a = as_array(a)
    rows = ravel(a) if axis is None else move_axis(a, axis, -1)
    count = rows.shape[-1]
    # The extreme is NaN if any element is, and then NumPy gives the index of the first NaN.
    is_extreme = rows == reduce_axes(op, rows, -1, keepdims=True)
    if rows.dtype.kind == "f":
        is_extreme |= rows != rows
    result = reduce_axes("min", where(is_extreme, make_iota(count), count - 1), -1)
    return expand_dims(result, normalize_axes(axis, a.ndim)) if keepdims else result


sum_axes = implements(np.sum)(functools.partial(accumulate_in_dtype, "sum"))
multiply_axes = implements(np.prod)(functools.partial(accumulate_in_dtype, "product"))
find_maximum = implements(np.max, np.amax)(functools.partial(find_extreme, "max"))
find_minimum = implements(np.min, np.amin)(functools.partial(find_extreme, "min"))
implements(np.argmax)(functools.partial(find_extreme_index, "max"))
implements(np.argmin)(functools.partial(find_extreme_index, "min"))


def skip_nan(
    op: str, returns_index: bool, a: Any, axis: Any = None, *, keepdims: bool = False
) -> Any:
    a = as_array(a)
    filled = where(a != a, math.inf if op == "min" else -math.inf, a) if a.dtype.kind == "f" else a
    if returns_index:
        return find_extreme_index(op, filled, axis, keepdims=keepdims)
    extreme = find_extreme(op, filled, axis, keepdims=keepdims)
    is_all_nan = test_all(a != a, axis, keepdims=keepdims)
    return where(is_all_nan, math.nan, extreme) if a.dtype.kind == "f" else extreme


for _op in ("max", "min"):
    implements(getattr(np, f"nan{_op}"), evaluate=True)(functools.partial(skip_nan, _op, False))
    implements(getattr(np, f"nanarg{_op}"), evaluate=True)(functools.partial(skip_nan, _op, True))


@implements(np.count_nonzero)
def count_nonzero(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return reduce_axes("sum", to_bool(a), axis, keepdims)


@implements(np.any)
def test_any(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return count_nonzero(a, axis, keepdims=keepdims) > 0


@implements(np.all)
def test_all(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return count_nonzero(~to_bool(a), axis, keepdims=keepdims) == 0


@implements(np.allclose)
def are_all_close(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8) -> Any:
    return test_all(is_close(a, b, rtol, atol)).item()


@implements(np.array_equal)
def are_arrays_equal(a1: Any, a2: Any) -> Any:
    a1, a2 = as_array(a1), as_array(a2)
    return a1.shape == a2.shape and test_all(a1 == a2).item()


@implements(np.ptp)
def compute_range(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return find_maximum(a, axis, keepdims=keepdims) - find_minimum(a, axis, keepdims=keepdims)


def count_reduced(a: Any, axis: Any) -> int:
    return math.prod(a.shape[k] for k in normalize_axes(axis, a.ndim))


@implements(np.mean)
def compute_mean(a: Any, axis: Any = None, *, keepdims: bool = False, where: Any = True) -> Any:
    a = to_real(a)
    if where is not True:
        if are_static(a, where):  # as for EVALUATED_OPTIONS
            raise UnsupportedError("NumPy evaluates this call")
        total, count = (
            sum_axes(x, axis, keepdims=keepdims, where=where) for x in (a, full(a.shape, 1))
        )
        return total / count
    return reduce_axes("sum", a, axis, keepdims) / count_reduced(a, axis)


@implements(np.nansum)
def sum_without_nan(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return reduce_axes("sum", where(np.isnan(as_array(a)), False, a), axis, keepdims)


@implements(np.nanmean)
def compute_mean_without_nan(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    count = count_nonzero(~np.isnan(as_array(a)), axis, keepdims=keepdims)
    return sum_without_nan(a, axis, keepdims=keepdims) / count


@implements(np.var)
def compute_variance(a: Any, axis: Any = None, *, ddof: int = 0, keepdims: bool = False) -> Any:
    a = to_real(a)
    squares = (a - compute_mean(a, axis, keepdims=True)) ** 2
    return reduce_axes("sum", squares, axis, keepdims) / max(count_reduced(a, axis) - ddof, 0)


@implements(np.std)
def compute_deviation(a: Any, axis: Any = None, *, ddof: int = 0, keepdims: bool = False) -> Any:
    return np.sqrt(compute_variance(a, axis, ddof=ddof, keepdims=keepdims))


@implements(np.average)
def compute_average(
    a: Any, axis: Any = None, weights: Any = None, *, keepdims: bool = False
) -> Any:
    if weights is None:
        return compute_mean(a, axis, keepdims=keepdims)
    a, weights = to_real(a), to_real(weights)
    if weights.shape != a.shape:
        if axis is None or weights.shape != (a.shape[axis],):
            raise TraceError("weights must have the shape of a, or the length of its axis")
        weights = weights[(..., *[None] * (a.ndim - normalize_axis(axis, a.ndim) - 1))]
    return reduce_axes("sum", a * weights, axis, keepdims) / reduce_axes(
        "sum", weights, axis, keepdims
    )


@implements(np.cov)
def compute_covariance(
    m: Any, y: Any = None, rowvar: bool = True, bias: bool = False, ddof: int | None = None
) -> Any:
    parts = [to_real(part) for part in (m, y) if part is not None]
    rows = np.vstack([part if rowvar else part.T for part in parts])
    rows -= rows.mean(axis=1, keepdims=True)
    return np.squeeze(rows @ rows.T / (rows.shape[1] - (not bias if ddof is None else ddof)))


@implements(np.corrcoef)
def compute_correlation(x: Any, y: Any = None, rowvar: bool = True) -> Any:
    covariance = compute_covariance(x, y, rowvar)
    if not covariance.ndim:
        return covariance / covariance
    deviations = np.sqrt(np.diag(covariance))
    return np.clip(covariance / deviations[:, None] / deviations, -1, 1)


@implements("scipy.special.logsumexp")
def compute_log_sum_exp(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    largest = find_maximum(to_real(a), axis, keepdims=True)
    shift = where(np.isfinite(largest), largest, 0)
    result = np.log(reduce_axes("sum", np.exp(a - shift), axis, keepdims=True)) + shift
    return result if keepdims else reduce_axes("sum", result, axis)


@implements("scipy.special.softmax")
def compute_softmax(x: Any, axis: Any = None) -> Any:
    exponentials = np.exp(x - find_maximum(to_real(x), axis, keepdims=True))
    return exponentials / reduce_axes("sum", exponentials, axis, keepdims=True)


@implements("scipy.special.log_softmax")
def compute_log_softmax(x: Any, axis: Any = None) -> Any:
    return x - compute_log_sum_exp(x, axis, keepdims=True)


def reduce_ufunc(function: Any, array: Any, axis: Any = 0, **options: Any) -> Any:
    return function(array, axis, **options)


for _name, _function in {
    "add": sum_axes,
    "multiply": multiply_axes,
    "maximum": find_maximum,
    "minimum": find_minimum,
    "logical_or": test_any,
    "logical_and": test_all,
    "logaddexp": compute_log_sum_exp,
}.items():
    IMPLEMENTATIONS[f"{_name}.reduce"] = functools.partial(reduce_ufunc, _function)
