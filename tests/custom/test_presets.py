"""The presets that are custom models, against known values and literal simulations."""

import json
import math
import runpy
import signal
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import preset_references
import pytest
from comparison import assert_matches_numpy
from program import EXIT_INTERRUPTED, ROOT

from learnsim._tracer import load_model

PRESET_DIRECTORY = ROOT / "data/presets"
# By the number of units in both student and teacher. The rates are the largest stable ones.
PLATEAU_ERRORS = {2: 0.011611, 3: 0.020297}
CRITICAL_RATES = {1: 4.05578, 2: 2.30683, 3: 1.62067}
DROPOUT_ERRORS = {1.0: 0.063170, 0.7: 0.036477}
FORGETTING_ERRORS = {0.0: "0.01243", 0.5: "0.1594", 1.0: "0.00071"}


def load_preset(name, **parameters):
    model = load_model(PRESET_DIRECTORY / f"{name}.py")
    return model, SimpleNamespace(**model.parameters | parameters)


def load_committee(**parameters):
    committee = SimpleNamespace(**runpy.run_path(PRESET_DIRECTORY / "shared/committee.py"))
    return committee, SimpleNamespace(**committee.parameters | parameters)


def compute_final_theory(name, step_count, **parameters):
    model, p = load_preset(name, **parameters)
    return model.theory(p, np.array([0, step_count]))["error"][-1]


def format_toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f'"{k}" = {format_toml(v)}' for k, v in value.items()) + "}"
    return (
        f"[{', '.join(map(format_toml, value))}]" if isinstance(value, list) else json.dumps(value)
    )


def run_preset(program, name, **keys):
    return program.run(name, *(f"--set={key}={format_toml(keys[key])}" for key in keys))


def get_means(results, metric, step):
    """Returns the mean and its standard error, with a row for each variant."""
    rows = [row for row in results.curves if (row["metric"], int(row["step"])) == (metric, step)]
    return np.array([[float(row["mean"]), float(row["sem"])] for row in rows])


def get_final_errors(results):
    with np.load(results.directory / "trials.npz") as saved:
        return saved["0/error"][:, -1]


def assert_same_distribution(first, second):
    """The Kolmogorov-Smirnov test, at a level of 0.001."""
    values = np.concatenate([first, second])
    cdfs = [
        np.searchsorted(np.sort(sample), values, "right") / len(sample)
        for sample in (first, second)
    ]
    assert np.max(abs(cdfs[0] - cdfs[1])) < 1.95 * math.sqrt(1 / len(first) + 1 / len(second))


def assert_limit_covers(group, expected):
    records = group["records"]
    print(group["name"], group["verdict"], *(records[key][-1] for key in ("mean", "sem")), expected)
    assert group["verdict"] == "agrees", group["verdict_reason"]
    assert (
        abs(records["mean"][-1] - expected)
        < 3 * records["sem"][-1] + records["truncation_error"][-1]
    )


@pytest.mark.parametrize("units", PLATEAU_ERRORS)
def test_theory_gives_the_plateau(units):
    sizes = {"student_units": units, "teacher_units": units, "inputs": 1, "initial_norm": 0}
    error = compute_final_theory("committee-machine", 5e8, eta=1e-7, **sizes)
    assert error == pytest.approx(PLATEAU_ERRORS[units], abs=5e-7)


@pytest.mark.parametrize("units", CRITICAL_RATES)
def test_theory_gives_the_largest_stable_rate(units):
    solution, heads = np.tile(np.eye(units), (2, 2)), np.ones((1, units))
    entries = [(i, j) for i in range(units) for j in range(i, 2 * units)]

    def compute_growth_rate(eta):
        committee, p = load_committee(student_units=units, teacher_units=units, eta=eta)
        compute_derivatives, jacobian = committee.make_equations(p), []
        for i, j in entries:
            change = np.zeros_like(solution)
            change[i, j] = change[j, i] = 1e-5
            slopes = [
                compute_derivatives(0, solution + s * change, heads, np.ones(1))[0] for s in (1, -1)
            ]
            jacobian.append([(slopes[0] - slopes[1])[entry] / 2e-5 for entry in entries])
        return np.linalg.eigvals(jacobian).real.max()

    rate = CRITICAL_RATES[units]
    assert compute_growth_rate(rate - 5e-6) < 0 < compute_growth_rate(rate + 5e-6)


def test_theory_gives_the_known_errors():
    error = compute_final_theory("committee-machine", 120, inputs=12)
    assert error == pytest.approx(0.03506, abs=5e-6)
    for keep, expected in DROPOUT_ERRORS.items():
        error = compute_final_theory("committee-dropout", 5000, keep=keep)
        assert error == pytest.approx(expected, abs=5e-7)
    for overlap, expected in FORGETTING_ERRORS.items():
        error = compute_final_theory("two-teachers", 80_000, teacher_overlap=overlap)
        assert f"{error:.{len(expected) - 2}f}" == expected
    assert compute_final_theory("temporal-perturbation", 0) == pytest.approx(5)
    for rule, expected in {"weight": 1.008, "node": 2.004}.items():
        error = compute_final_theory("temporal-perturbation", 10**6, rule=rule)
        assert error == pytest.approx(expected, abs=5e-4)


def test_theory_ends_where_a_finite_network_leaves_the_plateau():
    def count_values(inputs, **parameters):
        model, p = load_preset("committee-machine", inputs=inputs, **parameters)
        return np.isfinite(model.theory(p, inputs * np.arange(0, 121, 10))["error"]).sum()

    assert 1 < count_values(20) < count_values(2000) < 13
    assert count_values(2000, initial_overlap=0.1) == 13


def test_node_perturbation_does_not_perturb_dropped_units():
    committee, p = load_committee(rule="node", keep=0.5)
    rng, mask, ones = np.random.default_rng(0), np.array([1.0, 0.0]), np.ones(2)
    estimates = [
        committee.estimate_by_perturbation(p, rng, 0, ones, mask, ones, mask, 1)
        for _ in range(20_000)
    ]
    # The kept unit's estimate is z², whose square has the mean 3 and the variance 96.
    assert np.mean(np.square(estimates), 0) == pytest.approx([3, 0], abs=4 * (96 / 20_000) ** 0.5)
    assert committee.theory(p, np.array([0, 1])) == {}


def test_error_is_not_negative_at_convergence():
    committee, p = load_committee()
    rng = np.random.default_rng(0)
    for _ in range(100):
        parallel = np.eye(2) + 1e-12 * rng.normal(size=(2, 2))
        state = SimpleNamespace(
            parallel=parallel, perpendicular=np.zeros((2, 2)), heads=np.ones((1, 2))
        )
        assert 0 <= committee.record(state, p)["error"] < 1e-15


def test_rs_dropout_counts_beyond_single_precision(learnsim):
    Path("preset.py").write_text(learnsim("presets", "changing-regression").stdout, "utf-8")
    Path("late.py").write_text(
        "import preset\n"
        "parameters = preset.parameters | {'method': 'rs-dropout', 'target_units': 1}\n"
        "step = preset.step\n"
        "def init(state, p, rng):\n"
        "    preset.init(state, p, rng)\n"
        "    state.counts += 2**24\n"
    )
    keys = {"precision": "single", "steps": 10, "trials": 1, "save_trials": 1, "save_weights": True}
    with np.load(run_preset(learnsim, "late.py", **keys).directory / "trials.npz") as saved:
        # Each step keeps 4 of the 5 units.
        assert np.sum(saved["0/state.counts"] - 2**24) == 40


@pytest.mark.parametrize(
    "parameters",
    [
        {"method": "sgd"},
        {"method": "shrink-and-perturb", "perturb_every": 1},
        {"method": "continual-backprop", "replacement_rate": 1 / 128},
        {"method": "rs-dropout", "keep": 0.8},
        {"method": "rs-dropout", "keep": 0.6, "rs_drop": "bottom", "rs_top": 0.25},
    ],
    ids=lambda parameters: parameters["method"],
)
def test_changing_regression_follows_the_full_weights(parameters):
    model, p = load_preset("changing-regression", period=70, **parameters)
    state, rng = SimpleNamespace(), np.random.default_rng(3)
    model.init(state, p, rng)
    losses = [model.step(state, p, rng, t)["online_loss"] for t in range(400)]
    expected = preset_references.simulate_changing_regression(p, 400, np.random.default_rng(3))
    np.testing.assert_allclose(losses, expected, 1e-7, 1e-10)


@pytest.mark.parametrize(
    ("trial_count", "parameters"),
    [
        (1000, {}),
        pytest.param(20_000, {}, marks=pytest.mark.slow),
        pytest.param(
            10_000,
            {"inputs": 7, "student_units": 3, "keep": 0.7, "noise": 0.3, "head_eta": 0.5},
            marks=pytest.mark.slow,
        ),
        pytest.param(10_000, {"initial_norm": 0.0, "keep": 0.8}, marks=pytest.mark.slow),
    ],
)
def test_overlap_chain_has_the_distribution_of_the_weights(learnsim, trial_count, parameters):
    Path("mine.py").write_text(learnsim("presets", "committee-machine").stdout, encoding="utf-8")
    keys = {"parameters": {"inputs": 12} | parameters, "steps": 120, "record_every": 120}
    keys |= {"trials": trial_count, "save_trials": trial_count}
    results = run_preset(learnsim, "committee-machine", **keys)
    assert run_preset(learnsim, "mine.py", **keys).tables == results.tables
    assert results.verdicts != ["disagrees"]

    errors, p = get_final_errors(results), load_preset("committee-machine", **keys["parameters"])[1]
    expected = preset_references.simulate_committee_weights(
        p, 120, trial_count, np.random.default_rng(1)
    )
    print(errors.mean(), expected.mean(), errors.std() / math.sqrt(trial_count))
    assert_same_distribution(errors, expected)
    if not parameters:
        assert abs(errors.mean() - 0.03446) < 3 * math.hypot(
            0.00024, errors.std() / math.sqrt(trial_count)
        )


@pytest.mark.parametrize("rule", [pytest.param("weight", marks=pytest.mark.slow), "node"])
def test_temporal_perturbation_has_the_distribution_of_the_weights(learnsim, rule):
    parameters = {
        "rule": rule,
        "outputs": 2,
        "time_bins": 6,
        "traces": 3,
        "eta": 0.05,
        "sigma": 0.2,
    }
    keys = {"steps": 30, "trials": 2000, "save_trials": 2000, "variant": [{"name": rule}]}
    results = run_preset(learnsim, "temporal-perturbation", parameters=parameters, **keys)
    assert results.verdicts == ["agrees"]
    p, rng = load_preset("temporal-perturbation", **parameters)[1], np.random.default_rng(1)
    expected = preset_references.simulate_temporal_weights(p, 5, 30, 2000, rng)
    assert_same_distribution(get_final_errors(results), expected)


def test_invalid_parameter_names_the_preset_and_the_key(learnsim):
    message = learnsim.expect_error("run", "two-teachers", "--set", "parameters.inputs=4")
    assert "two-teachers:" in message
    assert "parameters.inputs must exceed the 4 units" in message


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        ("two-teachers", {"inputs": 10, "switch_alpha": 1.0, "initial_norm": 0.5, "keep": 0.7}),
        (
            "changing-regression",
            {
                "period": 7,
                "method": "continual-backprop",
                "maturity": 3,
                "replacement_rate": 0.0625,
            },
        ),
        ("changing-regression", {"period": 7, "method": "rs-dropout", "activation": "tanh"}),
    ],
)
def test_compiled_preset_matches_numpy(device_program, name, parameters):
    text = device_program("presets", name).stdout
    Path("model.py").write_text(f"{text}\nparameters |= {parameters}\nexperiment = {{}}\n", "utf-8")
    assert_matches_numpy(device_program, Path("model.py"), 25)


@pytest.mark.slow
@pytest.mark.parametrize("units", PLATEAU_ERRORS)
def test_simulation_gives_the_plateau(learnsim, units):
    # From a zero start the student's units stay equal, so no trial leaves the plateau.
    parameters = {"student_units": units, "teacher_units": units, "inputs": 10, "initial_norm": 0}
    keys = {"parameters": parameters | {"eta": 0.002}, "steps": 200_000, "trials": 32}
    [[mean, sem]] = get_means(run_preset(learnsim, "committee-machine", **keys), "error", 200_000)
    print(mean, sem)
    # The error exceeds its limit for a small rate by a share of the order of that rate.
    assert abs(mean - PLATEAU_ERRORS[units]) < 4 * sem + 0.002 * mean


@pytest.mark.slow
@pytest.mark.parametrize("units", CRITICAL_RATES)
def test_simulation_gives_the_largest_stable_rate(learnsim, units):
    rates = CRITICAL_RATES[units] * np.array([0.995, 1.02])
    parameters = {"student_units": units, "teacher_units": units, "inputs": 2000}
    parameters |= {"initial_norm": 1, "initial_overlap": 1 - 1e-7}
    keys = {"parameters": parameters, "sweep": {"parameters.eta": rates.tolist()}}
    results = run_preset(learnsim, "committee-machine", alpha=60, trials=64, **keys)
    early, late = (get_means(results, "error", step)[:, 0] for step in (60_000, 120_000))
    growth = np.log(late / early)
    print(np.interp(0, growth, rates))
    assert growth[0] < 0 < growth[1]
    assert np.interp(0, growth, rates) == pytest.approx(CRITICAL_RATES[units], rel=0.004)


@pytest.mark.slow
def test_extrapolation_gives_the_known_errors(learnsim):
    keys = {"trials": 20_000, "sweep": {"parameters.inputs": [20, 40, 80]}}
    groups = run_preset(learnsim, "committee-dropout", **keys).summary["extrapolations"]
    for group, expected in zip(groups, DROPOUT_ERRORS.values(), strict=True):
        assert_limit_covers(group, expected)
    results = run_preset(learnsim, "committee-machine", alpha=10, **keys)
    assert_limit_covers(*results.summary["extrapolations"], 0.03506)

    text = learnsim("presets", "committee-machine").stdout
    Path("wrong.py").write_text(text.replace("* diffusion / 2", "* diffusion / 1.9"), "utf-8")
    assert set(run_preset(learnsim, "wrong.py", alpha=10, **keys).verdicts) == {"disagrees"}


@pytest.mark.slow
@pytest.mark.parametrize(
    "parameters",
    [
        {"rule": "feedback-alignment", "head_eta": 1, "keep": 0.8, "initial_heads": [0.5, -0.2]},
        {
            "rule": "node",
            "eta": 0.4,
            "sigma": 0.4,
            "reward_noise": 0.05,
            "noise": 0.2,
            "decay_alpha": 3,
            "initial_heads": [1.2, 0.6],
        },
        {
            "tasks": 2,
            "switch_alpha": 2.5,
            "teacher_overlap": 0.5,
            "head_eta": 0.5,
            "initial_overlap": 0.3,
        },
    ],
    ids=["feedback-alignment", "node", "tasks"],
)
def test_option_agrees_with_its_theory(learnsim, parameters):
    keys = {"alpha": 5, "trials": 8000, "sweep": {"parameters.inputs": [40, 80, 160]}}
    results = run_preset(learnsim, "committee-machine", parameters=parameters, **keys)
    assert set(results.verdicts) == {"agrees"}, results.stdout


@pytest.mark.slow
def test_simulation_gives_the_forgetting_of_two_teachers(learnsim):
    sweep = {"parameters.teacher_overlap": [0, 0.5, 1], "parameters.inputs": [100, 200, 400]}
    groups = run_preset(learnsim, "two-teachers", sweep=sweep).summary["extrapolations"]
    for group, expected in zip(groups, map(float, FORGETTING_ERRORS.values()), strict=True):
        mean, sem = (group["records"][key][-2] for key in ("mean", "sem"))
        print(group["verdict_reason"], mean, sem, expected)
        assert group["verdict"] != "disagrees"
        assert group is groups[0] or abs(mean - expected) < 3 * sem + 5e-6
    # For orthogonal teachers, overlaps of order 1/√N compete with the initial heads of 0.001.
    parameters = {"teacher_overlap": 0, "inputs": 20_000}
    results = run_preset(learnsim, "two-teachers", parameters=parameters, trials=16)
    [[mean, sem]] = get_means(results, "error", 8_000_000)
    assert abs(mean - float(FORGETTING_ERRORS[0])) < 3 * sem


@pytest.mark.slow
def test_simulation_gives_the_final_errors_of_temporal_perturbation(learnsim):
    results = run_preset(learnsim, "temporal-perturbation", steps=6000)
    means = get_means(results, "error", 6000)
    print(means)
    assert results.verdicts == ["agrees", "agrees"]
    assert np.all(abs(means[:, 0] - [1.008, 2.004]) < 4 * means[:, 1])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("activation", "eta", "first_loss", "last_loss"),
    [
        ("relu", 0.01, 0.67, 1.32),
        ("relu", 0.003, 0.72, 1.06),
        ("relu", 0.001, 0.83, 0.89),
        ("linear", 0.01, 0.84, 0.86),
    ],
)
def test_changing_regression_gives_the_known_losses(
    learnsim, activation, eta, first_loss, last_loss
):
    """The expected values are means of 200 runs of another program, with errors of about 0.02."""
    keys = {"parameters": {"activation": activation, "eta": eta}, "variant": [{"name": "sgd"}]}
    results = run_preset(learnsim, "changing-regression", trials=400, **keys)
    for step, expected in ((20_000, first_loss), (1_000_000, last_loss)):
        [[mean, sem]] = get_means(results, "online_loss", step)
        print(activation, eta, step, mean, sem)
        assert abs(mean - expected) < 3 * math.hypot(sem, 0.02)


@pytest.mark.slow
def test_preset_resumes_and_runs_under_mpi(learnsim, make_mpi_program):
    arguments = ("committee-dropout", "--trials", 1500)
    expected = learnsim.run(*arguments).tables
    assert learnsim.run_and_signal(signal.SIGINT, *arguments, out="part")[0] == EXIT_INTERRUPTED
    assert learnsim.run(*arguments, "--resume", out="part").tables == expected
    assert make_mpi_program(2).run(*arguments).tables == expected
