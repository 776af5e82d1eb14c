"""Functions that view an array in another shape or order."""

import math
import operator
from typing import Any

import numpy as np

from .array import TracedArray, as_array, parse_shape, wrap_node
from .axes import find_unit_reshape_axes, select_axis
from .creation import compute_diagonal_numbers, make_array, zeros
from .dispatch import implements
from .elementwise import where
from .errors import TraceError, UnsupportedError
from .graph import broadcast_shapes, get_graph
from .node import Affine, Shape
from .storage import compute_strides, get_row_major_strides


def normalize_axis(axis: Any, ndim: int) -> int:
    if not -ndim <= operator.index(axis) < ndim:
        raise TraceError(f"axis {axis} is out of range for {ndim} axes")
    return operator.index(axis) % ndim


def normalize_axes(axes: Any, ndim: int) -> Shape:
    """Returns the non-negative form of an axis or a sequence of axes, or all axes for None."""
    if axes is None:
        return tuple(range(ndim))
    result = tuple(normalize_axis(axis, ndim) for axis in parse_shape(axes))
    if len(set(result)) != len(result):
        raise TraceError(f"the axes {axes} are not distinct")
    return result


def index_axis(array: Any, axis: int, index: Any) -> Any:
    return array[(*[slice(None)] * axis, index)]


@implements(np.shape)
def get_shape(a: Any) -> Shape:
    return as_array(a).shape


@implements(np.ndim)
def get_ndim(a: Any) -> int:
    return as_array(a).ndim


@implements(np.size)
def get_size(a: Any, axis: int | None = None) -> int:
    return as_array(a).size if axis is None else as_array(a).shape[axis]


@implements(np.isscalar)
def is_scalar(element: Any) -> bool:
    return element.is_scalar if isinstance(element, TracedArray) else np.isscalar(element)


@implements(np.reshape)
def reshape(a: Any, shape: Any, order: str = "C") -> Any:
    a, requested_shape = as_array(a), parse_shape(shape)
    if order == "F":
        return reshape(a.T, requested_shape[::-1]).T
    if order != "C":
        raise UnsupportedError(f"order={order!r} is not supported")
    known_size = math.prod(extent for extent in requested_shape if extent != -1)
    shape = tuple(a.size // max(known_size, 1) if n == -1 else n for n in requested_shape)
    if math.prod(shape) != a.size or requested_shape.count(-1) > 1 or min(shape, default=0) < 0:
        raise TraceError(f"{a.size} elements cannot be reshaped to {requested_shape}")
    if (axes := find_unit_reshape_axes(a.shape, shape)) is not None:
        return a.create_view(axes, shape)
    is_contiguous = compute_strides(a.storage, a.view) == get_row_major_strides(a.shape)
    if is_contiguous and a.storage.is_row_major:
        return a.create_view(None, shape)
    result = TracedArray(wrap_node(get_graph().reshape(a.node, shape)).storage)
    result.storage.add_possible_alias(a.storage)
    return result


@implements(np.ravel)
def ravel(a: Any, order: str = "C") -> Any:
    a = as_array(a)
    # Unlike reshape, ravel copies whatever is not contiguous.
    is_strided = compute_strides(a.storage, a.view) != get_row_major_strides(a.shape)
    if order == "C" and is_strided and a.storage.is_row_major:
        a = a.copy()
    result = reshape(a, -1, order)
    if result.storage is a.storage and (order != "C" or not a.storage.is_row_major) and a.view:
        result = result.copy()
        result.storage.add_possible_alias(a.storage)
    return result


@implements(np.transpose)
def transpose(a: Any, axes: Any = None) -> Any:
    a = as_array(a)
    order = tuple(reversed(range(a.ndim))) if axes is None else normalize_axes(axes, a.ndim)
    if len(order) != a.ndim:
        raise TraceError(f"the axes {axes} are not a permutation of {a.ndim} axes")
    if a.is_scalar:
        return a
    shape = tuple(a.shape[axis] for axis in order)
    return a.create_view(tuple(select_axis(order.index(k), shape) for k in range(a.ndim)), shape)


@implements(np.swapaxes)
def swap_axes(a: Any, axis1: int, axis2: int) -> Any:
    order = list(range(as_array(a).ndim))
    order[axis1], order[axis2] = order[axis2], order[axis1]
    return transpose(a, order)


@implements(np.moveaxis)
def move_axis(a: Any, source: Any, destination: Any) -> Any:
    ndim = as_array(a).ndim
    sources = normalize_axes(source, ndim)
    order = [axis for axis in range(ndim) if axis not in sources]
    for position, axis in sorted(zip(normalize_axes(destination, ndim), sources, strict=True)):
        order.insert(position, axis)
    return transpose(a, order)


@implements(np.expand_dims)
def expand_dims(a: Any, axis: Any) -> Any:
    a = as_array(a)
    ndim, extents = a.ndim + len(parse_shape(axis)), iter(a.shape)
    return reshape(
        a, [1 if k in normalize_axes(axis, ndim) else next(extents) for k in range(ndim)]
    )


@implements(np.squeeze)
def squeeze(a: Any, axis: Any = None) -> Any:
    a = as_array(a)
    axes = [k for k in normalize_axes(axis, a.ndim) if axis is not None or a.shape[k] == 1]
    return reshape(a, [extent for k, extent in enumerate(a.shape) if k not in axes])


@implements(np.atleast_1d)
def make_at_least_1d(array: Any) -> Any:
    return make_array(array, copy=False, ndmin=1)


@implements(np.atleast_2d)
def make_at_least_2d(array: Any) -> Any:
    return make_array(array, copy=False, ndmin=2)


@implements(np.broadcast_to)
def broadcast_to(array: Any, shape: Any) -> Any:
    array, shape = as_array(array), parse_shape(shape)
    if broadcast_shapes(array.shape, shape) != shape:
        raise TraceError(f"it cannot be broadcast to {shape}")
    extents = enumerate(array.shape, start=len(shape) - array.ndim)
    axes = tuple(select_axis(k if extent > 1 else None, shape) for k, extent in extents)
    result = array.create_view(axes, shape)
    result.is_writable = False
    return result


@implements(np.flip)
def flip(m: Any, axis: Any = None) -> Any:
    m = as_array(m)
    axes = normalize_axes(axis, m.ndim)
    return m[tuple(slice(None, None, -1 if k in axes else 1) for k in range(m.ndim))]


@implements(np.flipud)
def flip_rows(m: Any) -> Any:
    return flip(m, 0)


@implements(np.fliplr)
def flip_columns(m: Any) -> Any:
    return flip(m, 1)


def view_diagonal(a: TracedArray, offset: int = 0, axis1: int = 0, axis2: int = 1) -> TracedArray:
    row_axis, column_axis = normalize_axes((axis1, axis2), a.ndim)
    offset = operator.index(offset)
    starts = {row_axis: max(-offset, 0), column_axis: max(offset, 0)}
    others = [axis for axis in range(a.ndim) if axis not in starts]
    length = max(min(a.shape[axis] - start for axis, start in starts.items()), 0)
    shape = (*(a.shape[axis] for axis in others), length)
    axes = (
        select_axis(len(others) if k in starts else others.index(k), shape, starts.get(k, 0))
        for k in range(a.ndim)
    )
    return a.create_view(tuple(axes), shape)


@implements(np.diagonal)
def diagonal(a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Any:
    result = view_diagonal(as_array(a), offset, axis1, axis2)
    result.is_writable = False
    return result


@implements(np.diag)
def diag(v: Any, k: int = 0) -> Any:
    v, k = as_array(v), operator.index(k)
    if v.ndim not in (1, 2):
        raise TraceError("the array must have 1 or 2 axes")
    if v.ndim == 2:
        return diagonal(v, k)
    if k == 0:
        return where(compute_diagonal_numbers(v.size, None) == 0, v, False)
    result = zeros((v.size + abs(k),) * 2, v.dtype)
    view_diagonal(result, k).assign(v)
    return result


@implements(np.fill_diagonal)
def fill_diagonal(a: Any, val: Any) -> None:
    if as_array(a).ndim != 2:
        raise TraceError("the array must have 2 axes")
    view_diagonal(as_array(a)).assign(val)


@implements(np.lib.stride_tricks.sliding_window_view)
def view_windows(x: Any, window_shape: Any, axis: Any = None) -> Any:
    x, widths = as_array(x), parse_shape(window_shape)
    windows = dict(zip(normalize_axes(axis, x.ndim), widths, strict=True))
    shape = (*(n - windows.get(k, 1) + 1 for k, n in enumerate(x.shape)), *widths)
    if min(shape) < 1:
        raise TraceError(f"the window {widths} does not fit")
    axes = [select_axis(k, shape) for k in range(x.ndim)]
    for position, k in enumerate(windows, start=x.ndim):
        steps = map(operator.add, axes[k].steps, select_axis(position, shape).steps)
        axes[k] = Affine(0, tuple(steps))
    result = x.create_view(tuple(axes), shape)
    result.is_writable = False
    return result
