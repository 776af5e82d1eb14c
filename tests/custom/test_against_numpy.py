"""Every step of the engine equals that of the same file in plain NumPy.

The layout "across" runs one trial per SIMD lane or GPU thread, and "within" divides each trial
among the lanes or threads.
"""

import os
import random
from pathlib import Path

import numpy as np
import pytest
from comparison import assert_matches_numpy
from random_programs import CASES, generate_model
from replay import compute_philox

MODEL_PATHS = sorted(Path(__file__).with_name("models").glob("*.py"))
PROGRAM_COUNT = 10
LAYOUTS = ("across", "within")


def disable_optimization(monkeypatch):
    """Wraps the compiler, which takes several seconds to optimize each random program."""
    directory = Path(os.environ["XDG_CACHE_HOME"])
    directory.mkdir(exist_ok=True)
    wrapper = directory / f"unoptimized-compiler.{os.getpid()}"
    wrapper.write_text(f'#!/bin/sh\nexec {os.environ.get("CXX") or "c++"} "$@" -O0\n')
    wrapper.chmod(0o755)
    # The compiler's path is part of a cache entry's key, so every test must use the same path.
    monkeypatch.setenv("CXX", str(wrapper.replace(wrapper.with_suffix(""))))


def test_replay_gives_the_known_answer_of_random123():
    counter = np.array([0x243F6A88, 0x85A308D3, 0x13198A2E, 0x03707344])
    words = compute_philox(counter, (0xA4093822, 0x299F31D0))
    assert words.tolist() == [0xD16CFE09, 0x94FDCCEB, 0x5001E420, 0x24126EA1]


@pytest.mark.parametrize(
    "layout", [None, *(pytest.param(x, marks=pytest.mark.slow) for x in LAYOUTS)]
)
@pytest.mark.parametrize("path", MODEL_PATHS, ids=lambda path: path.stem)
def test_model(device_program, monkeypatch, path, layout):
    if layout:
        monkeypatch.setenv("LEARNSIM_CUSTOM_LAYOUT", layout)
    assert_matches_numpy(device_program, path, step_count=31)


@pytest.mark.parametrize("part", range(PROGRAM_COUNT))
@pytest.mark.parametrize(
    "seed", [0, *(pytest.param(k, marks=pytest.mark.slow) for k in range(1, 6))]
)
def test_random_program(device_program, monkeypatch, seed, part):
    """The programs of one seed cover all cases, and the next seed swaps their layouts."""
    monkeypatch.setenv("LEARNSIM_CUSTOM_LAYOUT", LAYOUTS[(seed + part) % 2])
    # The real NVRTC must compile it too. For seed 0 it fully optimizes one program of each layout.
    monkeypatch.setenv("LEARNSIM_SIMT_NVRTC", "fast" if seed == 0 and part >= len(LAYOUTS) else "1")
    if seed == 0:
        disable_optimization(monkeypatch)
    cases = random.Random(seed // 2).sample(CASES, len(CASES))[part::PROGRAM_COUNT]
    path = Path("model.py")
    path.write_text(generate_model(cases, seed * PROGRAM_COUNT + part))
    assert_matches_numpy(device_program, path, step_count=5)


@pytest.mark.slow
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("path", MODEL_PATHS, ids=lambda path: path.stem)
def test_single_precision_follows_double(device_program, monkeypatch, path, layout):
    """The command compares the precisions before it runs, and fails if they differ."""
    monkeypatch.setenv("LEARNSIM_CUSTOM_LAYOUT", layout)
    results = device_program.run(path, "--trials=3", "--set=steps=10", "--set=precision=single")
    assert results.summary["variants"][0]["diverged"] == 0


@pytest.mark.parametrize("layout", LAYOUTS)
def test_baseline_instruction_set(learnsim, monkeypatch, layout):
    monkeypatch.setenv("LEARNSIM_ISA", "scalar")
    monkeypatch.setenv("LEARNSIM_CUSTOM_LAYOUT", layout)
    assert_matches_numpy(learnsim, Path(__file__).with_name("models") / "mlp.py", step_count=9)
