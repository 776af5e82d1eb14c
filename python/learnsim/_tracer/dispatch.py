"""Routes calls of library functions to their traced implementations."""

import inspect
from collections import deque
from collections.abc import Callable
from typing import Any, NoReturn, TypeVar

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from . import array
from .errors import TraceError, UnsupportedError
from .graph import TYPES_BY_KIND, get_graph
from .node import promote_types

Function = TypeVar("Function", bound=Callable[..., Any])

# A key is a function, or the name of a ufunc, or a name such as "scipy.linalg.solve".
# Names avoid importing SciPy and numpy.fft.
IMPLEMENTATIONS: dict[Any, Callable[..., Any]] = {}
# The keys whose calls NumPy evaluates while tracing if all arguments are constant.
FOLDED_KEYS: set[Any] = set()
# The keys and the keyword arguments with which NumPy evaluates a call if all arguments are static.
# A newly supported one belongs here, so that checkpoints of earlier releases keep their programs.
EVALUATED_KEYS: set[Any] = set()
EVALUATED_OPTIONS = frozenset({"append", "assume_a", "initial", "prepend"})


class DerivedArray(NDArrayOperatorsMixin):
    """A stand-in that is built from traced arrays, and implements NumPy's protocols itself."""

    shape: Any

    def describe_limits(self) -> str:
        raise NotImplementedError

    def reject(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise TraceError(self.describe_limits())

    __array__ = __bool__ = __float__ = __getitem__ = __iter__ = __len__ = __setitem__ = reject


def has_derived_arrays(*values: Any) -> bool:
    return any(isinstance(value, DerivedArray) for value in values)


def implements(
    *keys: Any, fold: bool = False, evaluate: bool = False
) -> Callable[[Function], Function]:
    def register(implementation: Function) -> Function:
        IMPLEMENTATIONS.update(dict.fromkeys(keys, implementation))
        FOLDED_KEYS.update(keys if fold else ())
        EVALUATED_KEYS.update(keys if evaluate else ())
        return implementation

    return register


def find_traced_arrays(value: Any) -> list["array.TracedArray"]:
    if isinstance(value, array.TracedArray):
        return [value]
    if isinstance(value, list | tuple | deque):
        return [found for item in value for found in find_traced_arrays(item)]
    return []


def are_static(*values: Any) -> bool:
    return all(traced.node.block is None for traced in find_traced_arrays(values))


def is_complex_data(value: Any) -> bool:
    return isinstance(value, complex) or (isinstance(value, np.ndarray) and value.dtype.kind == "c")


def concretize_argument(value: Any) -> Any:
    if isinstance(value, array.TracedArray):
        return value.concretize()
    if isinstance(value, list | tuple | deque) and find_traced_arrays(value):
        return (tuple if isinstance(value, tuple) else list)(map(concretize_argument, value))
    return value


def trace_result(value: Any, arguments: list["array.TracedArray"]) -> Any:
    """Converts the arrays in a library function's result, so that a model can update them."""
    if type(value) is np.ndarray and value.dtype.kind in TYPES_BY_KIND:
        result = array.TracedArray(array.wrap_node(get_graph().add_data(value)).storage)
        result.storage.is_row_major = value.flags.c_contiguous
        if not value.flags.writeable:  # a view of a concretized argument
            for argument in arguments:
                result.storage.add_possible_alias(argument.storage)
        return result
    if isinstance(value, list | tuple):
        items = [trace_result(item, arguments) for item in value]
        return getattr(type(value), "_make", type(value))(items)
    return value


def get_display_name(function: Any) -> str:
    owner = getattr(function, "__self__", None)
    if isinstance(owner, np.ufunc):
        return f"{get_display_name(owner)}.{function.__name__}"
    name = getattr(function, "__name__", type(function).__name__)
    if getattr(np, name, None) is function:
        return f"np.{name}"
    if getattr(np.linalg, name, None) is function:
        return f"np.linalg.{name}"
    module = (getattr(function, "__module__", None) or "").replace("numpy", "np")
    return ".".join([*(part for part in module.split(".") if part[:1].isalpha()), name])


def describe_call(function: Any, args: Any) -> str:
    shapes = [str(arg.shape) for arg in find_traced_arrays(args)[:6]]
    name = get_display_name(function)
    return f"{name} of shape{'s' * (len(shapes) > 1)} {', '.join(shapes)}" if shapes else name


def call_implementation(implementation: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    if implementation is None:
        raise UnsupportedError(
            "this function is not supported for values that depend on the state, on rng or on t. "
            "See docs/custom-operations.md."
        )
    try:
        return implementation(*args, **kwargs)
    except TypeError:
        try:
            inspect.signature(implementation).bind(*args, **kwargs)
        except TypeError as error:
            raise UnsupportedError(f"these arguments are not supported: {error}") from None
        raise


def get_key(function: Any) -> Any:
    if isinstance(function, np.ufunc):
        return function.__name__
    if isinstance(getattr(function, "__self__", None), np.ufunc):
        return f"{function.__self__.__name__}.{function.__name__}"
    if (module := getattr(function, "__module__", None) or "").startswith(("scipy.", "numpy.fft")):
        return ".".join([*module.split(".")[:2], getattr(function, "__name__", "")])
    return function


def call_function(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Traces a call. If that is unsupported and all arguments are static, evaluates it instead."""
    key, kwargs = get_key(function), dict(kwargs)
    output = kwargs.pop("out", None)
    if isinstance(function, np.ufunc) and len(args) > function.nin:
        args, output = args[: function.nin], args[function.nin :]
    if isinstance(output, tuple) and len(output) == 1:
        (output,) = output
    mask = (
        kwargs.pop("where", None) if isinstance(function, np.ufunc) and output is not None else None
    )
    arrays = find_traced_arrays([args, list(kwargs.values())])

    def evaluate() -> Any:
        concrete_kwargs = {name: concretize_argument(value) for name, value in kwargs.items()}
        return trace_result(function(*map(concretize_argument, args), **concrete_kwargs), arrays)

    prefers_evaluation = key in EVALUATED_KEYS or not EVALUATED_OPTIONS.isdisjoint(kwargs)
    try:
        if (prefers_evaluation and are_static(arrays)) or (
            key in FOLDED_KEYS and all(argument.node.is_constant for argument in arrays)
        ):
            result = evaluate()
        else:
            try:
                result = call_implementation(IMPLEMENTATIONS.get(key), args, kwargs)
            except UnsupportedError:
                if are_static(arrays):
                    result = evaluate()
                elif any(map(is_complex_data, args)):
                    result = IMPLEMENTATIONS[complex](function, args, kwargs)
                else:
                    raise
        if output is not None:
            return write_output(output, array.as_array(result), mask)
    except (TraceError, ValueError, IndexError) as error:
        # Implementations call each other, and only the outermost call is the user's.
        reason = getattr(error, "reason", error)
        described = TraceError(f"{describe_call(function, args)}: {reason}")
        described.reason = reason  # type: ignore[attr-defined]
        raise described from None
    if not all(argument.has_row_major_order for argument in arrays):
        for item in find_traced_arrays(result):
            if all(item.storage is not argument.storage for argument in arrays):
                item.storage.is_row_major = item.ndim < 2
    return result


def write_output(output: Any, result: "array.TracedArray", mask: Any) -> Any:
    if not isinstance(output, array.TracedArray):
        raise TraceError(
            "the array to update in place was created by code that learnsim does not trace. "
            "Copy it with np.array first."
        )
    if promote_types(result.type, output.type) != output.type:
        raise TraceError(f"a {result.dtype} result cannot be stored in place in a {output!r}")
    if result.ndim > output.ndim:
        raise TraceError(f"a result of shape {result.shape} cannot be stored in a {output!r}")
    output.assign(result if mask is None else IMPLEMENTATIONS[np.where](mask, result, output))
    return output


def call_ufunc(ufunc: np.ufunc, method: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    return call_function(ufunc if method == "__call__" else getattr(ufunc, method), args, kwargs)
