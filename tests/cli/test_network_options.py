"""End-to-end tests of a network's rules, training metrics, schedules and class order."""

import math
from pathlib import Path

import pytest
from program import write_dots_dataset, write_experiment
from test_network import read_figures

TRAINING_METRICS = ["online_accuracy", "online_loss", "weight_norm", "dead_units", "alignment"]
NETWORK = {"model": "network", "dataset": "./dots", "hidden": [6], "trials": 3}


@pytest.fixture(autouse=True)
def dots(isolate_environment):
    write_dots_dataset([1, 2, 3, 7])


def run_network(program, *options, **keys):
    return program.run(write_experiment(**NETWORK | keys), *options)


def read_curve(results, metric, column="mean"):
    """Maps each step to the value, which is NaN if the cell is empty."""
    rows = [row for row in results.curves if row["metric"] == metric]
    assert rows
    return {int(row["step"]): float(row[column] or "nan") for row in rows}


@pytest.mark.parametrize(
    "keys",
    [
        {"steps": 40},
        {"hidden": [6, 5], "tasks": 3, "permuted": True, "steps": 20, "dropout": "rs"},
        {"batch": 5, "steps": 20, "rule": "weight", "pixel_mean": 0.2},
    ],
)
def test_metrics_do_not_affect_each_other(learnsim, keys):
    def get_rows(metrics):
        return run_network(learnsim, record_every=10, metrics=metrics, **keys).curves

    all_rows = get_rows(["evaluation", *TRAINING_METRICS])
    is_training_metric = [row["metric"].startswith(tuple(TRAINING_METRICS)) for row in all_rows]
    for metrics, flag in ((["evaluation"], False), (TRAINING_METRICS, True)):
        pairs = zip(all_rows, is_training_metric, strict=True)
        assert get_rows(metrics) == [row for row, is_training in pairs if is_training == flag]


def test_online_metrics_are_means_since_the_previous_record(device_program):
    keys = {"steps": 32, "metrics": ["online_accuracy", "online_loss"]}
    fine = run_network(device_program, record_every=16, **keys)
    coarse = run_network(device_program, record_every=32, **keys)
    for metric in keys["metrics"]:
        halves, whole = read_curve(fine, metric), read_curve(coarse, metric)
        assert math.isnan(whole[0])
        assert whole[32] == pytest.approx((halves[16] + halves[32]) / 2, rel=1e-5)


@pytest.mark.parametrize(
    ("scheme", "variance"),
    [("uniform", 1 / (3 * 16)), ("he", 2 / 16), ("xavier", 2 / (16 + 48))],
)
def test_initial_weights_have_the_published_variance(learnsim, scheme, variance):
    keys = {"initial_weights": scheme, "initial_scale": 3, "metrics": "weight_norm"}
    results = run_network(learnsim, hidden=[48], steps=1, trials=20, **keys)
    norm = read_curve(results, "weight_norm_layer_1")[0]
    # The norm's relative standard error is √(0.8 / (768 · 20)) / 2 = 0.4%.
    assert norm == pytest.approx(3 * math.sqrt(16 * 48 * variance), rel=0.015)


def test_weight_perturbation_has_the_alignment_of_a_random_direction(learnsim):
    """For ĝ = (z·g) z in P dimensions, ⟨ĝ·g⟩ = |g|² and ⟨|ĝ|²⟩ = (P + 2) |g|²."""
    results = run_network(learnsim, rule="weight", steps=1, trials=100, metrics="alignment")
    parameter_count = 17 * 6 + 7 * 4
    # A ratio over 16 batches is biased by about 3%, and its standard error here is 2%.
    expected = 1 / math.sqrt(parameter_count + 2)
    assert read_curve(results, "alignment")[0] == pytest.approx(expected, rel=0.1)


def test_feedback_weights_come_to_align_with_the_gradient(learnsim):
    keys = {"rule": "feedback-alignment", "activation": "tanh", "metrics": "alignment"}
    results = run_network(learnsim, hidden=[30], steps=300, record_every=300, trials=8, **keys)
    hidden = read_curve(results, "alignment_layer_1")
    assert abs(hidden[0]) < 0.2 < 0.5 < hidden[300]
    assert read_curve(results, "alignment_layer_out")[300] == pytest.approx(1)


def test_diverged_trials_are_counted_without_evaluation(learnsim):
    keys = {"activation": "linear", "rate": 1e5, "steps": 50, "metrics": TRAINING_METRICS}
    results = run_network(learnsim, **keys)
    assert results.summary["variants"][0]["diverged"] == 3
    assert math.isnan(read_curve(results, "online_accuracy")[50])


def test_thousands_of_tasks_have_one_record_each(learnsim):
    keys = {"tasks": 1500, "permuted": True, "steps": 2, "metrics": "online_accuracy"}
    results = run_network(learnsim, **keys)
    assert list(read_curve(results, "online_accuracy")) == list(range(0, 3001, 2))
    assert "task" in set(read_figures(results)["metrics.svg"].itertext())
    learnsim("report", results.directory)


@pytest.mark.slow
def test_grouped_variants_match_separate_runs(device_program):
    keys = {"rule": "feedback-alignment", "rate_schedule": "cosine", "class_order": "random"}
    keys |= {"steps": 4, "record_steps": [4], "trials": 2, "metrics": ["online_loss", "alignment"]}
    experiment = write_experiment(**NETWORK | keys)
    sweeps = 'sweep.initial_weights = ["he", "xavier"]\nsweep.final_rate_factor = [0, 0.5]\n'
    experiment.write_text(experiment.read_text() + sweeps)
    options = ("--set", "initial_weights=xavier", "--set", "final_rate_factor=0.5")
    alone = [row["mean"] for row in device_program.run(experiment, *options).curves]
    assert [row["mean"] for row in device_program.run(experiment).curves][-len(alone) :] == alone


def test_decaying_rate_turns_on_compensated_sums(learnsim):
    keys = {"steps": 100_001, "trials": 1, "record_steps": [0], "final_rate_factor": 1e-6}
    for schedule, expected in (("exponential", True), ("linear", False)):
        results = run_network(learnsim, rate_schedule=schedule, **keys)
        assert results.summary["variants"][0]["settings"]["compensated_sums"] == expected


def test_schedule_of_one_step_phases_matches_their_own_rates(learnsim):
    """Both rates are powers of two, so the runs are identical."""
    keys = {"metrics": "weight_norm", "record_every": 1}
    scheduled = run_network(
        learnsim, steps=2, rate=0.5, rate_schedule="linear", final_rate_factor=0, **keys
    )
    experiment = write_experiment(**NETWORK | keys)
    phases = "phase = [{steps = 1, rate = 0.5}, {steps = 1, rate = 0.25}]\n"
    experiment.write_text(experiment.read_text() + phases)
    assert scheduled.curves == learnsim.run(experiment).curves


def test_random_class_order_gives_every_class_each_position(learnsim):
    """Classes 0 and 1 have the same features, so neither can be told from the other."""
    rows = ["1,0,0"] * 20 + ["1,0,1"] * 25 + ["0,1,2"] * 30
    Path("twins.csv").write_text("\n".join(rows))
    keys = {"dataset": "twins.csv", "steps": 400, "record_steps": [400], "rate": 0.5, "trials": 200}
    assert read_curve(run_network(learnsim, **keys), "accuracy_class_2")[400] == 1
    shuffled = run_network(learnsim, class_order="random", **keys)
    assert "16 training and 4 evaluation" in shuffled.stderr
    for position in range(3):
        # It is 1 in a third of the trials, and otherwise 0 or 1. The standard error is 0.033.
        accuracy = read_curve(shuffled, f"accuracy_class_{position}")[400]
        assert accuracy == pytest.approx(2 / 3, abs=0.12)


def test_online_permuted_mnist_preset_draws_its_metrics(learnsim):
    options = ("--trials", 2, "--set", "dataset=./dots", "--set", "tasks=3")
    assert set(read_figures(learnsim.run("online-permuted-mnist", *options))) == {"metrics.svg"}


def test_perturbation_scaling_preset_gives_a_figure_and_a_table(learnsim):
    keys = ("dataset=./dots", "steps=3", "hidden=8")
    results = learnsim.run("perturbation-scaling", "--trials", 2, *(f"--set={key}" for key in keys))
    table = learnsim("table", results.directory, "--format", "latex").stdout
    for rule in ("backpropagation", "node perturbation", "weight perturbation"):
        assert table.count(rule) == 1
    assert "best_steps_to_threshold.svg" in read_figures(results)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"metrics": []}, "metrics: the list is empty"),
        ({"metrics": ["weight_nrom"]}, 'did you mean "weight_norm"'),
        ({"metrics": ["accuracy"]}, '"evaluation" records accuracy'),
        ({"tasks": 101, "permuted": True}, "tasks: takes at most 100 phases"),
        (
            {"tasks": 101, "permuted": True, "metrics": "online_loss", "scenario": "task"},
            'scenario = "domain"',
        ),
        ({"tasks": 101, "permuted": True, "metrics": "online_loss", "replay": 200}, "with replay"),
        ({"steps": 5, "warmup_steps": 6}, "warmup_steps: the phase has only 5 steps"),
        ({"rate_schedule": "exponential", "final_rate_factor": 0}, "never reaches 0"),
        ({"class_order": "random", "save_trials": 1, "save_weights": True}, "class_order: "),
        ({"metrics": "online_loss", "threshold": "0.5*initial"}, "has no initial value"),
        ({"final_rate_factor": 0.5}, "final_rate_factor"),
    ],
)
def test_invalid_options_are_refused(learnsim, keys, message):
    assert message in learnsim.expect_error("run", write_experiment(**NETWORK | keys))
