"""Runs the real executable, and reads what it writes."""

import csv
import io
import json
import random
import struct
import subprocess
import tempfile
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]

EXIT_SUCCESS, EXIT_DISAGREES, EXIT_INPUT_ERROR, EXIT_MACHINE_ERROR, EXIT_INTERRUPTED = (
    0,
    1,
    2,
    3,
    130,
)

# Reached only if the program hangs, or starts a run that it should have rejected.
TIMEOUT_SECONDS = 240

SMALL_RUN = {"outputs": 5, "inputs": 3, "trials": 100, "steps": 20}
# This run would take years, so a command that returns must have rejected it before simulating.
HUGE_RUN = {"trials": 4_000_000_000, "steps": 10_000_000}

IMAGE_SIDE = 4


def read_csv(text):
    return list(csv.DictReader(io.StringIO(text)))


def write_experiment(**keys):
    path = Path("experiment.toml")
    path.write_text("".join(f"{key} = {json.dumps(value)}\n" for key, value in keys.items()))
    return path


def write_dots_dataset(labels):
    """Writes a dataset to ./dots, in which a class-k image is faint noise with pixel k at 255."""
    generator = random.Random(1)
    directory = Path("dots")
    directory.mkdir()
    for split, examples_per_class in (("train", 20), ("t10k", 5)):
        example_labels = list(labels) * examples_per_class
        pixels = [
            255 if pixel == label else generator.randrange(40)
            for label in example_labels
            for pixel in range(IMAGE_SIDE * IMAGE_SIDE)
        ]
        header = struct.pack(">4I", 0x803, len(example_labels), IMAGE_SIDE, IMAGE_SIDE)
        (directory / f"{split}-images-idx3-ubyte").write_bytes(header + bytes(pixels))
        header = struct.pack(">2I", 0x801, len(example_labels))
        (directory / f"{split}-labels-idx1-ubyte").write_bytes(header + bytes(example_labels))


def wait_until(condition, process):
    """Waits until `condition()` is true or `process` has exited."""
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not condition() and process.poll() is None:
        assert time.monotonic() < deadline
        time.sleep(0.005)


def get_checkpoint_mtimes(directory):
    return {path: path.stat().st_mtime_ns for path in Path(directory).rglob("checkpoint.bin")}


def find_rank_pids(mpirun):
    """Returns the pid of each child process of `mpirun`, by rank."""
    pids = {}
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(FileNotFoundError, ProcessLookupError):
            if f"PPid:\t{mpirun.pid}\n".encode() in (process / "status").read_bytes():
                rank = (process / "environ").read_bytes().split(b"OMPI_COMM_WORLD_RANK=")[1]
                pids[int(rank.split(b"\0")[0])] = int(process.name)
    return pids


def snapshot_files():
    """Maps each path under the working directory to its contents, or to False if not a file."""
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


@dataclass(frozen=True)
class Results:
    directory: Path
    stdout: str = ""
    stderr: str = ""

    @property
    def curve_bytes(self):
        return (self.directory / "curves.csv").read_bytes()

    @property
    def tables(self):
        """The contents of the files that must not depend on threads, shards or resuming."""
        paths = [*self.directory.glob("*.csv"), *self.directory.glob("*.npz")]
        assert self.directory / "curves.csv" in paths
        return {path.name: path.read_bytes() for path in paths}

    @property
    def curves(self):
        return read_csv(self.curve_bytes.decode())

    @property
    def summary(self):
        return json.loads((self.directory / "summary.json").read_bytes())

    @property
    def verdicts(self):
        return [variant["verdict"] for variant in self.summary["variants"]]


@dataclass(frozen=True)
class Program:
    path: Path
    device: str = "cpu"
    emulated: bool = False
    launcher: tuple = ()

    def __call__(self, *arguments, status=EXIT_SUCCESS):
        process = subprocess.run(
            [*self.launcher, self.path, *map(str, arguments)],
            capture_output=True,
            encoding="utf-8",
            timeout=TIMEOUT_SECONDS,
        )
        assert status in (None, process.returncode), process.stdout + process.stderr
        return process

    def run(self, experiment, *options, out=None, status=EXIT_SUCCESS):
        out = Path(out or tempfile.mkdtemp(dir="."))
        options = ("--device", self.device, "--out", out, *options)
        process = self("run", experiment, *options, status=status)
        return Results(out, process.stdout, process.stderr)

    @contextmanager
    def start(self, experiment, *options):
        arguments = ["run", experiment, "--device", self.device, *options]
        command = [*self.launcher, self.path, *map(str, arguments)]
        streams = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
        with subprocess.Popen(command, **streams, encoding="utf-8") as process:
            try:
                yield process
            finally:
                # SIGKILL would leave a launcher's ranks running.
                process.terminate() if self.launcher else process.kill()

    def run_and_signal(self, signal, experiment, *options, out):
        """Sends `signal` after the run writes a checkpoint. Returns the exit status and stderr."""
        checkpoint_options = ("--out", out, "--checkpoint-every", 0.01)
        before = get_checkpoint_mtimes(out)
        with self.start(experiment, *checkpoint_options, *options) as process:
            wait_until(lambda: get_checkpoint_mtimes(out) != before, process)
            process.send_signal(signal)
            _, message = process.communicate(timeout=TIMEOUT_SECONDS)
        return process.returncode, message

    # Returns a trial count for which `experiment` runs for approximately `seconds`.
    def estimate_trial_count(self, seconds, experiment, *options):
        trial_count = 8
        while True:
            elapsed_seconds = self.run(experiment, *options, "--trials", trial_count).summary[
                "seconds"
            ]
            if elapsed_seconds > seconds / 5:
                return max(round(trial_count * seconds / elapsed_seconds), 8)
            trial_count = round(trial_count * min(16, seconds / 3 / elapsed_seconds))

    def expect_error(self, *arguments, status=EXIT_INPUT_ERROR):
        """Runs a command that must fail without changing any file. Returns its error line."""
        before = snapshot_files()
        process = self(*arguments, status=status)
        assert snapshot_files() == before
        assert process.stdout == ""
        *notes, error_line = process.stderr.splitlines(keepends=True)
        assert all(note.startswith("note: ") for note in notes)
        assert error_line.startswith("learnsim: ")
        return error_line


def limit_resource(program: Program, option: str, limit: int) -> Program:
    """Returns `program` wrapped in the shell's `ulimit OPTION LIMIT`."""
    script = f'ulimit {option} {limit} && exec "$@"'
    return Program(program.path, launcher=("bash", "-c", script, "bash"))
