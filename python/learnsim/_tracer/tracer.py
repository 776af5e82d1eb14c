"""Runs a model's functions on traced arrays."""

import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .array import as_array, wrap_node
from .containers import State, is_numeric
from .dispatch import DerivedArray
from .errors import ModelError, TraceError, get_definition_site, locate_errors
from .evaluator import evaluate_node
from .generator import TracedGenerator
from .graph import (
    CURRENT_GRAPH,
    LONG_TRACE_MESSAGE,
    MAX_INSTRUCTION_COUNT,
    MAX_METRIC_SIZE,
    Graph,
    hash_data,
)
from .model import Model
from .node import INT, REAL, Node, Shape
from .parameters import Parameters, normalize_parameter, restore_sequence
from .proxies import make_constant_array, make_proxy
from .serialization import ProgramWriter
from .state import StateLayout, Traits
from .state_checks import protect_list_parameters
from .streams import StreamAllocator
from .substitution import substitute_references

# Tracing replaces the user's globals, so only one thread may trace at a time.
TRACE_LOCK = threading.RLock()
# The number of recent traces with equal constants whose guards are tested against new floats.
MAX_CANDIDATE_COUNT = 16


@dataclass(frozen=True, eq=False)
class Trace:
    """A program, and the values that it runs with."""

    program: str  # the IR, as canonical JSON
    parameter_values: list[float]
    arrays: list[NDArray[Any]]
    sites: list[str]  # the "file:line" of each `site` in the program


def call_model_function(function: Any, *args: Any) -> Any:
    """The root of the call stacks that name random streams."""
    return function(*args)


class ProgramBuilder:
    """One trace of all the functions of a model."""

    def __init__(
        self,
        model: Model,
        parameters: dict[str, Any],
        traits: dict[str, Traits],
        changed_paths: set[str] | None,
    ) -> None:
        self.model = model
        self.parameters = parameters
        self.traits = traits
        self.changed_paths = changed_paths
        self.graph = Graph(get_floats(parameters))
        self.functions = {
            name: Node("function", fields={"name": name}) for name in ("init", "step", "record")
        }
        self.metrics: dict[str, Shape] = {}
        self.used_streams: set[int] = set()
        self.is_reading_state = False  # whether step or record is being traced

    def build_trace(self) -> Trace | None:
        """Returns None if the trace widened `traits`, and so must be repeated."""
        model, token = self.model, CURRENT_GRAPH.set(self.graph)
        try:
            with (
                locate_errors(model.site),
                substitute_references([model.init, model.step, model.record]),
            ):
                layout = self._trace_functions()
        finally:
            CURRENT_GRAPH.reset(token)
        if layout.is_stale:
            return None
        writer = ProgramWriter([v for v in layout.variables.values() if 0 not in v.shape])
        for name, function in self.functions.items():
            writer.add_function(name, function)
        if writer.instruction_count > MAX_INSTRUCTION_COUNT:
            raise ModelError(f"{self.graph.overflow_site}: {LONG_TRACE_MESSAGE}")
        program = writer.format_program(len(self.graph.floats), self.metrics)
        return Trace(program, self.graph.floats, writer.get_arrays(), writer.get_sites())

    def _trace_functions(self) -> StateLayout:
        model, graph, p = self.model, self.graph, self._make_parameters()
        with self._enter_function("init"):
            graph.state = State()
            if call_model_function(model.init, graph.state, p, self._make_rng("init")) is not None:
                raise TraceError("init must set attributes of state, and return nothing")
            layout = StateLayout(graph.state, self.traits, self.changed_paths)
        self.is_reading_state = True
        with self._enter_function("step"), layout.load_state(is_writable=True) as state:
            t = wrap_node(graph.add_effect("time", INT), is_python=True)
            with protect_list_parameters(p, state):
                step_metrics = call_model_function(model.step, state, p, self._make_rng("step"), t)
            self._add_outputs("step", step_metrics)
            layout.store_state(state)
        if model.record is not None and not layout.is_stale:
            with self._enter_function("record"), layout.load_state(is_writable=False) as state:
                self._add_outputs("record", call_model_function(model.record, state, p))
                layout.check_unchanged(state)
        self.is_reading_state = False
        if not (self.metrics or layout.is_stale):
            raise TraceError(
                "the model has no metrics. Return a dict of them from record or from step.",
                get_definition_site(model.record or model.step),
            )
        return layout

    @contextmanager
    def _enter_function(self, name: str) -> Iterator[None]:
        site = get_definition_site(getattr(self.model, name)) or self.model.site
        with locate_errors(site), self.graph.enter_block(self.functions[name]):
            yield

    def _make_rng(self, function_name: str) -> TracedGenerator:
        streams = StreamAllocator(function_name, call_model_function.__code__)
        return TracedGenerator(streams, self.used_streams)

    def _make_parameters(self) -> Parameters:
        values, float_count = {}, 0
        for name, value in self.parameters.items():
            default = (self.model.parameters or {}).get(name)
            if isinstance(value, float):
                node = self.graph.add_value("parameter", REAL, (), index=float_count)
                values[name], float_count = wrap_node(node, is_python=True), float_count + 1
            elif isinstance(value, np.ndarray) and not isinstance(default, list | tuple):
                values[name] = make_constant_array(value, f"p.{name}")
            else:
                values[name] = make_proxy(restore_sequence(value, default), f"p.{name}")
        return Parameters(values)

    def _add_outputs(self, function_name: str, metrics: Any) -> None:
        if metrics is None:
            return
        if not isinstance(metrics, Mapping):
            raise TraceError(
                f"{function_name} must return a dict of metrics, such as {{'loss': loss}}, not "
                f"{metrics!r:.60}"
            )
        for name, value in metrics.items():
            if not isinstance(name, str) or not name:
                raise TraceError(f"the name of a metric must be a str, not {name!r}")
            if name in self.metrics:
                raise TraceError(f"both step and record return the metric '{name}'")
            if not (is_numeric(value) or isinstance(value, list | tuple | DerivedArray)):
                raise TraceError(f"the metric '{name}' must be a number or an array, not {value!r}")
            node = as_array(value).astype(float).node
            if node.size == 0 or (function_name == "step" and node.shape):
                raise TraceError(
                    f"the metric '{name}' has shape {node.shape}. step must return scalars, and "
                    "record scalars or non-empty arrays."
                )
            self.graph.add_effect("output", args=(node,), index=len(self.metrics))
            self.metrics[name] = node.shape
        if (size := sum(int(np.prod(shape)) for shape in self.metrics.values())) > MAX_METRIC_SIZE:
            raise TraceError(f"the metrics have {size} numbers, and the limit is {MAX_METRIC_SIZE}")


def get_floats(parameters: dict[str, Any]) -> list[float]:
    return [value for value in parameters.values() if isinstance(value, float)]


def are_guards_satisfied(guards: dict[Node, Any], floats: list[float]) -> bool:
    return all(
        np.asarray(evaluate_node(node, floats)).tobytes() == np.asarray(value).tobytes()
        for node, value in guards.items()
    )


class Tracer:
    """Traces a model, and reuses a trace for parameters that differ only in run-time floats."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self._traces: dict[Any, list[tuple[Trace, dict[Node, Any]]]] = {}
        # By the id of a caller's array: the array, its normalized form, and its hash.
        self._arrays: dict[int, tuple[Any, Any, Any]] = {}

    def trace(self, parameters: Mapping[str, Any]) -> Trace:
        """Returns the trace for a value of every parameter. Its arrays must not change later."""
        values, constants = {}, []
        with locate_errors(self.model.site):
            # The model's order numbers the floats, whatever the order of the caller's dict.
            for name in {**(self.model.parameters or {}), **parameters}:
                values[name], key = self._normalize(name, parameters[name])
                constants.append((name, key))
        floats, candidates = get_floats(values), self._traces.setdefault(tuple(constants), [])
        for trace, guards in candidates[: -MAX_CANDIDATE_COUNT - 1 : -1]:
            if are_guards_satisfied(guards, floats):
                return replace(trace, parameter_values=floats)
        with TRACE_LOCK:
            candidates.append(self._trace_twice(values))
        return candidates[-1][0]

    def _normalize(self, name: str, value: Any) -> tuple[Any, Any]:
        """Returns the normalized value, and its part of the cache key."""
        if id(value) in self._arrays:
            return self._arrays[id(value)][1:]
        normalized = normalize_parameter(name, value)
        if not isinstance(normalized, np.ndarray):
            return normalized, float if isinstance(normalized, float) else repr(normalized)
        key = hash_data(normalized)
        if isinstance(value, np.ndarray):
            self._arrays[id(value)] = value, normalized, key
        return normalized, key

    def _trace_twice(self, parameters: dict[str, Any]) -> tuple[Trace, dict[Node, Any]]:
        traits: dict[str, Traits] = {}
        traces: list[Trace] = []
        changed_paths: set[str] | None = None
        while len(traces) < 2:
            builder = ProgramBuilder(self.model, parameters, traits, changed_paths)
            try:
                if trace := builder.build_trace():
                    traces.append(trace)
            except ModelError as error:
                is_too_long = LONG_TRACE_MESSAGE in str(error)
                if changed_paths is not None or is_too_long or not builder.is_reading_state:
                    raise
                # The model may need a static value from the state, as in range(self.depth). This
                # is only a fallback, so that checkpoints of earlier releases keep their programs.
                traits, traces, changed_paths = {}, [], set()
        first, second = traces
        array_pairs = zip(first.arrays, second.arrays, strict=False)
        if first.program != second.program or not all(
            a is b or hash_data(a) == hash_data(b) for a, b in array_pairs
        ):
            raise ModelError(
                f"{get_definition_site(self.model.step) or self.model.site}: two traces of the "
                "model differ, so it depends on something other than its arguments, such as a "
                "counter, the time or a random generator. Use state, t and rng instead."
            )
        return second, builder.graph.guards
