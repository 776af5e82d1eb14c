"""The cases that the compiler rewrites, which random programs are too small to reach.

The compiler defers the low-rank updates of a large matrix, and applies them once per block of 8
consecutive steps. The layout "across" runs one trial per SIMD lane or GPU thread, and "within"
divides each trial among the lanes or threads.
"""

from pathlib import Path

import numpy as np
import pytest
from comparison import assert_matches_numpy, run_in_engine

LARGE_MATRICES = """
import numpy as np

ROWS, COLUMNS = 70, 123
data = np.random.default_rng(1).normal(size=(19, COLUMNS))
mixing = np.random.default_rng(2).normal(size=(ROWS, COLUMNS))
parameters = {"eta": 0.01, "data": data, "mixing": mixing}


def init(state, p, rng):
    for name in ("teacher", "w", "v", "u"):
        setattr(state, name, rng.normal(size=(ROWS, COLUMNS)) / 11)
    state.h = np.ones(ROWS)


def step(state, p, rng, t):
    x = rng.normal(size=COLUMNS) * np.cos(t)
    example = p.data[t]  # the last block of steps reaches beyond the data
    error = (state.w @ x - state.teacher @ x + p.mixing @ example) / 10
    state.w -= p.eta * np.outer(error, x) / COLUMNS
    # A decaying update of rank two, with a vector that depends on the state.
    y = np.tanh(state.h @ state.v)
    h = np.tanh(state.v @ y + error)
    state.v = 0.9 * state.v + p.eta * (np.outer(h, y) - np.outer(x, state.h).T)
    # Reading an element prevents this matrix from being deferred.
    state.u += state.u[0, 0] * np.outer(state.u @ x, y) / 100
    state.h = h
    return {"loss": error @ error}


def record(state, p):
    return {"corner": state.v[-1, -1]}  # `w` is then computed only when it is saved
"""

MATRIX_SUMS = """
import numpy as np

ROWS, COLUMNS = 66, 77
parameters = {"target": np.random.default_rng(1).normal(size=(ROWS, COLUMNS))}


def init(state, p, rng):
    for name in ("teacher", "w", "v", "u"):
        setattr(state, name, rng.normal(size=(ROWS, COLUMNS)))
    state.h = np.ones(ROWS)


def step(state, p, rng, t):
    x = rng.normal(size=COLUMNS) / COLUMNS
    error = (state.w - state.teacher) @ x + (state.teacher - p.target) @ x
    feedback = state.h @ (p.target - 2 * state.v + state.w) / ROWS
    # A matrix that is not deferred prevents its whole sum from being blocked.
    error += (state.u - state.teacher) @ x
    state.u = np.tanh(state.u)
    state.w -= np.outer(error, x)
    state.v = 0.9 * state.v + np.outer(state.h, feedback)
    state.h = np.tanh(error)


def record(state, p):
    return {"error": np.sum((state.teacher - state.w) ** 2), "h": state.h[0]}
"""

EXACT_IDENTITIES = """
import numpy as np


def init(state, p, rng):
    state.results = np.zeros(4)


def step(state, p, rng, t):
    m, u, x = rng.random(size=(9, 7)), rng.normal(size=6), rng.normal()
    squared_distances = u[:, None] ** 2 + u**2 - 2 * u[:, None] * u
    second_moment = np.maximum(x * x, 0)
    state.results = np.array([
        (m / m.max() * 255).astype(int).max() - 255,
        np.min(1 - m / m.max()),
        np.max(np.abs(np.diag(squared_distances))),
        second_moment - x * x,
    ])


def record(state, p):
    return {"largest": np.max(np.abs(state.results))}
"""

INDEXED_COUNTER = """
import numpy as np


def init(state, p, rng):
    state.table, state.x = np.arange(20.0), 1.0


def step(state, p, rng, t):
    {update}


def record(state, p):
    return {{"x": state.x}}
"""


def write_model(source):
    path = Path("model.py")
    path.write_text(source)
    return path


def test_blocked_steps_match_numpy(device_program):
    assert_matches_numpy(device_program, write_model(LARGE_MATRICES), step_count=19)


def test_products_with_sums_of_matrices_match_numpy(device_program):
    assert_matches_numpy(device_program, write_model(MATRIX_SUMS), step_count=10)


@pytest.mark.parametrize("layout", ["across", "within"])
def test_products_are_rounded_outside_sums_and_updates(device_program, monkeypatch, layout):
    monkeypatch.setenv("LEARNSIM_CUSTOM_LAYOUT", layout)
    saved = run_in_engine(device_program, write_model(EXACT_IDENTITIES), 20, 11)
    np.testing.assert_array_equal(saved["largest"], np.zeros((11, 21)))


def test_index_error_is_reported_although_it_causes_divergence(device_program):
    path = write_model(INDEXED_COUNTER.format(update="state.x += 1 / state.table[t + 1]"))
    process = device_program.run(path, "--trials=3", "--set=steps=50", status=2)
    assert "model.py:10: an index is out of range for an axis of length 20" in process.stderr
    assert "at t = 19" in process.stderr


BOUNDED_INTEGERS = """
import numpy as np

def init(state, p, rng):
    state.mismatches = 0.0

def step(state, p, rng, t):
    k = rng.integers(32)
    table = np.arange(32.0) * 3
    # The bounds of these integers are known: first within 32 bits, and then just beyond.
    bits = (k & 1 << np.arange(5)) != 0
    state.mismatches += bits @ 2.0 ** np.arange(5) != k
    state.mismatches += (table[k] != 3 * k) | (table[k - 32] != 3 * k) | (table[31 - k] > 93)
    state.mismatches += ((k << 26) < 0) | ((k << 27) < 0) | ((k + 1 << 32) == 0)
    state.mismatches += (k << 59 >= 0) != (k < 16)
    signed = (k - 16) * np.arange(-2, 4)
    state.mismatches += signed.max() != np.maximum(3 * (k - 16), 2 * (16 - k))
    state.mismatches += signed.min() != np.minimum(3 * (k - 16), 2 * (16 - k))
    state.mismatches += ((signed << 27).min() >> 27 != signed.min()) | (k >> 64 != 0)
    return {"last": table[k + p.shift]}

def record(state, p):
    return {"mismatches": state.mismatches}

parameters = {"shift": 0}
"""


@pytest.mark.parametrize("precision", ["single", "double"])
def test_bounded_integers_keep_their_values_and_needed_checks(learnsim, precision):
    Path("model.py").write_text(BOUNDED_INTEGERS)
    options = ("model.py", "--trials", 20, "--set", "steps=50", "--set", f"precision={precision}")
    last_records = learnsim.run(*options).curves[-2:]
    assert {row["metric"]: row["mean"] for row in last_records}["mismatches"] == "0"
    assert "out of range" in learnsim("run", *options, "--set=parameters.shift=1", status=2).stderr


def test_index_from_nan_counts_as_divergence(device_program):
    update = "state.x = np.sqrt(state.x - 0.5) + 0 * state.table[np.int64(state.x)]"
    path = write_model(INDEXED_COUNTER.format(update=update))
    results = device_program.run(path, "--trials=3", "--set=steps=50", "--set=record_every=25")
    assert results.summary["variants"][0]["diverged"] == 3


EXTREMA_WITH_NAN = """
import numpy as np

def init(state, p, rng):
    state.mismatches = 0.0

def step(state, p, rng, t):
    position, x = rng.integers(9), rng.normal(size=9)
    y = np.where(np.arange(9) == position, np.nan, x)
    state.mismatches += (np.argmax(y) != position) | (np.argmin(y) != position)
    state.mismatches += ~np.isnan(y.max()) | ~np.isnan(y.min())
    for extremum in (np.maximum(x, y), np.maximum(y, x), np.minimum(x, y), np.minimum(y, x)):
        state.mismatches += np.any(np.isnan(extremum) != np.isnan(y))

def record(state, p):
    return {"mismatches": state.mismatches}
"""


@pytest.mark.parametrize("layout", ["across", "within"])
def test_extrema_propagate_nan(learnsim, monkeypatch, layout):
    monkeypatch.setenv("LEARNSIM_CUSTOM_LAYOUT", layout)
    saved = run_in_engine(learnsim, write_model(EXTREMA_WITH_NAN), 20, 15)
    np.testing.assert_array_equal(saved["mismatches"], np.zeros((15, 21)))


SHORT_SEARCHES = """
import numpy as np

def init(state, p, rng):
    state.indices, state.visits = np.zeros(10), np.zeros(7)

def step(state, p, rng, t):
    special_values = np.array([np.nan, np.inf, -np.inf, 0.0, -0.0, 1.0, 1.0, 2.0])
    vectors = [special_values[rng.integers(8, size=size)] for size in (1, 2, 7, 16)]
    vectors.append(rng.integers(-2, 2, size=5))
    state.indices = 1.0 * np.array([f(v) for v in vectors for f in (np.argmax, np.argmin)])
    state.visits[np.argmax(vectors[2])] += 1

def record(state, p):
    return {"indices": state.indices}
"""


def test_short_argmax_finds_the_first_nan_or_else_the_first_extremum(device_program):
    assert_matches_numpy(device_program, write_model(SHORT_SEARCHES), step_count=60)


UNRECORDED_MATRIX = """
import numpy as np

parameters = {"left": 1.0, "right": 1.0, "constant": 1.0}
variants = {
    "finite": {},
    "large": {"left": 1e150, "right": 1e150},
    "overflow": {"left": 1e200, "right": 1e200},
    "constant": {"constant": 0.0},
}
experiment = {"variant": [{"name": name, "parameters": p} for name, p in variants.items()]}

def init(state, p, rng):
    state.w, state.unchanged = np.zeros((64, 128)), rng.normal(size=3) / p.constant

def step(state, p, rng, t):
    state.w += np.outer(p.left * rng.normal(size=64), p.right * rng.normal(size=128))

def record(state, p):
    return {"one": 1.0}
"""


def test_state_that_no_metric_reads_can_diverge(device_program):
    results = device_program.run(write_model(UNRECORDED_MATRIX), "--trials=3", "--set=steps=2")
    assert [variant["diverged"] for variant in results.summary["variants"]] == [0, 0, 3, 3]


HYPERBOLIC_TANGENT = """
import numpy as np

def init(state, p, rng):
    magnitudes = np.exp(rng.uniform(-30, 5, size=2000))
    state.x = np.concatenate([rng.normal(0, 3, 20_000), magnitudes, [0.0, -0.0, 1e30]])
    state.y = np.tanh(state.x)
    state.limits = np.tanh(state.x[0] * 0 + np.array([np.inf, -np.inf, np.nan, 0.0]))

def step(state, p, rng, t):
    pass

def record(state, p):
    return {"sum": np.sum(state.y)}
"""


@pytest.mark.parametrize("has_fma", [False, True])
@pytest.mark.parametrize(("precision", "dtype"), [("single", np.float32), ("double", np.float64)])
def test_tanh_is_within_4_ulp(learnsim, monkeypatch, precision, dtype, has_fma):
    if not has_fma:
        monkeypatch.setenv("LEARNSIM_ISA", "scalar")
    options = ("--set=steps=1", "--set=save_trials=8", "--set=save_weights=true")
    results = learnsim.run(
        write_model(HYPERBOLIC_TANGENT), "--trials=8", f"--set=precision={precision}", *options
    )
    with np.load(results.directory / "trials.npz") as saved:
        x, y, limits = (saved[f"0/state.{name}"] for name in ("x", "y", "limits"))
    expected = np.tanh(x.astype(np.longdouble))
    assert np.all(np.abs(y - expected) <= 4 * np.spacing(np.abs(expected).astype(dtype)))
    np.testing.assert_array_equal(np.signbit(y), np.signbit(x))
    np.testing.assert_array_equal(limits[0], [1, -1, np.nan, 0])


STALE_INDICES = """
import numpy as np
from learnsim import when

def init(state, p, rng):
    state.slots, state.table = np.full(4, 10**12), np.arange(32.0)
    state.largest = state.total = 0.0

def step(state, p, rng, t):
    def refresh():
        state.slots = rng.integers(32, size=4)
        state.largest = state.table[state.slots.max()]
        state.total = state.table[state.slots].sum()

    when(rng.random() < 0.3, refresh)

def record(state, p):
    return {"largest": state.largest, "total": state.total}
"""


def test_trials_that_skip_a_block_do_not_index_with_their_old_values(learnsim):
    assert_matches_numpy(learnsim, write_model(STALE_INDICES), step_count=5)


def test_shards_of_odd_length_save_the_same_trials(learnsim):
    options = ("--trials=27", "--set=steps=9", "--set=save_trials=27", "--set=save_weights=true")
    model = write_model(STALE_INDICES)
    shards = [learnsim.run(model, *options, f"--shard={k}/3").directory for k in (1, 2, 3)]
    learnsim("merge", *shards, "--out=merged")
    expected = learnsim.run(model, *options).directory / "trials.npz"
    assert Path("merged/trials.npz").read_bytes() == expected.read_bytes()
