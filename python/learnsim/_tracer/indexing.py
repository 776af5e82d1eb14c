"""NumPy's basic and advanced indexing."""

import functools
import math
import operator
from collections import Counter
from typing import Any

import numpy as np

from .array import (
    TracedArray,
    as_array,
    fit_value,
    parse_shape,
    register_non_boolean_use,
    wrap_node,
)
from .axes import select_axis
from .creation import make_iota
from .dispatch import implements, trace_result
from .elementwise import exclude_negative, require_in_range, where
from .errors import TraceError
from .graph import broadcast_shapes, get_graph
from .masking import MASK_HINT, MaskedSelection
from .node import BOOL, INT, REAL, Affine, Node, Shape


def convert_index(item: Any) -> Any:
    """Returns None, an ellipsis, a slice, an int, or a traced array of integers or Booleans."""
    if item is None or item is ... or isinstance(item, slice) or type(item) is int:
        return item
    if isinstance(item, MaskedSelection) and item.is_index_list:
        return item.mask
    index = as_array(item)
    register_non_boolean_use(index)
    if index.type == REAL and index.size:
        raise TraceError(f"an index must be an integer or a Boolean, not a {index!r}")
    if index.type == INT and index.is_scalar and index.node.is_constant:
        return int(index)
    return index.astype(int) if index.type == REAL else index


def is_mask(item: Any) -> bool:
    return isinstance(item, TracedArray) and item.type == BOOL


def expand_key(array: TracedArray, key: Any) -> list[Any]:
    """Returns the items of `key`. An ellipsis is kept, followed by the slices it stands for."""
    items = [convert_index(item) for item in (key if isinstance(key, tuple) else (key,))]
    widths = [
        item.ndim if is_mask(item) else item is not None and item is not ... for item in items
    ]
    missing_count = array.ndim - sum(widths)
    ellipses = [position for position, item in enumerate(items) if item is ...]
    if missing_count < 0 or len(ellipses) > 1:
        raise TraceError(f"too many indices for a {array!r}")
    position = ellipses[0] + 1 if ellipses else len(items)
    items[position:position] = [slice(None)] * missing_count
    axis = 0
    for item in items:
        if is_mask(item) and item.shape != array.shape[axis : axis + item.ndim]:
            raise TraceError(f"a mask of shape {item.shape} does not match a {array!r}")
        axis += item.ndim if is_mask(item) else item is not None and item is not ...
    return items


def replace_masks(items: list[Any]) -> list[Any]:
    result: list[Any] = []
    for item in items:
        if is_mask(item):
            if not item.ndim:
                raise TraceError("a Boolean scalar is not supported as an index. Use int().")
            result += map(as_array, np.nonzero(item.concretize(MASK_HINT)))
        else:
            result.append(item)
    return result


def is_dynamic(value: Any) -> bool:
    return isinstance(value, TracedArray) and value.node.block is not None


def expand_linear_terms(node: Node, factor: int, terms: Counter[Node | None]) -> None:
    """Adds factor * node to `terms`, which maps nodes, and None for 1, to their coefficients."""
    constants = [arg for arg in node.args if arg.op == "constant"]
    if node.op == "constant":
        terms[None] += factor * int(node.data)
    elif node.op in ("add", "subtract"):
        expand_linear_terms(node.args[0], factor, terms)
        expand_linear_terms(node.args[1], factor if node.op == "add" else -factor, terms)
    elif node.op == "multiply" and constants:
        other = node.args[node.args[0] is constants[0]]
        expand_linear_terms(other, factor * int(constants[0].data), terms)
    else:
        terms[node] += factor


def find_constant_length(item: slice) -> int | None:
    """Returns stop - start for a slice with a bound that varies, if that is constant."""
    terms: Counter[Node | None] = Counter()
    for bound, factor in ((item.stop, 1), (item.start, -1)):
        bound = 0 if bound is None else bound
        if as_array(bound).type != INT or as_array(bound).shape:
            raise TraceError(f"a slice bound must be an integer, not a {as_array(bound)!r}")
        expand_linear_terms(as_array(bound).node, factor, terms)
    length = terms.pop(None, 0)
    return None if any(terms.values()) else length


def has_variable_length(item: Any) -> bool:
    if not isinstance(item, slice) or item.step is not None:
        return False
    return (is_dynamic(item.start) or is_dynamic(item.stop)) and find_constant_length(item) is None


def make_slice_mask(item: slice, count: int) -> Any:
    indices = make_iota(count)
    start, stop = (
        default if bound is None else where(bound < 0, bound + count, bound)
        for bound, default in ((item.start, 0), (item.stop, count))
    )
    return (indices >= start) & (indices < stop)


def make_sliding_indices(item: slice) -> Node:
    """Returns the indices of a slice such as i : i + 3, whose start varies."""
    length, step = find_constant_length(item), 1 if item.step is None else operator.index(item.step)
    if length is None or step < 1:
        raise TraceError(
            "a slice whose start varies must have a constant length and a positive step, such as "
            "a[i : i + 3]. For other lengths, use np.where with a mask from np.arange."
        )
    return (item.start + make_iota(len(range(0, length, step))) * step).node  # type: ignore[no-any-return]


def select_elements(array: TracedArray, items: list[Any]) -> tuple[TracedArray, bool]:
    """Returns a view of the selected elements, and whether NumPy would copy them instead."""
    items = replace_masks(items)
    index_arrays = [item for item in items if isinstance(item, TracedArray)]
    index_shape = broadcast_shapes(*(item.shape for item in index_arrays))
    # The axes of the index arrays replace them if they are adjacent, and come first otherwise.
    positions = [k for k, item in enumerate(items) if isinstance(item, TracedArray | int)]
    is_adjacent = bool(positions) and positions[-1] - positions[0] == len(positions) - 1
    index_position = positions[0] if is_adjacent else 0

    extents: list[int] = []
    selections: list[tuple[Any, int]] = []  # for each axis, its index and its position in `extents`
    index_end = 0
    for position, item in enumerate(items):
        if position == index_position:
            extents += index_shape
            index_end = len(extents)
        if item is None:
            extents.append(1)
        elif isinstance(item, slice) and is_dynamic(item.start):
            selections.append((make_sliding_indices(item), len(extents)))
            extents.append(selections[-1][0].size)
        elif isinstance(item, slice):
            indices = range(*item.indices(array.shape[len(selections)]))
            selections.append((indices, len(extents)))
            extents.append(len(indices))
        elif item is not ...:
            selections.append((item, 0))

    shape = tuple(extents)
    axes: list[Affine | Node] = []
    for (item, position), count in zip(selections, array.shape, strict=True):
        if isinstance(item, range):
            axes.append(select_axis(position, shape, item.start, item.step))
        elif isinstance(item, Node):
            index = exclude_negative(wrap_node(item), count).node
            axes.append(convert_index_array(index, count, shape, position + 1))
        elif isinstance(item, int):
            if not -count <= item < count:
                raise TraceError(f"index {item} is out of range for a {array!r}")
            axes.append(select_axis(None, shape, item % count))
        else:
            axes.append(convert_index_array(item.node, count, shape, index_end))
    return array.create_view(tuple(axes), shape), any(not item.is_scalar for item in index_arrays)


def convert_index_array(index: Node, count: int, shape: Shape, end: int) -> Affine | Node:
    """Returns the checked `index`, broadcast so that its axes precede axis `end` of `shape`."""
    graph = get_graph()
    if count == 0 and index.size:
        raise TraceError("an axis of size 0 cannot be indexed")
    if index.op == "iota" and index.size <= count:
        return select_axis(end - 1 if index.size > 1 else None, shape)
    is_in_range = graph.blocks[-1].op == "loop"  # only the tracer's own algorithms have loops
    checked = graph.check_index(index, count, is_in_range)
    if not checked.shape:
        return select_axis(None, shape, int(checked.data)) if checked.is_constant else checked
    return graph.broadcast(graph.reshape(checked, checked.shape + (1,) * (len(shape) - end)), shape)


def find_dynamic_mask(array: TracedArray, items: list[Any]) -> MaskedSelection | None:
    """Handles a key with one per-trial mask or slice of variable length, and no index arrays.

    The result holds the view that the other items select.
    """
    index_arrays = [item for item in items if isinstance(item, TracedArray) and item.ndim]
    slice_positions = [k for k, item in enumerate(items) if has_variable_length(item)]
    if is_view := len(slice_positions) == 1 and not index_arrays:
        items, (position,) = list(items), slice_positions
        axis = sum(item is not None and item is not ... for item in items[:position])
        items[position] = make_slice_mask(items[position], array.shape[axis])
        index_arrays = [items[position]]
    if len(index_arrays) != 1 or not is_mask(mask := index_arrays[0]) or mask.node.block is None:
        return None
    position = next(k for k, item in enumerate(items) if item is mask)
    basic_items = [*items[:position], *[slice(None)] * mask.ndim, *items[position + 1 :]]
    view, _ = select_elements(array, basic_items)
    leading_count = sum(item is None or isinstance(item, slice) for item in items[:position])
    mask = mask[(None,) * leading_count] if leading_count else mask
    # NumPy can move the mask's axis to the front if the key also has an integer.
    has_integer = any(isinstance(item, TracedArray | int) for item in basic_items)
    is_axis_known = is_view or not (has_integer and leading_count)
    return MaskedSelection(view, mask, leading_count if is_axis_known else None, is_view)


@implements(operator.getitem)
def get_item(array: TracedArray, key: Any) -> Any:
    items = expand_key(array, key)
    if (selection := find_dynamic_mask(array, items)) is not None:
        selection.values = selection.values if selection.is_view else selection.values.copy()
        return selection
    view, is_copy = select_elements(array, items)
    if is_copy or not (view.shape or any(item is ... for item in items)):
        result = wrap_node(view.node)
        is_leading = bool(items) and isinstance(items[0], TracedArray)
        result.storage.is_row_major = view.ndim < 2 or (is_leading and array.has_row_major_order)
        return result
    return view


@implements(operator.setitem)
def set_item(array: TracedArray, key: Any, value: Any) -> None:
    if array.is_scalar:
        raise TraceError("a scalar does not support item assignment")
    items = expand_key(array, key)
    if (selection := find_dynamic_mask(array, items)) is not None:
        view = selection.values
        source = fit_value(as_array(selection.unwrap_operand(value)).node, view.type, view.shape)
        view.assign(selection.select(wrap_node(source), view))
        return
    view, _ = select_elements(array, items)
    view.assign(value)


class FlatIndexer:
    """The attribute `flat` of an array."""

    def __init__(self, array: TracedArray) -> None:
        self._array = array

    def __iter__(self) -> Any:
        return iter(self._array.flatten())

    def __getitem__(self, key: Any) -> Any:
        return self._array.flatten()[key]

    def __setitem__(self, key: Any, value: Any) -> None:
        elements = self._array.flatten()
        elements[key] = value
        self._array.assign(elements.reshape(self._array.shape))


implements("flat")(FlatIndexer)


@implements("add.at")
def add_at(array: TracedArray, key: Any, values: Any) -> None:
    view, _ = select_elements(array, expand_key(array, key))
    if view.type == BOOL or (view.type == INT and as_array(values).type == REAL):
        raise TraceError(f"a {as_array(values)!r} cannot be added to a {array!r}")
    view.assign(values, accumulate=True)


@implements("subtract.at")
def subtract_at(array: TracedArray, key: Any, values: Any) -> None:
    add_at(array, key, np.negative(as_array(values)))


@implements(np.take)
def take(a: Any, indices: Any, axis: int | None = None) -> Any:
    source = as_array(a).ravel() if axis is None else as_array(a)
    leading_count = range(source.ndim)[axis or 0]
    return source[(*[slice(None)] * leading_count, as_array(indices).astype(int))].copy()


def make_along_axis_key(array: TracedArray, indices: Any, axis: int) -> tuple[Any, ...]:
    if as_array(indices).ndim != array.ndim:
        raise TraceError("indices and arr must have the same number of axes")
    key: list[Any] = [
        make_iota(extent)[(..., *[None] * (array.ndim - position - 1))]
        for position, extent in enumerate(array.shape)
    ]
    key[axis] = indices
    return tuple(key)


@implements(np.take_along_axis)
def take_along_axis(arr: Any, indices: Any, axis: int | None = -1) -> Any:
    source = as_array(arr).ravel() if axis is None else as_array(arr)
    return source[make_along_axis_key(source, indices, axis or 0)]


@implements(np.put_along_axis)
def put_along_axis(arr: Any, indices: Any, values: Any, axis: int) -> None:
    as_array(arr)[make_along_axis_key(as_array(arr), indices, axis)] = values


@implements(np.unravel_index, fold=True)
def unravel_index(indices: Any, shape: Any) -> Any:
    shape = parse_shape(shape)
    index = require_in_range(as_array(indices), math.prod(shape))
    return tuple(index // math.prod(shape[k + 1 :]) % shape[k] for k in range(len(shape)))


@implements(np.ravel_multi_index, fold=True)
def ravel_multi_index(multi_index: Any, dims: Any) -> Any:
    result = 0
    for index, count in zip(multi_index, parse_shape(dims), strict=True):
        result = result * count + require_in_range(as_array(index), count)
    return as_array(result).astype(int)


def find_indices_from(function: Any, arr: Any, *args: Any, **kwargs: Any) -> Any:
    """Calls a function that reads only the shape of `arr`."""
    return trace_result(function(np.broadcast_to(0, as_array(arr).shape), *args, **kwargs), [])


for _function in (np.diag_indices_from, np.tril_indices_from, np.triu_indices_from):
    implements(_function)(functools.partial(find_indices_from, _function))
