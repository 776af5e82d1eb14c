"""An invalid model gives one error, which starts with the user's file and line."""

import re
from pathlib import Path
from textwrap import indent

import pytest

from learnsim._tracer import ModelError, Tracer, describe_parameters, evaluate_theory, load_model

TEMPLATE = """\
import collections, itertools, random
import numpy as np
from learnsim import when
parameters = {{"widths": [1], "eta": 0.1, "size": 3, "data": np.arange(3.0)}}
TABLE, HISTORY, COUNTER, GENERATOR = np.arange(3), [], itertools.count(), np.random.default_rng(1)
count, QUEUE, SEEN = 0, collections.deque(), set()
{module}
def init(state, p, rng):
    state.w, state.x, state.k = rng.normal(size=(2, 3)), np.zeros(3), 0
{init}
def step(state, p, rng, t):
{step}
def record(state, p):
{record}
    return {{"w": state.w}}
"""


def assert_error(pattern, *, module="", init="", step="pass", record="", line_text="# here"):
    """Traces a model, whose line with `line_text` must be reported."""
    bodies = {"init": init, "step": step, "record": record}
    source = TEMPLATE.format(module=module, **{k: indent(v, "    ") for k, v in bodies.items()})
    Path("model.py").write_text(source)
    line = source[: source.index(line_text)].count("\n") + 1
    with pytest.raises(ModelError) as error:
        model = load_model("model.py")
        Tracer(model).trace(describe_parameters(model))
        evaluate_theory(model, describe_parameters(model), [0, 1, 2])
    assert re.fullmatch(rf"model\.py:{line}: .*{pattern}.*", str(error.value))


STEP_ERRORS = {
    "np.unique(state.w)": r"np.unique of shape \(2, 3\): .* not supported",
    "np.sum(state.x, initial=0)": r"np.sum of shape \(3,\): .*initial is not supported",
    "np.linalg.eigvals(np.diag(state.x)).real": "only the spectral radius",
    "abs(np.linalg.eig(np.diag(state.x))[1]).max()": "only the spectral radius",
    "np.exp(state.x, where=state.x > 0)": "np.exp .* not supported.*where",
    "np.nonzero(state.w)": "np.nonzero .* not supported",
    "state.x.tobytes()": "tobytes is not supported",
    "state.x = state.x * 1j": "state.x: .*complex.*real and .imag",
    "z = state.x * 1j; z += 1": "complex value, which also cannot be updated in place",
    "np.log(state.x * 1j)": "np.log: .*complex",
    "np.fft.fft(state.x, 10**6)": "limit is 2048",
    "np.linalg.svd(np.full((513, 600), state.x[0]))": "limit of 512",
    "np.clip(0, state.x[state.x > 0], 1)": "shape that varies",
    "state.x.astype(np.float32)": 'set precision = "single"',
    "np.zeros(3, np.float16)": "float16 is not supported",
    "state.x.astype(np.uint8)": "uint8 is not supported",
    "state.w + state.w.T": r"np.add of shapes \(2, 3\), \(3, 2\)",
    "state.x @ state.w": r"np.matmul of shapes \(3,\), \(2, 3\)",
    "state.x += state.w": r"shape \(2, 3\) cannot be stored .* shape \(3,\)",
    "state.w[0] = np.ones(2)": r"shape \(2,\) cannot be assigned to shape \(3,\)",
    "np.concatenate([state.w, state.x])": r"np.concatenate of shapes \(2, 3\), \(3,\)",
    "state.x[3]": "index 3 is out of range",
    "state.x[[0, -4]]": "index -4 is out of range",
    "state.x[state.x[0]]": "an index must be an integer",
    "state.x[:t:2]": "cannot be a size, a slice bound",
    "state.x[t::2]": "constant length",
    "state.x[state.x > 0].cumsum()": "shape that varies",
    "state.x[state.x > 0] = state.x[state.x < 0]": "shape that varies",
    "if state.x[0] > 0: pass": "np.where.*learnsim.when",
    "if t % 10 == 0: pass": "np.where.*learnsim.when",
    "state.k += 1; assert state.k >= 0": "`assert`",
    "sorted(state.x)": "np.sort",
    "[1, 2][t]": "np.array",
    "~(rng.random() < 0.5)": "np.logical_not",
    "y = np.arange(3); y += 0.5": "float64 result cannot be stored in place",
    "p.etta": "no parameter 'etta'. Did you mean 'eta'",
    "state.ww": "no attribute 'ww'. Did you mean 'w'",
    "p.eta = 0.2": "p.eta is read-only",
    "p.data[0] = 1": "p.data is read-only",
    "TABLE[0] += 1": "TABLE is read-only",
    "state.x = state.w": r"state.x changes shape from \(3,\) to \(2, 3\)",
    "state.y = 1": "state.y is not set by init",
    "1 / 0": "ZeroDivisionError",
    "raise SystemExit(1)": "SystemExit",
    "np.random.normal()": "random.normal .* rng",
    "np.random.default_rng().normal()": "without a seed .* rng",
    "GENERATOR.normal()": "GENERATOR.normal .* rng",
    "random.random()": "random.random .* rng",
    "rng.gauss()": "rng.gauss is not supported",
    "rng.normal(0, -p.eta)": "scale must not be negative",
    "rng.choice(2, p=[0.5, 0.6])": "sum to 1",
    "HISTORY.append(t)": "step changes HISTORY",
    "QUEUE.append(t)": "step changes QUEUE",
    "SEEN.add(1)": "step changes SEEN",
    "y = set(); when(t > 0, lambda: y.add(1))": "cannot change y, an untraced set",
    "y = collections.deque(); when(t > 0, lambda: y.append(1))": "cannot add or remove y.0",
    "import numpy; y = numpy.ones(2); when(t > 0, lambda: y.fill(2))": "y, an untraced ndarray",
    "global count; count += 1": "step changes count",
    "when(state.x > 0, print)": "must be a scalar",
    "when(t > 0, lambda: setattr(state, 'x', 0))": "cannot change state.x",
    "y = []; when(t > 0, lambda: y.append(1))": "cannot add or remove y.0",
    "for _ in range(10**9): state.k += t": "more than 20000 instructions.*array operations",
    "for _ in range(21_000): state.k += t": "more than 20000 instructions",
}


@pytest.mark.parametrize("statement", STEP_ERRORS)
def test_invalid_step(statement):
    assert_error(STEP_ERRORS[statement], step=f"{statement}  # here")


@pytest.mark.parametrize(
    ("pattern", "module"),
    [
        ("SyntaxError", "x = (1 +* 2)  # here"),
        ("ModuleNotFoundError", "import no_such_module  # here"),
        (r"shape \(2,\).* 3", "def theory(p, steps):  # here\n    return {'w': [1, 2]}"),
        ("Did you mean 'eta'", "def theory(p, steps):\n    return {'w': p.etta}  # here"),
    ],
)
def test_invalid_module(pattern, module):
    assert_error(pattern, module=module)


def test_error_in_helper_names_the_helper_line():
    assert_error("np.dot", module="def f(x):\n    return np.dot(x, x)  # here", step="f(state.w)")


def test_slotted_object_cannot_hold_hidden_state():
    module = "class Box: __slots__ = ['value']\nBOX = Box()"
    assert_error("step changes BOX", module=module, step="BOX.value = t  # here")
    step = "box = Box(); when(t > 0, lambda: setattr(box, 'value', 1))  # here"
    assert_error("cannot change box", module=module, step=step)


def test_state_cannot_start_as_diverged():
    assert_error("state.best starts at -inf", init="state.best = np.full(2, -np.inf)  # here")


def test_model_cannot_catch_a_tracing_error():
    assert_error("np.where", step="try:\n    not t  # here\nexcept Exception:\n    pass")


@pytest.mark.parametrize("statement", ["state.x += 1", "state.k += 1"])
def test_record_cannot_change_state(statement):
    assert_error("record", record=f"{statement}  # here")


@pytest.mark.parametrize(
    ("init", "step"),
    [
        ("state.y = state.x", "state.x += 1  # here\nstate.y = state.y + 1"),
        ("state.x = state.w[0]", "state.w *= 2  # here"),
        ("state.x = p.data", "state.x[0] = 1  # here"),
        ("state.y = np.ones(3)", "state.x += 1  # here\nstate.y = state.x"),
        (
            "state.y = np.ones(3)",
            "state.x += 1  # here\nwhen(t > 0, lambda: vars(state).update(y=state.x))",
        ),
        (
            "state.y = state.x\nstate.z = np.ones(3)",
            "state.z += 1  # here\nstate.z, state.y = state.y, np.ones(3)",
        ),
        (
            "",
            "y = state.x\nwhen(t > 0, lambda: setattr(state, 'x', y + 1))\n"
            "y += 1\nstate.x + 1  # here",
        ),
        ("", "y = state.w[:, ::2].reshape(-1)\nstate.w += 1\ny + 1  # here"),
        # From step 1 on, state.k is a mutable array with no axes.
        ("", "y = state.k\nstate.k += 1\nstate.k = np.where(t > 0, y, 0)  # here"),
    ],
)
def test_shared_memory_suggests_copy(init, step):
    assert_error(r"\.copy\(\)", init=init, step=step)


CLOSURE_FACTORY = """
def make_counters():
    total, totals = 0, np.zeros(2)
    def rebind(): nonlocal total; total += 1
    def update(): totals[0] += 1  # update
    return rebind, update
class Base: __slots__ = ["value"]
class Derived(Base): pass
class Other: pass
"""


@pytest.mark.parametrize(
    ("pattern", "init", "step", "line_text"),
    [
        ("variable total of state.f", "state.f = make_counters()[0]", "state.f()", "state.f ="),
        ("another of the model's", "state.f = make_counters()[1]", "state.f()", "# update"),
        ("an iterator", "state.f = itertools.count().__next__", "state.f()", "state.f ="),
        ("variable of state.f", "x = state.x; state.f = lambda: x", "state.x += 1", "state.x +="),
        ("attribute .* of state.a", "state.a = Derived()", "state.a.value = t", "state.a ="),
        ("class of state.a", "state.a = Derived()", "state.a = Other()", "state.a = D"),
        ("zeros of that shape", "state.a = None", "state.a = t", "state.a = t"),
        ("cannot grow", "state.a = []", "state.a.append(t)", "def step"),
        ("changes p.widths", "", "p.widths[0] += 1", "def step"),
        ("int64 to bool", "", "y = ~state.k\nstate.k = state.x[0] > 0", "~"),
        ("float64 to bool", "", "y = state.x + (t > 0)\nstate.x = y > 1", "y = state.x"),
        ("to bool", "state.k = np.zeros(3, int)", "state.k = state.x[state.k] > 0", "state.x[s"),
    ],
)
def test_change_outside_the_variables_is_rejected(pattern, init, step, line_text):
    assert_error(pattern, module=CLOSURE_FACTORY, init=init, step=step, line_text=line_text)


def test_record_cannot_draw():
    assert_error("record cannot draw", init="state.rng = rng", record="state.rng.random()  # here")


def test_hidden_state_is_found_by_a_second_trace():
    assert_error("two traces", step="state.k += next(COUNTER)", line_text="def step")
