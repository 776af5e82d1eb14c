"""Generates model files from the cases in operations.txt.

Operands come from the state, draws, constants, views and earlier results, so that the compiler
fuses the cases in many ways. Each statement runs in NumPy as it is generated, to get its shape.
"""

import random
import re
from pathlib import Path
from textwrap import indent
from types import SimpleNamespace

import numpy as np

CASES = [
    line
    for line in Path(__file__).with_name("operations.txt").read_text("utf-8").splitlines()
    if line and not line.startswith("#")
]
LENGTHS = (1, 2, 3, 5, 8, 17, 33, 70)
OPERAND_PATTERN = re.compile(r"\b([RIBXNWJKP])\[([^]]*)\]")
DRAWS = {
    "R": "rng.uniform(-1, 1, {})",
    "I": "rng.integers(-5, 6, {})",
    "B": "(rng.random({}) < 0.5)",
}
KINDS = {"f": "R", "i": "I", "b": "B"}
HEADER = """\
import math

import numpy as np

from learnsim import when

MOVES = [(0, 1), (1, 0), (-1, 2)]
parameters = {"rate": 0.35, "widths": [2, 3], "data": np.array([[1, 2], [3, 5], [-1, 0.5]])}


def compute_checksum(x):
    return np.sum(np.ravel(x) * np.cos(np.arange(np.size(x))))

"""


class ProgramGenerator:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.lengths = self.random.sample(LENGTHS, 3)
        self.lines = {"module": [], "init": [], "step": []}
        self.pool = []  # the expression, kind and shape of each reusable operand
        self.name_count = 0
        self.names = {"state": SimpleNamespace(), "rng": np.random.default_rng(seed), "t": 1}
        exec(HEADER, self.names)
        self.names["p"] = SimpleNamespace(**self.names["parameters"])

    def add_line(self, section, line):
        self.lines[section].append(line)
        with np.errstate(all="ignore"):
            exec(line, self.names)

    def define(self, section, expression):
        self.name_count += 1
        name = {"module": "C", "init": "state.s", "step": "v"}[section] + str(self.name_count)
        self.add_line(section, f"{name} = {expression}")
        return name

    def make_view(self, kind, shape, make_base):
        """Returns an operand, which may be a transpose, a slice or a row of another."""
        match self.random.randrange(9):
            case 0 if len(shape) == 2:
                return f"{make_base(kind, shape[::-1])}.T"
            case 1 if shape:
                return f"{make_base(kind, (shape[0] + 2, *shape[1:]))}[1:-1]"
            case 2 if shape:
                return f"{make_base(kind, shape)}[..., ::-1]"
            case 3 if len(shape) < 2:
                return f"{make_base(kind, (3, *shape))}[t % 3]"
        return make_base(kind, shape)

    def make_state(self, kind, shape):
        name = self.define("init", DRAWS[kind].format(shape or None))
        self.pool.append((name, kind, shape))
        return name

    def make_value(self, kind, shape):
        matches = [name for name, *signature in self.pool if signature == [kind, shape]]
        if matches and self.random.random() < 0.7:
            return self.random.choice(matches)
        draw = DRAWS[kind].format(shape or None)
        source = self.random.choice(["module", "init", "init", "step", "step"])
        if source == "module" and shape:
            generator = f"np.random.default_rng({self.name_count})"
            return self.define("module", draw.replace("rng", generator))
        name = self.make_state(kind, shape) if source == "init" else self.define("step", draw)
        self.pool.append((name, kind, shape))
        return name

    def make_operand(self, kind, shape):
        if kind in "WJ":
            kind = "R" if kind == "W" else "I"
            # Some cases depend on whether reshape copies, so a matrix stays contiguous.
            return (
                self.make_state(kind, shape)
                if shape[1:]
                else self.make_view(kind, shape, self.make_state)
            )
        if kind == "N":
            return f"(0.1 * {self.make_operand('R', shape)} + rng.normal(size={shape or None}))"
        if kind == "K":
            return self.define(
                "step", f"rng.integers({-shape[0]}, {shape[0]}, {shape[1:] or None})"
            )
        if kind == "P":
            root = self.make_operand("R", shape * 2)
            return f"({root} @ {root}.T / {shape[0]} + np.eye({shape[0]}))"
        kind = self.random.choice("RIB") if kind == "X" else kind
        operand = self.make_view(kind, shape, self.make_value)
        return operand if shape else f"np.asarray({operand})[()]"

    def add_case(self, index, case):
        sizes = {name: self.random.choice(self.lengths) for name in "abc"}
        sizes |= {name: self.random.randint(1, 4) for name in "su"}
        sizes["m"] = self.random.choice([2, 3, 5, 9, 12])
        case = re.sub(r"""(?<![\w."])[abcsum]\b(?!")""", lambda name: str(sizes[name[0]]), case)
        case = OPERAND_PATTERN.sub(
            lambda match: self.make_operand(match[1], tuple(eval(f"[{match[2]}]"))), case
        )
        *statements, expression = case.split("; ")
        statements += [
            f"result = np.array({expression})",
            f"state.checksums[{index}] = compute_checksum(result)",
        ]
        with np.errstate(all="ignore"):
            exec("\n".join(statements[:-1]), self.names)
        result = self.names["result"]
        if self.random.random() < 0.3:
            name = self.define("init", f"np.zeros({result.shape}, '{result.dtype}')")
            statements.append(f"{name} = result.copy()")
        if self.random.random() < 0.25:
            condition = self.random.choice(["t % 2 == 1", "rng.random() < 0.6"])
            block = indent("\n".join(statements), "    ")
            self.lines["step"] += [
                f"def case_{index}():",
                block,
                f"when({condition}, case_{index})",
            ]
            return
        self.lines["step"] += statements
        kind = KINDS[result.dtype.kind]
        bounded = {"R": "np.tanh(result)", "I": "result % 11 - 5", "B": "result"}[kind]
        self.pool.append((self.define("step", bounded), kind, result.shape))


def generate_model(cases, seed):
    """Returns the source of a model that evaluates each of `cases` at every step."""
    generator = ProgramGenerator(seed)
    generator.add_line("init", f"state.checksums = np.zeros({len(cases)})")
    for index, case in enumerate(cases):
        generator.lines["step"].append(f"# {index}: {case}")
        generator.add_case(index, case)
    module, init, step = ("\n".join(lines) for lines in generator.lines.values())
    return f"""{HEADER}
{module}

def init(state, p, rng):
{indent(init, "    ")}

def step(state, p, rng, t):
{indent(step, "    ")}
    return {{"total": state.checksums.sum()}}

def record(state, p):
    return {{"checksum": state.checksums}}
"""
