#!/usr/bin/env python3
"""Check that every #include in host/ and kernels/ respects the dependency order in LAYERS.

A file may include headers from its own directory and from directories in earlier layers.
Directories that share a layer may not include each other. Outside host/models/, only the model
registry may include a particular model's headers.
"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent

# The layers, earliest first. A file belongs to the deepest listed directory that contains it.
LAYERS: tuple[tuple[str, ...], ...] = (
    ("kernels/common",),
    ("kernels/cuda",),
    ("kernels/simd",),
    ("kernels/random",),
    ("kernels/statistics",),
    ("kernels/linear",),
    ("kernels/custom",),
    ("kernels/network/core",),
    ("kernels/network/layered",),
    ("kernels/network/fused",),
    ("kernels/network",),
    ("host/base",),
    ("host/config",),
    ("host/datasets",),
    ("host/statistics",),
    ("host/execution",),
    ("host/results",),
    ("host/plot",),
    ("host/compiler",),
    ("host/models",),
    ("host/study",),
    ("host/report",),
    ("host/io",),
    ("host/runs",),
    ("host/command",),
    ("host/cli", "host/mpi", "host/python"),
)
LAYER_INDEX = {directory: index for index, layer in enumerate(LAYERS) for directory in layer}
MODEL_REGISTRY = ("host/study/model_registry.h", "host/study/model_registry.cpp")
SOURCE_SUFFIXES = {".h", ".cpp", ".cu", ".cuh"}
# Highway's dispatch includes a file through the macro HWY_TARGET_INCLUDE.
INCLUDE_PATTERN = re.compile(
    r'\s*#\s*(?:include|define\s+HWY_TARGET_INCLUDE)\s*["<]((?:host|kernels)/[^">]+)[">]'
)
MODEL_PATTERN = re.compile(r"host/models/([^/]+)/")


def find_directory(path: str) -> str | None:
    """Return the directory of LAYERS that `path` belongs to, or None."""
    parents = (parent.as_posix() for parent in Path(path).parents)
    return next((parent for parent in parents if parent in LAYER_INDEX), None)


def find_model(path: str) -> str | None:
    """Return the name of the model whose directory contains `path`, or None."""
    match = MODEL_PATTERN.match(path)
    return match[1] if match else None


def check_include(source: str, header: str) -> str | None:
    """Return the reason why `source` may not include `header`, or None if it may."""
    source_directory, header_directory = find_directory(source), find_directory(header)
    if source_directory is None or header_directory is None:
        path = source if source_directory is None else header
        return f"add the directory of {path} to LAYERS in scripts/check_includes.py"
    if (
        header_directory != source_directory
        and LAYER_INDEX[header_directory] >= LAYER_INDEX[source_directory]
    ):
        return f"{header_directory}/ does not come before {source_directory}/"
    model = find_model(header)
    if model is not None and model != find_model(source) and source not in MODEL_REGISTRY:
        return f"only host/models/{model}/ and the model registry may include this model's headers"
    return None


def find_violations(root: Path) -> Iterator[str]:
    """Yield one message for each forbidden #include under `root`."""
    for path in sorted([*root.glob("kernels/**/*"), *root.glob("host/**/*")]):
        if path.suffix not in SOURCE_SUFFIXES:
            continue
        source = path.relative_to(root).as_posix()
        for line_number, line in enumerate(path.read_text(encoding="utf-8").splitlines(), 1):
            match = INCLUDE_PATTERN.match(line)
            if match and (reason := check_include(source, match[1])):
                yield f"{source}:{line_number}: includes {match[1]}: {reason}"


def main() -> int:
    """Print the violations, and return the exit status."""
    violations = list(find_violations(ROOT))
    for violation in violations:
        print(violation, file=sys.stderr)
    return 1 if violations else 0


if __name__ == "__main__":
    sys.exit(main())
