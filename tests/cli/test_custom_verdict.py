"""The verdict on a user's theory, for metrics whose exact means are known.

The verdict says whether the simulated means agree with the theory: "agrees", "disagrees" or
neither.
"""

import pytest
from custom_models import write_model

MODEL = """
import numpy as np

parameters = {{"bias": 1.0}}
experiment = {{"steps": 100, "record_every": 10}}
experiment["sweep"] = {{"parameters.bias": [1, 0.95, 1.05]}}

def init(state, p, rng):
    state.x = 1.0

def step(state, p, rng, t):
    x, z, u = state.x, rng.normal(), rng.random()
    state.x = {update}

def record(state, p):
    x = state.x
    return {{"metric": {metric}, "without_theory": x}}

def theory(p, t):
    return {{"metric": np.where(t > 0, p.bias * ({mean}), np.nan)}}
"""

# Each case has the update of x, the metric, and its mean after t steps.
LIGHT_TAILS = {
    "negative": ("x - 1 + z", "x", "1 - t"),
    "squared": ("0.9 * x + z", "x**2", "0.81**t + (1 - 0.81**t) / 0.19"),
    "indicator": ("u", "x < 0.3", "0.3"),
    "two_modes": ("np.sign(z) + 0.01 * u", "x + 3", "3.005"),
    "large_offset": ("z", "1e6 + x", "1e6"),
    "narrow": ("z", "1 + 0.003 * x", "1"),
    "normalized": ("z", "np.sin(x) ** 2 + np.cos(x) ** 2", "1"),
    "deterministic": ("0.7 * x", "x", "0.7**t"),
    "cancelling": ("x + 0.5 * (3 - x)", "(x - 3) ** 2", "4 * 0.25**t"),
}
HEAVY_TAILS = {
    "log_normal": ("x * np.exp(0.6 * z - 0.18)", "x", "1"),
    "negated_with_offset": ("x * np.exp(0.6 * z - 0.18)", "5 - x", "4"),
    "above_noise": ("x * np.exp(z - 0.5) + 0.1 * (u - 0.5)", "x", "1"),
    "above_floor": (
        "x * (1 - 0.6 * z**2) + 0.02 * (u - 0.5)",
        "x**2",
        "0.88**t + (1 - 0.88**t) / 3600",
    ),
    "pareto": ("u ** (-1 / 1.3)", "x", "1.3 / 0.3"),
    "rare_event": ("u", "1000 * (x < 1e-4)", "0.1"),
    "rare_error": ("u", "1 - 0.1 * (x < 0.02)", "0.998"),
    "extinction": ("2 * x * (u < 0.5)", "1 + x", "2"),
    "zero": ("z", "np.sqrt(x**2 + 2) ** 2 - 2 - x**2", "0"),
}


def write_case(case):
    update, metric, mean = (LIGHT_TAILS | HEAVY_TAILS)[case]
    return write_model(MODEL.format(update=update, metric=metric, mean=mean))


@pytest.mark.parametrize("case", LIGHT_TAILS)
def test_five_percent_error_is_detected(learnsim, case):
    results = learnsim.run(write_case(case), "--trials=100000")
    assert results.verdicts == ["agrees", "disagrees", "disagrees"]


@pytest.mark.parametrize("case", ["negative", "deterministic", "cancelling"])
def test_rounding_in_single_precision_is_allowed(learnsim, case):
    results = learnsim.run(write_case(case), "--trials=2000", "--set=precision=single")
    assert results.verdicts == ["agrees", "disagrees", "disagrees"]


def test_deterministic_metric_needs_one_trial(learnsim):
    results = learnsim.run(write_case("deterministic"), "--trials=1", "--check", status=1)
    assert results.verdicts == ["agrees", "disagrees", "disagrees"]


def run_correct_theory(learnsim, case, trial_count, seed=1):
    options = (f"--trials={trial_count}", f"--seed={seed}", "--set=parameters.bias=1")
    (verdict,) = learnsim.run(write_case(case), *options).verdicts
    return verdict


@pytest.mark.parametrize("case", HEAVY_TAILS)
def test_heavy_tails_raise_no_false_alarm(learnsim, case):
    for trial_count in (300, 30_000):
        assert run_correct_theory(learnsim, case, trial_count) != "disagrees"


@pytest.mark.slow
@pytest.mark.parametrize("case", LIGHT_TAILS | HEAVY_TAILS)
def test_false_alarms_over_many_seeds(learnsim, case):
    for trial_count in (200, 2000, 50_000):
        verdicts = [run_correct_theory(learnsim, case, trial_count, seed) for seed in range(20)]
        assert "disagrees" not in verdicts


def test_divergence_under_a_finite_theory_disagrees(learnsim):
    model = write_model(MODEL.format(update="x * 1e20", metric="x", mean="1"))
    results = learnsim.run(model, "--set=record_every=50", "--set=parameters.bias=1")
    assert results.verdicts == ["disagrees"]
    assert "trials have diverged at step 50" in results.stdout
