#!/usr/bin/env python3
"""Checks the training kernels of the fused network engine, from a build's sm_90 machine code.

Needs cuobjdump and nvdisasm on the PATH. Exits with 1 if a hot loop spills, or if a step of plain
SGD on a 784-100-10 network could move more than MAX_BYTES_PER_STEP to and from DRAM.
"""

import argparse
import re
import sys
from collections.abc import Iterator
from pathlib import Path

from kernel_report import (
    LOCAL_MEMORY_OPCODES,
    Code,
    Kernel,
    count_instructions,
    print_table,
    read_kernels,
)

MAX_BYTES_PER_STEP = 12_000

# kernels/network/fused/cuda/block_state.h describes the kernels.
GRAM_KERNEL = "prepare_block"
PASS_KERNEL = "update_and_project<1, false>"
STEP_KERNEL = "run_steps<true>"

INPUT_COUNT = 784
SECTOR_BYTES = 32
PADDED_WIDTH = 104  # 100 floats, in whole sectors
STEPS_PER_BLOCK = 128
TILE_SIZE = 16
# The compact arena of layered/layout.h, whose size tests/models/fused_gpu_test.cpp bounds.
MAX_COMPACT_ARENA_BYTES = 10_000


def count_bytes(code: Code, access_sizes: set[int]) -> int:
    """Returns the bytes that one lane moves by the global loads and stores of these sizes."""
    sizes = (
        int(match[1]) // 8 if (match := re.match(r"\S*\.(64|128)\b", instruction.operands)) else 4
        for instruction in code
        if instruction.opcode in {"LDG", "STG"}
    )
    return sum(size for size in sizes if size in access_sizes)


def find_main_loops(kernel: Kernel) -> list[Code]:
    """Returns the loops that contain most of the kernel's products, outermost first."""
    opcodes = {"HMMA", "IMMA"} if count_instructions(kernel.code, {"HMMA", "IMMA"}) else {"FFMA"}
    total = count_instructions(kernel.code, opcodes)
    loops = kernel.find_loops()
    return [loop for loop in loops if 3 * count_instructions(loop, opcodes) > total]


def list_block_traffic(kernels: dict[str, Kernel]) -> Iterator[tuple[str, float]]:
    """Yields the bytes that a block of steps moves, if no kernel finds any of them in a cache."""
    pass_loop = find_main_loops(kernels[PASS_KERNEL])[-1]
    # Each 16 inputs take two products, of two terms each, with an HMMA for every 8 steps.
    inputs_per_iteration = (
        TILE_SIZE * count_instructions(pass_loop, {"HMMA"}) / (2 * 2 * STEPS_PER_BLOCK / 8)
    )
    iteration_count = INPUT_COUNT / inputs_per_iteration
    lane_count = 4 * PADDED_WIDTH // 2  # four lanes share two units
    weight_bytes = count_bytes(pass_loop, {4, 8})
    yield "Weights, read and written", iteration_count * lane_count * weight_bytes
    image_bytes = count_bytes(pass_loop, {16})
    yield "Images of two blocks", iteration_count * 2 * STEPS_PER_BLOCK * image_bytes
    other_bytes = count_bytes(kernels[PASS_KERNEL].code, {4, 8}) - weight_bytes
    yield "The rest of the pass: deltas and projections", lane_count * other_bytes

    # An iteration takes 4 FFMAs for each pair of an earlier step and a step of the current tile.
    history_loop = find_main_loops(kernels[STEP_KERNEL])[-1]
    steps_per_iteration = count_instructions(history_loop, {"FFMA"}) / (4 * TILE_SIZE)
    iteration_count = sum(range(0, STEPS_PER_BLOCK, TILE_SIZE)) / steps_per_iteration
    history_bytes = PADDED_WIDTH // 4 * count_bytes(history_loop, {16})
    yield "Earlier steps of the block", iteration_count * history_bytes

    # Loops with bounds that depend on the network move these, each once.
    gram_bytes = 4 * STEPS_PER_BLOCK * (STEPS_PER_BLOCK + TILE_SIZE) // 2
    yield "Images and Gram matrix", STEPS_PER_BLOCK * (INPUT_COUNT + SECTOR_BYTES) + gram_bytes
    yield "Projections read and deltas written", 2 * STEPS_PER_BLOCK * 4 * PADDED_WIDTH
    yield "Upper layers, read and written", 2 * MAX_COMPACT_ARENA_BYTES


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "program", nargs="?", type=Path, default="build/learnsim", help="default: %(default)s"
    )
    program = parser.parse_args().program
    names = [name.split("<")[0] for name in (GRAM_KERNEL, PASS_KERNEL, STEP_KERNEL)]
    kernels = {k.name: k for k in read_kernels(program) if k.name.split("<")[0] in names}
    for name in (GRAM_KERNEL, PASS_KERNEL, STEP_KERNEL):
        if name not in kernels or not find_main_loops(kernels[name]):
            parser.error(f"{program} has no sm_90 code for the main loop of {name}")

    problems = []
    rows = []
    for name, kernel in sorted(kernels.items()):
        loop = find_main_loops(kernel)[0]
        local_count = count_instructions(loop, LOCAL_MEMORY_OPCODES)
        rows.append([f"`{name}`", kernel.registers, len(loop), local_count])
        if local_count:
            problems.append(f"the main loop of {name} spills")
    print_table(["Kernel", "Registers", "Main loop", "Its local accesses"], rows)

    traffic = {part: round(size / STEPS_PER_BLOCK) for part, size in list_block_traffic(kernels)}
    total = sum(traffic.values())
    print_table(["DRAM traffic at 784-100-10", "Bytes a step"], [*traffic.items(), ("All", total)])
    if total > MAX_BYTES_PER_STEP:
        problems.append(f"a step moves {total} bytes, which is more than {MAX_BYTES_PER_STEP}")
    for problem in problems:
        print(f"network_kernel_report: {problem}", file=sys.stderr)
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main())
