#!/usr/bin/env python3
"""Counts the sm_90 instructions in the step loop of bench/custom/models/sign_rule.py.

It compares the generated kernel with the hand-written bench/custom/sign_rule.cu. These are static
counts, not measurements of speed.

Needs nvcc, cuobjdump and nvdisasm on the PATH. Exits with 1 if the generated kernel has a stack or
is too long.
"""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

from kernel_report import Kernel, count_instructions, print_table, read_kernels
from linear_kernel_report import compile_experiment, parse_program_path

BENCH = Path(__file__).resolve().parent.parent / "bench"
# The hand-written kernel stores only w - teacher, and so omits a subtraction for each weight.
MAX_INSTRUCTION_RATIOS = {"double": 1.0, "single": 1.4}
# The threads for each trial with which the hand-written kernel has the fewest instructions.
PEER_THREAD_COUNTS = {"double": 2, "single": 1}
PEER_CONSTANTS = """\
constexpr int kOutputs = 17, kInputs = 10, kRecordEvery = 50;
constexpr Real kEta = 2e-4, kSigma = 0.1, kTau = 20;
"""
FP64_OPCODES = {"DFMA", "DADD", "DMUL", "DSETP"}


def compile_generated_kernel(program: Path, precision: str, directory: Path) -> tuple[Kernel, int]:
    """Returns the kernel and its number of threads for each trial."""
    model = BENCH / "custom/models/sign_rule.py"
    cubin = compile_experiment(program, directory, model, f"--set=precision={precision}")
    (group_size,) = re.findall(r"GROUP_SIZE (\d+)", cubin.with_suffix(".cu").read_text("utf-8"))
    (kernel,) = read_kernels(cubin)
    return kernel, int(group_size)


def compile_peer_kernel(precision: str, directory: Path) -> tuple[Kernel, int]:
    source, cubin = directory / "peer.cu", directory / "peer.cubin"
    source.write_text(
        f"using Real = {'float' if precision == 'single' else 'double'};\n"
        f"constexpr int kTrialThreads = {PEER_THREAD_COUNTS[precision]};\n{PEER_CONSTANTS}"
        '#include "cupy_prelude.cuh"\n#include "custom/sign_rule.cu"\n'
    )
    options = ["-arch=sm_90", "--use_fast_math", "-Dsimulate=learnsim_peer", f"-I{BENCH}"]
    subprocess.run(["nvcc", "-cubin", *options, source, "-o", cubin], check=True)
    (kernel,) = read_kernels(cubin)
    return kernel, PEER_THREAD_COUNTS[precision]


def count_trial_instructions(kernel: Kernel, thread_count: int) -> tuple[int, int]:
    """Returns the total and the FP64 instructions of one step, summed over a trial's threads."""
    loop = kernel.find_step_loop()
    if not loop or any(
        loop[0].address < other[0].address <= loop[-1].address for other in kernel.find_loops()
    ):
        sys.exit(f"custom_kernel_report: found no step loop without inner loops in {kernel.name}")
    return thread_count * len(loop), thread_count * count_instructions(loop, FP64_OPCODES)


def main() -> int:
    program = parse_program_path(__doc__)

    rows, problems = [], []
    for precision, max_ratio in MAX_INSTRUCTION_RATIOS.items():
        with tempfile.TemporaryDirectory() as directory:
            generated = compile_generated_kernel(program, precision, Path(directory))
            peer = compile_peer_kernel(precision, Path(directory))
        for name, (kernel, thread_count) in (("Generated", generated), ("Hand-written", peer)):
            counts = count_trial_instructions(kernel, thread_count)
            rows.append(
                (precision, name, thread_count, *counts, kernel.registers, kernel.stack_bytes)
            )
        ratio = count_trial_instructions(*generated)[0] / count_trial_instructions(*peer)[0]
        if generated[0].stack_bytes:
            problems.append(f"the kernel for {precision} precision has a stack")
        if ratio > max_ratio:
            problems.append(
                f"the {precision} step has {ratio:.2f} times the hand-written instructions"
            )
    header = ["Precision", "Kernel", "Threads per trial", "Instructions per trial-step", "FP64"]
    print_table([*header, "Registers", "Stack bytes"], rows)
    for problem in problems:
        print(f"custom_kernel_report: {problem}", file=sys.stderr)
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main())
