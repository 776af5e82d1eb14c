"""Walks the lists, tuples, dicts and objects that hold a model's arrays."""

import copy
from collections import deque
from collections.abc import Callable
from enum import Enum
from types import FunctionType, MemberDescriptorType, SimpleNamespace
from typing import Any

import numpy as np

from .array import TracedArray
from .errors import LIBRARY_PACKAGES, TraceError, get_current_site, suggest_name

NUMERIC_TYPES = (TracedArray, bool, int, float, complex, np.generic, np.ndarray)


class State(SimpleNamespace):
    """The object `state`, which remembers the line that last set each attribute."""

    __slots__ = ("__sites__",)

    def __init__(self) -> None:
        object.__setattr__(self, "__sites__", {})

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        raise AttributeError(f"state has no attribute '{name}'. {suggest_name(name, vars(self))}")

    def __setattr__(self, name: str, value: Any) -> None:
        self.__sites__[name] = get_current_site()
        vars(self)[name] = value


def is_numeric(value: Any) -> bool:
    return isinstance(value, NUMERIC_TYPES) and not isinstance(value, str)


def get_children(value: Any) -> Any:
    """Returns the sequence or dict of a container's items, or None for any other value."""
    if isinstance(value, list | tuple | dict | deque):
        return value
    if isinstance(value, SimpleNamespace) or is_user_object(value):
        return getattr(value, "__dict__", None)
    return None


def is_user_object(value: Any) -> bool:
    package = str(type(value).__module__).partition(".")[0]
    return package not in LIBRARY_PACKAGES and not isinstance(value, type | Enum)


class LeafSnapshot:
    """Detects a change to what `get_children` omits, such as slots or an untraced array's data."""

    def __init__(self, leaf: Any) -> None:
        self._leaf = leaf
        self._items = self._read_items()

    def _read_items(self) -> list[Any]:
        leaf = self._leaf
        if isinstance(leaf, set | deque):
            return list(leaf)
        if isinstance(leaf, np.ndarray) and leaf.flags.writeable:
            return [leaf.tobytes()]
        has_attributes = isinstance(leaf, FunctionType | type | list | dict)
        attributes = getattr(leaf, "__dict__", {}) if has_attributes else {}
        return list(attributes.values() if attributes is not leaf else ()) + [
            getattr(leaf, name, None)
            for base in (type(leaf).__mro__ if is_user_object(leaf) else ())
            for name, member in vars(base).items()
            if isinstance(member, MemberDescriptorType)
        ]

    def has_changed(self) -> bool:
        items = self._read_items()
        if isinstance(self._leaf, np.ndarray):
            return items != self._items
        return list(map(id, items)) != list(map(id, self._items))


def map_leaves(
    root: Any,
    function: Callable[[str, Any], Any],
    is_copy: bool = False,
    is_tree: bool = False,
    containers: dict[str, Any] | None = None,
) -> Any:
    """Replaces each leaf with `function(path, leaf)`, in place or in a copy of the containers.

    A path is the keys that lead to the leaf, joined by dots. If `is_tree`, then a mutable container
    with two paths is an error. `containers` receives each mutable container of the result, by path.
    """
    paths: dict[int, str] = {}

    def visit(value: Any, path: str) -> Any:
        children = get_children(value)
        if children is None:
            return function(path, value)
        prefix = f"{path}." if path else ""
        if isinstance(value, tuple):
            items = [visit(item, f"{prefix}{k}") for k, item in enumerate(value)]
            is_same = all(new is old for new, old in zip(items, value, strict=True))
            return value if is_same else getattr(type(value), "_make", type(value))(items)
        if paths.setdefault(id(value), path) != path:
            if is_tree:
                raise TraceError(
                    f"state.{path} and state.{paths[id(value)]} are the same "
                    f"{type(value).__name__}. Use copy.deepcopy."
                )
            return value
        if is_copy:
            copied = State() if isinstance(value, State) else copy.copy(value)
            source, value, children = children, copied, get_children(copied)
        else:
            source = children
        if containers is not None:
            containers[path] = value
        for key in list(source) if isinstance(source, dict) else range(len(source)):
            children[key] = visit(source[key], f"{prefix}{key}")
        return value

    return visit(root, "")


def get_leaves(root: Any, is_tree: bool = False) -> dict[str, Any]:
    leaves: dict[str, Any] = {}
    map_leaves(root, lambda path, leaf: leaves.update({path: leaf}) or leaf, is_tree=is_tree)
    return leaves


def get_containers(root: Any) -> dict[str, Any]:
    containers: dict[str, Any] = {}
    map_leaves(root, lambda path, leaf: leaf, containers=containers)
    return containers


def replace_children(children: Any, items: Any) -> None:
    """Gives a list, a deque or a dict the contents of `items`, which has the same type."""
    children.clear()
    (children.update if isinstance(children, dict) else children.extend)(items)
