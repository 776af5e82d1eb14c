"""The trials of a run progress and are stored, however long its theory takes."""

import os
import signal
from pathlib import Path

import pytest
from custom_models import RANDOM_WALK, write_model
from program import (
    EXIT_INPUT_ERROR,
    EXIT_INTERRUPTED,
    EXIT_SUCCESS,
    TIMEOUT_SECONDS,
    Results,
    wait_until,
    write_experiment,
)

# The theory blocks until the file `unblocked` exists, and raises its text unless that is empty.
BLOCKING_MODEL = RANDOM_WALK.replace(
    "def theory(p, steps):\n",
    """def theory(p, steps):
    import pathlib, time
    while not pathlib.Path("unblocked").exists():
        time.sleep(0.01)
    if text := pathlib.Path("unblocked").read_text():
        raise ValueError(text)
""",
)
PENDING_REASON = "before this variant's theory was computed"


def run_and_unblock(learnsim, error_text, model_text=BLOCKING_MODEL):
    """Unblocks the theory once trials are stored. Returns the exit status and stderr."""
    options = ("--out", "out", "--resume", "--checkpoint-every", 0.01)
    with learnsim.start(write_model(model_text), *options) as process:
        wait_until(Path("out/checkpoint.bin").exists, process)
        Path("text").write_text(error_text)
        Path("text").rename("unblocked")
        _, message = process.communicate(timeout=TIMEOUT_SECONDS)
    return process.returncode, message


def test_interrupted_run_reports_its_trials_without_the_theory(learnsim):
    model = write_model(BLOCKING_MODEL)
    status, message = learnsim.run_and_signal(signal.SIGINT, model, out="out")
    assert (status, "partial report" in message) == (EXIT_INTERRUPTED, True)
    learnsim("merge", "out", "--partial", "--out=merged")
    for directory in ("out", "merged"):
        summary = Results(Path(directory)).summary
        assert summary["partial"]
        assert PENDING_REASON in summary["variants"][0]["verdict_reason"]

    Path("unblocked").touch()
    assert learnsim.run(model, "--resume", out="out").tables == learnsim.run(model).tables


def test_final_checkpoint_has_a_theory_that_finished_after_the_trials(learnsim):
    assert run_and_unblock(learnsim, "")[0] == EXIT_SUCCESS
    learnsim("merge", "out", "--out=merged")
    assert Results(Path("merged")).verdicts == ["agrees"]


def test_late_error_in_the_theory_keeps_the_trials(learnsim):
    status, message = run_and_unblock(learnsim, "no solution")
    assert status == EXIT_INPUT_ERROR
    assert "model.py:" in message
    assert "no solution" in message
    learnsim("report", "out")
    assert int(Results(Path("out")).curves[0]["trials"]) > 0


@pytest.mark.parametrize(
    ("valid", "invalid", "error"),
    [('"total": (', '"totl": (', "not a metric"), ("np.ones(p.size)", "np.ones(2)", "the shape")],
)
def test_late_invalid_theory_is_not_stored(learnsim, valid, invalid, error):
    # The trials are still running when the theory returns, so the failure writes a checkpoint.
    text = BLOCKING_MODEL.replace(valid, invalid).replace("300", "10**9")
    status, message = run_and_unblock(learnsim, "", text)
    assert (status, error in message) == (EXIT_INPUT_ERROR, True)
    learnsim("report", "out")
    assert PENDING_REASON in Results(Path("out")).summary["variants"][0]["verdict_reason"]


@pytest.mark.slow
@pytest.mark.usefixtures("store_running_trials")
def test_late_error_in_the_theory_keeps_the_running_trials(learnsim):
    def get_cpu_seconds(process):
        fields = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()
        return int(fields[11]) / os.sysconf("SC_CLK_TCK")

    options = (
        "--set=steps=1000000000",
        "--set=record_every=1000000000",
        "--set=parameters.size=99",
    )
    with learnsim.start(
        write_model(BLOCKING_MODEL), *options, "--threads=1", "--out=out"
    ) as process:
        # A batch stores its state only after its first second.
        wait_until(lambda: get_cpu_seconds(process) > 2, process)
        assert not Path("out/checkpoint.bin").exists()
        Path("text").write_text("no solution")
        Path("text").rename("unblocked")
        _, message = process.communicate(timeout=TIMEOUT_SECONDS)
    assert "no solution" in message
    assert Path("out/checkpoint.bin").exists()


def test_merge_needs_the_theory_of_one_shard(learnsim):
    model = write_model(BLOCKING_MODEL)
    # Each shard is one batch, so its first checkpoint has all of its trials.
    for number in (1, 2):
        options = ("--trials=2", f"--shard={number}/2")
        learnsim.run_and_signal(signal.SIGKILL, model, *options, out=f"shard{number}")
    merge = ("merge", "shard1", "shard2", "--out=merged", "--force")
    assert "shard1 stopped before its theory" in learnsim.expect_error(*merge)
    assert "has not been computed" in learnsim(*merge, "--partial", "--check", status=1).stderr

    Path("unblocked").touch()
    write_model(BLOCKING_MODEL.replace("p.drift * steps", "2 * p.drift * steps"))
    learnsim.run(model, *options, "--resume", out="shard2")
    assert "same source text" in learnsim.expect_error(*merge)

    write_model(BLOCKING_MODEL)
    learnsim.run(model, *options, "--resume", out="shard2")
    learnsim(*merge)
    assert Results(Path("merged")).tables == learnsim.run(model, "--trials=2").tables


def test_extended_run_keeps_the_stored_theory(learnsim):
    model = write_model(BLOCKING_MODEL)
    Path("unblocked").touch()
    learnsim.run(model, out="out")
    Path("unblocked").unlink()
    status, _ = learnsim.run_and_signal(
        signal.SIGTERM, model, "--resume", "--trials=301", out="out"
    )
    assert status == EXIT_INTERRUPTED
    learnsim("report", "out")
    results = Results(Path("out"))
    assert (results.verdicts, results.curves[0]["trials"]) == (["agrees"], "301")


def test_linear_trials_do_not_wait_for_the_theory(learnsim):
    # With a decaying sigma, the second variant's theory takes a minute, and its trials longer.
    experiment = write_experiment(
        outputs=64, inputs=64, trials=1, decay_time=1e12, **{"sweep.steps": [10, 10**9]}
    )
    status, _ = learnsim.run_and_signal(signal.SIGINT, experiment, "--threads=1", out="out")
    assert status == EXIT_INTERRUPTED
    results = Results(Path("out"))
    assert results.curves[0]["trials"] == "1"
    assert PENDING_REASON in results.summary["variants"][1]["verdict_reason"]


def test_report_computes_a_missing_linear_theory(learnsim):
    # The first variant's trial finishes at once. A faster build needs a longer second variant.
    for step_count in (2 * 10**5, 10**6, 5 * 10**6, 25 * 10**6):
        experiment = write_experiment(
            outputs=8, inputs=8, trials=1, decay_time=1e12, **{"sweep.steps": [10, step_count]}
        )
        out = Path(f"out{step_count}")
        learnsim.run_and_signal(signal.SIGTERM, experiment, "--threads=1", out=out)
        if PENDING_REASON in (out / "summary.json").read_text():
            break
    else:
        pytest.fail("every theory finished before the signal")
    learnsim("report", out)
    assert PENDING_REASON not in (out / "summary.json").read_text()
