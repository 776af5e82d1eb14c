"""The traced stand-in for NumPy arrays and for scalars."""

import math
import operator
from collections import deque
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from . import dispatch
from .errors import TraceError, UnsupportedError, get_current_site
from .graph import TYPES_BY_KIND, get_graph
from .node import BOOL, DTYPES, INT, REAL, Axes, Node, Shape
from .storage import Storage, View, ViewStep, compute_strides, extend_view

PYTHON_TYPES: dict[type, str] = {bool: BOOL, int: INT, float: REAL}
BRANCH_HINT = (
    "so it cannot be the condition of `if`, `while`, `assert`, `and`, `or` or `not`, or a key of "
    "`sorted`. Use np.where(condition, a, b), learnsim.when(condition, function), the operators & "
    "and |, or np.sort."
)
INTEGER_HINT = (
    "so it cannot be a size, a slice bound, a range or an index of a Python list. To index by it, "
    "convert the list with np.array."
)
CONVERSION_HINT = "so it cannot be passed to code that learnsim does not trace."


class TracedArray(NDArrayOperatorsMixin):
    """An array, which is a view of a storage, or an immutable scalar.

    Methods delegate to the NumPy functions that `dispatch` implements. operators.py overrides the
    operators.
    """

    __slots__ = ("is_python", "is_scalar", "is_writable", "shape", "storage", "view")

    def __init__(self, storage: Storage, view: View = (), is_scalar: bool = False) -> None:
        self.storage = storage
        self.view = view
        self.shape: Shape
        object.__setattr__(self, "shape", view[-1].shape if view else storage.value.shape)
        self.is_scalar = is_scalar  # false for an array with no axes
        self.is_python = False  # whether it is a Python bool, int or float rather than NumPy's
        self.is_writable = True

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "shape":
            raise UnsupportedError("assignment to .shape is not supported. Use .reshape().")
        if name == "T":  # the last part of `a.T += b`
            self.T[...] = value
        else:
            object.__setattr__(self, name, value)

    @property
    def node(self) -> Node:
        return self.storage.read(self.view)

    @property
    def type(self) -> str:
        return self.storage.value.type

    @property
    def dtype(self) -> np.dtype[Any]:
        return DTYPES[self.type]

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def T(self) -> Any:  # noqa: N802
        return self.transpose()

    @property
    def may_be_array(self) -> bool:
        return not self.is_scalar or self.storage.may_be_array

    @property
    def has_row_major_order(self) -> bool:
        """Whether NumPy would certainly give an elementwise result row-major order."""
        if self.ndim < 2:
            return True
        strides = [abs(stride) for stride in compute_strides(self.storage, self.view) if stride]
        return self.storage.is_row_major and strides == sorted(strides, reverse=True)

    def create_view(self, axes: Axes | None, shape: Shape) -> "TracedArray":
        storage = Storage(self.node) if self.is_scalar else self.storage
        result = TracedArray(storage, extend_view(self.view, ViewStep(axes, shape)))
        result.is_writable = self.is_writable
        return result

    def assign(self, value: Any, accumulate: bool = False) -> None:
        """Converts and broadcasts `value`, and writes it to every element, or adds it."""
        if self.is_scalar:
            raise TraceError("a scalar cannot be updated in place")
        if not self.is_writable:
            raise TraceError("this view is read-only. Use .copy().")
        source = as_array(value)
        if source.storage is self.storage and source.view == self.view and not accumulate:
            return  # the last part of `a[i] += b`
        self.storage.write(self.view, fit_value(source.node, self.type, self.shape), accumulate)

    def concretize(self, hint: str = CONVERSION_HINT) -> Any:
        """Returns the NumPy value, if it is the same in every trial and step."""
        node = self.node
        if node.block is not None:
            raise TraceError(f"this {self!r} depends on the state, on rng or on t, {hint}")
        value = np.array(get_graph().concretize(node))
        value.flags.writeable = False
        return value.item() if self.is_python else value[()] if self.is_scalar else value

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **kwargs: Any) -> Any:
        if dispatch.has_derived_arrays(*args):
            return NotImplemented
        return dispatch.call_ufunc(ufunc, method, args, kwargs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if dispatch.has_derived_arrays(*args):
            return NotImplemented
        return dispatch.call_function(function, args, kwargs)

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        value = np.asarray(self.concretize(), dtype)
        return value.copy() if copy else value

    def __getitem__(self, key: Any) -> Any:
        return dispatch.IMPLEMENTATIONS[operator.getitem](self, key)

    def __setitem__(self, key: Any, value: Any) -> None:
        dispatch.IMPLEMENTATIONS[operator.setitem](self, key, value)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a scalar has no len()")
        return self.shape[0]

    def __iter__(self) -> Iterator[Any]:
        return (self[index] for index in range(len(self)))

    def __contains__(self, value: Any) -> bool:
        return bool(np.any(self == value))

    def __bool__(self) -> bool:
        return bool(self.astype(bool).concretize(BRANCH_HINT))

    def __index__(self) -> int:
        if self.type == REAL or self.shape:
            raise TypeError(f"a {self!r} cannot be interpreted as an integer")
        return operator.index(self.concretize(INTEGER_HINT))

    def __int__(self) -> int:
        return int(self.concretize())

    def __float__(self) -> float:
        return float(self.concretize())

    def __hash__(self) -> int:
        return hash(self.concretize("so it cannot be a key of a dict or a set. Use an array."))

    def __round__(self, digits: int | None = None) -> Any:
        if digits is None:
            return self.round().astype(int).item()
        if self.is_python and self.type == REAL:  # Python rounds in decimal, unlike NumPy
            return round(self.concretize("so round(x, digits) needs np.round instead."), digits)
        return self.round(digits)

    def __repr__(self) -> str:
        return f"{self.dtype} array of shape {self.shape}" if self.shape else f"{self.dtype} scalar"

    def __format__(self, specification: str) -> str:
        return format(self.concretize(), specification) if self.node.block is None else repr(self)

    def __str__(self) -> str:
        return format(self)

    def __copy__(self) -> "TracedArray":
        return self if self.is_scalar else self.copy(order="K")

    def __deepcopy__(self, memo: Any) -> "TracedArray":
        return self.__copy__()

    def __getattr__(self, name: str) -> Any:
        if name in FUNCTION_METHODS:
            return lambda *args, **kwargs: getattr(np, name)(self, *args, **kwargs)
        if name == "mT":
            return self.swapaxes(-1, -2)
        if name == "real":
            return self
        if name == "flat":
            return dispatch.IMPLEMENTATIONS["flat"](self)
        if name in ("conj", "conjugate"):  # unlike the ufunc, these do not copy real data
            return lambda: self
        if not name.startswith("_") and hasattr(np.ndarray, name):
            raise UnsupportedError(f"the array attribute .{name} is not supported")
        raise AttributeError(f"a {self!r} has no attribute '{name}'")

    def astype(self, dtype: Any, *, copy: bool = True) -> "TracedArray":
        type = parse_dtype(dtype)
        if type == self.type and not copy:
            return self
        result = TracedArray(Storage(get_graph().cast(self.node, type)), (), self.is_scalar)
        result.storage.is_row_major = self.has_row_major_order
        return result

    def copy(self, order: str = "C") -> "TracedArray":
        result = self.astype(self.dtype)
        result.storage.is_row_major = order == "C" or (order == "K" and self.has_row_major_order)
        return result

    def fill(self, value: Any) -> None:
        self.assign(as_array(value).item())

    def flatten(self, order: str = "C") -> Any:
        return self.ravel(order).copy()

    def item(self, *index: Any) -> "TracedArray":
        element = self if not index else self[index] if len(index) > 1 else self.ravel()[index[0]]
        if element.size != 1:
            raise TraceError(f"a {self!r} cannot be converted to a scalar")
        return wrap_node(get_graph().reshape(element.node, ()), is_python=True)

    def reshape(self, *shape: Any, order: str = "C") -> Any:
        return dispatch.call_function(np.reshape, (self, unpack_sizes(shape), order), {})

    def sort(self, *args: Any, **kwargs: Any) -> None:
        self.assign(np.sort(self, *args, **kwargs))

    def tolist(self) -> Any:
        return [row.tolist() for row in self] if self.shape else self.item()

    def transpose(self, *axes: Any) -> Any:
        return np.transpose(self, unpack_sizes(axes) if axes else None)


# The methods that equal the NumPy function of the same name.
FUNCTION_METHODS = frozenset(
    {"all", "any", "argmax", "argmin", "argsort", "clip", "cumprod", "cumsum", "diagonal"}
    | {"dot", "max", "mean", "min", "nonzero", "prod", "ravel", "repeat", "round", "searchsorted"}
    | {"squeeze", "std", "sum", "swapaxes", "take", "trace", "var"}
)


def unpack_sizes(sizes: tuple[Any, ...]) -> Any:
    return sizes[0] if len(sizes) == 1 else sizes


def wrap_node(node: Node, is_python: bool = False) -> TracedArray:
    """Returns a new array with the value of `node`, or a scalar if it has no axes."""
    result = TracedArray(Storage(node), is_scalar=not node.shape)
    if is_python:
        result.is_python = True
    return result


def as_array(value: Any) -> TracedArray:
    """Converts a number, a NumPy array or a nested sequence, unless it is already traced."""
    if isinstance(value, TracedArray):
        return value
    if isinstance(value, dispatch.DerivedArray):
        value.reject()
    if type(value) in PYTHON_TYPES:
        return wrap_node(get_graph().add_constant(value, PYTHON_TYPES[type(value)]), True)
    # NumPy converts a static deque, so that checkpoints of earlier releases keep their programs.
    is_static_deque = isinstance(value, deque) and dispatch.are_static(value)
    if dispatch.find_traced_arrays(value) and not is_static_deque:
        return dispatch.IMPLEMENTATIONS[np.stack](value)  # type: ignore[no-any-return]
    result = wrap_node(get_graph().add_data(value))
    if isinstance(value, np.ndarray):
        # A write would not reach the original.
        result.storage.read_only_name = "an array that was created outside the traced code"
    return result


def register_non_boolean_use(*operands: TracedArray) -> None:
    """Records an operation on state variables that would differ if `step` made them Boolean."""
    numbers = [operand for operand in operands if operand.type != BOOL]
    variables = [number.storage.variable for number in numbers if number.storage.variable]
    if numbers and len(variables) == len(numbers):
        get_graph().non_boolean_uses.append((variables, get_current_site()))


def fit_value(value: Node, type: str, shape: Shape) -> Node:
    """Converts and broadcasts `value`, as an assignment to an array of `shape` does."""
    graph, value_shape = get_graph(), value.shape
    while len(value_shape) > len(shape) and value_shape[0] == 1:
        value_shape = value_shape[1:]
    pairs = zip(reversed(value_shape), reversed(shape), strict=False)
    if len(value_shape) > len(shape) or any(extent not in (1, target) for extent, target in pairs):
        raise TraceError(f"a value of shape {value.shape} cannot be assigned to shape {shape}")
    return graph.broadcast(graph.reshape(graph.cast(value, type), value_shape), shape)


def parse_dtype(dtype: Any, default: str = REAL) -> str:
    if dtype is None:
        return default
    dtype = np.dtype(dtype)
    # A narrower or unsigned type is refused, since models do reach its rounding and overflow.
    if dtype not in DTYPES.values():
        hint = ' For 32-bit floats, set precision = "single".' if dtype.kind == "f" else ""
        raise TraceError(f"the dtype {dtype} is not supported. Use float, int or bool.{hint}")
    return TYPES_BY_KIND[dtype.kind]


def parse_shape(shape: Any) -> Shape:
    is_sequence = isinstance(shape, list | tuple | range) or getattr(shape, "ndim", 0) > 0
    return tuple(map(operator.index, shape if is_sequence else [shape]))
