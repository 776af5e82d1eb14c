"""Conditional blocks and loops."""

import functools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from types import BuiltinMethodType, FunctionType, MethodType, MethodWrapperType
from typing import Any

from .array import TracedArray, as_array, wrap_node
from .containers import LeafSnapshot, get_leaves, is_numeric, map_leaves
from .errors import TraceError
from .graph import CURRENT_GRAPH, get_graph
from .node import INT, Node, Variable, promote_types
from .storage import Storage

MAX_UNROLLED_COUNT = 8


def when(condition: Any, function: Callable[[], Any]) -> None:
    """Calls `function()` if `condition` is true, which may differ between trials and steps.

    The function may update arrays in place, and assign attributes of `state` and nonlocal
    variables. Its return value is ignored.
    """
    if CURRENT_GRAPH.get() is not None:
        condition = as_array(condition)
        if condition.size != 1:
            raise TraceError(f"the condition of `when` must be a scalar, not a {condition!r}")
        if not condition.node.is_constant:
            trace_when(condition.astype(bool).item().node, function)
            return
    if condition:
        function()


def get_bound_values(function: Any) -> dict[str, Any]:
    """Returns the values that a call of `function` receives implicitly, apart from its closure."""
    if isinstance(function, functools.partial):
        return {"func": function.func, "args": function.args, "keywords": function.keywords}
    if isinstance(function, MethodType | BuiltinMethodType | MethodWrapperType):
        return {"self": function.__self__, "func": getattr(function, "__func__", None)}
    if isinstance(function, FunctionType):
        return {"args": function.__defaults__, "keywords": function.__kwdefaults__}
    return {}


@contextmanager
def expose_variables(function: Any) -> Iterator[dict[str, Any]]:
    """Yields a dict of all that `function` can assign, and applies the changes made to it."""
    values: dict[str, Any] = {"state": get_graph().state}
    cells: dict[str, Any] = {}
    visited_ids: set[int] = set()

    def add_value(name: str, owner: Any, value: Any) -> str:
        key = f"{name}#{id(owner)}"
        values[key] = value
        for leaf in get_leaves(value).values():
            if callable(leaf) and id(leaf) not in visited_ids:
                visited_ids.add(id(leaf))
                add_references(leaf)
        return key

    def add_references(callee: Any) -> None:
        for name, value in get_bound_values(callee).items():
            add_value(name, callee, value)
        if isinstance(callee, FunctionType):
            for name, cell in zip(
                callee.__code__.co_freevars, callee.__closure__ or (), strict=True
            ):
                if id(cell) not in visited_ids:
                    visited_ids.add(id(cell))
                    with suppress(ValueError):  # the cell is empty
                        cells[add_value(name, cell, cell.cell_contents)] = cell

    add_value("self", values["state"], function)
    yield values
    for key, cell in cells.items():
        cell.cell_contents = values[key]


class Merger:
    """Joins values from before a `when` block with values from its end, through variables."""

    def __init__(self, block: Node) -> None:
        self.block = block
        self._old_values: dict[Variable, Node] = {}

    def add(self, old: Node, new: Node, preferred: Variable | None) -> Variable:
        """Stores `new`. Using the value's own state variable, `preferred`, avoids two copies."""
        type = promote_types(old.type, new.type)
        is_usable = preferred and (preferred.type, preferred.shape) == (type, old.shape)
        if preferred is None or not is_usable or preferred in self._old_values:
            preferred = Variable(type, old.shape)
        self._old_values[preferred] = old
        get_graph().store(preferred, new)
        return preferred

    def finish(self, outer_values: dict[Variable, Node]) -> None:
        """Stores the old values ahead of the block, and appends the block."""
        graph = get_graph()
        for variable, old in self._old_values.items():
            if outer_values.get(variable) is not old:
                graph.store(variable, old)
            graph.variable_values.pop(variable, None)
        graph.append_node(self.block)


def trace_when(condition: Node, function: Callable[[], Any]) -> None:
    graph = get_graph()
    block = graph.create_node("when", args=(condition,))
    old_contents: dict[Storage, Node] = {}  # of each older storage that the block writes
    block.data = old_contents
    with expose_variables(function) as variables:
        old_leaves = get_leaves(variables)
    snapshots = {path: LeafSnapshot(leaf) for path, leaf in old_leaves.items()}
    merger, outer_values = Merger(block), dict(graph.variable_values)
    with graph.enter_block(block):
        function()
        for path, snapshot in snapshots.items():
            if snapshot.has_changed():
                raise TraceError(
                    f"a `when` block cannot change {format_path(path)}, an untraced "
                    f"{type(old_leaves[path]).__name__}. Use np.array, or an attribute of state."
                )
        with expose_variables(function) as variables:
            new_leaves = get_leaves(variables)
        assigned = find_assigned_paths(old_leaves, new_leaves)
        new_values = {path: as_array(new_leaves[path]).node for path in assigned}
        new_contents = {storage: storage.value for storage in old_contents}
    for storage, value in old_contents.items():
        storage.value = value
    old_values = {path: read_old_value(old_leaves[path]) for path in assigned}

    with graph.enter_block(block):
        assigned_variables = {
            path: merger.add(old_values[path], new_values[path], graph.state_variables.get(path))
            for path in assigned
        }
        written_variables = {
            storage: merger.add(old, new_contents[storage], storage.variable)
            for storage, old in old_contents.items()
        }
    merger.finish(outer_values)
    for storage, variable in written_variables.items():
        storage.replace_value(graph.load(variable))

    def merge_leaf(path: str, leaf: Any) -> Any:
        if path not in assigned:
            return leaf
        sources = [as_array(old_leaves[path]), as_array(leaf)]
        result = wrap_node(graph.load(assigned_variables[path]))
        result.is_scalar = any(source.is_scalar for source in sources)
        result.is_python = all(source.is_python for source in sources)
        result.storage.is_row_major = all(source.has_row_major_order for source in sources)
        result.storage.variable = graph.state_variables.get(path)
        for source in sources:
            if source.may_be_array:
                result.storage.may_be_array = True
                result.storage.add_possible_alias(source.storage)
        return result

    with expose_variables(function) as variables:
        map_leaves(variables, merge_leaf)


def read_old_value(leaf: Any) -> Node:
    """Reads a value from before the block, ignoring invalidations inside the block."""
    array = as_array(leaf)
    return TracedArray(Storage(array.storage.value), array.view).node


def find_assigned_paths(old_leaves: dict[str, Any], new_leaves: dict[str, Any]) -> list[str]:
    """Returns the paths of the leaves that a block replaced, which must be mergeable."""
    for path in sorted(old_leaves.keys() ^ new_leaves.keys()):
        raise TraceError(
            f"a `when` block cannot add or remove {format_path(path)}. Set it before the block."
        )
    paths = [path for path, old in old_leaves.items() if new_leaves[path] is not old]
    for path in paths:
        old, new = old_leaves[path], new_leaves[path]
        if not (is_numeric(old) and is_numeric(new)) or as_array(old).shape != as_array(new).shape:
            raise TraceError(
                f"a `when` block cannot change {format_path(path)} from {old!r} to {new!r}, only "
                "to numbers of the same shape"
            )
    return paths


def format_path(path: str) -> str:
    name, dot, rest = path.partition(".")
    return name.partition("#")[0] + dot + rest


def run_loop(count: int, body: Callable[..., Sequence[Any]], *initial_values: Any) -> list[Any]:
    """Repeats `values = body(index, *values)`. The index is an int if the loop is unrolled.

    The body keeps each value's type and shape, and must not update other arrays in place.
    """
    values = [as_array(value).copy() for value in initial_values]
    if count <= MAX_UNROLLED_COUNT:
        for index in range(count):
            values = list(body(index, *values))
        return values
    graph = get_graph()
    variables = [Variable(value.type, value.shape) for value in values]
    for variable, value in zip(variables, values, strict=True):
        graph.store(variable, value.node)
    block = graph.create_node("loop", INT, count=count)
    block.block = graph.blocks[-1]
    with graph.enter_block(block):
        results = body(wrap_node(block), *(wrap_node(graph.load(v)) for v in variables))
        for variable, result in zip(variables, results, strict=True):
            graph.store(variable, result.node)
    graph.append_node(block)
    return [wrap_node(graph.load(variable)) for variable in variables]
