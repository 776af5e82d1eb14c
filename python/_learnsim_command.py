"""The `learnsim` entry point, which replaces this process with the packaged executable.

It is outside the package so that starting it does not import NumPy.
"""

import importlib.util
import os
import signal
import sys


def main() -> None:
    package = importlib.util.find_spec("learnsim")
    assert package is not None and package.origin is not None
    # Python ignores these signals, and the executable would inherit that disposition.
    for signal_number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(signal_number, signal.SIG_DFL)
    program = package.origin.removesuffix("__init__.py") + "learnsim_command"
    # Suggested commands start with argv[0], which under `python -m` is not executable.
    name = program if sys.argv[0].endswith(".py") else sys.argv[0]
    # Custom models are traced by this interpreter, which has NumPy.
    if not os.environ.get("LEARNSIM_PYTHON"):
        os.environ["LEARNSIM_PYTHON"] = sys.executable
    os.execv(program, [name, *sys.argv[1:]])
