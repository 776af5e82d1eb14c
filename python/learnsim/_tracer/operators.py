"""The operators of traced arrays."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from . import dispatch
from .array import PYTHON_TYPES, TracedArray, as_array, wrap_node
from .elementwise import get_constant
from .errors import TraceError
from .node import BOOL

OPERAND_TYPES = (TracedArray, int, float, complex, np.generic, np.ndarray, list, tuple, range)


def apply_operator(ufunc: np.ufunc, *operands: Any) -> Any:
    """Applies the ufunc of an operator, with Python's rules if all operands are Python scalars."""
    if not all(isinstance(operand, OPERAND_TYPES) for operand in operands):
        return NotImplemented
    if not all(type(x) in PYTHON_TYPES or getattr(x, "is_python", False) for x in operands):
        if ufunc is np.multiply and any(getattr(x, "is_python", False) for x in operands):
            for sequence, count in (operands, operands[::-1]):
                if isinstance(sequence, list | tuple):
                    return sequence * operator.index(count)
        return dispatch.call_ufunc(ufunc, "__call__", operands, {})
    arrays = [as_array(operand) for operand in operands]
    if ufunc is np.invert and arrays[0].type == BOOL:
        raise TraceError("~ of a Python bool is -1 or -2, which are both true. Use np.logical_not.")
    if ufunc not in (np.bitwise_and, np.bitwise_or, np.bitwise_xor):
        arrays = [array.astype(int) if array.type == BOOL else array for array in arrays]
    if ufunc is np.power:
        # In Python, the power of two ints is a float if the exponent is negative.
        base, exponent = map(get_constant, arrays)
        if base != -1 if exponent is None else exponent < 0:
            arrays[0] = arrays[0].astype(float)
    return wrap_node(dispatch.call_ufunc(ufunc, "__call__", tuple(arrays), {}).node, True)


def define_operator(name: str, ufunc: np.ufunc, is_arithmetic: bool) -> None:
    def apply_in_place(self: TracedArray, other: Any) -> Any:
        if self.is_scalar:
            result = apply_operator(ufunc, self, other)
            if self.may_be_array:
                self.storage.invalidate()
                result.storage.may_be_array = True
            return result
        return dispatch.call_ufunc(ufunc, "__call__", (self, other), {"out": (self,)})

    methods: dict[str, Callable[..., Any]] = {name: lambda *args: apply_operator(ufunc, *args)}
    if is_arithmetic:
        methods[f"r{name}"] = lambda self, other: apply_operator(ufunc, other, self)
        methods[f"i{name}"] = apply_in_place
    for method_name, method in methods.items():
        setattr(TracedArray, f"__{method_name}__", method)


for _name, _ufunc in {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "truediv": np.divide,
    "floordiv": np.floor_divide,
    "mod": np.remainder,
    "pow": np.power,
    "matmul": np.matmul,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "lshift": np.left_shift,
    "rshift": np.right_shift,
}.items():
    define_operator(_name, _ufunc, is_arithmetic=True)
for _name, _ufunc in {
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
    "eq": np.equal,
    "ne": np.not_equal,
    "neg": np.negative,
    "pos": np.positive,
    "abs": np.absolute,
    "invert": np.invert,
}.items():
    define_operator(_name, _ufunc, is_arithmetic=False)
