"""The in-memory form of the IR's instructions and variables."""

import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

BOOL, INT, REAL = "bool", "int", "real"
DTYPES: dict[str, np.dtype[Any]] = {
    BOOL: np.dtype(np.bool_),
    INT: np.dtype(np.int64),
    REAL: np.dtype(np.float64),
}
Shape = tuple[int, ...]


def promote_types(*types: str) -> str:
    return max(types, key=list(DTYPES).index)


class Affine(NamedTuple):
    """The index offset + Σ steps[k] * i[k] along one axis."""

    offset: int
    steps: Shape


@dataclass(eq=False)
class Variable:
    type: str
    shape: Shape
    name: str | None = None  # None for a temporary


@dataclass(eq=False, slots=True, repr=False)
class Node:
    """An instruction, and the value that it yields.

    A static node depends only on constants, read-only arrays and run-time floats. It belongs to no
    block, and is emitted wherever it is used. The op `empty` is a value with no elements, which is
    never emitted.
    """

    op: str
    type: str = ""
    shape: Shape = ()
    args: tuple["Node", ...] = ()
    fields: dict[str, Any] = field(default_factory=dict)
    number: int = 0  # the creation order, which is a topological order
    block: "Node | None" = None  # the enclosing `function`, `when` or `loop`; None if static
    body: list["Node"] = field(default_factory=list)  # the instructions of a block
    is_constant: bool = False  # static, and independent of run-time floats
    data: Any = None  # the NumPy value of a constant node, once it is known

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def axes(self) -> "Axes":
        """The axes of an `index` or a `scatter`, with nodes instead of argument numbers."""
        return tuple(self.args[a] if isinstance(a, int) else a for a in self.fields["axes"])


Axes = tuple[Affine | Node, ...]
