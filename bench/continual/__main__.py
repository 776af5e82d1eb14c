"""Runs the split MNIST benchmark: python -m bench.continual"""

import sys

from bench.benchmark import Benchmark, make_choice_parser, make_int_parser, make_list_parser
from bench.continual.job import EPOCHS, LEARNING_RATES, SCENARIOS, SplitJob
from bench.network.data import add_data_option, validate_data_directory

CAPTION = """\
Split MNIST, in runs per minute: a 1024-400-400 network learns five tasks in turn, in batches of
128. After each task it is tested on the tasks so far."""


def main() -> int:
    benchmark = Benchmark(
        "bench.continual", ["jax", "torch"], CAPTION, gpu_peers=["jax", "torch_graphs"]
    )
    parser = benchmark.make_parser()
    add_data_option(parser)
    add = parser.add_argument
    add(
        "--optimizers",
        type=make_list_parser(make_choice_parser([*LEARNING_RATES])),
        default=[*LEARNING_RATES],
        help="default: sgd,adam",
    )
    add("--scenario", choices=SCENARIOS, default="task", help="default: %(default)s")
    add(
        "--epochs",
        type=make_int_parser(100),
        default=EPOCHS,
        help="epochs per task (default: %(default)s)",
    )
    options = benchmark.parse_options(parser)
    data = validate_data_directory(parser, options.data)
    jobs = [
        SplitJob(data, options.scenario, optimizer, options.epochs, options.device)
        for optimizer in options.optimizers
    ]
    return benchmark.run(options, jobs)


sys.exit(main())
