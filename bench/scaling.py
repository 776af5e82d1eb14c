"""Measures the cost of MPI ranks, checkpoints, parameter sweeps and interrupts, on the CPU.

python -m bench.scaling [--program build/learnsim] [--seconds 2]
"""

import argparse
import itertools
import json
import os
import shutil
import signal
import struct
import subprocess
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

BASELINE = "steps = 5000\nrecord_every = 50\n"
SIGMAS = [round(0.01 + i / 1e5, 5) for i in range(1000)]
# The same work per trial as BASELINE, plus the records and paired differences of each variant.
SWEEP = f"{BASELINE}sweep.sigma = {SIGMAS}\n"
LARGE_SWEEP = "outputs = 2\ninputs = 2\nsweep.sigma = {start = 0.01, stop = 1, count = 9000}\n"
LARGE_SWEEP += "steps = 100\n"
WIDE_NETWORK = 'model = "network"\ndataset = "fashion-mnist"\nhidden = [4096, 4096]\nbatch = 4096\n'
OVERSIZED_EXPERIMENTS = {
    "10,000 variants of 100,000 records": "steps = 99999\nrecord_every = 1\n"
    "sweep.sigma = {start = 0.01, stop = 1, count = 10000}\n",
    "a key of 40,000 parts": ".".join(["a"] * 40_000) + " = 1\n",
}
# Open MPI does not run as root without these variables, and a container may have no other user.
ALLOW_ROOT_ENVIRONMENT = {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}

Row = tuple[str, str, str]


@dataclass(frozen=True)
class RunMetrics:
    seconds: float  # Simulation time, including checkpoints and MPI messages.
    wall_seconds: float
    speed: float  # Trial-steps per second.
    megabytes: float  # Peak resident memory.
    checkpoint_bytes: int


@dataclass(frozen=True)
class ProgramRunner:
    program: Path
    directory: Path

    @property
    def out(self) -> Path:
        return self.directory / "out"

    def start(
        self, toml: str, trial_count: int, *options: str, rank_count: int
    ) -> subprocess.Popen[bytes]:
        shutil.rmtree(self.out, ignore_errors=True)
        experiment = self.directory / "experiment.toml"
        experiment.write_text(f"trials = {trial_count}\n{toml}", encoding="utf-8")
        if rank_count:
            command = [
                "mpirun",
                "-n",
                str(rank_count),
                f"{self.program}-mpi",
                "run",
                "--threads",
                "1",
            ]
        else:
            command = [str(self.program), "run", "--threads", "2"]
        command += [str(experiment), "--device", "cpu", "--out", str(self.out), *options]
        null_stream = subprocess.DEVNULL
        return subprocess.Popen(
            command, env=os.environ | ALLOW_ROOT_ENVIRONMENT, stdout=null_stream, stderr=null_stream
        )

    def run(self, toml: str, trial_count: int, *options: str, rank_count: int = 0) -> RunMetrics:
        start = time.perf_counter()
        peak_kilobytes = 0
        with self.start(toml, trial_count, *options, rank_count=rank_count) as process:
            while process.poll() is None:
                peak_kilobytes = max(peak_kilobytes, read_peak_kilobytes(process.pid))
                time.sleep(0.01)
        wall_seconds = time.perf_counter() - start
        if process.returncode != 0:
            raise SystemExit(f"exit status {process.returncode} from {process.args!r}")
        summary = json.loads((self.out / "summary.json").read_bytes())
        seconds = summary["seconds"]
        size = (self.out / "checkpoint.bin").stat().st_size
        return RunMetrics(
            seconds, wall_seconds, summary["trial_steps"] / seconds, peak_kilobytes / 1024, size
        )

    def time_interrupt(
        self, toml: str, after: float | Path, trial_count: int = 4_000_000_000
    ) -> float:
        """The seconds from SIGINT to the exit. `after` is a delay, or a file to wait for."""
        with self.start(toml, trial_count, rank_count=0) as process:
            if isinstance(after, Path):
                while not after.exists() and process.poll() is None:
                    time.sleep(0.01)
            else:
                time.sleep(after)
            process.send_signal(signal.SIGINT)
            start = time.perf_counter()
        seconds = time.perf_counter() - start
        if process.returncode != 130:
            raise SystemExit(f"exit status {process.returncode} from an interrupted run")
        return seconds

    def time_rejection(self, toml: str) -> float:
        start = time.perf_counter()
        if (status := self.start(toml, 1, rank_count=0).wait()) != 2:
            raise SystemExit(f"exit status {status} from an oversized experiment")
        return time.perf_counter() - start


def read_peak_kilobytes(pid: int) -> int:
    """Returns the peak resident memory of `pid`. Unlike getrusage, it excludes the parent's."""
    fields = Path(f"/proc/{pid}/status").read_text().partition("VmHWM:")[2].split()
    return int(fields[0]) if fields else 0


def measure_scaling(runner: ProgramRunner, seconds: float) -> Iterator[Row]:
    trial_count = round(1024 * seconds / runner.run(BASELINE, 1024).seconds)

    # Interleave the configurations, so that a temporary slowdown affects all of them.
    has_mpi = Path(f"{runner.program}-mpi").exists()
    baseline_runs: list[RunMetrics] = []
    checkpointing_runs: list[RunMetrics] = []
    mpi_runs: list[RunMetrics] = []
    for _ in range(3):
        baseline_runs.append(runner.run(BASELINE, trial_count))
        checkpointing_runs.append(runner.run(BASELINE, trial_count, "--checkpoint-every", "0.5"))
        if has_mpi:
            mpi_runs.append(runner.run(BASELINE, trial_count, rank_count=2))
    best_baseline = max(baseline_runs, key=lambda run: run.speed)
    if has_mpi:
        speed_ratio = max(run.speed for run in mpi_runs) / best_baseline.speed
        yield "Two ranks against two threads", f"{speed_ratio:.0%}", "90%"
    cost = best_baseline.speed / max(run.speed for run in checkpointing_runs) - 1
    yield "Cost of a checkpoint every 0.5 s", f"{cost:+.1%}", "2% at 30 s"

    large_run = runner.run(BASELINE, 10 * trial_count)
    yield "Ten times the trials: time", f"{large_run.seconds / best_baseline.seconds:.2f}x", "10x"
    memory = f"{best_baseline.megabytes:.1f} MB, then {large_run.megabytes:.1f} MB"
    yield "Ten times the trials: memory", memory, "the same"
    yield "Checkpoint of 101 records", f"{large_run.checkpoint_bytes / 1e3:.0f} kB", ""

    sweep = runner.run(SWEEP, 64)
    yield (
        "1,000 variants of 64 trials against one run",
        f"{sweep.speed / large_run.speed:.0%}",
        "70%",
    )
    speed_ratio = sweep.speed * sweep.seconds / sweep.wall_seconds / large_run.speed
    yield "The same, with its theory and its files", f"{speed_ratio:.0%}", ""
    yield "Checkpoint of that sweep", f"{sweep.checkpoint_bytes / 1e6:.0f} MB", ""

    yield "Ctrl-C", f"{runner.time_interrupt(BASELINE, 1):.2f} s", "2 s"
    yield "Ctrl-C in that sweep", f"{runner.time_interrupt(SWEEP, sweep.wall_seconds):.2f} s", "2 s"


def measure_latencies(runner: ProgramRunner) -> Iterator[Row]:
    for stage, delay in (("initialization", 0.6), ("a step", 12.0)):
        seconds = runner.time_interrupt(WIDE_NETWORK, delay, trial_count=2)
        yield f"Ctrl-C in {stage} of a 4096 x 4096 network", f"{seconds:.2f} s", "2 s"
    seconds = runner.time_interrupt(LARGE_SWEEP, 3.0, trial_count=64)
    yield "Ctrl-C while simulating 9,000 variants", f"{seconds:.2f} s", "2 s"
    seconds = runner.time_interrupt(LARGE_SWEEP, runner.out / "checkpoint.bin", trial_count=4)
    yield "Ctrl-C while writing 9,000 variants", f"{seconds:.2f} s", "2 s"

    # 1 GB of blank images, as sparse files.
    data = runner.directory / "large-data"
    data.mkdir()
    for split, count in (("train", 1_300_000), ("t10k", 100)):
        with (data / f"{split}-images-idx3-ubyte").open("wb") as images:
            images.write(struct.pack(">4I", 0x803, count, 28, 28) + b"\xff")
            images.truncate(16 + 28 * 28 * count)
        labels = struct.pack(">2I", 0x801, count) + bytes([0, 1]) * (count // 2)
        (data / f"{split}-labels-idx1-ubyte").write_bytes(labels)
    toml = f'model = "network"\ndataset = {json.dumps(str(data.resolve()))}\n'
    yield "Ctrl-C while loading 1 GB", f"{runner.time_interrupt(toml, 0.3):.2f} s", "2 s"

    for name, oversized in OVERSIZED_EXPERIMENTS.items():
        yield f"Rejecting {name}", f"{runner.time_rejection(oversized):.2f} s", "1 s"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", type=Path, default=Path("build/learnsim"))
    parser.add_argument("--seconds", type=float, default=2, help="duration of each short run")
    options = parser.parse_args()
    print("| Measure | Result | Target |\n|---|---|---|")
    with tempfile.TemporaryDirectory(dir=".") as directory:  # /tmp may be tmpfs, with no fsync cost
        runner = ProgramRunner(options.program.resolve(), Path(directory))
        for row in itertools.chain(
            measure_scaling(runner, options.seconds), measure_latencies(runner)
        ):
            print(f"| {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    main()
