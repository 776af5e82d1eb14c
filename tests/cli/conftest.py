"""Fixtures for the command-line tests.

LEARNSIM_PROGRAM is the path of the native executable, and LEARNSIM_SIMT_PROGRAM that of the one
that emulates a GPU on the CPU (tests/simt). Both default to the executables of scripts/test.
"""

import os
import shutil
import sys
from pathlib import Path

import pytest

pytest.register_assert_rewrite("program")

from program import ROOT, Program, write_dots_dataset  # noqa: E402

NATIVE_PROGRAM = Path(os.environ.get("LEARNSIM_PROGRAM", ROOT / "build-test/learnsim")).resolve()
EMULATED_PROGRAM = Path(
    os.environ.get("LEARNSIM_SIMT_PROGRAM", NATIVE_PROGRAM.parent / "tests/learnsim-simt")
).resolve()


@pytest.fixture(autouse=True)
def isolate_environment(tmp_path, tmp_path_factory, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # No test may reach a real mirror, or the user's cache.
    monkeypatch.setenv("LEARNSIM_MIRROR", (tmp_path / "no-mirror").as_uri())
    # The tests share a cache, so that each model is compiled once. CTest names one for all suites.
    cache_directory = os.environ.get(
        "LEARNSIM_TEST_CACHE", tmp_path_factory.getbasetemp() / "cache"
    )
    monkeypatch.setenv("XDG_CACHE_HOME", str(cache_directory))
    monkeypatch.setenv("LEARNSIM_PYTHON", sys.executable)
    # A test that waits for a checkpoint then finds finished trials in it, even on a busy machine.
    monkeypatch.setenv("LEARNSIM_MAX_STATE_MB", "0")


@pytest.fixture
def store_running_trials(monkeypatch):
    """Restores the default, in which a checkpoint also holds the state of running trials."""
    monkeypatch.delenv("LEARNSIM_MAX_STATE_MB")


@pytest.fixture
def learnsim():
    return Program(NATIVE_PROGRAM)


@pytest.fixture(
    params=[
        "cpu",
        pytest.param("cuda", marks=pytest.mark.cuda),
        pytest.param("emulated", marks=pytest.mark.emulated),
    ]
)
def device_program(request, learnsim):
    """The program under test, parametrized by device."""
    if request.param == "emulated":
        return Program(EMULATED_PROGRAM, "cuda", emulated=True)
    if request.param == "cuda":
        _, has_no_gpu, reason = learnsim("devices").stdout.partition("cuda  none: ")
        if has_no_gpu:
            fail_or_skip = (
                pytest.fail if os.environ.get("LEARNSIM_REQUIRE_GPU") == "1" else pytest.skip
            )
            fail_or_skip(reason.splitlines()[0])
    return Program(NATIVE_PROGRAM, request.param)


@pytest.fixture
def make_mpi_program(monkeypatch):
    """Returns a function that takes a rank count and returns a Program launched by mpirun.

    The ranks communicate only through shared memory and the loopback interface.
    """
    program = NATIVE_PROGRAM.with_name("learnsim-mpi")
    if not (program.exists() and shutil.which("mpirun")):
        pytest.skip("this build has no MPI")
    settings = {
        "OMPI_ALLOW_RUN_AS_ROOT": "1",
        "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
        "OMPI_MCA_rmaps_base_oversubscribe": "1",
        "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
        "OMPI_MCA_pml": "ob1",
        "OMPI_MCA_btl": "self,vader",
        "OMPI_MCA_oob_tcp_if_include": "lo",
        "LSAN_OPTIONS": "detect_leaks=0",  # Open MPI leaks memory
    }
    for name, value in settings.items():
        monkeypatch.setenv(name, value)
    return lambda rank_count: Program(program, launcher=("mpirun", "-n", str(rank_count)))


LINEAR_SWEEP = """
outputs = 5
inputs = 3
steps = 200
record_every = 50
trials = 101
save_trials = 40
save_weights = true
sweep.sigma = [0.5, 0.25]
sweep.decay_time = [inf, "tau"]
"""

NETWORK_SWEEP = """
model = "network"
dataset = "./dots"
hidden = [12]
trials = 11
record_every = 100
phase = [{classes = [1, 2, 3], steps = 300}, {classes = [7], steps = 40}]
variant = [{name = "none"}, {name = "rs", dropout = "rs"}]
sweep.rate = [0.5, 0.1]
"""


@pytest.fixture
def linear_sweep():
    Path("linear.toml").write_text(LINEAR_SWEEP)
    return "linear.toml"


@pytest.fixture
def network_sweep():
    write_dots_dataset([1, 2, 3, 7])
    Path("network.toml").write_text(NETWORK_SWEEP)
    return "network.toml"


@pytest.fixture(params=["linear_sweep", "network_sweep"])
def sweep(request):
    """A small experiment of each model, with paired variants."""
    return request.getfixturevalue(request.param)
