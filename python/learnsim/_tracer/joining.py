"""Functions that join, split, repeat and pad arrays."""

import itertools
import operator
from typing import Any

import numpy as np

from .array import as_array, parse_shape
from .creation import full, make_iota, view_as_array, zeros
from .dispatch import concretize_argument, implements
from .elementwise import get_common_type
from .errors import TraceError, UnsupportedError
from .node import DTYPES
from .shapes import (
    expand_dims,
    index_axis,
    make_at_least_1d,
    make_at_least_2d,
    move_axis,
    normalize_axis,
    ravel,
    reshape,
)


@implements(np.concatenate)
def concatenate(arrays: Any, axis: int | None = 0) -> Any:
    parts = [ravel(part) if axis is None else as_array(part) for part in arrays]
    axis = normalize_axis(axis or 0, parts[0].ndim)
    before, after = parts[0].shape[:axis], parts[0].shape[axis + 1 :]
    if any(
        (*before, *part.shape[axis:][:1], *after) != part.shape or part.ndim <= axis
        for part in parts
    ):
        raise TraceError(f"the shapes must be equal, except along axis {axis}")
    bounds = [0, *itertools.accumulate(part.shape[axis] for part in parts)]
    result = zeros((*before, bounds[-1], *after), DTYPES[get_common_type(*parts)])
    for part, (start, stop) in zip(parts, itertools.pairwise(bounds), strict=True):
        index_axis(result, axis, slice(start, stop)).assign(part)
    return result


@implements(np.stack)
def stack(arrays: Any, axis: int = 0) -> Any:
    parts = [as_array(part) for part in arrays]
    if len({part.shape for part in parts}) != 1:
        raise TraceError(f"the shapes must be equal, not {[part.shape for part in parts][:6]}")
    return concatenate([expand_dims(part, axis) for part in parts], axis)


@implements(np.hstack)
def stack_horizontally(tup: Any) -> Any:
    parts = [make_at_least_1d(part) for part in tup]
    return concatenate(parts, min(parts[0].ndim - 1, 1))


@implements(np.vstack)
def stack_vertically(tup: Any) -> Any:
    return concatenate([make_at_least_2d(part) for part in tup])


@implements(np.column_stack)
def stack_columns(tup: Any) -> Any:
    return concatenate([x if x.ndim > 1 else x.reshape(-1, 1) for x in map(as_array, tup)], 1)


@implements(np.append)
def append(arr: Any, values: Any, axis: int | None = None) -> Any:
    return concatenate([arr, values], axis)


@implements(np.insert)
def insert(arr: Any, obj: Any, values: Any, axis: int | None = None) -> Any:
    array = ravel(arr) if axis is None else as_array(arr)
    if array.ndim != 1 or as_array(obj).ndim:
        raise UnsupportedError("only an insertion at one index of a vector is supported")
    index = range(array.size + 1)[obj] - (operator.index(obj) < 0)
    if index < 0:
        raise TraceError(f"index {obj} is out of range")
    return concatenate([array[:index], ravel(values).astype(array.dtype), array[index:]])


@implements(np.delete)
def delete(arr: Any, obj: Any, axis: int | None = None) -> Any:
    array = ravel(arr) if axis is None else as_array(arr)
    axis = normalize_axis(axis or 0, array.ndim)
    count = array.shape[axis]
    if isinstance(obj, slice) or as_array(obj).ndim:
        return index_axis(array, axis, np.delete(np.arange(count), concretize_argument(obj)))
    kept = make_iota(count - 1)
    return index_axis(array, axis, kept + (kept >= make_iota(count)[obj]))


@implements(np.block)
def assemble_blocks(arrays: Any) -> Any:
    def join(item: Any) -> tuple[Any, int]:
        """Returns the array that `item` assembles, and its depth of lists."""
        if not isinstance(item, list):
            return view_as_array(item), 0
        parts, depths = zip(*map(join, item), strict=True)
        if len(set(depths)) != 1:
            raise TraceError("the lists must have equal depths")
        ndim = max(depths[0] + 1, *(part.ndim for part in parts))
        parts = tuple(part[(*[None] * (ndim - part.ndim), ...)] for part in parts)
        return concatenate(parts, -depths[0] - 1), depths[0] + 1

    return join(arrays)[0].copy()


@implements(np.array_split)
def split_unevenly(ary: Any, indices_or_sections: Any, axis: int = 0) -> Any:
    ary = as_array(ary)
    axis = normalize_axis(axis, ary.ndim)
    if as_array(indices_or_sections).ndim:
        bounds = [0, *parse_shape(indices_or_sections), None]
    else:
        size, extra_count = divmod(ary.shape[axis], operator.index(indices_or_sections))
        bounds = [k * size + min(k, extra_count) for k in range(indices_or_sections + 1)]
    return [index_axis(ary, axis, slice(*pair)) for pair in itertools.pairwise(bounds)]


@implements(np.split)
def split(ary: Any, indices_or_sections: Any, axis: int = 0) -> Any:
    if not as_array(indices_or_sections).ndim and as_array(ary).shape[axis] % indices_or_sections:
        raise TraceError(f"axis {axis} cannot be split into {indices_or_sections} equal parts")
    return split_unevenly(ary, indices_or_sections, axis)


@implements(np.vsplit, evaluate=True)
def split_rows(ary: Any, indices_or_sections: Any) -> Any:
    return split(ary, indices_or_sections)


@implements(np.hsplit, evaluate=True)
def split_columns(ary: Any, indices_or_sections: Any) -> Any:
    return split(ary, indices_or_sections, min(as_array(ary).ndim - 1, 1))


@implements(np.apply_along_axis, evaluate=True)
def apply_along_axis(func1d: Any, axis: int, arr: Any, *args: Any, **kwargs: Any) -> Any:
    rows = move_axis(arr, axis, -1)
    results = [as_array(func1d(rows[k], *args, **kwargs)) for k in np.ndindex(rows.shape[:-1])]
    result = stack(results).astype(results[0].dtype).reshape(rows.shape[:-1] + results[0].shape)
    new_axes = np.arange(results[0].ndim)
    return move_axis(result, new_axes + rows.ndim - 1, new_axes + normalize_axis(axis, rows.ndim))


@implements(np.repeat)
def repeat(a: Any, repeats: Any, axis: int | None = None) -> Any:
    a = ravel(a) if axis is None else as_array(a)
    axis = normalize_axis(axis or 0, a.ndim)
    if as_array(repeats).ndim:
        return index_axis(a, axis, np.repeat(np.arange(a.shape[axis]), parse_shape(repeats)))
    before, after, count = a.shape[:axis], a.shape[axis + 1 :], operator.index(repeats)
    copies = full((*before, a.shape[axis], count, *after), expand_dims(a, axis + 1))
    return reshape(copies, (*before, a.shape[axis] * count, *after))


@implements(np.tile)
def tile(A: Any, reps: Any) -> Any:  # noqa: N803
    result, counts = as_array(A), parse_shape(reps)
    result = result[(*[None] * (len(counts) - result.ndim), ...)].copy()
    for axis, count in enumerate(counts, start=result.ndim - len(counts)):
        before, after = result.shape[:axis], result.shape[axis + 1 :]
        copies = repeat(expand_dims(result, axis), count, axis)
        result = reshape(copies, (*before, count * result.shape[axis], *after))
    return result


@implements(np.roll)
def roll(a: Any, shift: Any, axis: Any = None) -> Any:
    a = as_array(a)
    if axis is None:
        return reshape(roll(ravel(a), shift, 0), a.shape)
    axes = parse_shape(axis)
    shifts = list(as_array(shift)) if as_array(shift).ndim else [as_array(shift)] * len(axes)
    for amount, axis in zip(shifts, axes * (len(shifts) // len(axes)), strict=True):
        axis = normalize_axis(axis, a.ndim)
        count = a.shape[axis]
        if amount.node.is_constant:
            a = concatenate(split(a, [-operator.index(amount) % max(count, 1)], axis)[::-1], axis)
        else:
            a = index_axis(a, axis, (make_iota(count) - amount) % count)
    return a


@implements(np.pad)
def pad(array: Any, pad_width: Any, mode: Any = "constant", *, constant_values: Any = 0) -> Any:
    array = as_array(array)
    widths = np.broadcast_to(as_array(pad_width).concretize(), (array.ndim, 2)).tolist()
    if mode == "constant" and not as_array(constant_values).ndim:
        pairs = list(zip(widths, array.shape, strict=True))
        result = full([sum(width) + n for width, n in pairs], constant_values, array.dtype)
        result[tuple(slice(width[0], width[0] + n) for width, n in pairs)] = array
        return result
    if mode not in ("edge", "wrap", "reflect", "symmetric"):
        raise UnsupportedError(f"mode={mode!r} is not supported with these arguments")
    for axis, width in enumerate(widths):
        array = index_axis(array, axis, np.pad(np.arange(array.shape[axis]), width, mode))
    return array
