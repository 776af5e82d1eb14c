"""Complex intermediate values, as pairs of real arrays."""

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from .array import as_array
from .dispatch import (
    IMPLEMENTATIONS,
    DerivedArray,
    call_implementation,
    get_display_name,
    get_key,
    implements,
    is_complex_data,
)
from .elementwise import get_constant, to_real, where
from .errors import TraceError

# These are linear in their first argument, and take no other array.
LINEAR_FUNCTIONS = frozenset(
    {np.negative, np.sum, np.mean, np.cumsum, np.trace, np.roll, np.reshape, np.ravel, np.squeeze}
    | {np.transpose, np.diag, np.copy}
)
BILINEAR_FUNCTIONS = frozenset({np.multiply, np.matmul, np.dot, np.outer})
METHOD_NAMES = ("conj", "conjugate", "copy", "cumsum", "dot", "mean", "ravel", "sum", "trace")


class ComplexArray(DerivedArray):
    """An immutable complex array or scalar."""

    def __init__(self, real: Any, imag: Any) -> None:
        self.real, self.imag, self.shape = real, imag, real.shape

    def describe_limits(self) -> str:
        return (
            "this operation is not supported for a complex value, which also cannot be updated in "
            "place, be a metric or be part of the state. Use its .real and .imag."
        )

    def __len__(self) -> int:  # type: ignore[override]
        return len(self.real)

    def __getitem__(self, key: Any) -> Any:
        return ComplexArray(self.real[key].copy(), self.imag[key].copy())

    def __getattr__(self, name: str) -> Any:
        if name in METHOD_NAMES:
            return functools.partial(getattr(np, name), self)
        if name == "T":
            return np.transpose(self)
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self.real, name) if name in ("ndim", "size") else self.reject()

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **kwargs: Any) -> Any:
        if not self.shape and list(kwargs) == ["out"] and kwargs["out"][0] is args[0]:
            kwargs = {} if get_parts(args[0])[0].is_scalar else kwargs  # += rebinds a scalar
        if method != "__call__" or kwargs:
            self.reject()
        return self.__array_function__(ufunc, (), args, {})

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if function in LINEAR_FUNCTIONS and "out" not in kwargs:
            parts = get_parts(args[0])
            return ComplexArray(*(function(part, *args[1:], **kwargs) for part in parts))
        if function in BILINEAR_FUNCTIONS and len(args) == 2 and not kwargs:
            return multiply_parts(function, *args)
        if function in COMPLEX_IMPLEMENTATIONS:
            return call_implementation(COMPLEX_IMPLEMENTATIONS[function], args, kwargs)
        if str(get_key(function)).startswith("numpy.fft"):
            return call_implementation(IMPLEMENTATIONS.get(get_key(function)), args, kwargs)
        raise TraceError(f"{get_display_name(function)}: {self.describe_limits()}")


def is_complex(value: Any) -> bool:
    return isinstance(value, ComplexArray) or is_complex_data(value)


def get_parts(value: Any) -> tuple[Any, Any]:
    if is_complex(value):
        return as_array(value.real), as_array(value.imag)
    return to_real(value), np.zeros_like(to_real(value))[()]


def multiply_parts(product: Any, first: Any, second: Any) -> ComplexArray:
    (a, b), (c, d) = get_parts(first), get_parts(second)
    if not is_complex(first):
        return ComplexArray(product(a, c), product(a, d))
    if not is_complex(second):
        return ComplexArray(product(a, c), product(b, c))
    return ComplexArray(product(a, c) - product(b, d), product(a, d) + product(b, c))


def map_parts(function: Any, *values: Any) -> ComplexArray:
    return ComplexArray(*map(function, *map(get_parts, values)))


def divide(dividend: Any, divisor: Any) -> Any:
    if is_complex(divisor):
        c, d = get_parts(divisor)
        dividend, divisor = ComplexArray(c, -d) * dividend, c * c + d * d
    return map_parts(lambda part: part / divisor, dividend)


def raise_to_power(base: Any, exponent: Any) -> Any:
    count: Any = None if is_complex(exponent) else get_constant(exponent)
    if count not in range(1, 17):
        raise TraceError("the power of a complex value must be a constant integer from 1 to 16")
    return functools.reduce(operator.mul, [base] * int(count))


COMPLEX_IMPLEMENTATIONS: dict[Any, Callable[..., Any]] = {
    np.absolute: lambda z: np.sqrt(z.real**2 + z.imag**2),
    np.add: functools.partial(map_parts, operator.add),
    np.angle: lambda z, deg=False: np.arctan2(z.imag, z.real) * (180 / np.pi if deg else 1),
    np.conjugate: lambda z: ComplexArray(z.real.copy(), -z.imag),
    np.divide: divide,
    np.exp: lambda z: ComplexArray(np.cos(z.imag), np.sin(z.imag)) * np.exp(z.real),
    np.imag: lambda z: z.imag,
    np.power: raise_to_power,
    np.real: lambda z: z.real,
    np.subtract: functools.partial(map_parts, operator.sub),
    np.vdot: lambda a, b: np.sum(np.ravel(a).conj() * np.ravel(b)),
    np.where: lambda mask, *choices: map_parts(functools.partial(where, mask), *choices),
}


@implements(complex)
def call_with_complex_data(function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    """Traces a call that has per-trial arguments and complex constants."""
    arguments = (ComplexArray(*get_parts(arg)) if is_complex_data(arg) else arg for arg in args)
    return function(*arguments, **kwargs)


@implements(np.real, evaluate=True)
def get_real_part(val: Any) -> Any:
    return as_array(val)
