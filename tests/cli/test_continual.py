"""End-to-end tests of deep networks that are trained on a sequence of tasks."""

import os
from pathlib import Path

import pytest
from program import Results, read_csv, write_dots_dataset
from test_network import read_figures

TASK_FIGURES = {"accuracy_seen.svg", "task_accuracy.svg", "accuracy_matrix.svg"}
PRESET_FIGURES = {
    "split-mnist": TASK_FIGURES,
    "permuted-mnist": TASK_FIGURES | {"methods.svg"},
    "continual-baselines": TASK_FIGURES | {"methods.svg"},
    "perturbed-mlp": {"learning_curves.svg", "class_accuracy.svg"},
}

# Together, the variants use every kind of training state. "rs" is a dropout rule (see
# kernels/network/core/dropout/rs.h), "ewc" is elastic weight consolidation, "si" is synaptic
# intelligence, and "node" is node perturbation.
EXPERIMENT = """
model = "network"
dataset = "./dots"
hidden = [9, 7]
tasks = 2
batch = 16
epochs = 2
trials = 7
save_trials = 4
save_weights = true
sweep.scenario = ["task", "domain"]
variant = [
  {name = "rs", dropout = "rs", momentum = 0.5, replay = 6},
  {name = "ewc", optimizer = "adagrad", penalty = "ewc", penalty_strength = 10, permuted = true},
  {name = "si", optimizer = "adam", penalty = "si", penalty_strength = 1, context_keep = 0.6},
  {name = "node", rule = "node", decay_time = 5, joint = true},
]
"""


@pytest.fixture
def experiment():
    write_dots_dataset([1, 2, 3, 7])
    Path("tasks.toml").write_text(EXPERIMENT)
    return "tasks.toml"


def read_final_accuracy(results):
    rows = read_csv((results.directory / "measures.csv").read_text())
    return {row["variant"]: row for row in rows if row["measure"] == "final_accuracy"}


@pytest.mark.parametrize("preset", PRESET_FIGURES)
def test_preset_runs_and_every_variant_is_drawn(learnsim, preset):
    write_dots_dataset(range(10))
    results = learnsim.run(preset, "--trials", 2, "--set", "dataset=./dots", "--set", "epochs=1")
    names = {variant["name"] for variant in results.summary["variants"]}
    assert set(read_figures(results)) == PRESET_FIGURES[preset]
    for figure in read_figures(results).values():
        assert names <= set(figure.itertext())


def test_swept_variants_match_separate_runs(learnsim, experiment):
    swept = read_final_accuracy(learnsim.run(experiment))
    single_scenario = read_final_accuracy(learnsim.run(experiment, "--set", "scenario=domain"))
    assert len(swept) == 2 * len(single_scenario) == 8
    assert [(row["mean"], row["sd"]) for row in swept.values() if row["scenario"] == "domain"] == [
        (row["mean"], row["sd"]) for row in single_scenario.values()
    ]


def test_output_is_identical_across_threads_shards_and_resume(learnsim, experiment):
    reference = learnsim.run(experiment, "--threads", 1).tables
    assert "trials.npz" in reference
    assert learnsim.run(experiment, "--threads", 3).tables == reference

    shards = [learnsim.run(experiment, "--shard", f"{index}/3").directory for index in (1, 2, 3)]
    learnsim("merge", *shards, "--out", "merged")
    assert Results(Path("merged"), "", "").tables == reference

    learnsim.run(experiment, "--trials", 3, out="extended")
    assert learnsim.run(experiment, "--resume", out="extended").tables == reference
    for change in ("epochs=3", "replay_batch=2", "si_damping=1", "record_every=2"):
        message = learnsim.expect_error(
            "run", experiment, "--resume", "--out=extended", "--set", change
        )
        assert change.partition("=")[0] in message


def test_report_regenerates_identical_figures(learnsim, experiment):
    directory = learnsim.run(experiment).directory
    svg_contents = {path: path.read_bytes() for path in directory.glob("*.svg")}
    assert {path.name for path in svg_contents} > TASK_FIGURES
    for path in svg_contents:
        path.unlink()
    learnsim("report", directory)
    assert {path: path.read_bytes() for path in directory.glob("*.svg")} == svg_contents


def test_every_device_matches_scalar_losses(device_program, learnsim, experiment, monkeypatch):
    def get_losses(program):
        rows = program.run(experiment, "--trials", 1, "--set", "scenario=task").curves
        return [float(row["mean"]) for row in rows if row["metric"] == "loss"]

    actual = get_losses(device_program)
    monkeypatch.setenv("LEARNSIM_ISA", "scalar")
    assert actual == pytest.approx(get_losses(learnsim), rel=2e-3)


# Table 2 of Hsu, Liu, Ramasamy and Kira (2018), in percent: the mean and stddev of 10 runs.
PUBLISHED_FOR_SGD = {"task": (97.98, 0.09), "domain": (63.20, 0.35), "class": (19.46, 0.04)}


@pytest.mark.slow
@pytest.mark.parametrize("scenario", PUBLISHED_FOR_SGD)
def test_split_mnist_with_sgd_gives_the_published_accuracy(learnsim, scenario):
    if "LEARNSIM_DATA" not in os.environ or "data mnist` downloads" in learnsim("data").stdout:
        pytest.skip("LEARNSIM_DATA does not hold MNIST")
    keys = (f"scenario={scenario}", "optimizer=sgd", "rate=0.01")
    results = learnsim.run("split-mnist", *(part for key in keys for part in ("--set", key)))
    print(results.stdout)
    actual_row = read_final_accuracy(results)["default"]
    published_mean, stddev = PUBLISHED_FOR_SGD[scenario]
    tolerance = 3 * (stddev**2 / 10 + (100 * float(actual_row["sem"])) ** 2) ** 0.5
    assert 100 * float(actual_row["mean"]) == pytest.approx(published_mean, abs=tolerance)
