"""Mutable array memory, modeled as a sequence of immutable values."""

from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from .axes import compose_axes
from .errors import TraceError, get_current_site
from .graph import get_graph
from .node import Axes, Node, Shape, Variable


class ViewStep(NamedTuple):
    """An index map, or a reshape if `axes` is None."""

    axes: Axes | None
    shape: Shape


View = tuple[ViewStep, ...]


class Storage:
    """The memory that an array shares with its views."""

    def __init__(self, value: Node, read_only_name: str | None = None) -> None:
        self.value = value
        self.read_only_name = read_only_name
        # Whether NumPy would certainly lay it out in row-major order.
        self.is_row_major = True
        # Storages that NumPy may share with this one, depending on a `when` condition or on memory
        # layout. A write to one invalidates the others.
        self.possible_aliases: list[Storage] = []
        self.invalidation_site: str | None = None
        # For a scalar, whether it is a mutable array with no axes at some steps or in some trials.
        self.may_be_array = False
        self.variable: Variable | None = None  # the state variable that it was loaded from
        self.write_site: str | None = None
        self.blocks = tuple(get_graph().blocks)

    def add_possible_alias(self, other: "Storage") -> None:
        for alias in dict.fromkeys([other, *other.possible_aliases]):
            if alias is not self:
                self.possible_aliases.append(alias)
                alias.possible_aliases.append(self)
        self.read_only_name = self.read_only_name or other.read_only_name

    def read(self, view: View = ()) -> Node:
        if self.invalidation_site:
            raise TraceError(
                f"this array may share memory with one that {self.invalidation_site} updates in "
                "place. Use .copy() where one is assigned or reshaped from the other."
            )
        graph, value = get_graph(), self.value
        for axes, shape in view:
            value = graph.reshape(value, shape) if axes is None else graph.index(value, axes, shape)
        return value

    def write(self, view: View, value: Node, accumulate: bool = False) -> None:
        """Writes `value`, which has the view's shape and type, or adds it."""
        if self.read_only_name:
            raise TraceError(
                f"{self.read_only_name} is read-only, and cannot be updated in place. Use .copy()."
            )
        graph = get_graph()
        if self.blocks and self.blocks[0] is not graph.blocks[0]:
            raise TraceError(
                "this array was created by another of the model's functions, so an update in place "
                "would be lost at the next step. Access it as an attribute of state."
            )
        for depth in reversed(range(len(view))):
            parent, axes = self.read(view[:depth]), view[depth].axes
            if axes is None:
                value = graph.reshape(value, parent.shape)
            else:
                value, accumulate = graph.scatter(parent, value, axes, accumulate), False
        self.write_site = get_current_site()
        for alias in self.possible_aliases:
            alias.invalidation_site = self.write_site
        self.replace_value(value)

    def invalidate(self) -> None:
        for storage in (self, *self.possible_aliases):
            storage.invalidation_site = get_current_site()

    def replace_value(self, value: Node) -> None:
        block = get_graph().blocks[-1]
        if block.op == "when" and block not in self.blocks:
            block.data.setdefault(self, self.value)  # the value before the block
        self.value = value


def extend_view(view: View, step: ViewStep) -> View:
    """Returns `view` followed by `step`, merged with its last step if possible."""
    if view and view[-1].axes is not None and step.axes is not None:
        composed = compose_axes(view[-1].axes, step.axes, step.shape)
        if composed is not None:
            return (*view[:-1], ViewStep(composed, step.shape))
    return (*view, step)


def get_row_major_strides(shape: Shape) -> list[int]:
    strides, stride = [], 1
    for extent in reversed(shape):
        strides.append(stride if extent > 1 else 0)
        stride *= extent
    return strides[::-1]


def compute_strides(storage: Storage, view: View) -> list[int]:
    """Returns the view's strides in elements, given that it reshapes only contiguous memory."""
    strides = get_row_major_strides(storage.value.shape)
    for axes, shape in view:
        if axes is None:
            strides = get_row_major_strides(shape)
        else:
            terms = [(s, a) for s, a in zip(strides, axes, strict=True) if not isinstance(a, Node)]
            strides = [sum(s * axis.steps[k] for s, axis in terms) for k in range(len(shape))]
    return strides


def are_views_disjoint(storage: Storage, *views: View) -> bool:
    """Returns whether two views of `storage` certainly have no element in common."""
    memory = np.empty(storage.value.shape, bool).ravel()
    arrays = []
    for view in views:
        offset = 0
        for depth, (axes, _) in enumerate(view):
            if any(isinstance(axis, Node) for axis in axes or ()):
                return False
            pairs: Any = zip(compute_strides(storage, view[:depth]), axes or (), strict=False)
            offset += sum(stride * axis.offset for stride, axis in pairs)
        shape = view[-1].shape if view else storage.value.shape
        arrays.append(as_strided(memory[offset:], shape, compute_strides(storage, view)))
    return not np.shares_memory(arrays[0], arrays[1])
