"""Builds the instructions of a program, with constant folding and subexpression elimination."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .axes import compose_axes, find_unit_reshape_axes, get_identity_axes, invert_axes, select_axis
from .errors import TraceError, UnsupportedError, get_current_site
from .evaluator import REDUCTIONS, evaluate_node
from .node import BOOL, DTYPES, INT, REAL, Affine, Axes, Node, Shape, Variable

# These equal the limits in host/compiler/program.h.
MAX_RANK = 8
MAX_INSTRUCTION_COUNT = 20_000
MAX_STATE_SIZE = 1 << 22
MAX_ARRAY_SIZE = 1 << 27
MAX_METRIC_SIZE = 4096

# Tracing stops at these counts, which include instructions that are later dropped or merged.
MAX_NODE_COUNT = 3 * MAX_INSTRUCTION_COUNT
MAX_OPERATION_COUNT = 15 * MAX_INSTRUCTION_COUNT
LONG_TRACE_MESSAGE = (
    f"the model needs more than {MAX_INSTRUCTION_COUNT} instructions, because every iteration of "
    "a Python loop is compiled separately. Replace the loop with array operations, or make each "
    "iteration a step."
)
MAX_FOLDED_REDUCTION_SIZE = 1 << 24
COMPARISONS = ("less", "less_equal", "equal", "not_equal")
TYPES_BY_KIND = {"b": BOOL, "i": INT, "u": INT, "f": REAL}


def convert_data(value: Any) -> NDArray[Any]:
    """Returns `value` as a contiguous bool, int64 or float64 array."""
    array = np.asarray(value)
    # Importing numpy.ma is slow, so only a subclass is tested.
    is_subclass = isinstance(value, np.ndarray) and type(value) is not np.ndarray
    if array.dtype.kind not in TYPES_BY_KIND or (is_subclass and np.ma.isMaskedArray(value)):
        raise UnsupportedError(f"expected real, 64-bit integer or Boolean data, not {value!r:.60}")
    if array.dtype == np.uint64 and array.size and array.max() >= 1 << 63:
        raise UnsupportedError(f"{array.max()} does not fit in a signed 64-bit integer")
    return np.asarray(array, dtype=DTYPES[TYPES_BY_KIND[array.dtype.kind]], order="C")


def hash_data(array: NDArray[Any]) -> tuple[Any, ...]:
    return array.dtype.kind, array.shape, hashlib.sha256(array.data).digest()


class Graph:
    """The instructions of one trace."""

    def __init__(self, floats: list[float]) -> None:
        self.floats = floats
        # Each value that Python code has read from the run-time floats. The trace is valid for any
        # floats that give the same values.
        self.guards: dict[Node, Any] = {}
        self.blocks: list[Node] = []  # the open blocks, outermost first
        self.variable_values: dict[Variable, Node] = {}  # where known, to skip redundant stores
        self.state: Any = None  # the object `state` of the function being traced
        # The variables that the function may store to, by a path that starts with "state".
        self.state_variables: dict[str, Variable] = {}
        # The operands and site of each operation that would differ if they were all Boolean.
        self.non_boolean_uses: list[tuple[list[Variable], str]] = []
        self.overflow_site: str | None = None  # where the node count reached the limit
        self._nodes: dict[Any, Node] = {}
        self._node_count = 0
        self._operation_count = 0

    def create_node(
        self, op: str, type: str = "", shape: Shape = (), args: tuple[Node, ...] = (), **fields: Any
    ) -> Node:
        if len(shape) > MAX_RANK:
            raise TraceError(f"the shape {shape} has more than {MAX_RANK} axes")
        self._node_count += 1
        if self._node_count % 1000 == 0 and self._node_count <= MAX_INSTRUCTION_COUNT:
            self.overflow_site = get_current_site()
        if self._node_count > MAX_NODE_COUNT:
            raise TraceError(LONG_TRACE_MESSAGE)
        for arg in args:
            self.check_visibility(arg)
        return Node(op, type, shape, args, fields, self._node_count)

    def check_visibility(self, node: Node) -> None:
        if node.block is not None and node.block not in self.blocks:
            raise TraceError(
                "this value was computed in another function, or in a `when` block that has ended. "
                "Pass it through an attribute of state."
            )

    def append_node(self, node: Node) -> Node:
        node.block = self.blocks[-1]
        node.block.body.append(node)
        return node

    def add_effect(
        self, op: str, type: str = "", shape: Shape = (), args: tuple[Node, ...] = (), **fields: Any
    ) -> Node:
        """Appends an instruction whose position matters."""
        return self.append_node(self.create_node(op, type, shape, args, **fields))

    def add_value(
        self, op: str, type: str, shape: Shape, args: tuple[Node, ...] = (), **fields: Any
    ) -> Node:
        """Returns a node for a pure function of `args`."""
        self._operation_count += 1
        if self._operation_count > MAX_OPERATION_COUNT:
            raise TraceError(LONG_TRACE_MESSAGE)
        if 0 in shape:
            op, args, fields = "empty", (), {}
        key = (op, type, shape, args, *fields.values())
        node = self._nodes.get(key)
        if node is not None and (node.block is None or node.block in self.blocks):
            return node
        node = self.create_node(op, type, shape, args, **fields)
        if any(arg.block is not None for arg in args):
            self.append_node(node)
        elif op != "parameter" and all(arg.is_constant for arg in args):
            node.is_constant = True
            is_small_reduction = op in REDUCTIONS and args[0].size <= MAX_FOLDED_REDUCTION_SIZE
            if args and (not shape or is_small_reduction):
                node = self.add_data(evaluate_node(node, self.floats))
        self._nodes[key] = node
        return node

    def add_constant(self, value: Any, type: str) -> Node:
        data = DTYPES[type].type(value)
        # The text distinguishes -0.0 from 0.0, and makes NaN equal to itself.
        node = self.add_value("constant", type, (), text=repr(data.item()))
        node.data = data
        return node

    def add_data(self, value: Any, is_immutable: bool = False) -> Node:
        """Returns a node for a NumPy value, which is copied unless it `is_immutable`."""
        array = convert_data(value)
        type = TYPES_BY_KIND[array.dtype.kind]
        if array.size == 0:
            return self.add_value("empty", type, array.shape)
        if array.size > MAX_ARRAY_SIZE:
            raise TraceError(f"an array of shape {array.shape} has over {MAX_ARRAY_SIZE} elements")
        bits = array.reshape(-1).view(f"u{array.itemsize}")
        if (bits[:64] == bits[0]).all() and (bits == bits[0]).all():
            return self.broadcast(self.add_constant(array.flat[0], type), array.shape)
        key = id(array) if is_immutable else hash_data(array)
        node = self.add_value("array", type, array.shape, key=key)
        if node.data is None:
            node.data = array if is_immutable else array.copy()
        return node

    def concretize(self, node: Node) -> Any:
        """Returns the NumPy value of a static node."""
        value = evaluate_node(node, self.floats)
        if not node.is_constant:
            self.guards[node] = value
        return value

    def load(self, variable: Variable) -> Node:
        if 0 in variable.shape:
            return self.add_value("empty", variable.type, variable.shape)
        node = self.add_effect("load", variable.type, variable.shape, variable=variable)
        self.variable_values[variable] = node
        return node

    def store(self, variable: Variable, value: Node) -> None:
        value = self.cast(value, variable.type)
        if value.size and self.variable_values.get(variable) is not value:
            self.add_effect("store", args=(value,), variable=variable)
            self.variable_values[variable] = value

    @contextmanager
    def enter_block(self, block: Node) -> Iterator[None]:
        """Directs new instructions to `block`, which the caller appends to its parent afterward."""
        outer_values = self.variable_values
        self.variable_values = {}
        self.blocks.append(block)
        try:
            yield
        finally:
            self.blocks.pop()
            self.variable_values = {
                variable: value
                for variable, value in outer_values.items()
                if variable not in self.variable_values
            }

    def apply_elementwise(self, op: str, *operands: Node, type: str | None = None) -> Node:
        """Broadcasts the operands, and applies `op`, which may also be `where` or `cast`."""
        shape = operands[0].shape
        if any(operand.shape != shape for operand in operands):
            shape = broadcast_shapes(*(operand.shape for operand in operands))
        args = tuple(
            self.broadcast(arg, shape) if arg.shape else arg
            for arg in map(remove_broadcast, operands)
        )
        type = type or (BOOL if op in COMPARISONS else operands[-1].type)
        is_scalar = not any(arg.shape for arg in args)
        return self.broadcast(self.add_value(op, type, () if is_scalar else shape, args), shape)

    def cast(self, value: Node, type: str) -> Node:
        return value if value.type == type else self.apply_elementwise("cast", value, type=type)

    def broadcast(self, value: Node, shape: Shape) -> Node:
        if value.shape == shape:
            return value
        positions = range(len(shape) - len(value.shape), len(shape))
        axes = tuple(
            select_axis(position if extent > 1 else None, shape)
            for position, extent in zip(positions, value.shape, strict=True)
        )
        return self.index(value, axes, shape)

    def reshape(self, value: Node, shape: Shape) -> Node:
        if value.op == "reshape":
            value = value.args[0]
        if not remove_broadcast(value).shape:
            return self.broadcast(remove_broadcast(value), shape)
        if (axes := find_unit_reshape_axes(value.shape, shape)) is not None:
            return self.index(value, axes, shape)
        return self.add_value("reshape", value.type, shape, (value,))

    def index(self, value: Node, axes: Axes, shape: Shape) -> Node:
        if value.op == "index" and (composed := compose_axes(value.axes, axes, shape)) is not None:
            value, axes = value.args[0], composed
        if shape == value.shape and axes == get_identity_axes(shape):
            return value
        args, numbered_axes = number_axes(axes, value)
        return self.add_value("index", value.type, shape, args, axes=numbered_axes)

    def scatter(self, base: Node, value: Node, axes: Axes, accumulate: bool = False) -> Node:
        if value.size == 0:
            return base
        if not accumulate and (inverse := invert_axes(axes, base.shape, value.shape)) is not None:
            return self.index(value, inverse, base.shape)
        args, numbered_axes = number_axes(axes, base, value)
        fields = {"axes": numbered_axes, "accumulate": accumulate}
        return self.add_value("scatter", base.type, base.shape, args, **fields)

    def check_index(self, value: Node, count: int, is_in_range: bool = False) -> Node:
        """Returns a checked index. An unused check is dropped only if the index `is_in_range`."""
        scalar = remove_broadcast(value)
        if value.is_constant and value.size and not is_in_range:
            data = np.asarray(self.concretize(scalar))
            for extreme in (data.min(), data.max()):
                if not -count <= extreme < count:
                    raise TraceError(f"index {extreme} is out of range for an axis of size {count}")
        is_required = not (is_in_range or value.is_constant)
        fields = {"count": count, "is_required": is_required}
        if is_required and scalar.block is None:
            node = self.add_effect("check_index", INT, scalar.shape, (scalar,), **fields)
        else:
            node = self.add_value("check_index", INT, scalar.shape, (scalar,), **fields)
        if node.op == "check_index" and "site" not in node.fields:
            node.fields["site"] = get_current_site()
        return node


def broadcast_shapes(*shapes: Shape) -> Shape:
    try:
        return np.broadcast_shapes(*shapes)
    except ValueError:
        listed = " and ".join(map(str, shapes))
        raise TraceError(f"the shapes {listed} cannot be broadcast together") from None


def remove_broadcast(node: Node) -> Node:
    """Returns the scalar of which `node` is a broadcast, or else `node`."""
    return node.args[0] if node.op == "index" and not node.args[0].shape else node


def number_axes(axes: Axes, *args: Node) -> tuple[tuple[Node, ...], tuple[Affine | int, ...]]:
    """Appends the nodes among `axes` to `args`, and replaces each with its argument number."""
    arg_list = list(args)
    numbered_axes: list[Affine | int] = []
    for axis in axes:
        numbered_axes.append(len(arg_list) if isinstance(axis, Node) else axis)
        if isinstance(axis, Node):
            arg_list.append(axis)
    return tuple(arg_list), tuple(numbered_axes)


CURRENT_GRAPH: ContextVar[Graph | None] = ContextVar("graph", default=None)


def get_graph() -> Graph:
    graph = CURRENT_GRAPH.get()
    if graph is None:
        raise RuntimeError("a traced array was used after its model had been traced")
    return graph
