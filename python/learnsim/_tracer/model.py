"""A custom model: its definition, its source file and its theory."""

import importlib
import importlib.util
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from .errors import (
    ModelError,
    TraceError,
    format_site,
    get_current_site,
    get_definition_site,
    locate_errors,
)
from .parameters import Parameters, restore_sequence

FUNCTION_SIGNATURES = {
    "init": "init(state, p, rng)",
    "step": "step(state, p, rng, t)",
    "record": "record(state, p)",
    "theory": "theory(p, steps)",
}
MODULE_NAME = "learnsim_model"


@dataclass(eq=False)
class Model:
    """One trial of a simulation, as NumPy functions.

    Attributes:
        init: `init(state, p, rng)` sets the attributes of `state`.
        step: `step(state, p, rng, t)` updates them, and may return a dict of scalar metrics.
        record: `record(state, p)` returns a dict of metrics.
        parameters: The default value of each attribute of `p`.
        theory: `theory(p, steps)` returns a dict of expected curves by metric.
        experiment: Default experiment keys, variants and sweeps.
        source: The text of the model's file, or "" if it has none.
    """

    init: Callable[..., Any]
    step: Callable[..., Any]
    record: Callable[..., Any] | None = None
    parameters: Mapping[str, Any] | None = None
    theory: Callable[..., Any] | None = None
    experiment: Mapping[str, Any] | None = None
    source: str = field(default="", kw_only=True, repr=False)
    # The location of errors that belong to no function, such as an invalid parameter.
    site: str = field(default_factory=get_current_site, kw_only=True, repr=False)

    def __post_init__(self) -> None:
        for name, signature in FUNCTION_SIGNATURES.items():
            function = getattr(self, name)
            if not callable(function) and (function is not None or name in ("init", "step")):
                raise ModelError(f"{self.site}: the model must define the function {signature}")
        for name in ("parameters", "experiment"):
            value = getattr(self, name)
            if value is not None and not isinstance(value, Mapping):
                raise ModelError(f"{self.site}: {name} must be a dict, not {type(value).__name__}")
            setattr(self, name, dict(value or {}))


@contextmanager
def allow_sibling_imports(directory: Path) -> Iterator[None]:
    """Makes modules in `directory` importable, without caching them in memory or on disk."""
    module_names, dont_write_bytecode = set(sys.modules), sys.dont_write_bytecode
    sys.path.insert(0, str(directory))
    sys.dont_write_bytecode = True
    importlib.invalidate_caches()
    try:
        yield
    finally:
        sys.dont_write_bytecode = dont_write_bytecode
        # A package with no __init__.py has only a __path__, which depends on sys.path.
        filenames = {
            name: getattr(module, "__file__", None)
            or next(iter(getattr(module, "__path__", ())), None)
            for name, module in list(sys.modules.items())
            if name not in module_names
        }
        sys.path.remove(str(directory))
        for name, filename in filenames.items():
            root = directory / name.partition(".")[0]
            is_sibling = filename and (
                Path(filename) == root.with_suffix(".py") or Path(filename).is_relative_to(root)
            )
            if is_sibling and name.partition(".")[0] not in module_names:
                del sys.modules[name]


def load_model(path: str | Path) -> Model:
    """Executes the Python file at `path`, and returns the model that it defines."""
    path = Path(path).absolute()
    with locate_errors(format_site(str(path), 1)), allow_sibling_imports(path.parent):
        return execute_source(importlib.util.decode_source(path.read_bytes()), str(path))


def execute_source(source: str, filename: str) -> Model:
    """Returns the model that `source` defines. `filename` names it in error messages."""
    module = ModuleType(MODULE_NAME)
    module.__file__ = filename
    sys.modules[MODULE_NAME] = module  # dataclasses look up their module
    with locate_errors(format_site(filename, 1)):
        exec(compile(source, filename, "exec", dont_inherit=True), vars(module))
    lines = enumerate(source.split("\n"), start=1)
    line = next((number for number, text in lines if text.startswith("parameters")), 1)
    names = [*FUNCTION_SIGNATURES, "parameters", "experiment"]
    definitions: dict[str, Any] = {name: vars(module).get(name) for name in names}
    return Model(**definitions, source=source, site=format_site(filename, line))


def evaluate_theory(model: Model, parameters: Mapping[str, Any], steps: Any) -> dict[str, Any]:
    """Returns each curve of the model's theory, as floats with one row for each of `steps`."""
    if model.theory is None:
        return {}
    defaults = model.parameters or {}
    values = {name: restore_sequence(parameters[name], defaults.get(name)) for name in parameters}
    with locate_errors(get_definition_site(model.theory) or model.site):
        curves = model.theory(Parameters(values), np.array(steps))
        if not isinstance(curves, Mapping) or not all(isinstance(name, str) for name in curves):
            raise TraceError(f"theory must return a dict by metric, not {type(curves).__name__}")
        return {name: convert_curve(name, curve, len(steps)) for name, curve in curves.items()}


def convert_curve(name: str, curve: Any, step_count: int) -> Any:
    array = np.asarray(curve)
    if array.dtype.kind not in "biuf":
        raise TraceError(f"the theory of '{name}' must be real numbers, not {array.dtype}")
    if array.ndim == 0:
        return np.full(step_count, array, dtype=np.float64)
    if len(array) != step_count:
        raise TraceError(
            f"the theory of '{name}' has shape {array.shape}, but its first axis must have the "
            f"length of steps, {step_count}"
        )
    return np.ascontiguousarray(array, dtype=np.float64)
