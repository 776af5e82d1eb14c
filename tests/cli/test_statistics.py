"""Statistics of diverged and censored trials, final-record comparisons and confidence intervals.

They are checked against individual trials and the exact theory. A trial is censored if it did not
reach a measure's threshold before its phase ended.
"""

import math
import os
import re
import shutil
import statistics
from pathlib import Path
from xml.etree import ElementTree

import pytest
from program import ROOT, read_csv, write_dots_dataset

NETWORK_TOML = 'model = "network"\ndataset = "./dots"\nhidden = [12]\n'
CHECKPOINT_DIRECTORY = ROOT / "tests/runs/stored"


@pytest.fixture(autouse=True)
def dots_dataset():
    write_dots_dataset(range(10))


def run_toml(learnsim, text, *options):
    Path("experiment.toml").write_text(text)
    return learnsim.run("experiment.toml", *options)


def select_rows(results, table, **cells):
    rows = read_csv((results.directory / f"{table}.csv").read_text())
    return [row for row in rows if cells.items() <= row.items()]


def get_last_row(results, table, **cells):
    return select_rows(results, table, **cells)[-1]


DIVERGING_TOML = (
    NETWORK_TOML
    + """tasks = 5
scenario = "task"
activation = "relu"
batch = 8
steps = 30
trials = 8
sweep.rate = [0.1, 1e6]
"""
)


def test_diverged_trials_are_excluded_from_statistics(learnsim):
    results = run_toml(learnsim, DIVERGING_TOML)
    for table, cells in [
        ("curves", {"metric": "accuracy"}),
        ("measures", {"measure": "forgetting_from_best"}),
    ]:
        row = get_last_row(results, table, variant="rate=1000000", **cells)
        assert row["diverged"] == "8"
        assert row["mean"] == row["sem"] == row["median"] == row["survivor_mean"] == ""
        row = get_last_row(results, table, variant="rate=0.1", **cells)
        assert row["diverged"] == "0"
        assert row["mean"] == row["survivor_mean"] != ""
    row = get_last_row(results, "comparisons", metric="forgetting_from_best")
    assert row["diverged"] == "8"
    assert row["difference"] == row["sem"] == row["ci_low"] == row["variant_mean"] == ""
    for path in [*results.directory.glob("*.svg"), results.directory / "report.html"]:
        assert "8 of 8 trials diverged" in path.read_text(), path


def test_measures_of_diverged_trials_do_not_depend_on_record_steps(learnsim):
    text = NETWORK_TOML + (
        'activation = "relu"\ntrials = 4\n'
        "phase = [{classes = [1, 2], steps = 50}, {classes = [3], steps = 50, rate = 1e6}]\n"
    )
    for records in ("", "record_steps = [50]"):
        rows = select_rows(run_toml(learnsim, text + records), "measures")
        assert len(rows) > 30
        for row in rows:
            is_before_switch = row["measure"].endswith("_after_phase_1")
            assert row["diverged"] == ("0" if is_before_switch else "4"), row
            assert (row["mean"] != "") == is_before_switch, row


@pytest.mark.parametrize(
    ("text", "metric", "sign"),
    [
        (NETWORK_TOML + "epochs = 1\nsweep.batch = [8, 16, 25]\ntrials = 4", "accuracy", 1),
        ("outputs = 9\ninputs = 8\nrecord_every = 10\nsweep.steps = [100, 50, 205]", "error", -1),
    ],
)
def test_comparison_uses_each_variants_final_record(learnsim, text, metric, sign):
    results = run_toml(learnsim, text)
    baseline, *other_names = (variant["name"] for variant in results.summary["variants"])
    first = get_last_row(results, "curves", variant=baseline, metric=metric)
    report = (results.directory / "report.html").read_text()
    for name in other_names:
        last = get_last_row(results, "curves", variant=name, metric=metric)
        (row,) = select_rows(results, "comparisons", variant=name, metric=metric, final="true")
        assert (row["baseline_mean"], row["variant_mean"]) == (first["mean"], last["mean"])
        difference = sign * (float(last["mean"]) - float(first["mean"]))
        assert float(row["difference"]) == pytest.approx(difference)
        assert float(row["ci_low"]) < difference < float(row["ci_high"])
        assert f">{difference:.4g}<" in report
        if last["theory"]:
            assert float(row["theory"]) == float(first["theory"]) - float(last["theory"])


def test_accuracy_and_loss_cover_the_trained_classes(learnsim):
    results = run_toml(
        learnsim, NETWORK_TOML + "classes = [3, 8]\nrate = 0.5\nsteps = 300\ntrials = 2"
    )
    assert float(get_last_row(results, "curves", metric="accuracy")["mean"]) == 1
    assert float(get_last_row(results, "curves", metric="loss")["mean"]) < 0.1


@pytest.mark.slow
def test_two_class_mnist_accuracy_covers_only_those_classes(learnsim):
    if "LEARNSIM_DATA" not in os.environ or "data mnist` downloads" in learnsim("data").stdout:
        pytest.skip("LEARNSIM_DATA does not hold MNIST")
    results = run_toml(learnsim, 'model = "network"\nclasses = [3, 8]\ntrials = 16')
    accuracy = float(get_last_row(results, "curves", metric="accuracy")["mean"])
    assert accuracy == pytest.approx(0.966, abs=0.01)


def test_censored_measure_has_quantiles_and_restricted_mean_but_no_mean(learnsim):
    def run_with_phase_steps(steps):
        phases = f"[{{classes = [1, 2, 3], steps = 300}}, {{classes = [7], steps = {steps}}}]"
        return run_toml(
            learnsim,
            f"{NETWORK_TOML}rate = 0.5\ntrials = 21\nrecord_every = 1\nphase = {phases}\n"
            "sweep.phase.2.rate = [0.02, 0.01]",
        )

    # A longer phase continues the same trials, and so gives their uncensored half-lives.
    row_filter = {"variant": "phase.2.rate=0.01", "measure": "half_life_phase_2"}
    uncensored_row = get_last_row(run_with_phase_steps(600), "measures", **row_filter)
    assert uncensored_row["missing"] == "0"
    steps = math.ceil(
        statistics.mean([float(uncensored_row["median"]), float(uncensored_row["q95"])])
    )
    results = run_with_phase_steps(steps)
    row = get_last_row(results, "measures", **row_filter)
    assert 1 < int(row["missing"]) < 10
    assert row["mean"] == row["sem"] == row["survivor_mean"] == row["q95"] == ""
    assert (row["q05"], row["median"]) == (uncensored_row["q05"], uncensored_row["median"])
    assert row["censored"] == row["missing"]
    assert (
        float(uncensored_row["q05"])
        < float(row["restricted_mean"])
        < min(steps, float(uncensored_row["mean"]))
    )

    for row in select_rows(results, "comparisons"):
        assert (row["difference"] == "") == (row["missing"] != "0"), row
        if row["difference"]:
            mean_difference = float(row["variant_mean"]) - float(row["baseline_mean"])
            assert abs(mean_difference) == pytest.approx(abs(float(row["difference"])), abs=1e-9), (
                row
            )


@pytest.mark.parametrize(
    ("keys", "expects_intervals"),
    [
        ('rule = "weight"\noutputs = 2\ninputs = 2\nsteps = 200\ntrials = 5', False),
        ('rule = "weight"\noutputs = 2\ninputs = 2\nsteps = 200\ntrials = 64', False),
        ('rule = "node"\noutputs = 3\ninputs = 2\nsteps = 40\ntrials = 4', False),
        ('rule = "node"\noutputs = 17\ninputs = 10\nsteps = 200\ntrials = 100', True),
        ('rule = "weight"\noutputs = 9\ninputs = 8\nsteps = 200\ntrials = 300', True),
    ],
)
def test_printed_intervals_contain_the_exact_difference(learnsim, keys, expects_intervals):
    text = keys + '\nrecord_every = 20\nsweep.rate = ["optimal", "1.5*optimal"]'
    is_covered = []
    for seed in range(20):
        for row in select_rows(run_toml(learnsim, text, "--seed", seed), "comparisons"):
            if row["ci_low"] and row["step"] != "0":
                is_covered.append(
                    float(row["ci_low"]) <= float(row["theory"]) <= float(row["ci_high"])
                )
    assert sum(is_covered) >= 0.9 * len(is_covered)
    assert len(is_covered) > 150 or not expects_intervals


@pytest.mark.parametrize("scenario", ["none", "class"])
def test_constant_prediction_has_chance_level_accuracy(learnsim, scenario):
    results = run_toml(
        learnsim,
        f'{NETWORK_TOML}rate = 0.5\nsteps = 500\ntrials = 2\nscenario = "{scenario}"\n'
        "phase = [{classes = [0, 1, 2, 3, 5, 6, 7, 8, 9]}, {classes = [4], rate = 50}]",
    )
    assert float(get_last_row(results, "measures", measure="final_accuracy")["mean"]) == 0.1


def test_fixed_rate_description_matches_its_final_errors(learnsim):
    text = learnsim("presets", "fixed-rate").stdout
    rows = read_csv(learnsim("theory", "fixed-rate").stdout)
    final_errors = [float(row["theory"]) for row in rows if row["step"] == rows[-1]["step"]]
    assert len(final_errors) == 4
    for error in final_errors:
        assert re.search(rf" {error:.2g}\b", text)


@pytest.mark.parametrize("split", ["test", "validation"])
def test_large_sweep_lists_its_best_variants_first(learnsim, split):
    results = run_toml(
        learnsim,
        f'{NETWORK_TOML}steps = 60\ntrials = 2\nevaluate_on = "{split}"\nsweep.batch = [1, 2, 4]\n'
        'sweep.rate = {start = 0.01, stop = 30, count = 14, spacing = "log"}',
    )
    rows = select_rows(results, "curves", metric="accuracy", step="60")
    best = sorted(rows, key=lambda row: -float(row["mean"] or 0))[:10]
    lines = results.stdout.splitlines()
    first = next(index for index, line in enumerate(lines) if line.startswith("variant")) + 1
    assert [line.split("  ")[0] for line in lines[first:][:10]] == [row["variant"] for row in best]
    assert "false_alarms" not in results.stdout
    for text in [results.stdout, *(path.read_text() for path in results.directory.glob("*.svg"))]:
        assert f"Scored on the {split} split" in text
    texts = [*ElementTree.parse(results.directory / "sweep_accuracy.svg").getroot().itertext()]
    assert not [text for text in texts if re.match("\N{MINUS SIGN}0\\.|1\\.[1-9]", text)]


def copy_checkpoint(name):
    Path("old").mkdir()
    shutil.copy(CHECKPOINT_DIRECTORY / f"{name}.bin", "old/checkpoint.bin")
    return CHECKPOINT_DIRECTORY / f"{name}.toml"


def assert_tables_match(actual, expected, is_ignored=lambda row, column: False):
    """Compares with a tolerance, because the stored trials ran on another CPU."""
    for table in ("curves", "comparisons", "measures"):
        for row, other in zip(
            select_rows(actual, table), select_rows(expected, table), strict=True
        ):
            for column, cell in row.items():
                if cell != other[column] and not is_ignored(row, column):
                    assert float(cell) == pytest.approx(float(other[column]), 1e-2, 1e-4), row


@pytest.mark.parametrize("name", ["version-1-network", "version-2-network"])
def test_stored_checkpoint_resumes_to_the_results_of_a_fresh_run(learnsim, name):
    experiment = copy_checkpoint(name)
    resumed = learnsim.run(experiment, "--resume", "--trials", 6, out="old")
    fresh = learnsim.run(experiment, "--trials", 6)

    def is_missing_paired_sums(row, column):
        is_unaligned = row["variant"] == "longer" and row.get("step") == ""
        is_final = row.get("final") == "true" or row.get("metric") == "final_accuracy"
        return is_unaligned and is_final and column in ("sem", "ci_low", "ci_high")

    if name == "version-2-network":
        assert_tables_match(resumed, fresh)
        return
    assert_tables_match(resumed, fresh, is_missing_paired_sums)
    old, new = (get_last_row(run, "comparisons", metric="loss") for run in (resumed, fresh))
    assert old["sem"] == ""
    assert float(old["ci_low"]) < float(new["ci_low"]) < float(old["ci_high"])


@pytest.mark.parametrize(
    ("name", "cause"),
    [("version-1-diverged", "trials diverged"), ("version-1-untrained", "no phase trains")],
)
def test_rejects_legacy_checkpoint_whose_metrics_changed(learnsim, name, cause):
    experiment = copy_checkpoint(name)
    for command in [("run", experiment, "--resume", "--out", "old"), ("merge", "old")]:
        message = learnsim.expect_error(*command)
        assert "the meaning of its trials has changed" in message
        assert cause in message
