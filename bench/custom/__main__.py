"""Runs the benchmark of custom models: python -m bench.custom

A "peer" is an implementation of the same simulation in another library, such as JAX.
"""

import argparse
import os
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from bench.benchmark import (
    Benchmark,
    append_json_row,
    format_value,
    make_choice_parser,
    make_list_parser,
    print_header,
    print_row,
)
from bench.custom.job import MODELS, CustomJob
from bench.linear.job import LinearJob
from bench.timing import BenchmarkError, Timing, TimingOptions, run_learnsim, time_learnsim

TABLES = ("peers", "built-in", "sweep")
PRECISIONS = ("single", "double")
SWEEP_VARIANT_COUNT = 1000
BENCHMARK = Benchmark(
    "bench.custom",
    ["jax", "numba"],
    "Custom models, in trial-steps per second: 1,000 steps per trial, recorded every 50.",
    gpu_peers=["jax", "cupy"],
)


def parse_options() -> argparse.Namespace:
    parser = BENCHMARK.make_parser()
    for name, choices, default in (
        ("--models", list(MODELS), ",".join(MODELS)),
        ("--precision", PRECISIONS, "double"),
        ("--tables", TABLES, ",".join(TABLES)),
    ):
        parser.add_argument(
            name,
            type=make_list_parser(make_choice_parser(choices)),
            default=default,
            help=f"one or more of {','.join(choices)} (default: %(default)s)",
        )
    parser.add_argument(
        "--quick", action="store_const", dest="seconds", const=0.3, help="short for --seconds 0.3"
    )
    return BENCHMARK.parse_options(parser)


def make_job(options: argparse.Namespace, model: str, precision: str) -> CustomJob:
    return CustomJob(model, precision, options.device, options.learnsim)


def run_short_job(job: CustomJob) -> Timing:
    """The first call for a model compiles it, which later timings must not include."""
    return run_learnsim(job.program, job.make_short_job(), job.min_trial_count)


def report_row(options: argparse.Namespace, table: str, row: dict[str, Any]) -> None:
    print_row(format_value(cell) if isinstance(cell, float) else cell for cell in row.values())
    append_json_row(options.out, {"table": table, "device": options.device} | row)


def compare_with_peers(options: argparse.Namespace, jobs: Sequence[CustomJob]) -> bool:
    """Prints the tables of speed and of latency. Returns whether every implementation succeeded."""
    latencies = [[run_short_job(job).wall_seconds for _ in range(2)] for job in jobs]
    peers = [peer for peer in options.peers if peer != "cupy"]
    rows = []
    if peers:
        rows = BENCHMARK.measure_table(argparse.Namespace(**vars(options) | {"peers": peers}), jobs)

    print("\nSeconds to a first result. learnsim's are of its whole process, tracing included, and")
    print("a peer's are of its first call, without starting Python or importing the library.\n")
    names = ["learnsim, cold", "learnsim, cached", *peers]
    print_header(["model", "precision", *names])
    for index, job in enumerate(jobs):
        peer_seconds = [rows[index]["results"][peer].get("first_batch_seconds") for peer in peers]
        cells = dict(zip(names, latencies[index] + peer_seconds, strict=True))
        report_row(options, "first result", job.get_labels() | cells)

    cupy_jobs = [job for job in jobs if job.model == "sign_rule" and "cupy" in options.peers]
    if cupy_jobs:
        print()
        cupy_options = argparse.Namespace(**vars(options) | {"peers": ["cupy"]})
        rows += BENCHMARK.measure_table(cupy_options, cupy_jobs)
    return all(row["ratio"] is not None for row in rows)


def compare_with_built_in(options: argparse.Namespace) -> None:
    print("\nNode perturbation at 17x10, in trial-steps per second.\n")
    print_header(["precision", "custom", "built-in", "ratio"])
    for precision in PRECISIONS:
        custom_job = make_job(options, "node", precision)
        run_short_job(custom_job)
        custom, built_in = (
            job.work_per_trial
            * time_learnsim(options.learnsim, job, TimingOptions(options.seconds)).speed
            for job in (custom_job, LinearJob("node", 17, 10, precision, options.device))
        )
        row = {"custom": custom, "built-in": built_in, "ratio": custom / built_in}
        report_row(options, "built-in", {"precision": precision, **row})


def time_sweep(options: argparse.Namespace) -> None:
    """Compares a sweep with one variant that has as many trials in total."""
    trial_count = 64 if options.device == "cpu" else 4096
    print(f"\nSeconds of the whole process for sign_rule, with {SWEEP_VARIANT_COUNT:,} values of")
    print(f"eta and {trial_count:,} trials of each, or with all those trials in one variant.\n")
    print_header(["precision", "sweep", "one variant"])
    rates = np.linspace(1e-5, 4e-4, SWEEP_VARIANT_COUNT).tolist()
    for precision in options.precision:
        job = make_job(options, "sign_rule", precision)
        run_short_job(job)
        sweep_job = replace(job, sweep=f'"parameters.eta" = {rates}')
        sweep = run_learnsim(job.program, sweep_job, trial_count)
        one_variant = run_learnsim(job.program, job, trial_count * SWEEP_VARIANT_COUNT)
        row = {"sweep": sweep.wall_seconds, "one variant": one_variant.wall_seconds}
        report_row(options, "sweep", {"precision": precision, **row})


def run_tables(options: argparse.Namespace) -> bool:
    succeeded = True
    if "peers" in options.tables:
        jobs = [
            make_job(options, model, precision)
            for model in options.models
            for precision in options.precision
        ]
        succeeded = compare_with_peers(options, jobs)
    if "built-in" in options.tables and "node" in options.models:
        compare_with_built_in(options)
    if "sweep" in options.tables and "sign_rule" in options.models:
        time_sweep(options)
    return succeeded


def main() -> int:
    options = parse_options()
    # learnsim traces with the python3 on the PATH, and this interpreter has NumPy.
    os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    with tempfile.TemporaryDirectory() as cache_directory:
        os.environ["XDG_CACHE_HOME"] = cache_directory  # So that each model's first run is cold.
        try:
            return 0 if run_tables(options) else 1
        except BenchmarkError as error:
            print(f"learnsim failed: {error}", file=sys.stderr)
            return 1


sys.exit(main())
