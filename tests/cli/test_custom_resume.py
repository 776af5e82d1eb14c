"""Checkpoints of custom models: resuming, shards, MPI and stored results.

A shard is a run of a subset of the trials, which `learnsim merge` combines with the others.
"""

import shutil
import signal
from pathlib import Path

import pytest
from custom_models import RANDOM_WALK, get_final_means, write_model
from program import EXIT_INPUT_ERROR, EXIT_INTERRUPTED, ROOT, Results

SWEEP = (
    RANDOM_WALK
    + """
experiment |= {"save_trials": 5, "save_weights": True, "higher_is_better": "x"}
experiment["sweep"] = {"parameters.size": [2, 3], "parameters.drift": [1, 2]}
"""
)


def forbid_python(monkeypatch):
    monkeypatch.setenv("LEARNSIM_PYTHON", str(Path("absent").absolute()))
    monkeypatch.setenv("CXX", str(Path("absent").absolute()))


def test_shards_merge_without_python(device_program, monkeypatch):
    model = write_model(SWEEP)
    expected = device_program.run(model)
    shards = [device_program.run(model, f"--shard={index}/3").directory for index in (1, 2, 3)]
    model.unlink()
    forbid_python(monkeypatch)
    device_program("merge", *shards, "--out=merged")
    merged = Results(Path("merged"))
    assert merged.tables == expected.tables
    assert merged.verdicts == ["agrees"] * 4

    def read_outputs():
        names = ("*.svg", "*.html", "*.csv", "model_*")
        return {path: path.read_bytes() for name in names for path in Path("merged").glob(name)}

    outputs = read_outputs()
    assert outputs[Path("merged/model_source.py")].decode() == SWEEP
    device_program("report", "merged")
    assert read_outputs() == outputs
    device_program("report", "merged", "--rebuild")
    assert read_outputs() == outputs
    error = device_program.expect_error("merge", *shards, "--set=parameters.noise=3")
    assert "is for other parameters" in error


def test_merge_refuses_a_shard_of_other_code(learnsim):
    first = learnsim.run(write_model(), "--shard=1/2").directory
    second = learnsim.run(write_model(RANDOM_WALK.replace("x +=", "x -=")), "--shard=2/2").directory
    assert "the hash of the traced code" in learnsim.expect_error("merge", first, second)


def test_resume_accepts_a_moved_file_with_other_comments(learnsim):
    expected = learnsim.run(write_model(SWEEP))
    learnsim.run("model.py", "--trials=100", out="out")
    text = "# A new comment.\n" + SWEEP.replace("increment =", "delta = increment =")
    resumed = learnsim.run(write_model(text, "moved/other.py"), "--resume", out="out")
    assert resumed.tables == expected.tables
    assert Path("out/model_source.py").read_text() == text


def test_resume_applies_a_corrected_theory(learnsim):
    wrong_model = write_model(RANDOM_WALK.replace("p.drift * steps", "2 * p.drift * steps"))
    assert learnsim.run(wrong_model, out="out").verdicts == ["disagrees"]
    assert learnsim.run(write_model(), "--resume", out="out").verdicts == ["agrees"]


DATA_MODEL = RANDOM_WALK.replace("increment = p.drift", "increment = TABLE[t % 50] + p.drift")
DATA_MODEL += "TABLE = np.arange(50.0)"


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("x +=", "x -=", "the hash of the traced code is"),
        ('"drift": 0.5', '"drift": 0.75', "parameters.drift is 0.5 in out and 0.75 in this run"),
        ("[1.0, 2.0]", "[2.0, 1.0]", "parameters.weights is [1, 2] in out and [2, 1]"),
        ("np.arange(50.0)", "np.arange(50.0) ** 2", "the hash of the code's arrays is"),
        ("p.drift + p.noise *", "p.noise + p.drift *", "holds a different experiment"),
    ],
)
def test_resume_refuses_other_trials(learnsim, old, new, expected):
    learnsim.run(write_model(DATA_MODEL), "--trials=10", out="out")
    assert old in DATA_MODEL
    model = write_model(DATA_MODEL.replace(old, new))
    assert expected in learnsim.run(model, "--resume", out="out", status=EXIT_INPUT_ERROR).stderr


def test_interrupted_run_resumes_exactly(learnsim):
    model = write_model()
    options = ("--set=steps=2000", "--set=record_every=1000")
    learnsim.run(model)  # so that the estimate excludes the compilation
    trials = f"--trials={learnsim.estimate_trial_count(1.5, model, *options)}"
    status, _ = learnsim.run_and_signal(signal.SIGINT, model, *options, trials, out="out")
    assert status == EXIT_INTERRUPTED
    resumed = learnsim.run(model, *options, trials, "--resume", out="out")
    assert resumed.tables == learnsim.run(model, *options, trials).tables


def test_mpi_gives_the_same_tables(learnsim, make_mpi_program):
    model = write_model(SWEEP)
    assert make_mpi_program(2).run(model).tables == learnsim.run(model).tables


def test_mpi_refuses_ranks_with_different_data(make_mpi_program):
    model = write_model(DATA_MODEL + " + np.random.default_rng().random()")
    results = make_mpi_program(2).run(model, status=EXIT_INPUT_ERROR)
    assert "the ranks see different experiments" in results.stderr


def test_stored_sample_opens_without_python(learnsim, monkeypatch):
    forbid_python(monkeypatch)
    sample = Results(ROOT / "tests/report/stored/format3-custom")
    shutil.copytree(sample.directory, "old")
    assert "agrees" in learnsim("report", "old").stdout
    assert "def theory(p, steps):" in Path("old/report.html").read_text()
    learnsim("merge", "old", "--out=new")
    merged = Results(Path("new"))
    # The merged curves also have the columns that later formats added.
    for merged_row, stored_row in zip(merged.curves, sample.curves, strict=True):
        assert stored_row.items() <= merged_row.items()
    for name in ("comparisons.csv", "trials.npz"):
        assert merged.tables[name] == sample.tables[name]
    assert set(get_final_means(merged, "total").values()) == {20 * (3 + 1)}
