"""Compares the throughput of sweeps with that of one large run: python -m bench.sweeps"""

import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from bench.benchmark import (
    append_json_row,
    describe_machine,
    format_machine,
    make_common_parser,
    parse_common_options,
    print_header,
    print_row,
)
from bench.network.data import add_data_option, validate_data_directory
from bench.network.job import GPU_NETWORK_COUNT, NetworkJob
from bench.scaling import BASELINE
from bench.timing import BenchmarkError, Timing, run_toml


@dataclass(frozen=True)
class Sweep:
    name: str
    toml: str  # One variant, without the number of trials.
    key: str
    value_range: tuple[float, float]
    variant_count: int
    trial_count: int  # Of each variant.
    large_trial_count: int  # Of the run with one variant.

    def describe(self) -> str:
        return (
            f"{self.name}: {self.variant_count:,} values of `{self.key}` with {self.trial_count:,} "
            f"trials each, against {self.large_trial_count:,} trials of one"
        )

    def measure(self, program: Path, device: str, deadline: float | None = None) -> dict[str, Any]:
        """Returns the sweep's trials per second as a fraction of the large run's, or an "error"."""

        def run_twice(keys: str) -> Timing:
            timings = [
                run_toml(program, keys + self.toml, device, None, deadline) for _ in range(2)
            ]
            return min(timings, key=lambda timing: timing.seconds)

        values = np.linspace(*self.value_range, self.variant_count).tolist()
        try:
            sweep = run_twice(f"trials = {self.trial_count}\nsweep.{self.key} = {values}\n")
            large_run = run_twice(f"trials = {self.large_trial_count}\n")
        except BenchmarkError as error:
            print(f"{self.describe()} failed: {error}", file=sys.stderr)
            return {"error": str(error)}
        return {
            "ratio": sweep.speed / large_run.speed,
            "seconds": sweep.seconds,
            "wall_seconds": sweep.wall_seconds,
            "large_seconds": large_run.seconds,
            "large_wall_seconds": large_run.wall_seconds,
        }


def make_linear_sweep(variant_count: int, trial_count: int, large_trial_count: int) -> Sweep:
    counts = (variant_count, trial_count, large_trial_count)
    return Sweep("Linear 17x10", BASELINE, "sigma", (0.01, 0.02), *counts)


def make_network_sweep(data: Path, kind: str, device: str) -> Sweep:
    job = NetworkJob(data, kind, "none", 100, device)
    toml = (job if device == "cuda" else job.make_short_job()).to_toml()
    counts = (64, 8, GPU_NETWORK_COUNT) if device == "cuda" else (4, 2, 8)
    return Sweep(f"Network {kind}", toml, "rate", (0.01, 0.1), *counts)


def make_sweeps(data: Path, device: str) -> list[Sweep]:
    """The first two are the headline sweeps. A CPU gets small ones."""
    variant_count, trial_count = (1000, 4096) if device == "cuda" else (20, 256)
    total_count = variant_count * trial_count
    return [
        make_linear_sweep(variant_count, trial_count, total_count),
        make_network_sweep(data, "protocol", device),
        make_linear_sweep(variant_count, 64, total_count),
        make_network_sweep(data, "training", device),
    ]


def main() -> int:
    parser = make_common_parser("bench.sweeps", __doc__)
    add_data_option(parser)
    options = parse_common_options(parser)
    data = validate_data_directory(parser, options.data)
    machine = describe_machine(options.device, [])
    print("The better of two runs. Throughput is in trials per second of the simulation.\n")
    print(format_machine(machine), end="\n\n")
    print_header(["sweep", "throughput ratio", "its seconds", "whole process"])
    status = 0
    for sweep in make_sweeps(data, options.device):
        result = sweep.measure(options.learnsim, options.device)
        cells = ["failed"] * 3
        if "error" in result:
            status = 1
        else:
            seconds = (f"{result[key]:.2f}" for key in ("seconds", "wall_seconds"))
            cells = [f"{result['ratio']:.0%}", *seconds]
        print_row([sweep.describe(), *cells])
        row = {"sweep": sweep.describe(), "device": options.device, "machine": machine}
        append_json_row(options.out, row | result)
    return status


if __name__ == "__main__":
    sys.exit(main())
