"""Derives the random stream of a draw from the user's call stack.

The key names functions and counts their uses, so it does not depend on line numbers, formatting,
the Python version, or the branches that are taken.
"""

import dis
import functools
import itertools
import zlib
from collections import Counter
from types import CodeType, FrameType

from .errors import is_user_namespace

Position = tuple[int, int]
# These have their own frames only before Python 3.12.
INLINED_NAMES = ("<listcomp>", "<setcomp>", "<dictcomp>")
FIRST_STREAM = 1 << 31


@functools.lru_cache(maxsize=1024)
def find_name_positions(code: CodeType, name: str) -> list[Position]:
    """Returns the source position of the end of each use of `name`, in source order."""
    positions = set()
    for instruction in dis.get_instructions(code):
        span, value = instruction.positions, instruction.argval
        if isinstance(value, CodeType) and value.co_name in INLINED_NAMES:
            positions.update(find_name_positions(value, name))
        elif value == name and span and span.end_lineno and is_name_load(instruction.opname):
            positions.add((span.end_lineno, span.end_col_offset or 0))
    return sorted(positions)


def is_name_load(opname: str) -> bool:
    return opname.startswith("LOAD_") and opname not in ("LOAD_CONST", "LOAD_CLOSURE")


def find_ordinal(code: CodeType, frame: FrameType, name: str) -> int:
    """Returns how many uses of `name` in `code` precede the call that `frame` is executing."""
    span = next(itertools.islice(frame.f_code.co_positions(), frame.f_lasti // 2, None))
    start, end = (span[0] or 0, span[2] or 0), (span[1] or 0, span[3] or 0)
    positions = enumerate(find_name_positions(code, name))
    return next((ordinal for ordinal, position in positions if start <= position <= end), -1)


def describe_call_stack(frame: FrameType, root_code: CodeType) -> str:
    """Returns "name:ordinal" of each user call from `root_code`, exclusive, down to `frame`."""
    calls, callee, call_frame = [], frame.f_code.co_name, None
    current = frame.f_back
    while current is not None and current.f_code is not root_code:
        code = current.f_code
        is_user_frame = is_user_namespace(current.f_globals)
        if is_user_frame:
            call_frame = call_frame or current
        # A generator expression has the same key whether a builtin or its proxy consumes it.
        is_consumer = callee == "<genexpr>" and not is_user_frame
        if code.co_name not in INLINED_NAMES and not is_consumer:
            if call_frame is not None:
                calls.append(f"{callee}:{find_ordinal(code, call_frame, callee)}")
            callee, call_frame = code.co_name, None
        current = current.f_back
    return "/".join(reversed(calls))


class StreamAllocator:
    """Gives the draws of one call of a model function distinct streams."""

    def __init__(self, function_name: str, root_code: CodeType) -> None:
        self.function_name = function_name
        self._root_code = root_code
        self._occurrence_counts: Counter[str] = Counter()

    def allocate_stream(self, frame: FrameType) -> int:
        """Returns the stream of the next draw of the generator method that `frame` executes."""
        key = describe_call_stack(frame, self._root_code)
        self._occurrence_counts[key] += 1
        text = f"{self.function_name}/{key}#{self._occurrence_counts[key]}"
        return FIRST_STREAM | zlib.crc32(text.encode())
