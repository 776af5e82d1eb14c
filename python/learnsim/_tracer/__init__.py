"""Traces the NumPy functions of a custom model into the IR of docs/compiler.md.

This package depends only on NumPy, because the command embeds it and runs it by itself.
"""

# These modules register the implementations of NumPy functions.
from . import array, complex_array, contraction, filters, indexing, norms, operators  # noqa: F401
from .control import when
from .errors import ModelError
from .model import Model, evaluate_theory, execute_source, load_model
from .parameters import describe_parameters
from .tracer import Trace, Tracer

__all__ = [
    "Model",
    "ModelError",
    "Trace",
    "Tracer",
    "describe_parameters",
    "evaluate_theory",
    "execute_source",
    "load_model",
    "when",
]
