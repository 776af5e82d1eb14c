#!/usr/bin/env python3
"""Reports the registers, spills and loops of the CUDA kernels, from a build's sm_90 machine code.

Needs cuobjdump and nvdisasm on the PATH. Exits with 1 if a kernel is empty or exceeds its limits.
"""

import argparse
import re
import shutil
import subprocess
import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

# The budget: this kernel's step loop must not spill registers or exceed MAX_INSTRUCTION_COUNT. The
# arguments of ExactShape are defined in kernels/linear/cuda/shape_policies.cuh.
BUDGETED_KERNEL = (
    "advance_in_registers<NodePerturbation, float, ExactShape<NodePerturbation, 17, 10, 0u, 1, 1>>"
)
MAX_INSTRUCTION_COUNT = 900
# The kernel of kernels/network/layered/cuda/evaluation_kernels.cuh, whose products must not spill.
EVALUATION_KERNEL = "evaluate_tiles"

INSTRUCTION_PATTERN = re.compile(r"/\*([0-9a-f]{4,})\*/\s+(?:@!?\w+\s+)?(\w+)([^;]*);")
RESOURCE_PATTERN = re.compile(r"Function (\S+):\s+REG:(\d+) STACK:(\d+)")
# The first multiplier of a Philox round, 0xD2511F53, as the disassembler prints it.
PHILOX_MULTIPLIER = "-0x2daee0ad"
# Opcodes of loads from and stores to local memory, which holds spilled registers and the stack.
LOCAL_MEMORY_OPCODES = {"LDL", "STL"}
MULTIPLY_ADD_OPCODES = {"FFMA", "DFMA", "HFMA2"}
STORE_OPCODES = {"ST", "STG", "RED", "REDG", "ATOM", "ATOMG"}


@dataclass(frozen=True)
class Instruction:
    address: int
    opcode: str
    operands: str


Code = Sequence[Instruction]


def count_instructions(code: Code, opcodes: set[str]) -> int:
    return sum(instruction.opcode in opcodes for instruction in code)


@dataclass(frozen=True)
class Kernel:
    name: str
    registers: int
    stack_bytes: int
    code: Code

    def find_loops(self) -> list[Code]:
        """Returns each loop: the code from a backward branch's target to the last branch to it.

        The code after the last EXIT instruction consists of subroutines and the paths of a diverged
        warp. Its backward branches only return to the main path, so they are not counted as loops.
        """
        last_exit = max((i.address for i in self.code if i.opcode == "EXIT"), default=0)
        ends = {}
        for instruction in self.code:
            if instruction.opcode == "BRA" and instruction.address < last_exit:
                target = int(instruction.operands.split()[-1], 16)
                if target < instruction.address:
                    ends[target] = instruction.address
        return [
            [instruction for instruction in self.code if start <= instruction.address <= end]
            for start, end in sorted(ends.items())
        ]

    def find_product_loops(self) -> list[Code]:
        """Returns the innermost loops that have half-precision tensor-core instructions."""
        loops = [loop for loop in self.find_loops() if count_instructions(loop, {"HMMA"})]
        return [
            loop
            for loop in loops
            if not any(loop[0].address < other[0].address <= loop[-1].address for other in loops)
        ]

    def find_step_loop(self) -> Code | None:
        """Returns the loop over training steps, or None if there is none.

        It is the shortest loop that generates Philox random numbers and has more than half as many
        multiply-adds as the loop with the most.
        """
        loops = self.find_loops()
        max_count = max(
            (count_instructions(loop, MULTIPLY_ADD_OPCODES) for loop in loops), default=0
        )
        candidates = [
            loop
            for loop in loops
            if 2 * count_instructions(loop, MULTIPLY_ADD_OPCODES) > max_count
            and any(PHILOX_MULTIPLIER in instruction.operands for instruction in loop)
        ]
        return min(candidates, key=len, default=None)


# Runs `command`, and returns its standard output.
def get_command_output(*command: str | Path) -> str:
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def shorten_name(symbol: str) -> str:
    name = get_command_output("c++filt", "--no-params", symbol).strip()
    return re.sub(r"(\w+|\(anonymous namespace\))::", "", name).replace(" >", ">")


def read_kernels(program: Path) -> Iterator[Kernel]:
    dump = ("cuobjdump", "--gpu-architecture", "sm_90", program)
    usage = get_command_output(*dump, "--dump-resource-usage")
    resources = {
        symbol: (int(r), int(stack)) for symbol, r, stack in RESOURCE_PATTERN.findall(usage)
    }
    for listing in get_command_output(*dump, "--dump-sass").split("Function : ")[1:]:
        symbol = listing.split(maxsplit=1)[0]
        if symbol.startswith(("_ZN8learnsim", "learnsim_")):
            code = [
                Instruction(int(address, 16), opcode, operands)
                for address, opcode, operands in INSTRUCTION_PATTERN.findall(listing)
            ]
            yield Kernel(shorten_name(symbol), *resources[symbol], code)


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    for row in (header, ["---"] * len(header), *rows):
        print("|", " | ".join(map(str, row)), "|")
    print()


def print_loops(kernel: Kernel) -> None:
    print(f"`{kernel.name}`: {kernel.registers} registers, {kernel.stack_bytes} bytes of stack\n")
    loops = kernel.find_loops()

    def make_row(loop: Code) -> list[object]:
        start, end = loop[0].address, loop[-1].address
        depth = sum(other[0].address <= start and end <= other[-1].address for other in loops)
        opcode_sets = (LOCAL_MEMORY_OPCODES, MULTIPLY_ADD_OPCODES, {"LDG", "STG"}, {"LDS", "STS"})
        return [
            f"{start:#x} to {end:#x}",
            depth,
            len(loop),
            *(count_instructions(loop, k) for k in opcode_sets),
        ]

    header = ["Loop", "Depth", "Instructions", "Local", "Multiply-adds", "Global", "Shared"]
    print_table(header, map(make_row, loops))


def print_report(kernels: dict[str, Kernel]) -> None:
    def make_row(kernel: Kernel) -> list[object]:
        loop = kernel.find_step_loop()
        loop_counts = (
            [len(loop), count_instructions(loop, LOCAL_MEMORY_OPCODES)] if loop else ["", ""]
        )
        return [f"`{kernel.name}`", kernel.registers, kernel.stack_bytes, *loop_counts]

    print_table(
        ["Kernel", "Registers", "Stack and spill bytes", "Step loop", "Its local accesses"],
        map(make_row, kernels.values()),
    )


# Yields an error message for each empty kernel, missing step loop and exceeded budget.
def find_violations(kernels: dict[str, Kernel]) -> Iterator[str]:
    for kernel in kernels.values():
        if not count_instructions(kernel.code, STORE_OPCODES):
            yield f"{kernel.name} is empty: it stores nothing"
    loop = kernels[BUDGETED_KERNEL].find_step_loop() if BUDGETED_KERNEL in kernels else None
    if not loop:
        yield f"found no step loop of {BUDGETED_KERNEL}"
    elif count_instructions(loop, LOCAL_MEMORY_OPCODES):
        yield f"the step loop of {BUDGETED_KERNEL} spills"
    elif len(loop) > MAX_INSTRUCTION_COUNT:
        yield f"the step loop of {BUDGETED_KERNEL} has over {MAX_INSTRUCTION_COUNT} instructions"
    evaluation = kernels.get(EVALUATION_KERNEL)
    product_loops = evaluation.find_product_loops() if evaluation else []
    if not product_loops:
        yield f"found no product loop of {EVALUATION_KERNEL}"
    if any(count_instructions(loop, LOCAL_MEMORY_OPCODES) for loop in product_loops):
        yield f"a product loop of {EVALUATION_KERNEL} spills"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("program", nargs="?", type=Path, default="build/learnsim", help="default: %(default)s")
    add("--loops", metavar="TEXT", help="list each loop of the kernels with this in their names")
    options = parser.parse_args()
    for tool in ("cuobjdump", "nvdisasm"):
        if not shutil.which(tool):
            parser.error(f"{tool} is not on the PATH; `.ci/full kernels` installs it")
    try:
        sorted_kernels = sorted(read_kernels(options.program), key=lambda kernel: kernel.name)
    except subprocess.CalledProcessError as error:
        parser.error(f"cannot read {options.program}: {error.stderr.strip()}")
    if not sorted_kernels:
        parser.error(f"{options.program} has no sm_90 code")

    if options.loops is not None:
        matching = [kernel for kernel in sorted_kernels if options.loops in kernel.name]
        if not matching:
            parser.error(f"no kernel has {options.loops!r} in its name")
        for kernel in matching:
            print_loops(kernel)
        return 0

    kernels = {kernel.name: kernel for kernel in sorted_kernels}
    print_report(kernels)
    problems = list(find_violations(kernels))
    for problem in problems:
        print(f"kernel_report: {problem}", file=sys.stderr)
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main())
