"""Runs the benchmark of online training methods: python -m bench.network.online"""

import sys

from bench.benchmark import Benchmark, make_choice_parser, make_list_parser
from bench.network.data import add_data_option, validate_data_directory
from bench.network.online.job import METHODS, OnlineJob

CAPTION = """\
Online training: 10,000 steps of one example each, in steps per second. Each method changes one
aspect of "vanilla", which is SGD on a network with one hidden layer of 100 sigmoid units."""


def main() -> int:
    benchmark = Benchmark("bench.network.online", ["numba"], CAPTION)
    parser = benchmark.make_parser()
    add_data_option(parser)
    parser.add_argument(
        "--methods",
        type=make_list_parser(make_choice_parser(list(METHODS))),
        default=list(METHODS),
        help=f"default: {','.join(METHODS)}",
    )
    options = benchmark.parse_options(parser)
    data = validate_data_directory(parser, options.data)
    return benchmark.run(
        options, [OnlineJob(data, name, options.device) for name in options.methods]
    )


sys.exit(main())
