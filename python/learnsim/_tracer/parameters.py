"""The parameters of a model, and the object `p` that exposes them."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from .errors import TraceError, locate_errors, suggest_name
from .graph import convert_data

if TYPE_CHECKING:
    from .model import Model

Parameter = bool | int | float | str | NDArray[Any]


class Parameters:
    """A read-only namespace."""

    def __init__(self, values: Mapping[str, Any]) -> None:
        vars(self).update(values)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        raise AttributeError(f"there is no parameter '{name}'. {suggest_name(name, vars(self))}")

    def __setattr__(self, name: str, value: Any) -> None:
        raise TraceError(f"p.{name} is read-only. Keep values that change in state.")


def normalize_parameter(name: str, value: Any) -> Parameter:
    if type(value) in (bool, int, float, str):
        return value  # type: ignore[no-any-return]
    if isinstance(value, str):
        return str(value)
    try:
        array = convert_data(value)
    except (TraceError, ValueError):
        raise TraceError(
            f"parameter '{name}' must be a bool, an int, a float, a str or a rectangular array of "
            f"real numbers, not {value!r:.60}"
        ) from None
    return array if array.ndim else array.item()


def describe_parameters(model: "Model") -> dict[str, Parameter]:
    """Returns each default as a Python scalar, a str, or a bool, int64 or float64 array."""
    defaults = model.parameters or {}
    with locate_errors(model.site):
        for name in defaults:
            if not (isinstance(name, str) and name.isidentifier()):
                raise TraceError(f"the parameter name {name!r} is not a Python identifier")
        return {name: normalize_parameter(name, value) for name, value in defaults.items()}


def restore_sequence(value: Any, default: Any) -> Any:
    """Converts an array to the type of `default` if that is a list or a tuple.

    The model is written for that type: `[784] + p.widths` concatenates only if widths is a list.
    """
    if not isinstance(value, np.ndarray):
        return value
    if isinstance(default, list | tuple):
        if default and isinstance(default[0], np.ndarray):
            items = [restore_sequence(row, None) for row in value]
        elif value.ndim > 1:
            items = [restore_sequence(row, default[0] if default else []) for row in value]
        else:
            items = value.tolist()
        return items if isinstance(default, list) else tuple(items)
    view = value.view()
    view.flags.writeable = False
    return view
