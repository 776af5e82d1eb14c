"""End-to-end tests of the network model and of the datasets that it reads."""

import os
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from xml.etree import ElementTree

import pytest
from program import EXIT_MACHINE_ERROR, read_csv, write_dots_dataset

# The number of variants of each preset.
NETWORK_PRESETS = {"structured-dropout": 5, "rs-readings": 9}
# The figures of an experiment that switches from one set of training classes to another.
SWITCH_FIGURES = {
    "class_accuracy.svg",
    "class_accuracy_after_switch.svg",
    "after_switch.svg",
    "old_against_new.svg",
    "mechanism.svg",
}
MNIST_FILE_NAMES = [
    f"{part}-{kind}-ubyte" for part in ("train", "t10k") for kind in ("images-idx3", "labels-idx1")
]

EXPERIMENT = """
model = "network"
dataset = "./dots"
hidden = [12]
rate = 0.5
trials = 6
phase = [{classes = [1, 2, 3], steps = 300}, {classes = [7], steps = 40}]
variant = [{name = "none"}, {name = "rs", dropout = "rs"}]
"""


def get_means(results, variant):
    rows = [row for row in results.curves if row["variant"] == variant]
    return {(int(row["step"]), row["metric"]): float(row["mean"]) for row in rows}


def read_figures(results):
    return {
        path.name: ElementTree.parse(path).getroot() for path in results.directory.glob("*.svg")
    }


@pytest.fixture
def experiment():
    write_dots_dataset([1, 2, 3, 7])
    Path("network.toml").write_text(EXPERIMENT)
    return "network.toml"


@pytest.fixture
def mirror_requests(monkeypatch):
    """Records the paths requested from a local mirror that always returns 404."""
    if Path("/usr/share/datasets/mnist").exists():
        pytest.skip("this system has MNIST installed")
    paths = []

    class NotFoundHandler(BaseHTTPRequestHandler):
        def do_GET(self):
            paths.append(self.path)
            self.send_error(404)

    with HTTPServer(("127.0.0.1", 0), NotFoundHandler) as server:
        monkeypatch.setenv("LEARNSIM_MIRROR", f"http://127.0.0.1:{server.server_port}/sets")
        monkeypatch.setenv("no_proxy", "*")
        monkeypatch.delenv("LEARNSIM_DATA", raising=False)
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield paths
        server.shutdown()


def test_network_learns_and_forgets(device_program, experiment):
    results = device_program.run(experiment)
    assert results.summary["device"].startswith(device_program.device)
    mean = get_means(results, "none")
    assert mean[300, "accuracy_phase_1"] > 0.95
    assert mean[300, "accuracy_class_7"] == 0
    assert mean[340, "accuracy_class_7"] == 1
    assert mean[340, "accuracy_phase_1"] < mean[300, "accuracy_phase_1"]


def test_run_writes_the_measures_and_their_figures(learnsim, experiment):
    results = learnsim.run(experiment)
    assert {path.name for path in results.directory.iterdir()} == set(results.summary["files"])
    assert set(read_figures(results)) == SWITCH_FIGURES
    assert "new in phase 2" in list(read_figures(results)["class_accuracy.svg"].itertext())
    assert results.verdicts == ["no theory"] * 2
    for text in (results.stdout, (results.directory / "report.html").read_text(encoding="utf-8")):
        assert "old_at_new_90" in text
        assert "theory" not in text

    rows = read_csv((results.directory / "measures.csv").read_text())
    assert all(int(row["trials"]) + int(row["missing"]) == 6 for row in rows)
    assert {
        (row["variant"], row["measure"]): row["mean"] and float(row["mean"]) for row in rows
    } == {
        (variant["name"], name): "" if measure["mean"] is None else measure["mean"]
        for variant in results.summary["variants"]
        for name, measure in variant["measures"].items()
    }


def test_single_phase_run_draws_learning_curves(learnsim, experiment):
    Path(experiment).write_text(EXPERIMENT.replace("phase = ", "steps = 50 # "))
    assert set(read_figures(learnsim.run(experiment))) == {
        "learning_curves.svg",
        "class_accuracy.svg",
    }


def test_report_is_written_without_a_record_at_the_switch(learnsim, experiment):
    results = learnsim.run(experiment, "--set", "record_steps=[7]")
    assert set(read_figures(results)) == SWITCH_FIGURES - {"old_against_new.svg"}
    assert "half_life" not in results.stdout


def test_results_are_identical_for_any_thread_count(device_program, experiment):
    options = (
        ("--trials", 3, "--set", "phase.1.steps=30")
        if device_program.emulated
        else ("--trials", 37)
    )
    runs = [device_program.run(experiment, *options, "--threads", threads) for threads in (1, 2, 5)]
    for name in ("curves.csv", "comparisons.csv", "measures.csv"):
        assert len({(run.directory / name).read_bytes() for run in runs}) == 1


def test_every_device_matches_scalar_losses(device_program, learnsim, experiment, monkeypatch):
    short_run_options = ("--set", "phase.1.steps=30")
    actual = get_means(device_program.run(experiment, *short_run_options), "none")
    monkeypatch.setenv("LEARNSIM_ISA", "scalar")
    reference = get_means(learnsim.run(experiment, *short_run_options), "none")
    for step in (0, 30, 70):
        assert actual[step, "loss"] == pytest.approx(reference[step, "loss"], rel=1e-3)


@pytest.mark.parametrize("preset", NETWORK_PRESETS)
def test_preset_runs_and_every_variant_is_drawn(learnsim, preset):
    write_dots_dataset(range(10))
    results = learnsim.run(preset, "--trials", 2, "--set", "dataset=./dots")
    names = {variant["name"] for variant in results.summary["variants"]}
    assert len(names) == NETWORK_PRESETS[preset]
    assert set(read_figures(results)) == SWITCH_FIGURES
    for figure in read_figures(results).values():
        assert names <= set(figure.itertext())


def test_rejects_class_missing_from_dataset(learnsim, experiment):
    message = learnsim.expect_error("run", experiment, "--set", "phase.2.classes=[4]")
    for part in ("phase 2", "class 4", "train-labels-idx1-ubyte", "1 to 3, 7"):
        assert part in message


@pytest.mark.parametrize("preset", NETWORK_PRESETS)
def test_theory_rejects_a_network_before_loading_data(learnsim, mirror_requests, preset):
    assert "no exact theory" in learnsim.expect_error("theory", preset)
    assert mirror_requests == []


def test_data_lists_builtin_datasets_without_downloading(learnsim, mirror_requests):
    listing = learnsim("data").stdout
    assert {"mnist", "fashion-mnist"} <= set(listing.splitlines())
    assert "`learnsim data mnist` downloads it" in listing
    assert mirror_requests == []


def test_data_describes_a_directory(learnsim):
    write_dots_dataset([1, 2, 3, 7])
    description = learnsim("data", "./dots").stdout
    assert "80 training and 20 test images of 4\N{MULTIPLICATION SIGN}4 pixels" in description
    assert "4 classes" in description


@pytest.mark.parametrize("command", [("data", "mnist"), ("run", "structured-dropout")])
def test_download_error_names_the_files_and_cache_directory(learnsim, mirror_requests, command):
    message = learnsim(*command, status=EXIT_MACHINE_ERROR).stderr
    assert mirror_requests == ["/sets/train-images-idx3-ubyte.gz"]
    for part in (
        "404",
        f"{os.environ['XDG_CACHE_HOME']}/learnsim/mnist",
        "LEARNSIM_DATA",
        *MNIST_FILE_NAMES,
    ):
        assert part in message
    assert not any(path.is_file() for path in Path().rglob("*"))


# For each variant, (accuracy on the classes of phase 1, accuracy on the classes of phase 2) at 0,
# 20, 50 and 5,000 steps after phase 2 starts: the means of 64 trials of a separate implementation.
REFERENCE_VALUES = {
    "none": [(0.905, 0), (0.76, 0.98), (0.63, 1), (0.08, 1)],
    "bernoulli": [(0.898, 0), (0.82, 0.73), (0.61, 1), (0.02, 1)],
    "rs": [(0.889, 0), (0.89, 0), (0.74, 0.66), (0, 1)],
}


@pytest.mark.slow
def test_structured_dropout_on_mnist_matches_reference_accuracies(learnsim):
    if "LEARNSIM_DATA" not in os.environ or "data mnist` downloads" in learnsim("data").stdout:
        pytest.skip("LEARNSIM_DATA does not hold MNIST")
    results = learnsim.run("structured-dropout", "--set", "record_steps=[5000, 5020, 5050]")
    print(results.stdout)
    rows = {(row["variant"], int(row["step"]), row["metric"]): row for row in results.curves}
    for variant, pairs in REFERENCE_VALUES.items():
        for step, pair in zip((5000, 5020, 5050, 10_000), pairs, strict=True):
            for phase, expected in enumerate(pair, 1):
                row = rows[variant, step, f"accuracy_phase_{phase}"]
                error = float(row["sd"]) * (1 / 64 + 1 / int(row["trials"])) ** 0.5
                rounding_error = 0.005
                assert float(row["mean"]) == pytest.approx(
                    expected, abs=4 * error + rounding_error
                ), row
