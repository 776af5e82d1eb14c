"""Writes the live instructions of a trace as the JSON of docs/compiler.md."""

import json
import math
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from numpy.typing import NDArray

from .node import REAL, Node, Shape, Variable

IR_VERSION = 1


def walk_block(block: Node) -> Iterator[Node]:
    for node in block.body:
        yield node
        yield from walk_block(node)


def find_live_nodes(function: Node) -> set[Node]:
    """Returns the nodes that the state, the metrics or a required index check depend on."""
    pending, temporary_stores = [], defaultdict(list)
    for node in walk_block(function):
        if node.op == "store" and node.fields["variable"].name is None:
            temporary_stores[node.fields["variable"]].append(node)
        elif node.op in ("store", "output") or node.fields.get("is_required"):
            pending.append(node)
    live_nodes = set()
    while pending:
        node = pending.pop()
        if node not in live_nodes:
            live_nodes.add(node)
            pending += node.args
            if node.block is not None:
                pending.append(node.block)
            if node.op == "load":
                pending += temporary_stores.pop(node.fields["variable"], [])
    return live_nodes


class ProgramWriter:
    """Numbers arrays, temporaries and sites (source lines) in the order of their first use."""

    def __init__(self, state_variables: list[Variable]) -> None:
        self.instruction_count = 0
        self._variables = {variable: index for index, variable in enumerate(state_variables)}
        self._arrays: dict[Node, int] = {}
        self._sites: list[str] = []
        self._functions: dict[str, list[dict[str, Any]]] = {}

    def get_arrays(self) -> list[NDArray[Any]]:
        return [node.data for node in self._arrays]

    def get_sites(self) -> list[str]:
        return self._sites

    def add_function(self, name: str, function: Node) -> None:
        self._instructions = self._functions[name] = []
        self._live_nodes = find_live_nodes(function)
        self._write_block(function, {})
        self.instruction_count += len(self._instructions)

    def format_program(self, parameter_count: int, metrics: dict[str, Shape]) -> str:
        program = {
            "version": IR_VERSION,
            "parameter_count": parameter_count,
            "arrays": [{"type": node.type, "shape": node.shape} for node in self._arrays],
            "variables": [
                {"type": v.type, "shape": v.shape} | ({"name": v.name} if v.name else {})
                for v in self._variables
            ],
            "metrics": [{"name": name, "shape": shape} for name, shape in metrics.items()],
        }
        return json.dumps(program | self._functions, separators=(",", ":"), allow_nan=False)

    def _write_block(self, block: Node, numbers: dict[Node, int]) -> None:
        """Writes a block's body. `numbers` has the instruction index of each visible value."""
        for node in block.body:
            if node in self._live_nodes:
                self._write_with_dependencies(node, numbers)
                if node.op in ("when", "loop"):
                    self._write_block(node, dict(numbers))
                    self._instructions.append({"op": "end"})

    def _write_with_dependencies(self, root: Node, numbers: dict[Node, int]) -> None:
        """Writes `root`, after any of its operands that have not been written yet."""
        pending = [root]
        while pending:
            if missing_args := [arg for arg in pending[-1].args if arg not in numbers]:
                pending += reversed(missing_args)
            elif (node := pending.pop()) not in numbers:
                numbers[node] = len(self._instructions)
                self._instructions.append(self._format_instruction(node, numbers))

    def _format_instruction(self, node: Node, numbers: dict[Node, int]) -> dict[str, Any]:
        result: dict[str, Any] = {"op": node.op}
        if node.args:
            result["args"] = [numbers[arg] for arg in node.args]
        if node.type:
            result |= {"type": node.type, "shape": node.shape}
        match node.op:
            case "constant":
                value = node.data.item()
                is_finite = node.type != REAL or math.isfinite(value)
                result["value"] = value if is_finite else str(value)
            case "array":
                result["index"] = self._arrays.setdefault(node, len(self._arrays))
            case "load" | "store":
                variable = node.fields["variable"]
                result["index"] = self._variables.setdefault(variable, len(self._variables))
            case "check_index":
                # Each check has its own site, so that line breaks do not affect the program.
                result |= {"count": node.fields["count"], "site": len(self._sites)}
                self._sites.append(node.fields["site"])
            case "index" | "scatter":
                result |= node.fields
                result["axes"] = [
                    {"arg": axis} if isinstance(axis, int) else axis._asdict()
                    for axis in node.fields["axes"]
                ]
            case _:
                result |= node.fields
        return result
