"""The verdict on an asymptotic theory, where finite systems leave its unstable solution."""

import pytest
from custom_models import write_model

# Oja's rule on inputs with one spike, as a Markov chain of the overlap m. With start = 0 the theory
# stays at m = 0, which every size leaves at an alpha that grows as log n. `rate_error` makes the
# theory wrong.
MODEL = """
import numpy as np

parameters = {"n": 100.0, "eta": 0.3, "start": 0.0, "rate_error": 0.0, "offset": 0.0, "sum": 0.0}
experiment = {"asymptotic_in": "n", "alpha": 40, "trials": 1024}


def init(state, p, rng):
    state.m = np.where(p.start > 0, p.start, 0.7 * rng.normal() / np.sqrt(p.n))
    state.integral = 0.0


def step(state, p, rng, t):
    spike = np.sqrt(2) * rng.normal()
    output = state.m * spike + np.sqrt(np.maximum(1 - state.m**2, 0)) * rng.normal()
    norm = np.sqrt(1 + (2 + p.eta) * p.eta * output**2 / p.n)
    state.integral += state.m**2 / p.n
    state.m = (state.m + p.eta * output * spike / p.n) / norm


def record(state, p):
    return {"x": p.offset + np.where(p.sum > 0, state.integral, state.m**2)}


def theory(p, steps):
    # The derivative of m² in alpha is growth m² - saturation m⁴.
    eta = p.eta * (1 + p.rate_error)
    growth, saturation = eta * (2 - eta), eta * (2 + eta)
    factor = np.exp(growth * steps / p.n)
    denominator = 1 + p.start**2 * saturation / growth * (factor - 1)
    x = np.log(denominator) / saturation if p.sum > 0 else p.start**2 * factor / denominator
    return {"x": p.offset + x}
"""

# `x` has the mean 1 and self-averages. The two terms of `other` do not: the first is an
# unnormalized sum, and the second is 0 at the smallest size. `integral` is deterministic, and
# leaves its theory of 50 at an alpha that grows as log n.
STATIONARY_MODEL = """
import numpy as np

parameters = {"n": 100.0, "sum": 0.0, "step": 0.0, "error": 0.0, "drift": 0.0, "kick": 0.0}
experiment = {"asymptotic_in": "n", "trials": 256}


def init(state, p, rng):
    state.noise = rng.normal()
    state.y = p.kick / np.sqrt(p.n)
    state.integral = 50.0


def step(state, p, rng, t):
    state.integral += state.y**2 / p.n
    state.y += (state.y - state.y**3) / p.n
    return {"other": state.noise * (p.sum * np.sqrt(p.n) + p.step * (p.n > 40))}


def record(state, p):
    return {"x": 1 + 0.01 * state.noise / np.sqrt(p.n), "integral": state.integral}


def theory(p, steps):
    x = 1 + p.error * (steps > 0) + p.drift * steps / p.n
    return {"x": x, "integral": np.full(len(steps), 50.0)}
"""


def run_sweep(learnsim, alpha, interval_count, variants, seed=1, model=MODEL):
    """Returns the extrapolation of each of `variants`, which are inline tables of parameters."""
    sizes = [[size, round(size * alpha / interval_count)] for size in (40, 80, 160)]
    write_model(model)
    text = f'model = "custom"\nsource = "model.py"\nalpha = {alpha}\nseed = {seed}\n'
    text += f'sweep."parameters.n, record_every" = {sizes}\n'
    text += "".join(f'[[variant]]\nname = "{keys}"\nparameters = {{{keys}}}\n' for keys in variants)
    return learnsim.run(write_model(text, "sweep.toml")).summary["extrapolations"]


def assert_only_wrong_theories_disagree(learnsim, seed):
    # An offset hides the escape from a test of relative size, and an integral's gap keeps growing.
    variants = ["offset = 10", "sum = 1, offset = 100"]
    for group in run_sweep(learnsim, 40, 40, variants, seed):
        assert group["verdict"] == "inconclusive", group["verdict_reason"]
    [group] = run_sweep(learnsim, 40, 1, ["offset = 10"], seed)
    assert group["verdict"] == "inconclusive", group["verdict_reason"]

    # These errors shift the curve by about 0.1, which is twice the sampling error of the limit.
    variants = [f"start = 0.5, rate_error = {error}" for error in (0, 0.5, -0.5)]
    verdicts = [group["verdict"] for group in run_sweep(learnsim, 10, 20, variants, seed)]
    assert verdicts[0] != "disagrees"
    assert verdicts[1:] == ["disagrees"] * 2


def test_only_wrong_theories_disagree(learnsim):
    assert_only_wrong_theories_disagree(learnsim, seed=1)


def test_metric_that_never_self_averaged_excuses_no_other(learnsim):
    variants = ["sum = 1", "sum = 1, error = 9", "step = 1, error = 9"]
    groups = run_sweep(learnsim, 1, 4, variants, model=STATIONARY_MODEL)
    assert [group["verdict"] for group in groups] == ["agrees", "disagrees", "disagrees"]


def test_jump_between_records_excuses_only_a_gap_of_its_size(learnsim):
    jump, drift = run_sweep(learnsim, 4, 4, ["error = 1", "drift = 1"], model=STATIONARY_MODEL)
    assert (jump["verdict"], drift["verdict"]) == ("inconclusive", "disagrees")
    assert "record more often" in jump["verdict_reason"]


def test_deterministic_escape_is_inconclusive(learnsim):
    [group] = run_sweep(learnsim, 24, 96, ["kick = 0.5"], model=STATIONARY_MODEL)
    assert group["verdict"] == "inconclusive"
    assert "the trials' spread is 0" in group["verdict_reason"]


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(2, 12))
def test_only_wrong_theories_disagree_with_other_seeds(learnsim, seed):
    assert_only_wrong_theories_disagree(learnsim, seed)
