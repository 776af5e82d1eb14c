"""The options that the benchmarks share, and their table of results.

A "peer" is an implementation of the same simulation in another library, such as JAX.
"""

import argparse
import importlib.metadata
import importlib.util
import json
import math
import platform
import re
import shutil
import subprocess
import sys
import traceback
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, TypeVar

from bench.timing import CORE_COUNT, Job, TimingOptions, time_learnsim, time_peer

T = TypeVar("T")

NOTES = """\
Each figure is the best of up to three runs. learnsim's time is the `seconds` of its summary.json,
and "whole process" adds its start-up and its report. A peer runs in the fastest of the setups
tried, and its time excludes compilation and data loading. learnsim's time includes the statistics
over the trials, and so does a peer's on a GPU."""


def make_list_parser(parse_item: Callable[[str], T]) -> Callable[[str], list[T]]:
    def parse_list(text: str) -> list[T]:
        return [parse_item(part.strip().lower()) for part in text.split(",")]

    return parse_list


def make_choice_parser(names: Sequence[str]) -> Callable[[str], str]:
    def parse_choice(text: str) -> str:
        if text not in names:
            raise argparse.ArgumentTypeError(f"{text!r} is not one of {', '.join(names)}")
        return text

    return parse_choice


def make_int_parser(limit: int) -> Callable[[str], int]:
    def parse_int(text: str) -> int:
        if not text.isdecimal() or not 1 <= int(text) <= limit:
            raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 1 to {limit}")
        return int(text)

    return parse_int


def get_library(peer: str) -> str:
    """A peer's name starts with that of its library, as torch_graphs does."""
    return peer.partition("_")[0]


def describe_machine(device: str, peers: Iterable[str]) -> dict[str, str]:
    libraries = sorted({"numpy", *map(get_library, peers)})
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    machine = {"CPU": f"{model[1] if model else platform.machine()}, {CORE_COUNT} cores"}
    if device == "cuda":
        query = ["nvidia-smi", "--query-gpu=name", "--format=csv,noheader"]
        machine["GPU"] = subprocess.check_output(query, text=True).splitlines()[0]
    machine["Python"] = platform.python_version()
    # CuPy's distribution is named after its CUDA version.
    distributions = importlib.metadata.packages_distributions()
    return machine | {
        name: importlib.metadata.version(name if name != "cupy" else distributions[name][0])
        for name in libraries
    }


def format_machine(machine: dict[str, str]) -> str:
    return "; ".join(f"{name}: {value}" for name, value in machine.items())


def format_row(cells: Iterable[object]) -> str:
    return f"| {' | '.join(map(str, cells))} |"


def print_row(cells: Iterable[object]) -> None:
    print(format_row(cells), flush=True)


def print_header(names: Sequence[str]) -> None:
    print_row(names)
    print_row("---" for _ in names)


def append_json_row(path: Path | None, row: dict[str, Any]) -> None:
    if path:
        with path.open("a") as out:
            print(json.dumps(row), file=out)


def format_value(value: float | None) -> str:
    if value is None:
        return "failed"
    for scale, suffix in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if value >= 0.9995 * scale:
            return f"{value / scale:.3g}{suffix}"
    return f"{value:.3g}"


def make_common_parser(package: str, description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(f"python -m {package}", description=description)
    add = parser.add_argument
    add("--learnsim", default="build/learnsim", help="the program (default: %(default)s)")
    add("--device", choices=["cpu", "cuda"], default="cpu", help="default: %(default)s")
    add("--out", type=Path, metavar="FILE.jsonl", help="append each row here, as JSON")
    return parser


def parse_common_options(parser: argparse.ArgumentParser) -> argparse.Namespace:
    options = parser.parse_args()
    if options.device == "cuda" and not shutil.which("nvidia-smi"):
        parser.error("--device cuda needs an NVIDIA driver, and nvidia-smi is not on the PATH")
    if not (program := shutil.which(options.learnsim)):
        parser.error(f"{options.learnsim} is not a program: build it, or pass --learnsim")
    options.learnsim = Path(program).absolute()
    check_writable(parser, options.out)
    return options


def check_writable(parser: argparse.ArgumentParser, path: Path | None) -> None:
    try:
        if path:
            path.open("a").close()
    except OSError as error:
        parser.error(f"cannot write {path}: {error.strerror}")


def measure_implementation(
    package: str, name: str, job: Job, program: Path, options: TimingOptions
) -> dict[str, Any]:
    """Times learnsim or a peer of `package`. After a failure, the result has only an "error"."""
    try:
        timing = (
            time_learnsim(program, job, options)
            if name == "learnsim"
            else time_peer(f"{package}.{name}_peer", job, options)
        )
    except Exception as error:  # A peer may raise any exception; continue with the others.
        print(f"{name} failed on {job.get_labels()}:", file=sys.stderr)
        traceback.print_exception(error)
        return {"error": repr(error)}
    result = asdict(timing) | {"per_second": job.work_per_trial * timing.speed}
    if timing.wall_seconds:
        result["whole_process_per_second"] = (
            job.work_per_trial * timing.trials / timing.wall_seconds
        )
    return {key: value for key, value in result.items() if value is not None}


@dataclass(frozen=True)
class Benchmark:
    """One benchmark. Its peers are the modules PACKAGE.NAME_peer, each named after its library."""

    package: str
    peers: Sequence[str]
    caption: str
    gpu_peers: Sequence[str] = ("jax",)

    def make_parser(self) -> argparse.ArgumentParser:
        parser = make_common_parser(self.package, self.caption)
        add = parser.add_argument
        add(
            "--peers",
            type=make_list_parser(make_choice_parser(sorted({*self.peers, *self.gpu_peers}))),
            help=f"default: {','.join(self.peers)}; on cuda, {','.join(self.gpu_peers)}",
        )
        add("--seconds", type=float, default=0.8, help="length of a timed run (default: 0.8)")
        return parser

    def parse_options(self, parser: argparse.ArgumentParser) -> argparse.Namespace:
        """Parses and validates the options, so that errors appear before any timing starts."""
        options = parse_common_options(parser)
        available_peers = self.gpu_peers if options.device == "cuda" else self.peers
        options.peers = options.peers or available_peers
        if not set(options.peers) <= set(available_peers):
            parser.error(f"on {options.device} the only peers are: {', '.join(available_peers)}")
        if not 0 < options.seconds < math.inf:
            parser.error("--seconds must be positive")
        for peer in options.peers:
            if not importlib.util.find_spec(library := get_library(peer)):
                parser.error(
                    f"{library} is missing: install bench/requirements.txt, or pass --peers"
                )
        return options

    def run(self, options: argparse.Namespace, jobs: Sequence[Job]) -> int:
        """Prints the table row by row. Returns exit status 1 if any implementation failed."""
        return int(any(row["ratio"] is None for row in self.measure_table(options, jobs)))

    def measure_table(
        self, options: argparse.Namespace, jobs: Sequence[Job]
    ) -> list[dict[str, Any]]:
        """Prints the table and returns its rows. A row's ratio is None after any failure."""
        machine = describe_machine(options.device, options.peers)
        print(self.caption, NOTES, sep="\n", end="\n\n")
        print(format_machine(machine), end="\n\n")
        names = ["learnsim", *options.peers]
        header = [
            *jobs[0].get_labels(),
            *names,
            "learnsim / fastest peer",
            "learnsim, whole process",
        ]
        print_header(header)

        rows = []
        timing_options = TimingOptions(
            options.seconds, includes_statistics=options.device == "cuda"
        )
        for job in jobs:
            results = {
                name: measure_implementation(
                    self.package, name, job, options.learnsim, timing_options
                )
                for name in names
            }
            speeds = [result.get("per_second") for result in results.values()]
            learnsim_speed, *peer_speeds = (speed or math.nan for speed in speeds)
            ratio = None if None in speeds else learnsim_speed / max(peer_speeds)
            whole_process_speed = results["learnsim"].get("whole_process_per_second")
            print_row(
                [
                    *job.get_labels().values(),
                    *map(format_value, [*speeds, ratio, whole_process_speed]),
                ]
            )
            row = {"device": job.device, "ratio": ratio, "machine": machine, "results": results}
            rows.append(job.get_labels() | row)
            append_json_row(options.out, rows[-1])
        return rows
