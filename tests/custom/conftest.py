"""Makes the tracer and the fixtures of tests/cli available, without building the package.

The tracer converts a model's Python code to the compiler's IR.
"""

import sys
from importlib import import_module
from pathlib import Path
from types import ModuleType

import pytest

TESTS_DIRECTORY = Path(__file__).resolve().parents[1]
sys.path += [str(TESTS_DIRECTORY), str(TESTS_DIRECTORY / "cli")]

# As in the command, `learnsim` holds only what a model imports.
package = sys.modules["learnsim"] = ModuleType("learnsim")
package.__path__ = [str(TESTS_DIRECTORY.parent / "python/learnsim")]
package.when = import_module("learnsim._tracer").when

pytest.register_assert_rewrite("comparison")

from cli.conftest import device_program, isolate_environment, learnsim, make_mpi_program  # noqa: E402, F401
