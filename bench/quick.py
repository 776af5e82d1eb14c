"""Runs the self-test and the headline benchmarks within a deadline, and reports them in Markdown.

The report is rewritten after each measurement, so a failure loses only its own cell. With --device
cpu this is a rehearsal on small jobs.
"""

import argparse
import datetime
import importlib.util
import math
import os
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from bench.benchmark import (
    append_json_row,
    check_writable,
    describe_machine,
    format_machine,
    format_row,
    format_value,
    get_library,
    make_choice_parser,
    make_common_parser,
    make_list_parser,
    measure_implementation,
    parse_common_options,
)
from bench.continual.job import SplitJob
from bench.custom.job import CustomJob
from bench.linear.job import LinearJob
from bench.network.data import add_data_option, validate_data_directory
from bench.network.job import NetworkJob
from bench.sweeps import Sweep, make_sweeps
from bench.timing import BenchmarkError, Job, TimingOptions, run_command

Result = dict[str, Any]

ROWS = ("selftest", "training", "protocol", "linear", "split-mnist", "sign_rule", "sweeps")
PEER_TITLES = {"jax": "JAX", "cupy": "CuPy", "torch_graphs": "PyTorch"}
MIN_SWEEP_RATIO = 0.7
# A peer tries further setups for this long. A network peer takes longer than that to compile one.
TUNING_SECONDS = 6
NOTES = f"""\
Each figure is the best of up to three runs, and includes the statistics over the trials. It
excludes start-up, data loading and compilation. A network peer runs in its most promising setup,
and any other in the best that it finds in about {TUNING_SECONDS} s. A ratio is to the fastest peer
that ran. The targets are for an H100."""


@dataclass
class Comparison:
    title: str
    package: str
    job: Job
    peers: list[str]
    min_speed: float | None = None
    min_ratio: float | None = None
    results: dict[str, Result] = field(default_factory=dict)

    def format_cells(self) -> list[str]:
        speeds = {name: result.get("per_second") for name, result in self.results.items()}
        texts = {
            name: format_result(self.results.get(name), "per_second", format_value)
            for name in ("learnsim", *self.peers)
        }
        speed = speeds.get("learnsim")
        peer_speeds = [value for peer in self.peers if (value := speeds.get(peer))]
        ratio = speed / max(peer_speeds) if speed and peer_speeds else None
        targets = []
        if self.min_speed:
            targets.append(format_target(format_value(self.min_speed), speed, self.min_speed))
        if self.min_ratio:
            # A peer that has not run might be the fastest, so it can only confirm a miss.
            is_final = len(peer_speeds) == len(self.peers) or (ratio or 0) < self.min_ratio
            label = f"{self.min_ratio:g}x"
            targets.append(format_target(label, ratio if is_final else None, self.min_ratio))
        return [
            self.title,
            texts["learnsim"],
            ", ".join(f"{PEER_TITLES[peer]} {texts[peer]}" for peer in self.peers),
            f"{format_value(ratio)}x" if ratio else "",
            ", ".join(targets),
        ]


def format_result(result: Result | None, key: str, format_number: Callable[[Any], str]) -> str:
    if result is None:
        return "not run"
    if "error" in result:
        return "timed out" if result["is_timed_out"] else "failed"
    return format_number(result[key])


def format_target(label: str, value: float | None, minimum: float) -> str:
    return f"{label} {'unmeasured' if value is None else 'met' if value >= minimum else 'missed'}"


def make_comparisons(options: argparse.Namespace) -> dict[str, Comparison]:
    data, device = options.data, options.device
    split_job = SplitJob(data, "task", "adam", 4, device)
    protocol_job = NetworkJob(data, "protocol", "none", 100, device)
    if device == "cpu":
        split_job = replace(split_job, epochs=1)
        protocol_job = replace(protocol_job, phase_steps=(200, 200))
    return {
        "training": Comparison(
            "Training of 784-100-10, steps/s",
            "bench.network",
            NetworkJob(data, "training", "none", 100, device),
            ["jax"],
            1.5e8,
            20,
        ),
        "protocol": Comparison(
            "The protocol, runs/s", "bench.network", protocol_job, ["jax"], min_ratio=5
        ),
        "linear": Comparison(
            "Linear 17x10, trial-steps/s",
            "bench.linear",
            LinearJob("node", 17, 10, "single", device),
            ["cupy", "jax"],
            2.5e10,
        ),
        "split-mnist": Comparison(
            "Split MNIST with Adam, runs/min",
            "bench.continual",
            split_job,
            ["jax", "torch_graphs"],
            min_ratio=2,
        ),
        "sign_rule": Comparison(
            "Custom `sign_rule` in double precision, trial-steps/s",
            "bench.custom",
            CustomJob("sign_rule", "double", device, options.learnsim),
            ["cupy", "jax"],
        ),
    }


class QuickCheck:
    def __init__(self, options: argparse.Namespace) -> None:
        self.options = options
        self.deadline = time.monotonic() + options.timeout
        self.comparisons = [
            comparison
            for name, comparison in make_comparisons(options).items()
            if name in options.rows
        ]
        self.sweeps = (
            make_sweeps(options.data, options.device)[:2] if "sweeps" in options.rows else []
        )
        self.results: dict[str, Result] = {}  # Of the self-test and the sweeps.
        self.peers = [peer for peer in PEER_TITLES if self.can_run(peer)]
        self.machine = describe_machine(options.device, self.peers)
        self.version = run_command([options.learnsim, "--version"]).strip()

    def can_run(self, peer: str) -> bool:
        is_installed = importlib.util.find_spec(get_library(peer)) is not None
        return is_installed and (peer != "cupy" or self.options.device == "cuda")

    def run_selftest(self) -> Result:
        try:
            print(run_command([self.options.learnsim, "selftest"], self.deadline))
        except BenchmarkError as error:
            print(f"selftest failed: {error}", file=sys.stderr)
            return {"error": str(error)}
        return {"outcome": "passed"}

    def time_implementation(self, comparison: Comparison, name: str) -> Result:
        is_network = isinstance(comparison.job, NetworkJob | SplitJob)
        on_gpu = self.options.device == "cuda"
        tuning_seconds = TUNING_SECONDS if on_gpu and not is_network else 0
        # A run of learnsim also uploads its data and allocates its memory, so it is longer.
        seconds = 0.05 if not on_gpu else 1.5 if name == "learnsim" else 0.6
        timing = TimingOptions(seconds, True, tuning_seconds, self.deadline)
        program = self.options.learnsim
        return measure_implementation(comparison.package, name, comparison.job, program, timing)

    def list_measurements(
        self,
    ) -> Iterator[tuple[str, dict[str, Result], str, Callable[[], Result]]]:
        """Yields a title, the dictionary and key for the result, and a function that measures it.

        learnsim goes first, because it needs the least time.
        """
        program, device = self.options.learnsim, self.options.device
        if "selftest" in self.options.rows:
            yield "selftest", self.results, "selftest", self.run_selftest
        for row in self.comparisons:
            yield (
                row.title,
                row.results,
                "learnsim",
                partial(self.time_implementation, row, "learnsim"),
            )
        for sweep in self.sweeps:
            measure = partial(sweep.measure, program, device, self.deadline)
            yield sweep.describe(), self.results, sweep.name, measure
        for row in self.comparisons:
            for peer in filter(self.peers.__contains__, row.peers):
                yield row.title, row.results, peer, partial(self.time_implementation, row, peer)

    def format_sweep(self, sweep: Sweep) -> list[str]:
        result = self.results.get(sweep.name)
        target = format_target(
            f"{MIN_SWEEP_RATIO:.0%}", (result or {}).get("ratio"), MIN_SWEEP_RATIO
        )
        return [sweep.describe(), "", "", format_result(result, "ratio", "{:.0%}".format), target]

    def format_report(self) -> str:
        heading = self.machine.get("GPU", "Rehearsal on a CPU: nothing below is a GPU measurement")
        selftest = format_result(self.results.get("selftest"), "outcome", str)
        rows = [
            ["Measure", "learnsim", "Peers", "Ratio", "Target"],
            ["---"] * 5,
            *(comparison.format_cells() for comparison in self.comparisons),
            *map(self.format_sweep, self.sweeps),
        ]
        if self.options.device == "cpu":
            rows = [row[:-1] for row in rows]  # The targets do not apply.
        paragraphs = [
            f"### {heading}",
            f"{self.version}, {datetime.date.today()}. {format_machine(self.machine)}.",
            f"`learnsim selftest`: {selftest}.",
            "\n".join(map(format_row, rows)),
            NOTES,
        ]
        return "\n\n".join(paragraphs) + "\n"

    def write_report(self) -> None:
        if self.options.report:
            self.options.report.write_text(self.format_report(), encoding="utf-8")

    def run(self) -> bool:
        """Returns whether every measurement succeeded. A missed target is not a failure."""
        succeeded = True
        self.write_report()
        for title, results, key, measure in self.list_measurements():
            if (start := time.monotonic()) >= self.deadline:
                return False
            result = results[key] = measure()
            if "error" in result:
                result["is_timed_out"] = time.monotonic() >= self.deadline
                succeeded = False
            print(f"{title} ({key}): {time.monotonic() - start:.0f} s", flush=True)
            row = {"row": title, "name": key, "device": self.options.device}
            append_json_row(self.options.out, row | {"machine": self.machine} | result)
            self.write_report()
        return succeeded


def main() -> int:
    parser = make_common_parser("bench.quick", __doc__)
    add_data_option(parser)
    add = parser.add_argument
    add("--report", type=Path, metavar="FILE.md", help="write the Markdown here too")
    add("--timeout", type=float, default=270, help="in seconds (default: %(default)s)")
    add(
        "--rows",
        type=make_list_parser(make_choice_parser(ROWS)),
        default=ROWS,
        help=f"default: {','.join(ROWS)}",
    )
    options = parse_common_options(parser)
    if not 0 < options.timeout < math.inf:
        parser.error("--timeout must be positive")
    check_writable(parser, options.report)
    options.data = validate_data_directory(parser, options.data)
    os.environ.setdefault("LEARNSIM_PYTHON", sys.executable)  # This interpreter has NumPy.
    check = QuickCheck(options)
    succeeded = check.run()
    print(f"\n{check.format_report()}")
    return 0 if succeeded else 1


if __name__ == "__main__":
    sys.exit(main())
