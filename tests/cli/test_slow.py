"""Tests that need large or many ensembles. Each prints its measurements."""

import os
import random
import signal
import time
from collections import Counter
from pathlib import Path

import pytest
from program import (
    EXIT_MACHINE_ERROR,
    EXIT_SUCCESS,
    HUGE_RUN,
    TIMEOUT_SECONDS,
    find_rank_pids,
    get_checkpoint_mtimes,
    wait_until,
    write_experiment,
)

pytestmark = pytest.mark.slow


@pytest.fixture
def hardware_program(device_program):
    if device_program.emulated:
        pytest.skip("too large to emulate")
    return device_program


def test_single_precision_follows_the_theory_down_to_1e_96(hardware_program):
    experiment = write_experiment(decay_time=10, steps=50_000, trials=16_384, precision="single")
    results = hardware_program.run(experiment)
    mean, sem = (float(results.curves[-1][column]) for column in ("mean", "sem"))
    print(f"mean {mean:.4g} ± {sem:.2g} in {results.summary['seconds']:.3g} s")
    print(results.summary["variants"][0]["verdict_reason"])
    assert results.verdicts == ["agrees"]
    assert mean == pytest.approx(3.55293824e-96, rel=0.25, abs=0)


@pytest.mark.parametrize(
    "keys",
    [
        pytest.param({"steps": 1000, "trials": 1024}, id="17x10"),
        pytest.param(
            {"outputs": 2, "inputs": 2, "decay_time": 10, "steps": 150, "trials": 16_384}, id="2x2"
        ),
    ],
)
def test_correct_theory_is_rarely_rejected(learnsim, keys):
    experiment = write_experiment(**keys)
    verdicts = Counter()
    for seed in range(200):
        results = learnsim.run(experiment, "--seed", seed, "--force", out="out")
        # A verdict based only on step 0 would pass trivially.
        assert max(results.summary["variants"][0]["judged_steps"]) > 0
        verdicts.update(results.verdicts)
    print(dict(verdicts))
    assert verdicts["disagrees"] <= 2


def test_ten_million_trials_fit_in_200_mb(learnsim):
    experiment = write_experiment(trials=10_000_000, steps=20)
    with learnsim.start(experiment, "--out", "out") as process:
        _, status, usage = os.wait4(process.pid, 0)
    megabytes = usage.ru_maxrss * 1024 / 1e6
    print(f"peak resident memory, including the parent's at fork: {megabytes:.0f} MB")
    assert os.waitstatus_to_exitcode(status) == EXIT_SUCCESS
    assert megabytes < 200


@pytest.mark.usefixtures("store_running_trials")
def test_results_are_unchanged_by_fifty_randomly_timed_kills(learnsim, sweep):
    options = ("--trials", learnsim.estimate_trial_count(2, sweep))
    reference = learnsim.run(sweep, *options)
    generator = random.Random(1)
    kill_count = checkpointed_kill_count = run_count = 0
    while kill_count < 50:
        out = f"killed-{run_count}"
        run_count += 1
        while True:
            before = get_checkpoint_mtimes(out)
            resume_options = ("--out", out, "--resume", "--checkpoint-every", 0.01)
            with learnsim.start(sweep, *options, *resume_options) as process:
                # In half of the cases, wait for a new checkpoint, so that the run progresses even
                # on a loaded machine.
                if generator.random() < 0.5:
                    wait_until(lambda o=out, b=before: get_checkpoint_mtimes(o) != b, process)
                time.sleep(generator.uniform(0, 0.15))
            if process.returncode != -signal.SIGKILL:
                break
            kill_count += 1
            checkpointed_kill_count += get_checkpoint_mtimes(out) != before
        assert process.returncode == EXIT_SUCCESS
        assert learnsim.run(sweep, *options, "--resume", out=out).tables == reference.tables
    print(f"{kill_count} kills in {run_count} runs; {checkpointed_kill_count} after a checkpoint")
    assert checkpointed_kill_count > 10


def test_results_are_unchanged_by_a_kill_during_writing(learnsim, linear_sweep):
    reference = learnsim.run(linear_sweep)
    generator = random.Random(1)
    kill_count = 0
    for attempt in range(50):
        out = Path(f"killed-{attempt}")
        learnsim.run(linear_sweep, "--trials", 50, out=out)
        with learnsim.start(linear_sweep, "--out", out, "--resume") as process:
            while not any(out.glob(".*checkpoint.bin")) and process.poll() is None:
                pass
            time.sleep(generator.uniform(0, 0.01))
        kill_count += process.returncode == -signal.SIGKILL
        resumed = learnsim.run(linear_sweep, "--resume", out=out)
        assert resumed.tables == reference.tables
        assert {path.name for path in out.iterdir()} == set(resumed.summary["files"])
    print(f"{kill_count} of 50 runs were killed while writing results")
    assert kill_count > 0


def test_unresponsive_rank_causes_a_timeout(make_mpi_program):
    experiment = write_experiment(**HUGE_RUN | {"steps": 20})
    with make_mpi_program(2).start(
        experiment, "--out", "out", "--checkpoint-every", 0.01
    ) as process:
        wait_until(lambda: get_checkpoint_mtimes("out"), process)
        os.kill(find_rank_pids(process)[1], signal.SIGSTOP)
        _, message = process.communicate(timeout=TIMEOUT_SECONDS)
    assert process.returncode == EXIT_MACHINE_ERROR
    assert "a rank has not answered" in message
    assert "--resume --out out" in message
