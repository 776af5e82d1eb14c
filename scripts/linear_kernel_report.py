#!/usr/bin/env python3
"""Checks the sm_90 machine code that NVRTC generates for the linear model's exact kernels.

The program with the emulated GPU compiles each kernel as it would for a real one. Its step loop is
compared with that of plain_linear_kernel.cu, which nvcc compiles for the same shape. The spills of
that baseline are not counted, and neither is anything outside either loop.

Needs nvcc, cuobjdump and nvdisasm on the PATH. Exits with 1 if a step loop spills or is too long.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from kernel_report import (
    LOCAL_MEMORY_OPCODES,
    Code,
    count_instructions,
    print_table,
    read_kernels,
)

SCRIPTS = Path(__file__).resolve().parent
MAX_INSTRUCTION_RATIO = 1.25


@dataclass(frozen=True)
class Case:
    """A variant of node perturbation in single precision, which has one thread for each trial."""

    output_count: int
    input_count: int
    teacher_noise: int = 0

    def __str__(self) -> str:
        return f"{self.output_count}x{self.input_count}" + ", teacher noise" * self.teacher_noise


CASES = (Case(10, 17), Case(5, 23), Case(17, 10, teacher_noise=1), Case(16, 11))


def read_step_loop(cubin: Path) -> Code:
    (kernel,) = read_kernels(cubin)
    loop = kernel.find_step_loop()
    if not loop:
        sys.exit(f"linear_kernel_report: found no step loop in {kernel.name}")
    if count_instructions(loop, {"SHFL", "LDS"}):
        sys.exit(f"linear_kernel_report: {kernel.name} has several threads for each trial")
    return loop


def compile_experiment(program: Path, directory: Path, experiment: Path, *options: str) -> Path:
    """Returns the cubin that NVRTC compiles for `experiment`, in `directory` beside its source."""
    environment = os.environ | {
        "LEARNSIM_LINEAR_KERNEL": "exact",
        "LEARNSIM_SIMT_NVRTC": "1",
        "LEARNSIM_SIMT_CUBIN_DIRECTORY": str(directory / "cubins"),
        "XDG_CACHE_HOME": str(directory),
    }
    options += ("--device=cuda", "--trials=2", "--set=steps=1", f"--out={directory / 'results'}")
    subprocess.run(
        [program, "run", experiment, *options],
        env=environment,
        check=True,
        stdout=subprocess.DEVNULL,
    )
    (cubin,) = directory.glob("cubins/*.cubin")
    return cubin


def compile_exact_kernel(program: Path, case: Case, directory: Path) -> Code:
    experiment = directory / "experiment.toml"
    experiment.write_text(
        f"outputs = {case.output_count}\ninputs = {case.input_count}\n"
        f"teacher_noise = {case.teacher_noise}\nprecision = 'single'\n"
    )
    return read_step_loop(compile_experiment(program, directory, experiment))


def compile_plain_kernel(case: Case, directory: Path) -> Code:
    cubin = directory / "plain.cubin"
    options = ["-std=c++20", "-arch=sm_90", "-ftz=true", "-prec-sqrt=false", f"-I{SCRIPTS.parent}"]
    macros = [
        f"-DOUTPUT_COUNT={case.output_count}",
        f"-DINPUT_COUNT={case.input_count}",
        f"-DHAS_TEACHER_NOISE={case.teacher_noise}",
    ]
    source = SCRIPTS / "plain_linear_kernel.cu"
    subprocess.run(["nvcc", "-cubin", *options, *macros, source, "-o", cubin], check=True)
    return read_step_loop(cubin)


def parse_program_path(description: str | None) -> Path:
    parser = argparse.ArgumentParser(description=description)
    default = "build-test/tests/learnsim-simt"
    parser.add_argument(
        "program", nargs="?", type=Path, default=default, help="default: %(default)s"
    )
    return Path(parser.parse_args().program).resolve()


def main() -> int:
    program = parse_program_path(__doc__)

    rows, problems = [], []
    for case in CASES:
        with tempfile.TemporaryDirectory() as directory:
            exact_loop = compile_exact_kernel(program, case, Path(directory))
            plain_loop = compile_plain_kernel(case, Path(directory))
        spill_count = count_instructions(exact_loop, LOCAL_MEMORY_OPCODES)
        plain_count = len(plain_loop) - count_instructions(plain_loop, LOCAL_MEMORY_OPCODES)
        ratio = len(exact_loop) / plain_count
        rows.append((case, len(exact_loop), spill_count, plain_count, f"{ratio:.2f}"))
        if spill_count:
            problems.append(f"the step loop for {case} spills")
        if ratio > MAX_INSTRUCTION_RATIO:
            problems.append(f"the step loop for {case} is {ratio:.2f} times as long as a plain one")
    print_table(["Shape", "Instructions a trial-step", "Spills", "Plain kernel", "Ratio"], rows)
    for problem in problems:
        print(f"linear_kernel_report: {problem}", file=sys.stderr)
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main())
