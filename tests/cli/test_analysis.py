"""Steps to a threshold, best values, `learnsim table`, `learnsim plot` and experiment.toml."""

import math
import re
import shutil
import statistics
from pathlib import Path

import numpy as np
import pytest
from custom_models import write_model
from program import Results, read_csv, write_dots_dataset

SELECTION_SWEEP = """
outputs = 4
trials = 24
record_log = 10
threshold = "0.1*initial"
select = "rate"
save_trials = 24
sweep.inputs = [3, 6]

[[variant]]
name = "gradient"
rule = "gradient"
steps = 60
sweep.rate = [0.001, 0.1, 2]

[[variant]]
name = "node"
steps = 400
sweep.rate = ["0.01*optimal", "0.3*optimal"]
"""

# `score` is standard normal, and independent for each group and candidate. Each step sets `hit`
# with the probability `chance`, so the first passage is geometric.
NOISE_MODEL = """
import numpy as np

parameters = {"group": 0.0, "candidate": 0.0, "chance": 0.1}
experiment = {"steps": 1, "higher_is_better": "score"}

def init(state, p, rng):
    state.score = np.sum(rng.normal(size=200) * (np.arange(200) == 5 * p.group + p.candidate))
    state.hit = 0.0

def step(state, p, rng, t):
    state.hit = np.where(rng.random() < p.chance, 1.0, 0.0)

def record(state, p):
    return {"score": state.score, "hit": state.hit}

def theory(p, steps):
    return {"score": np.zeros(len(steps))}
"""


def read_table(results, name):
    return read_csv((results.directory / f"{name}.csv").read_text())


def get_measure_rows(results, variant="default"):
    rows = read_table(results, "measures")
    return {row["measure"]: row for row in rows if row["variant"] == variant}


def assert_repeats(learnsim, results):
    """Moves the results, and checks that their experiment.toml gives the same ones."""
    moved = Results(Path(shutil.move(results.directory, "moved")))
    repeated = learnsim.run(moved.directory / "experiment.toml")
    assert repeated.tables == moved.tables
    for key in ("experiment", "variants"):
        assert repeated.summary[key] == moved.summary[key]
    texts = [(run.directory / "experiment.toml").read_text() for run in (moved, repeated)]
    assert texts[0] == texts[1]


@pytest.fixture
def selection_sweep():
    Path("selection.toml").write_text(SELECTION_SWEEP)
    return "selection.toml"


def test_threshold_measures_follow_from_the_saved_curves(device_program, selection_sweep):
    results = device_program.run(selection_sweep, "--set", "record_every=1", "--set", "steps=14")
    saved = np.load(results.directory / "trials.npz")
    censored_counts = set()
    for index, variant in enumerate(results.summary["variants"]):
        errors = saved[f"{index}/error"]
        is_below = errors <= 0.1 * errors[:, :1]
        steps = np.where(is_below.any(axis=1), is_below.argmax(axis=1), np.nan)
        np.testing.assert_array_equal(saved[f"{index}/steps_to_threshold"], steps)
        measures = variant["measures"]
        assert measures["reached_threshold"]["mean"] == pytest.approx(np.isfinite(steps).mean())
        restricted_mean = np.nan_to_num(steps, nan=14).mean()
        assert measures["restricted_steps_to_threshold"]["mean"] == pytest.approx(restricted_mean)
        assert (measures["steps_to_threshold"]["mean"] is None) == np.isnan(steps).any()
        censored_counts.add(measures["steps_to_threshold"]["censored"])
    assert 24 in censored_counts and censored_counts - {0, 24}


def test_best_values_do_not_depend_on_shards_or_resuming(device_program, selection_sweep):
    whole = device_program.run(selection_sweep)
    best = [(row["variant"], row["edge"]) for row in read_table(whole, "best")]
    assert best == [
        ("gradient, inputs=3, rate=0.1", ""),
        ("gradient, inputs=6, rate=0.1", ""),
        ("node, inputs=3, rate=0.3*optimal", "highest rate"),
        ("node, inputs=6, rate=0.3*optimal", "highest rate"),
    ]
    shards = [device_program.run(selection_sweep, "--shard", f"{n}/2").directory for n in (1, 2)]
    device_program("merge", *shards, "--out", "merged")
    assert Results(Path("merged")).tables == whole.tables
    device_program.run(selection_sweep, "--trials", 7, out="resumed")
    assert device_program.run(selection_sweep, "--resume", out="resumed").tables == whole.tables
    for change in ("threshold=0.3", "select_by=error"):
        options = ("--resume", "--out", "resumed", "--set", change)
        assert change.split("=")[0] in device_program.expect_error("run", selection_sweep, *options)


def test_short_candidate_that_never_arrives_is_not_the_best(learnsim):
    Path("lengths.toml").write_text(
        'rule = "gradient"\noutputs = 4\ninputs = 8\ntrials = 32\nthreshold = "0.1*initial"\n'
        'select = "rate"\nsweep."rate, steps" = [[1e-6, 10], [0.1, 20000]]\n'
    )
    coarse = learnsim.run("lengths.toml")
    (best,) = read_table(coarse, "best")
    assert best["rate"] == "0.1"
    # The mean error shrinks by 1 - 2 rate + (inputs + 2) rate² = 0.9 in each step.
    assert float(best["ci_low"]) < math.log(0.1) / math.log(0.9) < float(best["ci_high"])
    assert "too far apart" in coarse.stdout
    assert "too far apart" not in learnsim.run("lengths.toml", "--set=record_log=20").stdout
    assert "compare_to" in learnsim.expect_error("table", coarse.directory, "--paired")


def test_selection_changes_no_curve(learnsim, selection_sweep):
    plain = learnsim.run(selection_sweep, "--set", "select=[]")
    assert not (plain.directory / "best.csv").exists()
    assert learnsim.run(selection_sweep).curve_bytes == plain.curve_bytes
    assert "rate is not swept" in learnsim.run(selection_sweep, "--set", "rate=0.001").stderr


def test_custom_model_matches_known_distributions(learnsim):
    model = write_model(NOISE_MODEL)
    keys = ["steps=12", "record_every=1", "threshold=0.5", "threshold_metric=hit"]
    options = [f"--set={key}" for key in keys]
    assert "threshold_direction" in learnsim("run", model, *options, status=2).stderr
    results = learnsim.run(model, "--trials", 20_000, *options, "--set=threshold_direction=above")
    rows = get_measure_rows(results)
    assert float(rows["steps_to_threshold"]["median"]) == math.ceil(math.log(0.5) / math.log(0.9))
    reached = 1 - 0.9**12
    expected = {"reached_threshold": reached, "restricted_steps_to_threshold": reached / 0.1}
    for name, mean in expected.items():
        assert abs(float(rows[name]["mean"]) - mean) < 4 * float(rows[name]["sem"])

    # Every candidate has the mean 0. Choosing on the reported trials would give the expected
    # maximum of five standard normals, 1.16, in standard errors.
    sweep = (
        "sweep={parameters.group = {start = 0, stop = 39, count = 40}, "
        "parameters.candidate = [0, 1, 2, 3, 4]}"
    )
    results = learnsim.run(
        model, "--trials=64", "--set", sweep, "--set=select=parameters.candidate"
    )
    best = read_table(results, "best")
    assert len(best) == 40
    tolerance = 3.5 / math.sqrt(len(best))
    assert abs(statistics.mean(8 * float(row["value"]) for row in best)) < tolerance
    chosen_score = statistics.mean(8 * float(row["selection_score"]) for row in best)
    assert chosen_score == pytest.approx(1.16, abs=tolerance)

    sweep = "sweep={parameters.candidate = [1, 2]}"
    results = learnsim.run(model, "--trials=40", "--set", sweep, "--set=parameters.chance=0.3")
    assert "exact theory" not in (results.directory / "learning_curves.svg").read_text()
    difference = learnsim("plot", results.directory, "paired_difference").stdout
    assert "baseline: parameters.candidate=1</text>" in difference
    model.unlink()
    assert_repeats(learnsim, results)


def test_network_is_selected_on_validation_data(learnsim):
    write_dots_dataset([1, 2, 3])
    Path("network.toml").write_text(
        'model = "network"\ndataset = "./dots"\nhidden = 8\ntrials = 6\nsteps = 200\n'
        'select = "rate"\nselect_by = "loss"\nsweep.rate = [1e-4, 1]\n'
    )
    runs = [learnsim.run("network.toml"), learnsim.run("network.toml", "--set=select_on=trials")]
    assert [run.summary["selection"]["on"] for run in runs] == ["validation", "trials"]
    assert runs[0].curve_bytes == runs[1].curve_bytes
    (on_validation,), (on_test,) = (read_table(run, "best") for run in runs)
    assert on_validation["variant"] == on_test["variant"] == "rate=1"
    assert on_validation["selection_score"] != on_test["selection_score"] != on_test["value"]
    figure = learnsim("plot", runs[0].directory, "--metric", "accuracy_class_2").stdout
    assert ">accuracy_class_2</text>" in figure


def test_table_and_plot_show_the_best_values(learnsim, selection_sweep):
    results = learnsim.run(selection_sweep)
    lines = learnsim("table", results.directory).stdout.splitlines()
    headings, _, *rows = (re.split(r"\s*\|\s*", line)[1:-1] for line in lines[:6])
    for row, best in zip(rows, read_table(results, "best"), strict=True):
        cell = row[headings.index("median steps")]
        expected = [float(best[column]) for column in ("value", "ci_low", "ci_high")]
        assert list(map(float, re.findall(r"[\d.]+", cell))) == pytest.approx(expected, rel=0.03)
    options = ("--format=latex", "--all", "--variant=gradient", "--metric=error", "--paired")
    comparisons = read_table(results, "comparisons")
    assert not any(row["ci_low"] for row in comparisons if row["metric"] == "reached_threshold")
    assert learnsim("table", results.directory, *options).stdout.count("\\\\\n") == 1 + 6

    figure = learnsim("plot", results.directory).stdout
    assert figure == (results.directory / "best_steps_to_threshold.svg").read_text()
    assert "edge of its grid" in figure
    options = ("--metric=error", "--variant=node", "--no-diagnostics")
    figure = learnsim("plot", results.directory, *options).stdout
    assert "node, inputs=6, rate=0.3*optimal" in figure
    assert not re.search("gradient|residual|judged", figure)
    for arguments, message in (
        (("table", "--metric=eror"), 'did you mean "error"'),
        (("table", "--metric=error", "--step=7"), "no record at step 7"),
        (("plot", "--variant=nod"), 'did you mean "node"'),
        (("plot", "curves"), "no figure is named"),
    ):
        assert message in learnsim.expect_error(arguments[0], results.directory, *arguments[1:])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('select = "rate"', 'select: "rate" is not swept'),
        ('select_by = "error"', "select_by: no variant uses it"),
        ('threshold_metric = "error"', "threshold_metric: no variant uses it"),
        ('threshold = 1\nthreshold_metric = "eror"', 'did you mean "error"'),
        ("threshold = inf", "threshold: must be finite"),
        ('select = "rate"\nselect_on = "validation"\nsweep.rate = [1]', "no validation data"),
        ('variant = [{name = "a", sigma = 1, sweep.sigma = [2]}]', "and swept at"),
        (
            'sweep."outputs, inputs" = [2]\nvariant = [{name = "a", sweep.inputs = [2]}]',
            "groups these keys differently",
        ),
        ("override = 1", "start it with the line [override]"),
    ],
)
def test_invalid_analysis_key_is_named(learnsim, text, message):
    Path("bad.toml").write_text(text)
    assert message in learnsim.expect_error("run", "bad.toml")


@pytest.mark.parametrize(
    ("experiment", "overrides"),
    [
        ("linear_sweep", ['title=a "b"\\\n\x7fτ', "sigma=1", "record_steps=[0, 7]"]),
        ("selection_sweep", ["sweep={inputs = [2], sigma = {start = 1, stop = 2, count = 2}}"]),
        ("network_sweep", ["phase.2.rate=0.3", "dropout=none", "threshold=0.5", "trials=2"]),
    ],
)
def test_experiment_file_repeats_the_run(learnsim, request, experiment, overrides):
    file = request.getfixturevalue(experiment)
    assert_repeats(learnsim, learnsim.run(file, *(f"--set={item}" for item in overrides)))
