"""Times one implementation on one job.

An implementation is learnsim or a "peer": the same simulation written in another library.
"""

import importlib
import json
import math
import multiprocessing
import os
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import Executor, ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Protocol, Self

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Setup = dict[str, Any]  # A value for each of a peer's tuning options.

CORE_COUNT = len(os.sched_getaffinity(0))
PROBE_SECONDS = 0.05  # The target duration of each timed run while a peer's options are tuned.
QUANTILES = (0.05, 0.25, 0.5, 0.75, 0.95)


class BenchmarkError(Exception):
    """An implementation failed or gave a wrong result, so it has no timing."""


class Job(Protocol):
    """A simulation that every implementation runs."""

    @property
    def device(self) -> str: ...

    @property
    def work_per_trial(self) -> int:
        """The factor that converts trials per second to the unit of the results table."""

    @property
    def min_trial_count(self) -> int:
        """learnsim runs a multiple of this many trials."""

    def get_labels(self) -> dict[str, str | int]:
        """The columns that name this job in the table."""

    def to_toml(self) -> str:
        """The job as learnsim's TOML, without the number of trials."""

    def make_short_job(self) -> Self:
        """A short job with the same mix of work, on which to compare a peer's setups."""

    def check(self, run: Callable[[Self, int], Array]) -> None:
        """Raises BenchmarkError unless run(job, min_trial_count) gives plausible records."""


class Peer(Protocol):
    """What a module named NAME_peer provides."""

    HOLDS_GIL: bool  # If true, the workers are processes rather than threads.

    def get_tuning_choices(self, job: Job) -> dict[str, list[Any]]:
        """Candidate values for `workers`, `batch` and peer options, most promising first."""

    def simulate(self, job: Job, setup: Setup, seed: int) -> Any:
        """Runs setup["batch"] trials to the end, and returns records indexed by trial first."""


@dataclass(frozen=True)
class TimingOptions:
    seconds: float  # The target duration of a timed run.
    includes_statistics: bool = False  # Whether a peer's time includes compute_statistics().
    tuning_seconds: float = math.inf  # After this long, a peer tries no further setup.
    deadline: float | None = None  # The time.monotonic() at which an implementation is stopped.


@dataclass(frozen=True)
class Timing:
    trials: int
    seconds: float
    wall_seconds: float | None = None  # The wall-clock time of the entire learnsim process.
    setup: Setup | None = None  # A peer's options.
    first_batch_seconds: float | None = None  # A peer's first call, which includes compilation.

    @property
    def speed(self) -> float:
        return self.trials / self.seconds


def measure_best_timing(
    run: Callable[[int], Timing], seconds: float, min_run_count: int = 1
) -> Timing:
    """Increases round_count until run(round_count) takes about `seconds`; returns the best of 3.

    A job whose single round takes far longer than `seconds` is run only min_run_count times.
    """
    round_count = 1
    timings: list[Timing] = []
    while len(timings) < min_run_count or (
        len(timings) < 3 and sum(timing.seconds for timing in timings) < 4 * seconds
    ):
        timings.append(run(round_count))
        if timings[-1].seconds < 0.6 * seconds:
            round_count = math.ceil(round_count * min(seconds / timings[-1].seconds, 64))
            timings = []
    return max(timings, key=lambda timing: timing.speed)


def compute_batch_size(size_in_bytes: int, bytes_per_trial: int) -> int:
    """Returns the largest power-of-two trial count that fits in size_in_bytes, or 1."""
    return 1 << (max(size_in_bytes // bytes_per_trial, 1).bit_length() - 1)


def get_timeout(deadline: float | None) -> float | None:
    """Returns the seconds until `deadline`, and raises BenchmarkError if it has passed."""
    if deadline is None:
        return None
    if (timeout := deadline - time.monotonic()) <= 0:
        raise BenchmarkError("the deadline has passed")
    return timeout


def run_command(command: list[str | Path], deadline: float | None = None) -> str:
    """Returns the standard output of `command`, and raises BenchmarkError if it fails."""
    try:
        process = subprocess.run(
            command, capture_output=True, text=True, timeout=get_timeout(deadline)
        )
    except subprocess.TimeoutExpired:
        raise BenchmarkError("the deadline has passed") from None
    if process.returncode != 0:
        output = process.stderr.strip() or process.stdout.strip()
        raise BenchmarkError(f"exit status {process.returncode}: {output}")
    return process.stdout


def run_experiment(
    program: Path,
    arguments: list[str | Path],
    out: Path | None = None,
    deadline: float | None = None,
) -> Timing:
    """Times `learnsim run`. Its results are discarded, unless `out` names their directory.

    The timing's trials are the total over the variants.
    """
    with tempfile.TemporaryDirectory() as directory:
        out = out or Path(directory, "out")
        start = time.perf_counter()
        run_command([program, "run", *arguments, "--out", out], deadline)
        wall_seconds = time.perf_counter() - start
        summary = json.loads((out / "summary.json").read_bytes())
    if any(variant["verdict"] == "disagrees" for variant in summary["variants"]):
        raise BenchmarkError("the result disagrees with the theory")
    trials = sum(variant["trials"] for variant in summary["variants"])
    return Timing(trials, summary["seconds"], wall_seconds=wall_seconds)


def run_toml(
    program: Path, toml: str, device: str, out: Path | None = None, deadline: float | None = None
) -> Timing:
    with tempfile.TemporaryDirectory() as directory:
        experiment = Path(directory, "job.toml")
        experiment.write_text(toml, encoding="utf-8")
        return run_experiment(program, [experiment, "--device", device], out, deadline)


def run_learnsim(
    program: Path, job: Job, trials: int, out: Path | None = None, deadline: float | None = None
) -> Timing:
    return run_toml(program, f"trials = {trials}\n{job.to_toml()}", job.device, out, deadline)


def time_learnsim(program: Path, job: Job, options: TimingOptions) -> Timing:
    def run(round_count: int) -> Timing:
        trials = round_count * job.min_trial_count
        return run_learnsim(program, job, trials, deadline=options.deadline)

    return measure_best_timing(run, options.seconds)


def time_peer(module: str, job: Job, options: TimingOptions) -> Timing:
    """Uses a fresh process, so that no thread pool or GPU memory outlives its implementation."""
    # Peers use one worker per core, so additional BLAS threads would oversubscribe the CPU.
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1")
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(_tune_check_and_time, module, job, options).result()


def is_cupy_array(records: Any) -> bool:
    return type(records).__module__.startswith("cupy")


def compute_statistics(records: Any) -> list[Any]:
    """Returns the mean, deviation and quantiles over trials, computed on the records' own device.

    Each column is sorted separately, because on a GPU that is a radix sort.
    """
    if records.size == 0:
        return []
    xp = (
        importlib.import_module("cupy") if is_cupy_array(records) else records.__array_namespace__()
    )
    columns = records.reshape(len(records), -1).T
    ranks = xp.asarray([int(quantile * len(records)) for quantile in QUANTILES])
    quantiles = xp.stack([xp.sort(column)[ranks] for column in columns])
    return [copy_to_host(array) for array in (columns.mean(axis=1), columns.std(axis=1), quantiles)]


def copy_to_host(array: Any) -> Array:
    return np.asarray(array.get() if is_cupy_array(array) else array)


def _tune_check_and_time(module: str, job: Job, options: TimingOptions) -> Timing:
    # SIGALRM ends this process even within a library's compiler.
    signal.setitimer(signal.ITIMER_REAL, get_timeout(options.deadline) or 0)
    peer: Peer = importlib.import_module(module)
    choices = peer.get_tuning_choices(job)
    with (
        ProcessPoolExecutor(CORE_COUNT, multiprocessing.get_context("fork"))
        if peer.HOLDS_GIL
        else ThreadPoolExecutor(CORE_COUNT)
    ) as pool:
        runner = _Runner(module, pool, options.includes_statistics)
        first_setup = {option: values[0] for option, values in choices.items()}
        first_batch = runner.time_rounds(job.make_short_job(), first_setup | {"workers": 1}, 1)
        setup = runner.tune(job.make_short_job(), choices, options.tuning_seconds)
        job.check(lambda trial_job, trials: runner.collect_records(trial_job, setup, trials))
        # The first run may still compile a function for the shapes of the whole job.
        timing = measure_best_timing(
            lambda round_count: runner.time_rounds(job, setup, round_count),
            options.seconds,
            min_run_count=2,
        )
        return replace(timing, first_batch_seconds=first_batch.seconds)


def _run_worker(
    module: str, job: Job, setup: Setup, seeds: range, includes_statistics: bool
) -> list[Any]:
    peer: Peer = importlib.import_module(module)
    batches = (peer.simulate(job, setup, seed) for seed in seeds)
    return list(map(compute_statistics, batches) if includes_statistics else batches)


@dataclass(frozen=True)
class _Runner:
    """Runs a peer in rounds. In one round, each worker simulates one batch."""

    module: str
    pool: Executor
    includes_statistics: bool

    def run_batches(self, job: Job, setup: Setup, round_count: int) -> list[Any]:
        tasks = [
            self.pool.submit(
                _run_worker,
                self.module,
                job,
                setup,
                range(worker * round_count, (worker + 1) * round_count),
                self.includes_statistics,
            )
            for worker in range(setup["workers"])
        ]
        return [batch for task in tasks for batch in task.result()]

    def collect_records(self, job: Job, setup: Setup, min_trial_count: int) -> Array:
        round_count = math.ceil(min_trial_count / (setup["workers"] * setup["batch"]))
        batches = replace(self, includes_statistics=False).run_batches(job, setup, round_count)
        return np.concatenate(list(map(copy_to_host, batches)), dtype=np.float64)

    def time_rounds(self, job: Job, setup: Setup, round_count: int) -> Timing:
        start = time.perf_counter()
        trials = len(self.run_batches(job, setup, round_count)) * setup["batch"]
        return Timing(trials, time.perf_counter() - start, setup=setup)

    def tune(self, job: Job, choices: dict[str, list[Any]], max_seconds: float) -> Setup:
        """Varies one option at a time, since every combination would take too long to compile."""
        end_time = time.monotonic() + max_seconds

        def measure_speed(setup: Setup) -> float:
            self.run_batches(job, setup, 1)  # Warm-up, which triggers JIT compilation.
            return measure_best_timing(
                lambda round_count: self.time_rounds(job, setup, round_count), PROBE_SECONDS
            ).speed

        best = {option: values[0] for option, values in choices.items()}
        best_speed = measure_speed(best)
        for option, values in choices.items():
            for value in list(dict.fromkeys(values))[1:]:
                if time.monotonic() >= end_time:
                    return best
                candidate = best | {option: value}
                if (candidate_speed := measure_speed(candidate)) > best_speed:
                    best, best_speed = candidate, candidate_speed
        return best
