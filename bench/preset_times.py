"""Times the whole process of each preset, as a user runs it: python -m bench.preset_times"""

import sys

from bench.benchmark import (
    append_json_row,
    describe_machine,
    format_machine,
    make_common_parser,
    make_list_parser,
    parse_common_options,
    print_header,
    print_row,
)
from bench.timing import BenchmarkError, run_command, run_experiment


def main() -> int:
    parser = make_common_parser("bench.preset_times", __doc__)
    parser.add_argument("--presets", type=make_list_parser(str), help="default: all")
    options = parse_common_options(parser)
    listing = run_command([options.learnsim, "presets"])
    names = [line.split()[0] for line in listing.splitlines() if line[:1].isalnum()]
    if unknown := sorted(set(options.presets or []) - set(names)):
        parser.error(f"no preset is named {unknown[0]}; choose from {', '.join(names)}")

    machine = describe_machine(options.device, [])
    print(f"Seconds of one run of each preset, with --device {options.device}.\n")
    print(format_machine(machine), end="\n\n")
    print_header(["preset", "trials of all variants", "simulation", "whole process"])
    status = 0
    for name in options.presets or names:
        row = {"preset": name, "device": options.device, "machine": machine}
        try:
            timing = run_experiment(options.learnsim, [name, "--device", options.device])
        except BenchmarkError as error:
            print(f"{name} failed: {error}", file=sys.stderr)
            print_row([name, *["failed"] * 3])
            append_json_row(options.out, row | {"error": str(error)})
            status = 1
            continue
        print_row([name, timing.trials, f"{timing.seconds:.2f}", f"{timing.wall_seconds:.2f}"])
        seconds = {"seconds": timing.seconds, "wall_seconds": timing.wall_seconds}
        append_json_row(options.out, row | seconds)
    return status


if __name__ == "__main__":
    sys.exit(main())
