"""Temporarily replaces the libraries and arrays that a model's functions refer to.

NumPy dispatches to a traced array only when it is an argument, which leaves out constructors such
as np.zeros, the module math, and builtins such as float. So the tracer replaces those in the
user's globals and closures. It also checks that the functions change nothing outside `state`.
"""

import dis
import functools
import sys
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from types import CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

from .containers import LeafSnapshot, get_children, replace_children
from .errors import TraceError, format_site, get_package_name, is_installed, is_user_namespace
from .proxies import BUILTIN_PROXIES, make_proxy

MISSING = object()


def walk_code(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from walk_code(constant)


def find_use_site(function: FunctionType, name: str) -> str:
    """Returns the line of `function` that assigns `name`, or else the first that reads it."""
    uses = [
        (not instruction.opname.startswith("STORE"), instruction.positions.lineno)
        for code in walk_code(function.__code__)
        for instruction in dis.get_instructions(code)
        if instruction.argval == name and instruction.positions and instruction.positions.lineno
    ]
    line = min(uses)[1] if uses else function.__code__.co_firstlineno
    return format_site(function.__code__.co_filename, line)


def get_class_namespace(cls: type) -> dict[str, Any]:
    filename = getattr(sys.modules.get(cls.__module__), "__file__", None)
    return {"__name__": cls.__module__, "__file__": filename}


def read_slot(owner: Any, key: Any) -> Any:
    if isinstance(owner, dict):
        return owner.get(key, MISSING)
    if isinstance(owner, list):
        return owner[key] if key < len(owner) else MISSING
    with suppress(ValueError):  # an empty cell
        return vars(owner).get(key, MISSING) if isinstance(owner, type) else getattr(owner, key)
    return MISSING


def write_slot(owner: Any, key: Any, value: Any) -> None:
    if isinstance(owner, dict) and value is MISSING:
        owner.pop(key, None)
    elif isinstance(owner, list):
        owner[key : key + 1] = [value]
    elif isinstance(owner, dict):
        owner[key] = value
    elif value is not MISSING:
        setattr(owner, key, value)


class Substitution:
    """Replaces the values reachable from some functions, and restores them."""

    def __init__(self, functions: list[Any]) -> None:
        self._model_packages = {get_package_name(getattr(f, "__globals__", {})) for f in functions}
        # The owner, key, original and replacement, and the function and name that refer to it.
        self._slots: dict[tuple[int, Any], tuple[Any, Any, Any, Any, FunctionType, str]] = {}
        self._snapshots: list[tuple[Any, Any, FunctionType, str]] = []
        self._leaf_snapshots: list[tuple[LeafSnapshot, FunctionType, str]] = []
        self._replacements: dict[int, tuple[Any, Any]] = {}  # the original keeps its id in use

    def _is_traceable(self, namespace: dict[str, Any]) -> bool:
        """An installed package is left alone, unless it defines the model."""
        is_model_package = get_package_name(namespace) in self._model_packages
        return is_user_namespace(namespace) and (is_model_package or not is_installed(namespace))

    def visit_function(self, function: Any) -> None:
        if isinstance(function, functools.partial):
            self.visit_function(function.func)
        elif isinstance(function, MethodType):
            self.visit_function(function.__func__)
            self._replace(function.__self__, function.__func__, "self")
        elif isinstance(function, FunctionType):
            self._replace(function, function, function.__name__)
        elif callable(function) and isinstance(type(function).__call__, FunctionType):
            self._replace(function, type(function).__call__, "self")

    def _visit_references(self, function: FunctionType) -> None:
        for name, cell in zip(
            function.__code__.co_freevars, function.__closure__ or (), strict=True
        ):
            self._replace_slot(cell, "cell_contents", function, name)
        self._replace_slot(function, "__defaults__", function, "a default argument")
        self._replace(function.__kwdefaults__, function, "a default argument")
        self._replace(vars(function), function, "an attribute of a function")
        names = [name for code in walk_code(function.__code__) for name in code.co_names]
        namespaces = [function.__globals__]
        for namespace in namespaces:
            for name in dict.fromkeys(names):
                self._replace_slot(namespace, name, function, name)
                module = namespace.get(name)
                is_user_module = type(module) is ModuleType and self._is_traceable(vars(module))
                if is_user_module and all(vars(module) is not other for other in namespaces):
                    namespaces.append(vars(module))

    def _replace_slot(self, owner: Any, key: Any, function: FunctionType, name: str) -> None:
        if (id(owner), key) in self._slots:
            return
        original = read_slot(owner, key)
        self._slots[id(owner), key] = (owner, key, original, original, function, name)
        if original is MISSING and owner is function.__globals__:
            replacement = BUILTIN_PROXIES.get(key, MISSING)
        else:
            replacement = self._replace(original, function, name)
        if replacement is not original:
            self._slots[id(owner), key] = (owner, key, original, replacement, function, name)
            write_slot(owner, key, replacement)

    def _replace(self, value: Any, function: Any, name: str) -> Any:
        if id(value) not in self._replacements:
            self._replacements[id(value)] = value, value  # ends cycles
            self._replacements[id(value)] = value, self._make_replacement(value, function, name)
        return self._replacements[id(value)][1]

    def _make_replacement(self, value: Any, function: FunctionType, name: str) -> Any:
        proxy = make_proxy(value, name)
        if proxy is not value:
            if isinstance(value, list):
                self._snapshots.append((proxy, list(proxy), function, name))
            return proxy
        if isinstance(value, FunctionType):
            if self._is_traceable(value.__globals__):
                self._visit_references(value)
        elif callable(value) and hasattr(type(value), "cache_clear"):
            # A functools.cache would keep traced arrays after the trace.
            return self._replace(value.__wrapped__, function, name)
        elif isinstance(value, type):
            for base in value.__mro__:
                if self._is_traceable(get_class_namespace(base)):
                    for key in [key for key in vars(base) if key == "__call__" or key[-2:] != "__"]:
                        self._replace_slot(base, key, function, f"{name}.{key}")
                    for member in list(vars(base).values()):
                        for attribute in ("__func__", "fget"):
                            member = getattr(member, attribute, member)
                        if isinstance(member, FunctionType):
                            self._replace(member, function, name)
        elif isinstance(value, tuple):
            items = [self._replace(item, function, name) for item in value]
            if any(new is not old for new, old in zip(items, value, strict=True)):
                return getattr(type(value), "_make", type(value))(items)
        elif isinstance(value, functools.partial | MethodType):
            self.visit_function(value)
        elif isinstance(value, deque):
            self._leaf_snapshots.append((LeafSnapshot(value), function, name))
        elif (children := get_children(value)) is not None and (
            children is value
            or isinstance(value, SimpleNamespace)
            or self._is_traceable(get_class_namespace(type(value)))
        ):
            self._replace(type(value), function, name)
            for index in list(children) if isinstance(children, dict) else range(len(children)):
                self._replace_slot(children, index, function, name)
            self._snapshots.append((children, children.copy(), function, name))
        elif not is_installed(get_class_namespace(type(value))):
            self._leaf_snapshots.append((LeafSnapshot(value), function, name))
        return value

    def restore(self) -> tuple[FunctionType, str] | None:
        """Restores all values. Returns a function and a name whose value it changed, if any."""
        changes = ((f, name) for leaf, f, name in self._leaf_snapshots if leaf.has_changed())
        changed = next(changes, None)
        for owner, key, _, replacement, function, name in self._slots.values():
            if read_slot(owner, key) is not replacement:
                changed = changed or (function, name)
        for children, snapshot, function, name in self._snapshots:
            items = zip(children, snapshot, strict=False)
            if len(children) != len(snapshot) or any(new is not old for new, old in items):
                changed = changed or (function, name)
                replace_children(children, snapshot)
        for owner, key, original, _, _, _ in self._slots.values():
            if read_slot(owner, key) is not original:
                write_slot(owner, key, original)
        return changed


@contextmanager
def substitute_references(functions: list[Any]) -> Iterator[None]:
    substitution = Substitution(functions)
    try:
        for function in functions:
            substitution.visit_function(function)
        yield
    finally:
        changed = substitution.restore()
    if changed:
        function, name = changed
        raise TraceError(
            f"{function.__name__} changes {name}, but it is traced only once, not called at every "
            "step. Keep values that change in state, and return metrics from step or record.",
            find_use_site(function, name),
        )
