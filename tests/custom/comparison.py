"""Runs a model file in plain NumPy and with the command, and compares every step."""

import copy
from collections import defaultdict
from types import SimpleNamespace

import numpy as np
from replay import ReplayGenerator

from learnsim._tracer import load_model
from learnsim._tracer.containers import get_leaves, is_numeric
from learnsim._tracer.streams import StreamAllocator

SEED = 2**32 + 7  # uses both words of the key
TRIAL_COUNT = 10  # the last is in a partial vector, and the second of a pair


def call_function(function, *args):
    return function(*args)


def run_in_numpy(model, trial, step_count):
    """Returns each metric's values from step 1 on, and the final state."""

    def make_rng(name, step):
        return ReplayGenerator(StreamAllocator(name, call_function.__code__), SEED, trial, step)

    state, p, curves = SimpleNamespace(), SimpleNamespace(**model.parameters), defaultdict(list)
    call_function(model.init, state, p, init_rng := make_rng("init", 0))
    init_streams = init_rng.streams
    for t in range(step_count):
        # The state may hold the rng of init.
        init_rng.streams, init_rng.step = copy.deepcopy(init_streams), t
        metrics = call_function(model.step, state, p, make_rng("step", t), t) or {}
        for name, value in (metrics | (model.record(state, p) if model.record else {})).items():
            curves[name].append(np.array(value, float))
    leaves = get_leaves({"excluded": [p, init_rng], "state": state}).items()
    return curves, {k: leaf for k, leaf in leaves if k.startswith("state.") and is_numeric(leaf)}


def run_in_engine(program, path, step_count, trial_count):
    """Returns each metric's values from step 1 on and the final state, with an axis for trials."""
    keys = {"steps": step_count, "record_every": 1, "seed": SEED, "save_trials": trial_count}
    options = [f"--set={key}={value}" for key, value in keys.items()]
    results = program.run(path, "--trials", trial_count, "--set=save_weights=true", *options)
    with np.load(results.directory / "trials.npz") as saved:
        return {key.removeprefix("0/"): saved[key] for key in saved}


def assert_matches_numpy(program, path, step_count, trials=(0, TRIAL_COUNT - 1)):
    saved, model = run_in_engine(program, path, step_count, TRIAL_COUNT), load_model(path)
    for trial in trials:
        with np.errstate(all="ignore"):
            curves, state = run_in_numpy(model, trial, step_count)
        for name, expected in curves.items():
            for index in np.ndindex(expected[0].shape):
                key = f"{name}[{','.join(map(str, index))}]" if index else name
                curve = [value[index] for value in expected]
                assert_close(saved[key][trial, -step_count:], curve, f"{key} of trial {trial}")
        for name, expected in state.items():
            assert_close(saved[name][trial], expected, f"{name} of trial {trial}")


def assert_close(actual, expected, subject):
    assert np.shape(actual) == np.shape(expected), subject
    actual, expected = np.asarray(actual, float), np.asarray(expected, float)
    np.testing.assert_allclose(actual, expected, 1e-8, 1e-9, equal_nan=False, err_msg=subject)
