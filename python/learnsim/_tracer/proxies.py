"""Stand-ins for libraries, builtins and read-only data, which accept traced values."""

import functools
import math
import operator
import random
from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np

from . import dispatch
from .array import TracedArray, as_array
from .distributions import DistributionProxy, is_distribution
from .elementwise import to_real, where
from .errors import TraceError
from .generator import TracedGenerator
from .graph import TYPES_BY_KIND, get_graph
from .masking import MaskedSelection
from .storage import Storage

PROXIED_PACKAGES = ("numpy", "scipy", "math", "random")
SCALAR_TYPES: dict[Any, type] = {np.float64: float, np.int64: int, np.bool_: bool}
RANDOM_MESSAGE = (
    "{} would give the same numbers in every trial and step. Draw from the argument rng instead."
)
MATH_NAMES = {"pow": "power", "lgamma": "gammaln"} | {
    f"a{name}": f"arc{name}" for name in ("sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh")
}


def has_traced_values(*values: Any) -> bool:
    return bool(dispatch.find_traced_arrays(values))


class ModuleProxy(ModuleType):
    def __init__(self, module: ModuleType) -> None:
        super().__init__(module.__name__)
        self.__wrapped__ = module

    def __getattr__(self, name: str) -> Any:
        value = make_proxy(getattr(self.__wrapped__, name), f"{self.__name__}.{name}")
        setattr(self, name, value)
        return value


class FunctionProxy:
    """A NumPy or SciPy function or ufunc, whose array results are traced."""

    def __init__(self, function: Any) -> None:
        self.__wrapped__ = function

    def __getattr__(self, name: str) -> Any:
        value = getattr(self.__wrapped__, name)
        return FunctionProxy(value) if callable(value) and not name.startswith("_") else value

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        function, values = self.__wrapped__, [*args, *kwargs.values()]
        if dispatch.has_derived_arrays(*values):
            return function(*args, **kwargs)
        result = dispatch.call_function(function, args, kwargs)
        is_scalar = isinstance(result, TracedArray) and result.is_scalar
        return result.concretize() if is_scalar and result.node.is_constant else result


class RandomSourceProxy:
    """A random generator or function whose state outlives a call of the model's functions."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, name: str) -> Any:
        return RandomSourceProxy(f"{self._name}.{name}")

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        raise TraceError(RANDOM_MESSAGE.format(self._name))


def create_seeded_generator(constructor: Any, name: str, seed: Any = None) -> Any:
    if isinstance(seed, TracedGenerator):
        return seed
    if seed is None:
        raise TraceError(RANDOM_MESSAGE.format(f"{name} without a seed"))
    return FunctionProxy(constructor(dispatch.concretize_argument(seed)))


class ConstantSequence:
    """A list or tuple of numbers that a per-trial integer can index."""

    def __getitem__(self, key: Any) -> Any:
        if not isinstance(key, TracedArray) or key.node.is_constant or key.ndim:
            return super().__getitem__(key)  # type: ignore[misc]
        return select_item(self, key.astype(int) if key.is_python else key)


def select_item(items: Any, index: TracedArray) -> Any:
    if not isinstance(items[0], list | tuple):
        return as_array(items)[index].item()
    parts = (select_item(column, index) for column in zip(*items, strict=True))
    return ConstantList(parts) if isinstance(items[0], list) else ConstantTuple(parts)


class ConstantList(ConstantSequence, list[Any]):
    pass


class ConstantTuple(ConstantSequence, tuple[Any, ...]):
    pass


class ConcatenatorProxy:
    """np.r_ or np.c_."""

    def __init__(self, concatenator: Any) -> None:
        self._concatenator = concatenator

    def __getitem__(self, key: Any) -> Any:
        if not has_traced_values(key):
            return dispatch.trace_result(self._concatenator[key], [])
        parts = [np.atleast_1d(as_array(x)) for x in (key if isinstance(key, tuple) else [key])]
        if self._concatenator is np.r_:
            return np.concatenate(parts)
        return np.concatenate([x if x.ndim > 1 else x[:, None] for x in parts], axis=-1)


class TypeProxy(type):
    """The metaclass of stand-ins for float, int and bool, and for NumPy's scalar types."""

    __wrapped__: Any

    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        if len(args) != 1 or not isinstance(args[0], TracedArray):
            return cls.__wrapped__(*args, **kwargs)
        # np.float64(x) returns x itself if it is a float64 array with an axis.
        result = args[0].astype(cls.__wrapped__, copy=not args[0].ndim)
        if cls.__wrapped__ not in SCALAR_TYPES:
            result = result.item()
        return result.concretize() if result.is_scalar and result.node.is_constant else result

    def __instancecheck__(cls, instance: Any) -> bool:
        return is_instance(instance, cls.__wrapped__)

    def __getattr__(cls, name: str) -> Any:
        return getattr(cls.__wrapped__, name)

    def __eq__(cls, other: object) -> bool:
        return other is cls or other == cls.__wrapped__

    def __hash__(cls) -> int:
        return hash(cls.__wrapped__)


@functools.cache
def make_type_proxy(wrapped: type) -> type:
    return TypeProxy(wrapped.__name__, (), {"__wrapped__": wrapped, "dtype": np.dtype(wrapped)})


def make_sample(value: Any) -> Any:
    """Returns an object of the type that `value` would have in plain NumPy."""
    if isinstance(value, ConstantSequence):
        return [] if isinstance(value, list) else ()
    if not isinstance(value, TracedArray):
        return value
    sample = np.zeros((), value.dtype)
    return sample.item() if value.is_python else sample[()] if value.is_scalar else sample


def is_instance(value: Any, types: Any) -> bool:
    return isinstance(make_sample(value), type if types is get_type else types)


def is_subclass(cls: Any, types: Any) -> bool:
    return issubclass(cls.__wrapped__ if isinstance(cls, TypeProxy) else cls, types)


def get_type(value: Any, *class_definition: Any) -> Any:
    result = type(make_sample(value), *class_definition)
    return make_type_proxy(result) if result in (*SCALAR_TYPES, bool, int, float) else result


def select_by_key(builtin: Any, items: list[Any], get_key: Any) -> Any:
    """The builtin min or max with `key`, as in max(range(n), key=lambda action: q[action])."""
    keys = list(map(get_key, items))
    is_constant = all(key.node.is_constant for key in dispatch.find_traced_arrays(keys))
    if is_constant or not all(map(is_number, [*items, *keys])):
        return items[builtin(range(len(items)), key=keys.__getitem__)]
    is_better = operator.gt if builtin is max else operator.lt
    best, best_key = as_array(items[0]), keys[0]
    for item, key in zip(items[1:], keys[1:], strict=True):
        condition = is_better(key, best_key)
        best, best_key = where(condition, item, best), where(condition, key, best_key)
    return best.item() if all(as_array(item).is_python for item in items) else best


def is_number(value: Any) -> bool:
    return isinstance(make_sample(value), int | float | np.number | np.bool_)


def is_traced_vector(value: Any) -> bool:
    return isinstance(value, TracedArray | dispatch.DerivedArray) and len(value.shape) == 1


def select_extreme(builtin: Any, is_better: Any, *args: Any, **kwargs: Any) -> Any:
    """The builtin min or max."""
    if list(kwargs) == ["key"] and kwargs["key"] and args:
        return select_by_key(builtin, list(args[0] if len(args) == 1 else args), kwargs["key"])
    if kwargs or not args:
        return builtin(*args, **kwargs)
    if len(args) == 1 and is_traced_vector(args[0]):
        return getattr(args[0], builtin.__name__)()
    candidates = list(args[0] if len(args) == 1 else args)
    if not all(isinstance(item, TracedArray | int | float | np.generic) for item in candidates):
        return builtin(candidates)
    if not has_traced_values(candidates):
        return builtin(candidates)
    best, *others = arrays = [as_array(candidate) for candidate in candidates]
    if any(array.size != 1 for array in arrays):
        name = builtin.__name__
        raise TraceError(f"{name}() cannot compare arrays. Use np.{name}imum or np.{name}.")
    for other in others:
        best = where(is_better(other, best), other, best)
    return best.item() if all(array.is_python for array in arrays) else best


def combine_conditions(builtin: Any, iterable: Any) -> Any:
    """The builtin any or all."""
    if is_traced_vector(iterable):
        return getattr(iterable, builtin.__name__)().item()
    conditions = []
    for item in iterable:
        if isinstance(item, TracedArray):
            conditions.append(item.astype(bool).item())
        elif bool(item) == (builtin is any):
            return bool(item)
    combine = operator.or_ if builtin is any else operator.and_
    return functools.reduce(combine, conditions) if conditions else builtin is all


def sum_items(iterable: Any, /, start: Any = 0) -> Any:
    is_array = isinstance(iterable, TracedArray | MaskedSelection) and iterable.shape
    return start + iterable.sum(axis=0) if is_array else sum(iterable, start)


def call_math_function(function: Any, *args: Any, **kwargs: Any) -> Any:
    name = function.__name__
    key = MATH_NAMES.get(name, name)
    if kwargs or not has_traced_values(args) or name == "remainder":
        return function(*args, **kwargs)
    if name == "log" and len(args) == 2:
        return (np.log(to_real(args[0])) / np.log(to_real(args[1]))).item()
    if key not in dispatch.IMPLEMENTATIONS or len(args) > 2:
        return function(*args)
    result = dispatch.IMPLEMENTATIONS[key](*(to_real(arg).item() for arg in args))
    return (result.astype(int) if name in ("floor", "ceil", "trunc") else result).item()


def make_constant_array(value: Any, name: str) -> TracedArray:
    return TracedArray(Storage(get_graph().add_data(value, is_immutable=True), name))


def is_number_sequence(value: Any) -> bool:
    if type(value) not in (list, tuple) or not value:
        return False
    return all(type(item) in (bool, int, float) or is_number_sequence(item) for item in value)


def is_numpy_generator(value: Any) -> bool:
    """Avoids importing numpy.random, which is slow."""
    return str(type(value).__module__).startswith("numpy.random") and hasattr(value, "normal")


def make_proxy(value: Any, name: str) -> Any:
    """Returns the stand-in for `value`, which has the given name, or `value` if it needs none."""
    if type(value) is np.ndarray:
        return make_constant_array(value, name) if value.dtype.kind in TYPES_BY_KIND else value
    if is_number_sequence(value):
        items = (make_proxy(item, name) for item in value)
        return (ConstantList if isinstance(value, list) else ConstantTuple)(items)
    if type(value) is ModuleType:
        return ModuleProxy(value) if value.__name__.partition(".")[0] in PROXIED_PACKAGES else value
    if isinstance(value, type) and value in SCALAR_TYPES:
        return make_type_proxy(value)
    if isinstance(value, np.vectorize) and value.pyfunc in (math.erf, math.erfc):
        return dispatch.IMPLEMENTATIONS[value.pyfunc.__name__]
    if value is np.r_ or value is np.c_:
        return ConcatenatorProxy(value)
    source = getattr(value, "__self__", value) if callable(value) else value
    if isinstance(source, random.Random) or is_numpy_generator(source):
        return RandomSourceProxy(name)
    if is_distribution(value):
        return DistributionProxy(value)
    if not callable(value):
        return value
    package = str(getattr(value, "__module__", None)).partition(".")[0]
    if package == "numpy" and getattr(value, "__name__", "") in ("default_rng", "RandomState"):
        return functools.partial(create_seeded_generator, value, name)
    if package == "math":
        return functools.partial(call_math_function, value)
    is_function = package in ("numpy", "scipy") and hasattr(value, "__name__")
    if isinstance(value, np.ufunc) or (is_function and not isinstance(value, type)):
        return FunctionProxy(value)
    return value


BUILTIN_PROXIES: dict[str, Callable[..., Any]] = {
    "all": functools.partial(combine_conditions, all),
    "any": functools.partial(combine_conditions, any),
    "bool": make_type_proxy(bool),
    "float": make_type_proxy(float),
    "hasattr": lambda value, name: hasattr(make_sample(value), name),
    "int": make_type_proxy(int),
    "isinstance": is_instance,
    "issubclass": is_subclass,
    "len": lambda value: value.shape[0] if isinstance(value, MaskedSelection) else len(value),
    "max": functools.partial(select_extreme, max, operator.gt),
    "min": functools.partial(select_extreme, min, operator.lt),
    "sum": sum_items,
    "type": get_type,
}
