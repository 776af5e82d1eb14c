"""Shared constants and helpers for the Python package's tests."""

import csv
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
from numpy.testing import assert_array_equal

ROOT = Path(__file__).resolve().parents[2]
PROGRAM = Path(os.environ.get("LEARNSIM_PROGRAM", ROOT / "build-test/learnsim")).resolve()

# Reached only if the program hangs, or starts a run that it should have rejected.
TIMEOUT_SECONDS = 240

SMALL_RUN = {"outputs": 5, "inputs": 3, "trials": 100, "steps": 20, "device": "cpu"}
# This run takes hours, but its trials are short, so some finish soon after the start.
HUGE_RUN = SMALL_RUN | {"trials": 4_000_000_000, "steps": 2000, "record_every": 1000}
NETWORK_RUN = {"model": "network", "hidden": [8], "trials": 3, "steps": 30, "device": "cpu"}


def run_process(*arguments, status=0):
    process = subprocess.run(
        list(map(str, arguments)), capture_output=True, encoding="utf-8", timeout=TIMEOUT_SECONDS
    )
    assert process.returncode == status, process.stdout + process.stderr
    return process


def run_command(*arguments, status=0):
    return run_process(PROGRAM, *arguments, status=status)


def run_python(code, status=0):
    return run_process(sys.executable, "-c", code, status=status)


def assert_matches_csv(columns, text):
    """Asserts that `columns` has the column names, order and exact values of the CSV `text`."""
    names, *rows = csv.reader(text.splitlines())
    assert list(columns) == names
    for index, (name, column) in enumerate(columns.items()):
        cells = [row[index] for row in rows]
        match column.dtype.kind:
            case "b":
                cells = [cell == "true" for cell in cells]
            case "i" | "f":
                cells = [float(cell or "nan") for cell in cells]
        assert column.shape == (len(rows),)
        assert_array_equal(column, np.array(cells, column.dtype), err_msg=name)


def assert_columns_equal(columns, expected):
    assert list(columns) == list(expected)
    for name, column in expected.items():
        assert_array_equal(columns[name], column, err_msg=name, strict=True)


def make_dataset(side=4, class_count=10, seed=1):
    """Returns training and test splits in which class k is noise with pixel k set to 255."""
    random = np.random.default_rng(seed)
    splits = []
    for examples_per_class in (12, 4):
        labels = np.tile(np.arange(class_count, dtype=np.uint8), examples_per_class)
        images = random.integers(0, 256, (len(labels), side * side), np.uint8)
        images[random.random(images.shape) < 0.8] = 0
        images[np.arange(len(labels)), labels] = 255
        splits.append((images.reshape(-1, side, side), labels))
    return tuple(splits)


def write_idx(directory, data):
    directory.mkdir()
    for split, pair in zip(("train", "t10k"), data, strict=True):
        for kind, array in zip(("images-idx3", "labels-idx1"), pair, strict=True):
            header = np.array([0x800 + array.ndim, *array.shape], ">u4")
            (directory / f"{split}-{kind}-ubyte").write_bytes(header.tobytes() + array.tobytes())
    return directory
