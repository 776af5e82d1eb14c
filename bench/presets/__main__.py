"""Runs the benchmark of the presets that are custom models: python -m bench.presets"""

import sys

from bench.benchmark import Benchmark, make_choice_parser, make_list_parser
from bench.presets.job import JOBS, PresetJob

CAPTION = """\
Presets, in trial-steps per second. For committee-machine at N = 10,000, learnsim simulates the
overlaps and the peer the weights. For changing-regression both train the ReLU student by SGD."""


def main() -> int:
    benchmark = Benchmark("bench.presets", ["numba"], CAPTION, gpu_peers=["numba"])
    parser = benchmark.make_parser()
    parser.add_argument(
        "--presets",
        type=make_list_parser(make_choice_parser(list(JOBS))),
        default=list(JOBS),
        help=f"default: {','.join(JOBS)}",
    )
    options = benchmark.parse_options(parser)
    jobs = [PresetJob(name, options.device, options.learnsim) for name in options.presets]
    return benchmark.run(options, jobs)


sys.exit(main())
