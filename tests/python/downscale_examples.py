"""Reduces a documentation example to a few trials and, for a network, a tiny dataset.

When run as a script, it replaces `learnsim` in the shell examples.
"""

import os
import re
import subprocess
import sys
from pathlib import Path


def get_downscale_overrides(description):
    """`description` is any text that holds the experiment's keys."""
    if re.search(r"""model\W{1,5}network""", description):
        return {"trials": 3, "dataset": os.environ["TINY_DATA"]}
    return {"trials": 16}


def main(subcommand="", *arguments):
    program = os.environ["LEARNSIM_PROGRAM"]
    if subcommand == "run":
        name = arguments[0]
        preset = subprocess.run([program, "presets", name], capture_output=True, text=True).stdout
        keys = get_downscale_overrides((preset or Path(name).read_text()) + " ".join(arguments))
        # Remove --trials, because it takes precedence over --set trials.
        arguments = re.sub(r"--trials[=\0][^\0]+", "--set\0trials=1", "\0".join(arguments))
        arguments = [*arguments.split("\0"), *(f"--set={key}={keys[key]}" for key in keys)]
    os.execv(program, [program, subcommand, *arguments])


if __name__ == "__main__":
    main(*sys.argv[1:])
