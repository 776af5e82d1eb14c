"""Reads an MNIST-like dataset."""

import argparse
import gzip
import zlib
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from bench.timing import Array

PIXEL_COUNT = 28 * 28
CLASS_COUNT = 10
MNIST_FIRST_TEST_LABELS = [7, 2, 1, 0, 4, 1, 4, 9]


@dataclass(frozen=True)
class Examples:
    images: Array  # float32 in [0, 1], indexed by example and pixel.
    labels: Array


def _read_idx(path: Path, header_bytes: int) -> Array:
    return np.frombuffer(gzip.decompress(path.read_bytes()), np.uint8, offset=header_bytes)


@cache
def load_split(directory: Path, split: str) -> Examples:
    """`split` is "train", or "t10k" for the test set."""
    labels = _read_idx(directory / f"{split}-labels-idx1-ubyte.gz", 8)
    pixels = _read_idx(directory / f"{split}-images-idx3-ubyte.gz", 16)
    if pixels.size != labels.size * PIXEL_COUNT or set(labels.tolist()) != set(range(CLASS_COUNT)):
        raise ValueError(f"{split} is not a set of 28 x 28 images labelled 0 to 9")
    return Examples(pixels.reshape(-1, PIXEL_COUNT) / np.float32(255), labels.astype(np.int64))


def is_mnist(directory: Path) -> bool:
    labels = load_split(directory, "t10k").labels
    return len(labels) == 10_000 and labels[:8].tolist() == MNIST_FIRST_TEST_LABELS


def add_data_option(parser: argparse.ArgumentParser) -> None:
    help_text = "directory of MNIST's or Fashion-MNIST's .gz files"
    parser.add_argument("--data", type=Path, required=True, help=help_text)


def validate_data_directory(parser: argparse.ArgumentParser, path: Path) -> Path:
    directory = path.resolve()
    try:
        for split in ("train", "t10k"):
            load_split(directory, split)
    except (OSError, EOFError, ValueError, zlib.error) as error:
        parser.error(f"cannot read the data in {directory}: {error}")
    return directory
