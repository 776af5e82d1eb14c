"""Passes a dataset of arrays to the C++ loader, which validates and converts them."""

import contextlib
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from learnsim import _core
from learnsim._errors import InputError

# The array's key, NumPy dtype string, shape, Fortran-order flag and raw bytes.
_ArrayArgument = tuple[str, str, list[int], bool, NDArray[np.uint8]]


def to_dataset(name: str, data: Any) -> _core.Dataset:
    # A data frame is converted by column, because each column has its own dtype.
    is_table = hasattr(data, "columns")
    items = [(key, data[key]) for key in data.columns] if is_table else _assign_array_keys(data)
    return _core.Dataset(name, [_to_argument(str(key), value) for key, value in items], is_table)


def _assign_array_keys(data: object) -> Iterable[tuple[object, object]]:
    """Returns (key, array) pairs. Positional arrays get the keys that numpy.savez assigns."""
    match data:
        case Mapping():
            return data.items()
        case [[x_train, y_train], [x_test, y_test]]:
            keys = ("x_train", "y_train", "x_test", "y_test")
            return zip(keys, (x_train, y_train, x_test, y_test), strict=True)
        case [_, _] | [_, _, _, _]:
            return [(f"arr_{index}", array) for index, array in enumerate(data)]
    if hasattr(data, "__array__"):
        return [("the array", data)]
    raise InputError(
        "give a name, a path, a table, (x, y), ((x_train, y_train), (x_test, y_test)), or a "
        "mapping with those keys"
    )


def _to_argument(key: str, value: Any) -> _ArrayArgument:
    if np.ma.isMaskedArray(value) and np.ma.is_masked(value):
        raise InputError(f"{key} has masked values; fill them or remove their examples")
    # An unconvertible value is passed as an empty object array. The loader rejects it only if it
    # needs that array.
    with contextlib.suppress(TypeError, ValueError):
        array = _to_fixed_size_array(value)
        fortran_order = not array.flags.c_contiguous and array.flags.f_contiguous
        elements = array.ravel("F" if fortran_order else "C").view(np.uint8)
        return key, array.dtype.str, list(array.shape), fortran_order, elements
    return key, "|O", [], False, np.empty(0, np.uint8)


def _to_fixed_size_array(value: Any) -> NDArray[Any]:
    """Converts `value` to an array of fixed-size numbers or strings."""
    array = np.asarray(value.toarray() if hasattr(value, "toarray") else value)
    if array.dtype.kind in "OT" and any(isinstance(item, str) for item in array.flat):
        texts = ["" if item is None else str(item) for item in array.flat]
        return np.array(texts).reshape(array.shape)
    if array.dtype.kind == "O" or array.dtype == np.longdouble:
        return array.astype(np.float64)
    return array
