"""learnsim-mpi produces the same results as learnsim, and handles failures cleanly."""

import os
import shutil
import signal
from dataclasses import replace
from pathlib import Path

import pytest
from program import (
    EXIT_INPUT_ERROR,
    EXIT_SUCCESS,
    HUGE_RUN,
    TIMEOUT_SECONDS,
    Results,
    find_rank_pids,
    get_checkpoint_mtimes,
    wait_until,
)


def test_mpi_tables_match_single_process(make_mpi_program, learnsim, sweep):
    reference = learnsim.run(sweep)
    for rank_count in (2, 3):
        results = make_mpi_program(rank_count).run(sweep)
        assert results.tables == reference.tables
        assert results.stdout.count("report: ") == 1


def test_mpi_stopping_criterion_matches_single_process(make_mpi_program, learnsim, linear_sweep):
    options = ("--trials", 100_000, "--set", "target_rel_sem=0.05", "--set", "steps=50")
    reference = learnsim.run(linear_sweep, *options)
    assert int(reference.curves[0]["trials"]) < 100_000
    assert make_mpi_program(2).run(linear_sweep, *options).tables == reference.tables


def test_more_ranks_than_trials(make_mpi_program, learnsim, linear_sweep):
    options = ("--trials", 4, "--shard", "2/2")
    reference = learnsim.run(linear_sweep, *options)
    assert make_mpi_program(5).run(linear_sweep, *options).tables == reference.tables


@pytest.mark.parametrize(
    ("options", "expected_cores"), [((), "all"), (("--bind-to", "hwthread"), "one")]
)
def test_single_rank_uses_all_cores_unless_bound(
    make_mpi_program, linear_sweep, options, expected_cores
):
    program = make_mpi_program(1)
    results = replace(program, launcher=(*program.launcher, *options)).run(linear_sweep)
    assert results.summary["threads"] == (
        len(os.sched_getaffinity(0)) if expected_cores == "all" else 1
    )


def test_killed_rank_aborts_the_run_and_resume_completes_it(
    make_mpi_program, learnsim, linear_sweep
):
    options = ("--trials", learnsim.estimate_trial_count(1.5, linear_sweep), "--resume")
    checkpoint_options = ("--out", "out", "--checkpoint-every", 0.01)
    with make_mpi_program(3).start(linear_sweep, *options, *checkpoint_options) as process:
        wait_until(lambda: get_checkpoint_mtimes("out"), process)
        os.kill(find_rank_pids(process)[2], signal.SIGKILL)
        process.wait(TIMEOUT_SECONDS)
    assert process.returncode != EXIT_SUCCESS
    assert "partial report" in learnsim("report", "out").stdout
    reference = learnsim.run(linear_sweep, *options)
    assert make_mpi_program(2).run(linear_sweep, *options, out="out").tables == reference.tables


def test_signal_to_any_rank_leaves_a_partial_report(make_mpi_program, linear_sweep):
    options = ("--trials", HUGE_RUN["trials"], "--out", "out", "--checkpoint-every", 0.01)
    with make_mpi_program(2).start(linear_sweep, *options) as process:
        wait_until(lambda: get_checkpoint_mtimes("out"), process)
        os.kill(find_rank_pids(process)[1], signal.SIGUSR1)
        _, message = process.communicate(timeout=TIMEOUT_SECONDS)
    assert message.count("continue with: mpirun -n 2 ") == 1
    assert Results(Path("out")).summary["partial"] is True


def test_input_error_is_printed_once(make_mpi_program, linear_sweep):
    Path("out").mkdir()
    Path("out/mine.txt").touch()
    results = make_mpi_program(3).run(linear_sweep, out="out", status=EXIT_INPUT_ERROR)
    assert results.stderr.count("learnsim: out is not empty") == 1


@pytest.mark.parametrize(
    ("difference", "expected_text"),
    [("data", "SHA-256 of dataset.test_images"), ("file", "no preset or file")],
)
def test_rejects_ranks_with_different_inputs(
    make_mpi_program, network_sweep, difference, expected_text
):
    shutil.copytree("dots", "node/dots")
    images = Path("node/dots/t10k-images-idx3-ubyte")
    images.write_bytes(images.read_bytes()[:-1] + b"\x7f")
    if difference == "data":
        shutil.copy(network_sweep, "node")
    program = make_mpi_program(1)
    run = ("run", network_sweep, "--device", "cpu")
    second_rank_arguments = (":", "-n", 1, "--wdir", Path("node").resolve(), program.path, *run)
    message = program(*run, *second_rank_arguments, status=EXIT_INPUT_ERROR).stderr
    assert message.count("learnsim: rank 1 on ") == 1
    assert expected_text in message
    assert not Path("results").exists()
