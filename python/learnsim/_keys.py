"""Converts Python and NumPy values to the types that a TOML file can represent."""

import numbers
import os
from collections import UserString
from collections.abc import Collection, Mapping, MappingView, Sequence
from contextlib import suppress
from decimal import Decimal
from pathlib import Path
from typing import Any, TypeGuard

import numpy as np

from learnsim import _core
from learnsim._arrays import to_dataset
from learnsim._errors import InputError
from learnsim._tracer import Model

PathLike = str | os.PathLike[str]

MAX_NESTING_DEPTH = 16
# Limit for lists that are converted item by item. Longer lists must contain only numbers.
MAX_MIXED_LIST_SIZE = 100_000
# Limit for the total number of values that one KeyConverter converts. A limit per list is not
# sufficient, because a list can reference the same long list many times.
MAX_TOTAL_VALUE_COUNT = 1_000_000


def to_directory_path(directory: PathLike) -> Path:
    # Path("") would mean the working directory.
    if directory == "":
        raise InputError("the directory's name is empty; name a directory")
    return Path(directory).expanduser()


def to_path_string(path: PathLike) -> str:
    """Converts `path` to a string, and restores the leading "./" that pathlib drops.

    That prefix distinguishes a file from a preset or built-in dataset of the same name.
    """
    if isinstance(path, str):
        return path
    file = Path(path).expanduser()
    return f"./{file}" if len(file.parts) == 1 and not file.suffix and file.exists() else str(file)


def is_sequence(value: object) -> TypeGuard[Collection[Any]]:
    """Whether `value` is an ordered collection other than text, a mapping or an array."""
    if isinstance(value, str | bytes | bytearray | UserString | Mapping):
        return False
    if isinstance(value, Sequence | MappingView):
        return True
    has_protocol = hasattr(type(value), "__len__") and hasattr(type(value), "__getitem__")
    return has_protocol and not hasattr(value, "__array__")


class KeyConverter:
    """Converts tables of experiment keys, and collects the datasets and models that are objects."""

    def __init__(self) -> None:
        # Maps id(value) to (dataset name, converted dataset, value).
        self._datasets: dict[object, tuple[str, _core.Dataset, object]] = {}
        self._value_count = 0
        self.models: dict[str, Model] = {}

    @property
    def datasets(self) -> list[_core.Dataset]:
        return [dataset for _, dataset, _ in self._datasets.values()]

    def convert_table(
        self, keys: Mapping[Any, object], parent: str = "", depth: int = 0
    ) -> dict[str, Any]:
        table = {}
        for key, value in keys.items():
            # A key may be a tuple of jointly swept keys, or an integer phase number.
            name = ", ".join(map(str, key)) if isinstance(key, tuple) else str(key)
            table[_validate_utf8(name, parent)] = self._convert_value(
                value, parent + name, depth + 1
            )
        return table

    def _convert_value(self, value: object, key: str, depth: int) -> Any:
        self._value_count += 1
        if depth > MAX_NESTING_DEPTH or self._value_count > MAX_TOTAL_VALUE_COUNT:
            raise InputError(
                f"{key}: lists and dicts are nested more than {MAX_NESTING_DEPTH} deep, or have "
                f"more than {MAX_TOTAL_VALUE_COUNT} values in total; flatten or shorten them"
            )
        if isinstance(value, UserString):
            value = str(value)
        path = key.lower().split(".")
        if path[-1] == "dataset" and "parameters" not in path:
            if path[0] == "sweep" and hasattr(value, "__array__"):
                value = np.asarray(value).tolist()
            if path[0] == "sweep" and is_sequence(value):
                _check_length(value, key, MAX_MIXED_LIST_SIZE)
                return [self._register_dataset(item, key) for item in value]
            return self._register_dataset(value, key)
        match value:
            case bool() | np.bool_():
                return bool(value)
            case float():
                return float(value)
            case numbers.Integral():
                if not -(2**63) <= int(value) < 2**63:
                    raise InputError(f"{key}: an integer must be below 2^63")
                return int(value)
            case numbers.Real() | Decimal():
                return float(value)
            case str() | os.PathLike():
                return _validate_utf8(to_path_string(value), key)
            case Mapping():
                return self.convert_table(value, f"{key}.", depth)
            case Model():
                name = f"<model {len(self.models) + 1}>" if self.models else "<model>"
                self.models[name] = value
                return name
            case None:
                raise InputError(f"{key}: None is not a valid value; omit the key")
        if is_sequence(value):
            return self._convert_list(value, key, depth)
        if hasattr(value, "__array__"):
            return self._convert_array(value, key, depth)
        hint = "its values, as an array" if callable(value) else "a number, a string or a list"
        raise InputError(f"{key}: a value cannot be of type {type(value).__name__}; give {hint}")

    def _convert_list(self, items: Collection[Any], key: str, depth: int) -> Any:
        _check_length(items, key, _core.MAX_LIST_SIZE)
        is_long = len(items) > MAX_MIXED_LIST_SIZE
        types = {int} if isinstance(items, range) else set(map(type, items))
        if is_long or types in ({float}, {np.float64}):
            with suppress(TypeError, ValueError, OverflowError):
                return np.fromiter(items, np.float64, len(items))
        _check_length(items, key, MAX_MIXED_LIST_SIZE)
        return [self._convert_value(item, key, depth + 1) for item in items]

    def _convert_array(self, value: Any, key: str, depth: int) -> Any:
        array = np.asanyarray(value)
        if np.ma.is_masked(array):
            raise InputError(f"{key}: the array has masked values; fill them or remove them")
        _check_length(range(array.size), key, _core.MAX_LIST_SIZE)
        if array.ndim == 1 and array.dtype.kind == "f":
            return np.ascontiguousarray(array, np.float64)
        return self._convert_value(array.tolist(), key, depth)

    def _register_dataset(self, value: object, key: str) -> str:
        """Returns the name under which the experiment refers to the dataset `value`."""
        if isinstance(value, str | os.PathLike):
            return _validate_utf8(to_path_string(value), key)
        object_id = id(value)
        if object_id not in self._datasets:
            name = f"<arrays {len(self._datasets) + 1}>" if self._datasets else "<arrays>"
            try:
                dataset = to_dataset(name, value)
            except InputError as error:
                raise InputError(f"{key}: {error}") from None
            # Keep a reference to `value`, so that its id is not reused.
            self._datasets[object_id] = name, dataset, value
        return self._datasets[object_id][0]


def _check_length(items: Collection[Any], key: str, limit: int) -> None:
    """Rejects a collection such as range(10**12) before its conversion exhausts memory."""
    with suppress(OverflowError):
        if len(items) <= limit:
            return
    raise InputError(f"{key}: the list has too many values; the limit is {limit}")


def _validate_utf8(text: str, key: str) -> str:
    try:
        return text.encode().decode()
    except UnicodeError:
        raise InputError(f"{key}: {text!r} cannot be written as UTF-8") from None
