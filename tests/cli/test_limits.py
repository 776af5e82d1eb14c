"""Under a memory limit, a run is either rejected at the start or completed."""

import random
import re
from pathlib import Path

import pytest
from program import (
    EXIT_INPUT_ERROR,
    EXIT_SUCCESS,
    HUGE_RUN,
    SMALL_RUN,
    Program,
    limit_resource,
    write_experiment,
)

RATE_SWEEP = "sweep.rate = {start = 0.001, stop = 0.002, count = 10000}\n"
SCALAR_SHAPE = {"outputs": 1, "inputs": 1}


@pytest.fixture(autouse=True)
def skip_sanitizers(learnsim: Program) -> None:
    if b"san_init" in learnsim.path.read_bytes():
        pytest.skip("a sanitizer's shadow memory does not fit in an rlimit")


@pytest.mark.parametrize(
    ("toml", "expected"),
    [
        ("steps = 99999\nrecord_every = 1\n" + RATE_SWEEP, "1000000 values"),
        ("steps = 1e9\nrecord_log = 1000\n" + RATE_SWEEP, "1000000 values"),
        (f"steps = 99999\nrecord_steps = {list(range(99999))}\n" + RATE_SWEEP, "record_steps"),
        ("model = 'network'\npermuted = true\ntasks = 100\n" + RATE_SWEEP, "100000 phases"),
        ("model = 'network'\n" + RATE_SWEEP + "[[phase]]\n" * 1000, "100000 phases"),
        (".".join(["a"] * 40_000) + " = 1\n", "16 parts"),
        ("[" + ".".join(["a"] * 40_000) + "]\n", "16 parts"),
        ("".join(f"[[variant]]\nname = '{i}'\n" for i in range(500_000)), "20000 tables"),
    ],
    ids=["every", "log", "list", "tasks", "phases", "key", "header", "variants"],
)
def test_oversized_experiment_is_rejected_within_100_mb(
    learnsim: Program, toml: str, expected: str
) -> None:
    Path("large.toml").write_text(toml)
    message = limit_resource(learnsim, "-d", 100_000).expect_error("run", "large.toml")
    assert "large.toml" in message
    assert expected in message


@pytest.mark.parametrize("option", ["-v", "-d"])
def test_excessive_save_trials_is_rejected_with_a_suggested_count(
    learnsim: Program, option: str
) -> None:
    limited = limit_resource(learnsim, option, 400_000 if option == "-v" else 150_000)
    experiment = write_experiment(**SCALAR_SHAPE, steps=100, trials=200_000, save_trials=200_000)
    message = limited.expect_error("run", experiment, "--device", "cpu")
    assert f"ulimit {option}" in message
    (count,) = re.findall(r"save_trials: .* at most (\d+)", message)
    assert int(count) > 10_000
    results = limited.run(experiment, "--trials", count)
    assert (results.directory / "trials.npz").stat().st_size > 101 * 8 * int(count)


def test_statistics_that_exceed_the_memory_limit_are_rejected(learnsim: Program) -> None:
    experiment = write_experiment(**HUGE_RUN, record_every=200)
    limited = limit_resource(learnsim, "-v", 500_000)
    assert "record_every" in limited.expect_error("run", experiment, "--device", "cpu")
    assert limited.run(write_experiment(**SMALL_RUN)).summary["threads"] <= 2


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(8))
def test_run_completes_under_the_lowest_accepted_memory_limit(learnsim: Program, seed: int) -> None:
    generator = random.Random(seed)
    trial_count, column_count = generator.choice([(2, 60_000), (64, 30_000), (3000, 4000)])
    variant_count = generator.choice([1, 20, 1000])
    experiment = write_experiment(
        **SCALAR_SHAPE,
        trials=trial_count,
        steps=column_count // variant_count,
        record_every=1,
        rate=1e-4,
        save_trials=generator.choice([0, 1000]),
        **{"sweep.sigma": [1 + index for index in range(variant_count)]},
    )
    arguments = ("run", experiment, "--device", "cpu", "--threads", 2)
    for kilobytes in range(80_000, 2_000_000, 10_000):
        process = limit_resource(learnsim, "-d", kilobytes)(*arguments, status=None)
        if process.returncode != EXIT_INPUT_ERROR:
            break
    assert process.returncode == EXIT_SUCCESS, process.stderr
