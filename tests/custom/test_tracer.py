"""The tracer's interface: loading, parameters, reuse of traces, streams and program size."""

import functools
import json
import math
import queue
import re
import sys
import zlib
from pathlib import Path

import numpy as np
import pytest

from learnsim._tracer import (
    Model,
    ModelError,
    Tracer,
    describe_parameters,
    dispatch,
    evaluate_theory,
    graph,
    load_model,
    when,
)
from learnsim._tracer.generator import TracedGenerator

ROOT = Path(__file__).resolve().parents[2]
TABLE = np.arange(4.0)


def make_model(step, **parameters):
    def init(state, p, rng):
        state.x = 0.0

    return Model(init, step, lambda state, p: {"x": state.x}, parameters)


def trace_defaults(model, **overrides):
    return Tracer(model).trace(describe_parameters(model) | overrides)


def get_instructions(trace, op):
    return [x for x in json.loads(trace.program)["step"] if x["op"] == op]


def trace_source(source, **overrides):
    Path("model.py").write_text(source)
    return trace_defaults(load_model("model.py"), **overrides)


def test_load_model_reads_bom_crlf_and_siblings_without_leaving_files():
    source = "from helper import init, step\nassert __name__ != '__main__'\nparameters = {'a': 1}\n"
    Path("model.py").write_bytes(b"\xef\xbb\xbf" + source.replace("\n", "\r\n").encode())
    for size in (2, 3):
        Path("helper.py").write_text(
            "from numpy import zeros\n"
            f"def init(state, p, rng): state.x = zeros({size}); state.x[0] = rng.normal()\n"
            "def step(state, p, rng, t): return {'x': state.x[t]}\n"
        )
        model = load_model("model.py")
        trace = trace_defaults(model)
        assert json.loads(trace.program)["variables"][0]["shape"] == [size]
    assert (model.source, trace.sites) == (source, ["helper.py:3"])
    assert sorted(path.name for path in Path().iterdir()) == ["helper.py", "model.py"]
    assert str(Path.cwd()) not in sys.path


def test_parameters_are_normalized():
    defaults = {"a": np.float32(0.5), "b": np.int8(3), "c": np.True_, "d": "x", "e": (1, 2)}
    described = describe_parameters(make_model(print, **defaults))
    assert [type(value) for value in described.values()] == [float, int, bool, str, np.ndarray]
    assert described["e"].dtype == np.int64
    for invalid in (None, [[1], [2, 3]], ["a"], 1j):
        with pytest.raises(ModelError, match=r"test_tracer\.py:\d+: parameter 'a' must be"):
            describe_parameters(make_model(print, a=invalid))


def test_floats_reuse_a_trace_until_they_change_a_branch():
    def step(state, p, rng, t):
        state.x += math.sqrt(p.rate) * p.data[t % 2] + np.ones(int(p.fraction * 10)).sum()
        if p.noise > 0:
            state.x += rng.normal(0, p.noise)

    model = make_model(step, rate=0.1, noise=0.5, fraction=0.31, data=np.array([1.0, 2.0]))
    tracer, defaults = Tracer(model), describe_parameters(model)
    first = tracer.trace(defaults)
    second = tracer.trace(defaults | {"rate": 0.2, "noise": 0.7, "fraction": 0.39})
    assert second.program is first.program and second.arrays is first.arrays
    assert second.parameter_values == [0.2, 0.7, 0.39]
    assert not get_instructions(tracer.trace(defaults | {"noise": 0.0}), "draw")
    assert tracer.trace(defaults | {"fraction": 0.41}).program != first.program
    assert tracer.trace(defaults | {"data": np.array([3.0, 4.0])}).arrays[0].tolist() == [3, 4]


def test_globals_are_restored_after_an_error():
    def step(state, p, rng, t):
        state.x = float(np.sum(TABLE[t])) + math.pi + p.missing

    before = dict(globals())
    with pytest.raises(ModelError):
        trace_defaults(make_model(step))
    assert before.keys() == globals().keys()
    assert all(globals()[name] is value for name, value in before.items())


STREAM_MODEL = """
parameters = {"has_extra": False}
def init(state, p, rng): state.x = 0.0
def draw(rng): return rng.normal(size=3).sum()
def step(state, p, rng, t):
    if p.has_extra: state.x += draw(rng) + rng.normal()
    return {"x": draw(rng) + rng.normal() + sum([rng.normal() for _ in range(2)])}
"""


def test_streams_ignore_formatting_and_branches():
    def get_streams(trace):
        return [draw["stream"] for draw in get_instructions(trace, "draw")]

    trace = trace_source(STREAM_MODEL)
    reformatted = STREAM_MODEL.replace("+ rng.normal() +", "+  # a comment\n(rng\n.normal(\n)) +")
    assert trace_source(reformatted).program == trace.program
    streams = get_streams(trace_source(STREAM_MODEL, has_extra=True))
    assert len(set(streams)) == 6 and streams[2:] == get_streams(trace)
    # Published results depend on these keys.
    keys = ["draw:1/normal:0#1", "normal:1#1", "normal:2#1", "normal:2#2"]
    assert streams[2:] == [2**31 | zlib.crc32(f"step/{key}".encode()) for key in keys]


def test_program_size_does_not_depend_on_array_sizes():
    def step(state, p, rng, t):
        a = np.tril(rng.normal(size=(p.n, p.n))) + np.eye(p.n) * np.arange(p.n)
        b = np.linalg.solve(np.linalg.cholesky(a @ a.T), np.linspace(0, 1, p.n))
        state.x = np.sort(np.cumsum(b))[rng.permutation(p.n)[0]]

    small, large = (trace_defaults(make_model(step, n=n)) for n in (20, 2000))
    assert small.program.count('"op"') == large.program.count('"op"')
    assert large.arrays == []


def test_only_changes_and_index_checks_are_kept():
    def step(state, p, rng, t):
        when(t > 0, lambda: np.exp(rng.normal()))
        _ = TABLE[t] + np.linalg.inv(np.ones((9, 9)) * state.x)

    trace = trace_defaults(make_model(step))
    assert [x["op"] for x in json.loads(trace.program)["step"]] == ["time", "check_index"]


def get_static_result(compute, value):
    """Traces `compute(p.value)`, and returns its value."""
    results = queue.SimpleQueue()

    def step(state, p, rng, t):
        results.put(np.asarray(compute(p.value)).astype(float).concretize().tolist())

    trace_defaults(make_model(step, value=value))
    return results.get()


def update_aliases(value):
    x = np.full(2, value)
    for alias in (x.conj(), np.float64(x)):
        alias += 1
    return x


@pytest.mark.parametrize(
    "compute",
    [
        lambda x: np.floor(np.log10([x, x * x, x - 1])),
        lambda x: np.ceil(np.log2(x / 1000 * 2.0 ** np.arange(64))),
        lambda x: np.trunc(np.cbrt([x, -x, x - 1])),
        lambda x: np.hypot(np.arange(50) * x / 200, np.arange(50) * 12),
        lambda x: np.hypot(x * 1e-200, 0),
        lambda x: [hasattr(x, "__len__"), hasattr(x, "shape"), hasattr(x * TABLE, "__len__")],
        lambda x: np.divide(x, TABLE, out=np.ones(4), where=x * TABLE > 0),
        lambda x: [f(range(4), key=lambda k: x * abs(k - 1.5)) for f in (min, max)],
        update_aliases,
    ],
)
def test_static_result_equals_numpy_exactly(compute):
    assert get_static_result(compute, 1000.0) == np.asarray(compute(1000.0), float).tolist()


def test_max_accepts_a_per_trial_key():
    def step(state, p, rng, t):
        values = rng.normal(size=3)
        state.x = TABLE[max(range(3), key=lambda action: values[action])]

    assert len(get_instructions(trace_defaults(make_model(step)), "less")) == 2


class Accumulator:
    total = 0

    def __call__(self):
        self.total += 1


def increment_total(target):
    target.total += 1


@pytest.mark.parametrize(
    "bind",
    [
        lambda target: target,
        lambda target: functools.partial(increment_total, target=target),
        lambda target: functools.partial(lambda: target()),
        lambda target: lambda *, default=target: default(),
        lambda target: lambda callbacks=(target.__call__,): callbacks[0](),
    ],
)
def test_when_guards_assignments_through_any_callable(bind):
    def make_step(bind):
        def step(state, p, rng, t):
            target = Accumulator()
            target.total = 0
            when(t > 3, bind(target))
            state.x += target.total

        return step

    trace = trace_defaults(make_model(make_step(bind)))
    expected = trace_defaults(make_model(make_step(lambda target: lambda: target())))
    assert get_instructions(trace, "when") and trace.program == expected.program


def test_theory_gets_plain_values():
    model = make_model(print, rate=0.5, widths=[1, 2])
    model.theory = lambda p, steps: {"x": p.rate**steps, "y": len(p.widths * 2)}
    curves = evaluate_theory(model, describe_parameters(model), np.arange(3))
    assert {name: curve.tolist() for name, curve in curves.items()} == {
        "x": [1, 0.5, 0.25],
        "y": [4] * 3,
    }


def test_limits_equal_those_of_the_compiler():
    header = (ROOT / "host/compiler/program.h").read_text()
    limits = re.findall(r"kMax(\w+) = ([^;]+);", header)
    assert len(limits) >= 5
    for name, value in limits:
        python_name = "MAX" + re.sub("([A-Z])", r"_\1", name).upper()
        assert getattr(graph, python_name) == eval(value.replace("'", ""))


def test_reference_lists_every_function():
    words = set(re.findall(r"\w+", (ROOT / "docs/custom-operations.md").read_text("utf-8")))
    names = {getattr(key, "__name__", key).rpartition(".")[2] for key in dispatch.IMPLEMENTATIONS}
    names |= {name for name in vars(TracedGenerator) if not name.startswith("_")}
    assert names - words - {"getitem", "setitem", "bool_", "round_"} == set()
