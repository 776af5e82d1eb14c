"""Evaluates static nodes with NumPy."""

import math
from typing import Any

import numpy as np

from .node import DTYPES, Node, Shape

REDUCTIONS: dict[str, np.ufunc] = {
    "sum": np.add,
    "product": np.multiply,
    "max": np.maximum,
    "min": np.minimum,
}


def evaluate_node(root: Node, floats: list[float]) -> Any:
    """Returns the value of a static node, given the run-time floats."""
    if root.data is not None:
        return root.data
    nodes, pending = {root}, [root]
    while pending:
        node = pending.pop()
        if node.data is None:
            new_args = set(node.args) - nodes
            nodes |= new_args
            pending += new_args
    values: dict[Node, Any] = {}
    with np.errstate(all="ignore"):
        for node in sorted(nodes, key=lambda node: node.number):
            if node.data is not None:
                values[node] = node.data
            elif node.op == "parameter":
                values[node] = np.float64(floats[node.fields["index"]])
            else:
                values[node] = apply_op(node, [np.asarray(values[arg]) for arg in node.args])
    if root.is_constant:
        root.data = values[root]
    return values[root]


def compute_indices(node: Node, args: list[Any], shape: Shape) -> tuple[Any, ...]:
    """Returns a NumPy index for each axis of an `index` or a `scatter`."""
    grid = np.indices(shape, sparse=True)
    return tuple(
        args[axis]
        if isinstance(axis, int)
        else axis.offset + sum(s * i for s, i in zip(axis.steps, grid, strict=True) if s)
        for axis in node.fields["axes"]
    )


def apply_op(node: Node, args: list[Any]) -> Any:
    match node.op:
        case "empty":
            return np.zeros(node.shape, DTYPES[node.type])
        case "iota":
            return np.arange(node.size, dtype=np.int64)
        case "reshape":
            return args[0].reshape(node.shape)
        case "index":
            return np.broadcast_to(args[0][compute_indices(node, args, node.shape)], node.shape)
        case "scatter":
            result, shape = args[0].copy(), args[1].shape
            indices = tuple(np.broadcast_to(i, shape) for i in compute_indices(node, args, shape))
            if node.fields["accumulate"]:
                np.add.at(result, indices, args[1])
            else:
                result[indices] = args[1]
            return result
        case "check_index":
            return args[0] % node.fields["count"]
        case "cast":
            return args[0].astype(DTYPES[node.type])
        case "erf" | "erfc":
            return np.vectorize(getattr(math, node.op), otypes=[float])(args[0])
        case op if op in REDUCTIONS:
            return REDUCTIONS[op].reduce(args[0].reshape(*node.shape, -1), axis=-1)
        case op:
            return getattr(np, op)(*args)
