"""Runs the benchmark of dropout rules ("gates"): python -m bench.network

A "peer" is an implementation of the same simulation in another library, such as JAX.
"""

import sys

from bench.benchmark import Benchmark, make_choice_parser, make_int_parser, make_list_parser
from bench.network.data import add_data_option, validate_data_directory
from bench.network.job import GATES, NetworkJob

JOB_KINDS = ("training", "protocol")
CAPTION = """\
Dropout: 5,000 steps on every class but 4, then 5,000 on class 4. "training" is in steps per second,
and includes an evaluation of about 60 images per network in learnsim, but none in the peers.
"protocol" adds 101 evaluations of the whole test set, and is in runs per second."""


def main() -> int:
    benchmark = Benchmark(
        "bench.network", ["jax", "torch", "numba"], CAPTION, gpu_peers=["jax", "torch_graphs"]
    )
    parser = benchmark.make_parser()
    add_data_option(parser)
    add = parser.add_argument
    add(
        "--widths",
        type=make_list_parser(make_int_parser(4096)),
        default=[100],
        help="e.g. 32,100,800; default: 100",
    )
    add(
        "--gates",
        type=make_list_parser(make_choice_parser(GATES)),
        default=GATES,
        help=f"default: {','.join(GATES)}",
    )
    add(
        "--jobs",
        type=make_list_parser(make_choice_parser(JOB_KINDS)),
        default=JOB_KINDS,
        help=f"default: {','.join(JOB_KINDS)}",
    )
    options = benchmark.parse_options(parser)
    data = validate_data_directory(parser, options.data)
    jobs = [
        NetworkJob(data, kind, gate, width, options.device)
        for width in options.widths
        for kind in options.jobs
        for gate in options.gates
    ]
    return benchmark.run(options, jobs)


sys.exit(main())
