"""Ufuncs and other elementwise functions."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .array import TracedArray, as_array, register_non_boolean_use, wrap_node
from .dispatch import IMPLEMENTATIONS, implements
from .errors import TraceError, UnsupportedError
from .graph import get_graph
from .node import BOOL, INT, REAL, promote_types

REAL_OPS = (
    *("arctan2", "sqrt", "exp", "expm1", "log", "log1p", "sin", "cos", "tan", "arcsin", "arccos"),
    *("arctan", "sinh", "cosh", "tanh", "arcsinh", "arctanh", "erf", "erfc", "rint"),
)
NUMERIC_OPS = (
    *("add", "subtract", "multiply", "negative", "absolute", "maximum", "minimum"),
    *("floor_divide", "remainder"),
)
INTEGER_OPS = ("left_shift", "right_shift", "bitwise_and", "bitwise_or", "bitwise_xor", "invert")
BOOLEAN_EQUIVALENTS = {
    "add": "bitwise_or",
    "maximum": "bitwise_or",
    "multiply": "bitwise_and",
    "minimum": "bitwise_and",
} | {op: op for op in ("bitwise_and", "bitwise_or", "bitwise_xor", "invert")}
MAX_UNROLLED_EXPONENT = 16
EXPONENT_BIT_COUNT = 6  # a larger integer power overflows, unless the base is 0, 1 or -1
STIRLING_SHIFT = 12
STIRLING_COEFFICIENTS = (-691 / 360360, 1 / 1188, -1 / 1680, 1 / 1260, -1 / 360, 1 / 12)


def get_common_type(*operands: Any) -> str:
    return promote_types(*(as_array(operand).type for operand in operands))


def apply_op(op: str, type: str, *operands: Any) -> Any:
    """Converts the operands to `type`, and applies an elementwise op of the IR."""
    graph = get_graph()
    nodes = [graph.cast(as_array(operand).node, type) for operand in operands]
    return wrap_node(graph.apply_elementwise(op, *nodes))


def to_real(x: Any) -> Any:
    return as_array(x).astype(float)


def to_bool(x: Any) -> Any:
    return as_array(x).astype(bool)


def get_constant(value: Any) -> Any:
    """Returns the Python value if `value` is a constant scalar, and otherwise None."""
    node = as_array(value).node
    return node.data.item() if node.op == "constant" else None


def require_number(*operands: Any) -> str:
    """Returns the common type. NumPy rejects Booleans here, or computes in 8 or 16 bits."""
    if (type := get_common_type(*operands)) == BOOL:
        raise UnsupportedError("Boolean operands are not supported. Use .astype(int) or float.")
    return type


def apply_real_op(op: str, *operands: Any) -> Any:
    require_number(*operands)
    return apply_op(op, REAL, *operands)


def apply_typed_op(op: str, *operands: Any) -> Any:
    operands = tuple(map(as_array, operands))
    type = get_common_type(*operands)
    if op in ("add", "invert"):
        register_non_boolean_use(*operands)
    if type == BOOL and op == "absolute":
        return operands[0].copy()
    if type == BOOL and op in BOOLEAN_EQUIVALENTS:
        return apply_op(BOOLEAN_EQUIVALENTS[op], BOOL, *operands)
    if type == REAL and op in INTEGER_OPS:
        raise TraceError("the operands must be integers or Booleans, not floats")
    return apply_op(op, require_number(*operands), *operands)


def compare(op: str, is_swapped: bool, a: Any, b: Any) -> Any:
    return apply_op(
        op, promote_types(get_common_type(a, b), INT), *((b, a) if is_swapped else (a, b))
    )


def round_to_integer(op: str, x: Any) -> Any:
    # NumPy 2.1 and later return integers unchanged.
    array = as_array(x)
    if array.type == REAL:
        return apply_op(op, REAL, array)
    return array.astype(getattr(np, op)(np.zeros(1, array.dtype)).dtype)


for _op in REAL_OPS:
    IMPLEMENTATIONS[_op] = functools.partial(apply_real_op, _op)
for _op in NUMERIC_OPS + INTEGER_OPS:
    IMPLEMENTATIONS[_op] = functools.partial(apply_typed_op, _op)
for _op in ("floor", "ceil"):
    IMPLEMENTATIONS[_op] = functools.partial(round_to_integer, _op)
for _op in ("less", "less_equal", "equal", "not_equal"):
    IMPLEMENTATIONS[_op] = functools.partial(compare, _op, False)
IMPLEMENTATIONS["greater"] = functools.partial(compare, "less", True)
IMPLEMENTATIONS["greater_equal"] = functools.partial(compare, "less_equal", True)


@implements(np.where)
def choose_elements(condition: Any, *choices: Any) -> Any:
    if not choices:
        return IMPLEMENTATIONS[np.nonzero](condition)
    if len(choices) != 2:
        raise TraceError("it takes a condition and two choices")
    return TracedArray(where(condition, *choices).storage)  # NumPy never returns a scalar


def where(condition: Any, *choices: Any) -> Any:
    graph, type = get_graph(), get_common_type(*choices)
    nodes = [graph.cast(as_array(choice).node, type) for choice in choices]
    return wrap_node(graph.apply_elementwise("where", to_bool(condition).node, *nodes))


def raise_to_constant_power(base: Any, exponent: int) -> Any:
    if exponent <= 1:
        return base.copy() if exponent else np.ones_like(base)[()]
    root = raise_to_constant_power(base * base, exponent // 2)
    return root * base if exponent % 2 else root


@implements("power")
def power(x1: Any, x2: Any) -> Any:
    type, constant = require_number(x1, x2), get_constant(x2)
    base, exponent = wrap_node(get_graph().cast(as_array(x1).node, type)), as_array(x2)
    if type == INT:
        if constant is not None and constant >= 0:
            return raise_to_constant_power(base, int(constant))
        if get_constant(base) == -1:
            return 1 - 2 * (exponent.astype(int) & 1)
        if constant is not None:
            raise TraceError("an integer cannot be raised to a negative integer power")
        exponent = require_in_range(exponent.astype(int), 1 << EXPONENT_BIT_COUNT)
        result = 1
        for bit in range(EXPONENT_BIT_COUNT):
            result, base = where(exponent & (1 << bit), result * base, result), base * base
        return result
    if constant in (0.5, -0.5):
        return np.sqrt(base) if constant > 0 else 1 / np.sqrt(base)
    if constant in range(-MAX_UNROLLED_EXPONENT, MAX_UNROLLED_EXPONENT + 1):
        result = raise_to_constant_power(base, abs(int(constant)))
        return 1 / result if constant < 0 else result
    return apply_op("power", REAL, base, exponent)


def exclude_negative(index: TracedArray, count: int) -> Any:
    """Moves negative indices out of the range that `check_index` accepts."""
    return where(index < 0, index - count, index)


def require_in_range(value: TracedArray, count: int) -> Any:
    """Returns `value`, and stops the run unless 0 <= value < count."""
    if value.type != INT:
        raise TraceError(f"expected integers, not a {value!r}")
    get_graph().check_index(exclude_negative(value, count).node, count)
    return value


@implements("sign")
def sign(x: Any) -> Any:
    require_number(x)
    x = as_array(x)
    return where(x > 0, 1, where(x < 0, -1, x))


@implements(np.clip, "clip")
def clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    result = as_array(a).copy()
    for function, bound in ((np.maximum, a_min), (np.maximum, min)):
        result = result if bound is None else function(result, bound)
    for bound in (a_max, max):
        result = result if bound is None else np.minimum(result, bound)
    return result


@implements(np.round, np.around)
def round_to_decimals(a: Any, decimals: int = 0) -> Any:
    array, scale = as_array(a), 10.0 ** abs(decimals)
    if require_number(array) == INT and decimals >= 0:
        return array.copy()
    if decimals < 0:
        return (np.rint(array / scale) * scale).astype(array.dtype)
    return np.rint(array * scale) / scale if decimals else np.rint(array)


@implements(np.nan_to_num)
def nan_to_num(x: Any, *, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Any:
    x, largest = as_array(x), np.finfo(float).max
    if x.type != REAL:
        return x.copy()
    result = where(x == math.inf, largest if posinf is None else posinf, where(x != x, nan, x))
    return where(x == -math.inf, -largest if neginf is None else neginf, result)


@implements(np.isclose)
def is_close(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8) -> Any:
    a, b = to_real(a), to_real(b)
    return ((abs(a - b) <= atol + rtol * abs(b)) & np.isfinite(b)) | (a == b)


@implements(np.select)
def select(condlist: Any, choicelist: Any, default: Any = 0) -> Any:
    for condition, choice in reversed(list(zip(condlist, choicelist, strict=True))):
        default = where(condition, choice, default)
    return default


def has_sign_bit(x: Any) -> Any:
    return (x < 0) | (1 / x < 0)


def add_exponentials(a: Any, b: Any) -> Any:
    return where(a == b, a + math.log(2), np.maximum(a, b) + np.log1p(np.exp(-abs(a - b))))


def round_if_exact(estimate: Any, is_solution: Callable[[Any], Any]) -> Any:
    """Returns the nearest integer if it is the exact result, so that int(log10(1000)) is 3."""
    nearest = np.rint(estimate)
    return where(is_solution(nearest), nearest, estimate)


def compute_logarithm(base: float, x: Any) -> Any:
    return round_if_exact(np.log(x) / math.log(base), lambda n: base**n == x)


def compute_hypotenuse(a: Any, b: Any) -> Any:
    larger, smaller = np.maximum(abs(a), abs(b)), np.minimum(abs(a), abs(b))
    estimate = larger * np.sqrt(1 + where(larger == smaller, 1, smaller / larger) ** 2)
    return round_if_exact(estimate, lambda n: (n > 0) & (n * n == a * a + b * b))


def compute_log_gamma(x: Any) -> Any:
    """Evaluates Stirling's series at x + 12, and gives NaN for a negative x."""
    is_small = x < STIRLING_SHIFT
    z = where(is_small, x + STIRLING_SHIFT, x)
    series = functools.reduce(lambda total, c: total / (z * z) + c, STIRLING_COEFFICIENTS) / z
    shift_product = functools.reduce(np.multiply, (x + k for k in range(STIRLING_SHIFT)))
    result = (z - 0.5) * np.log(z) - z + math.log(2 * math.pi) / 2 + series
    return where(x < 0, math.nan, result - np.log(where(is_small, shift_product, 1)))


# These take real operands.
REAL_FORMULAS: dict[Any, Callable[..., Any]] = {
    "arccosh": lambda x: np.log1p((x - 1) + np.sqrt(x - 1) * np.sqrt(x + 1)),
    "cbrt": lambda x: round_if_exact(sign(x) * abs(x) ** (1 / 3), lambda n: n**3 == x),
    "copysign": lambda a, b: where(has_sign_bit(b), -abs(a), abs(a)),
    "deg2rad": lambda x: x * (math.pi / 180),
    "degrees": lambda x: x * (180 / math.pi),
    "exp2": lambda x: 2.0**x,
    "fabs": abs,
    "float_power": power,
    "heaviside": lambda x, at_zero: where(x == 0, at_zero, where(x < 0, 0, sign(x))),
    "hypot": compute_hypotenuse,
    "log10": functools.partial(compute_logarithm, 10.0),
    "log2": functools.partial(compute_logarithm, 2.0),
    "logaddexp": add_exponentials,
    "rad2deg": lambda x: x * (180 / math.pi),
    "radians": lambda x: x * (math.pi / 180),
    "signbit": has_sign_bit,
    np.sinc: lambda x: where(x == 0, 1, np.sin(math.pi * x) / (math.pi * x)),
    # scipy.special
    "entr": lambda x: where(x < 0, -math.inf, where(x == 0, 0, -x * np.log(x))),
    "expit": lambda x: 1 / (1 + np.exp(-x)),
    "gammaln": compute_log_gamma,
    "log_expit": lambda x: np.minimum(x, 0) - np.log1p(np.exp(-abs(x))),
    "logit": lambda x: np.log(x / (1 - x)),
    "ndtr": lambda x: 0.5 * apply_op("erfc", REAL, x * -math.sqrt(0.5)),
    "xlogy": lambda x, y: where((x == 0) & (y == y), 0, x * np.log(y)),
}
# These take operands of any type.
FORMULAS: dict[Any, Callable[..., Any]] = {
    "conjugate": lambda x: x.copy(),
    "divide": lambda a, b: apply_op("divide", REAL, a, b),
    "divmod": lambda a, b: (a // b, a % b),
    "fmax": lambda a, b: where((a >= b) | (b != b), a, b),
    "fmin": lambda a, b: where((a <= b) | (b != b), a, b),
    "fmod": lambda a, b: sign(a) * (abs(a) % abs(b)),
    "isfinite": lambda x: abs(x) < math.inf,
    "isinf": lambda x: abs(x) == math.inf,
    "isnan": lambda x: x != x,
    "logical_and": lambda a, b: to_bool(a) & to_bool(b),
    "logical_not": lambda x: ~to_bool(x),
    "logical_or": lambda a, b: to_bool(a) | to_bool(b),
    "logical_xor": lambda a, b: to_bool(a) ^ to_bool(b),
    "positive": lambda x: require_number(x) and x.copy(),
    "reciprocal": lambda x: require_number(x) and (1 / x).astype(x.dtype),
    "square": lambda x: require_number(x) and x * x,
    "trunc": lambda x: where(x < 0, np.ceil(x), np.floor(x)),
}


def apply_real_formula(formula: Callable[..., Any], *operands: Any) -> Any:
    require_number(*operands)
    return formula(*map(to_real, operands))


def apply_formula(formula: Callable[..., Any], *operands: Any) -> Any:
    return formula(*(as_array(operand).copy() for operand in operands))


for _key, _formula in REAL_FORMULAS.items():
    IMPLEMENTATIONS[_key] = functools.partial(apply_real_formula, _formula)
for _key, _formula in FORMULAS.items():
    IMPLEMENTATIONS[_key] = functools.partial(apply_formula, _formula)
