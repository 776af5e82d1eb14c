"""Array constructors. Regular patterns come from `iota`, so the IR does not hold their data."""

import operator
from typing import Any

import numpy as np

from .array import TracedArray, as_array, fit_value, parse_dtype, parse_shape, wrap_node
from .dispatch import IMPLEMENTATIONS, implements
from .elementwise import get_common_type, to_real, where
from .errors import TraceError
from .graph import get_graph
from .node import DTYPES, INT, REAL
from .storage import Storage


def make_iota(count: int) -> Any:
    return wrap_node(get_graph().add_value("iota", INT, (count,)))


@implements(np.full)
def full(shape: Any, fill_value: Any, dtype: Any = None) -> Any:
    shape, value = parse_shape(shape), as_array(fill_value)
    if any(extent < 0 for extent in shape):
        raise TraceError(f"the shape {shape} has a negative size")
    return TracedArray(Storage(fit_value(value.node, parse_dtype(dtype, value.type), shape)))


@implements(np.zeros, np.empty)
def zeros(shape: Any, dtype: Any = None) -> Any:
    return full(shape, 0.0, dtype)


@implements(np.ones)
def ones(shape: Any, dtype: Any = None) -> Any:
    return full(shape, 1.0, dtype)


@implements(np.full_like)
def full_like(a: Any, fill_value: Any, dtype: Any = None, *, shape: Any = None) -> Any:
    a = as_array(a)
    return full(a.shape if shape is None else shape, fill_value, DTYPES[parse_dtype(dtype, a.type)])


@implements(np.zeros_like, np.empty_like)
def zeros_like(a: Any, dtype: Any = None, *, shape: Any = None) -> Any:
    return full_like(a, 0, dtype, shape=shape)


@implements(np.ones_like)
def ones_like(a: Any, dtype: Any = None, *, shape: Any = None) -> Any:
    return full_like(a, 1, dtype, shape=shape)


@implements(np.array)
def make_array(object: Any, dtype: Any = None, *, copy: bool | None = True, ndmin: int = 0) -> Any:
    source = as_array(object)
    type = parse_dtype(dtype, source.type)
    if copy or source.is_scalar or type != source.type:
        source = TracedArray(source.astype(DTYPES[type]).storage)
    elif dtype is not None:
        source = source.astype(dtype, copy=False)
    return source[(None,) * (ndmin - source.ndim)] if ndmin > source.ndim else source


@implements(np.asarray, np.asanyarray)
def view_as_array(a: Any, dtype: Any = None) -> Any:
    return make_array(a, dtype, copy=False)


@implements(np.copy)
def copy_array(a: Any) -> Any:
    return make_array(a)


@implements(np.ascontiguousarray)
def make_contiguous(a: Any, dtype: Any = None) -> Any:
    array = make_array(a, dtype, copy=False, ndmin=1)
    return array.ravel().reshape(array.shape)


@implements(np.copyto)
def copy_to(dst: Any, src: Any, *, where: Any = True) -> None:
    dst = as_array(dst)
    if get_common_type(dst, src) != dst.type:
        raise TraceError(f"a {as_array(src)!r} cannot be copied to a {dst!r}")
    dst.assign(src if where is True else np.where(where, as_array(src), dst))


@implements(np.arange)
def arange(start: Any = 0, stop: Any = None, step: Any = 1, dtype: Any = None) -> Any:
    if stop is None:
        start, stop = 0, start
    is_real = get_common_type(start, stop, step) == REAL
    result = make_iota(max(int(np.ceil((as_array(stop) - start) / step)), 0))
    if is_real or not (
        isinstance(start, int) and isinstance(step, int) and (start, step) == (0, 1)
    ):
        # NumPy takes the difference of the first two elements, after converting them to dtype.
        type = DTYPES[parse_dtype(dtype, REAL if is_real else INT)]
        first, second = as_array(start).astype(type), as_array(start + step).astype(type)
        result = first + result * (second - first)
    return result.astype(DTYPES[parse_dtype(dtype, result.type)])


@implements(np.linspace)
def linspace(start: Any, stop: Any, num: int = 50, endpoint: bool = True) -> Any:
    start, stop, num = to_real(start), to_real(stop), operator.index(num)
    index = make_iota(num)[(..., *[None] * max(start.ndim, stop.ndim))]
    result = index * ((stop - start) / max(num - bool(endpoint), 1)) + start
    return where(index == num - 1, stop, result) if endpoint and num > 1 else result


@implements(np.logspace)
def logspace(start: Any, stop: Any, num: int = 50, endpoint: bool = True, base: Any = 10.0) -> Any:
    return base ** linspace(start, stop, num, endpoint)


def compute_diagonal_numbers(row_count: Any, column_count: Any) -> Any:
    """Returns column - row for each element of a matrix."""
    rows = make_iota(operator.index(row_count))
    columns = rows if column_count is None else make_iota(operator.index(column_count))
    return columns - rows[:, None]


@implements(np.eye)
def eye(N: Any, M: Any = None, k: Any = 0, dtype: Any = None) -> Any:  # noqa: N803
    return (compute_diagonal_numbers(N, M) == k).astype(DTYPES[parse_dtype(dtype)])


@implements(np.identity)
def identity(n: Any, dtype: Any = None) -> Any:
    return eye(n, dtype=dtype)


@implements(np.tri)
def tri(N: Any, M: Any = None, k: Any = 0, dtype: Any = None) -> Any:  # noqa: N803
    return (compute_diagonal_numbers(N, M) <= k).astype(DTYPES[parse_dtype(dtype)])


@implements(np.tril)
def tril(m: Any, k: Any = 0) -> Any:
    m = as_array(m)
    return where(compute_diagonal_numbers(*(m.shape * 2)[-2:]) <= k, m, False)


@implements(np.triu)
def triu(m: Any, k: Any = 0) -> Any:
    m = as_array(m)
    return where(compute_diagonal_numbers(*(m.shape * 2)[-2:]) >= k, m, False)


@implements(np.meshgrid)
def meshgrid(*xi: Any, indexing: str = "xy") -> Any:
    vectors = [as_array(x).ravel() for x in xi]
    order = list(range(len(vectors)))
    if indexing == "xy" and len(order) > 1:
        order[:2] = 1, 0
    shape = [vectors[k].size for k in order]
    columns = (
        x[(..., *[None] * (len(order) - k - 1))] for x, k in zip(vectors, order, strict=True)
    )
    return tuple(full(shape, column) for column in columns)


for _scalar_type in (np.float64, np.int64, np.bool_):
    IMPLEMENTATIONS[_scalar_type] = lambda value=0, type=_scalar_type: as_array(value).astype(type)
