"""Runs the linear model's benchmark: python -m bench.linear"""

import argparse
import sys

from bench.benchmark import Benchmark, make_choice_parser, make_int_parser, make_list_parser
from bench.linear.job import RULES, LinearJob

SHAPES = "1x1,2x2,5x3,17x10,16x11,20x12,32x32,64x64,100x7,3x200,128x128,256x256"


def parse_shape(text: str) -> tuple[int, int]:
    if text.count("x") != 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a shape such as 17x10")
    outputs, inputs = map(make_int_parser(1024), text.split("x"))
    return outputs, inputs


def main() -> int:
    benchmark = Benchmark(
        "bench.linear",
        ["jax", "numpy", "numba"],
        "Linear rules, in trial-steps per second: up to 1,000 steps per trial, recorded every 50.",
        gpu_peers=["jax", "cupy"],
    )
    parser = benchmark.make_parser()
    add = parser.add_argument
    add(
        "--rules",
        type=make_list_parser(make_choice_parser(RULES)),
        default="node",
        help=f"one or more of {','.join(RULES)}",
    )
    add(
        "--shapes",
        type=make_list_parser(parse_shape),
        default=SHAPES,
        help="outputs x inputs: %(default)s",
    )
    add("--precision", choices=["single", "double"], default="single", help="default: single")
    options = benchmark.parse_options(parser)
    jobs = [
        LinearJob(
            rule,
            m,
            n,
            options.precision,
            options.device,
            200 if rule == "weight" and m * n > 2**14 else 1000,
        )
        for rule in options.rules
        for m, n in options.shapes
    ]
    return benchmark.run(options, jobs)


sys.exit(main())
