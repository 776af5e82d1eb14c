"""Busy, unsupported and faulty GPUs, simulated by the GPU emulator in tests/simt.

LEARNSIM_SIMT_DEVICES has one letter per GPU, "r" for ready or "b" for busy, or is "o" for an
outdated driver. LEARNSIM_SIMT_INTRINSIC_FACTOR injects an error into __cosf and __expf. The probe
is the check of a GPU's kernels against the CPU.
"""

import subprocess
from dataclasses import replace
from pathlib import Path

import pytest
from conftest import EMULATED_PROGRAM
from program import EXIT_MACHINE_ERROR, SMALL_RUN, Program, write_dots_dataset, write_experiment

pytestmark = pytest.mark.emulated

# `--device auto` takes a GPU for this experiment, even for a shard of 100 trials.
LARGE_RUN = SMALL_RUN | {"trials": 100_000_000}
SMALL_SHARD = ("--shard", "1/1000000")


@pytest.fixture
def emulated():
    return Program(EMULATED_PROGRAM, "cuda", emulated=True)


@pytest.fixture
def automatic(emulated):
    return replace(emulated, device="auto")


@pytest.fixture
def emulated_mpi(make_mpi_program):
    path = EMULATED_PROGRAM.with_name("learnsim-mpi-simt")
    if not path.exists():
        pytest.skip("this build has no MPI")
    return replace(make_mpi_program(2), path=path, device="auto")


@pytest.mark.parametrize(
    ("states", "device", "reason"),
    [
        ("o", "cpu", "driver supports CUDA 11.4"),
        ("b", "cpu", "GPU 0 (SIMT emulator) is skipped"),
        ("br", "cuda", "GPU 0 (SIMT emulator) is skipped"),
        ("rb", "cuda", "GPU 1 (SIMT emulator) is skipped"),
    ],
)
def test_auto_reports_each_skipped_gpu(automatic, monkeypatch, states, device, reason):
    monkeypatch.setenv("LEARNSIM_SIMT_DEVICES", states)
    results = automatic.run(write_experiment(**LARGE_RUN), *SMALL_SHARD)
    assert results.summary["device"].startswith(device)
    assert reason in results.stderr


def test_auto_runs_a_small_job_without_initializing_cuda(automatic, monkeypatch, sweep):
    monkeypatch.setenv("LEARNSIM_SIMT_DEVICES", "o")  # initializing CUDA would print a note
    results = automatic.run(sweep)
    assert results.summary["device"].startswith("cpu")
    assert "too small to amortize" in results.stderr
    assert "driver supports" not in results.stderr


@pytest.mark.parametrize("device", ["cuda", "cpu"])
def test_auto_resumes_on_the_stored_device(emulated, automatic, device):
    experiment = write_experiment(**SMALL_RUN)
    first_summary = replace(emulated, device=device).run(experiment, out="out").summary
    resumed = automatic.run(experiment, "--resume", "--trials", 200, out="out")
    assert resumed.summary["devices"] == first_summary["devices"]
    assert f"resuming on {device}" in resumed.stderr


def test_auto_does_not_move_an_unfinished_run_off_the_gpu(emulated, automatic, monkeypatch):
    experiment = write_experiment(**SMALL_RUN)
    emulated.run(experiment, out="out")
    monkeypatch.setenv("LEARNSIM_SIMT_DEVICES", "b")
    automatic.run(experiment, "--resume", out="out")
    options = ("--resume", "--trials", 200)
    refused = automatic.run(experiment, *options, out="out", status=EXIT_MACHINE_ERROR)
    assert "use --device cpu" in refused.stderr


def test_mpi_ranks_follow_the_automatic_choice(emulated, emulated_mpi):
    experiment = write_experiment(**SMALL_RUN)
    assert emulated_mpi.run(experiment).summary["device"].startswith("cpu")
    first = emulated.run(experiment)
    resumed = emulated_mpi.run(experiment, "--resume", "--trials", 200, out=first.directory)
    assert resumed.summary["devices"] == ["cuda (SIMT emulator)"]


def test_summary_records_cuda_library_versions(emulated, linear_sweep, network_sweep):
    assert list(emulated.run(linear_sweep).summary["library_versions"]) == ["cuda_driver"]
    options = ("--trials", 1, "--set", "phase.1.steps=30")
    assert list(emulated.run(network_sweep, *options).summary["library_versions"]) == [
        "cuda_driver"
    ]
    layered = emulated.run(network_sweep, *options, "--set", "batch=2")
    assert layered.summary["library_versions"]["cublas"] == "emulated"
    assert not replace(emulated, device="cpu").run(linear_sweep).summary["library_versions"]


def test_linear_results_are_the_same_with_and_without_nvrtc(emulated, monkeypatch, linear_sweep):
    monkeypatch.setenv("LEARNSIM_LINEAR_KERNEL", "exact")
    monkeypatch.setenv("LEARNSIM_SIMT_NVRTC", "1")  # the real NVRTC must compile it too
    exact = emulated.run(linear_sweep)
    major_version, _ = exact.summary["library_versions"]["nvrtc"].split(".")

    # An empty file hides the library.
    Path(f"libnvrtc.so.{major_version}").touch()
    monkeypatch.setenv("LD_LIBRARY_PATH", str(Path.cwd()), prepend=":")
    monkeypatch.setenv("CXX", "no-compiler")
    monkeypatch.setenv("LEARNSIM_PYTHON", "no-python")
    precompiled = emulated.run(linear_sweep)
    assert "nvrtc" not in precompiled.summary["library_versions"]
    assert precompiled.tables == exact.tables


def test_probe_checks_an_exact_kernel(emulated, monkeypatch, linear_sweep):
    monkeypatch.setenv("LEARNSIM_LINEAR_KERNEL", "exact")
    monkeypatch.setenv("LEARNSIM_SIMT_INTRINSIC_FACTOR", "1.05")
    process = emulated.run(linear_sweep, out="out", status=EXIT_MACHINE_ERROR)
    assert "its exact kernel" in process.stderr


def test_mpi_rejects_a_mix_of_cpu_and_gpu_ranks(emulated_mpi):
    rank = [emulated_mpi.path, "run", write_experiment(**LARGE_RUN), "--out", "out"]
    old_driver = ["env", "LEARNSIM_SIMT_DEVICES=o"]
    command = ["mpirun", "-n", "1", *rank, ":", "-n", "1", *old_driver, *rank]
    process = subprocess.run(command, capture_output=True, text=True, timeout=240)
    assert process.returncode == EXIT_MACHINE_ERROR
    assert "rank 1" in process.stderr
    assert "driver supports CUDA 11.4" in process.stderr
    assert not Path("out/curves.csv").exists()


def test_probe_stops_a_run_on_a_faulty_gpu(emulated, monkeypatch, sweep):
    monkeypatch.setenv("LEARNSIM_SIMT_INTRINSIC_FACTOR", "1.05")
    process = emulated.run(sweep, out="out", status=EXIT_MACHINE_ERROR)
    assert "failed kernel validation" in process.stderr
    assert not Path("out/curves.csv").exists()


@pytest.mark.slow
def test_selftest_fails_on_a_faulty_gpu(emulated, monkeypatch):
    monkeypatch.setenv("LEARNSIM_SIMT_INTRINSIC_FACTOR", "1.05")
    assert "(SIMT emulator): FAILED" in emulated("selftest", status=EXIT_MACHINE_ERROR).stdout


@pytest.mark.slow
def test_selftest_launches_every_kernel(emulated, monkeypatch):
    monkeypatch.setenv("LEARNSIM_SIMT_COVERAGE", "coverage.txt")
    assert "(SIMT emulator): ok\n" in emulated("selftest").stdout
    kernels = dict(line.split() for line in Path("coverage.txt").read_text().splitlines())
    assert len(kernels) > 30
    unused = [offset for offset, state in kernels.items() if state != "launched"]
    assert not unused, subprocess.check_output(
        ["addr2line", "-Cfpe", EMULATED_PROGRAM, *unused], text=True
    )


@pytest.mark.slow
def test_wide_adam_network_runs_in_two_gigabytes(emulated, monkeypatch):
    monkeypatch.setenv("LEARNSIM_SIMT_MEMORY", str(2 << 30))
    write_dots_dataset([1, 2, 3])
    keys = {"hidden": [900, 900], "optimizer": "adam", "steps": 1, "record_steps": [1]}
    experiment = write_experiment(model="network", dataset="./dots", trials=8, **keys)
    results = emulated.run(experiment, "--threads", 8)
    assert results.summary["variants"][0]["trials"] == 8
