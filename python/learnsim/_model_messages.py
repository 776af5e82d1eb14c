"""The binary messages between host/models/custom/ and _model_server.py.

A value is a tag byte followed by its little-endian contents. host/models/custom/tracer_message.cpp
implements the same encoding.
"""

import numbers
import os
import struct
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

MAX_NESTING_DEPTH = 32
MAX_LIST_SIZE = 10_000_000


class EncodingError(ValueError):
    """A value has no equivalent in a TOML file."""


def encode_message(value: object) -> bytes:
    return b"".join(_encode_value(value, 0))


def _encode_value(value: Any, depth: int) -> Iterator[bytes | memoryview]:
    if depth > MAX_NESTING_DEPTH:
        raise EncodingError(f"lists and dicts are nested more than {MAX_NESTING_DEPTH} deep")
    if isinstance(value, bool | np.bool_):
        yield struct.pack("<c?", b"b", bool(value))
    elif isinstance(value, numbers.Integral):
        if not -(2**63) <= int(value) < 2**63:
            raise EncodingError(f"the integer {value} does not fit in 64 bits")
        yield struct.pack("<cq", b"i", int(value))
    elif isinstance(value, numbers.Real):
        yield struct.pack("<cd", b"d", float(value))
    elif isinstance(value, str | os.PathLike):
        text = os.fspath(value).encode(errors="backslashreplace")
        yield struct.pack("<cQ", b"s", len(text)) + text
    elif isinstance(value, Mapping):
        yield struct.pack("<cQ", b"t", len(value))
        for key, item in value.items():
            # A key may be a tuple of jointly swept keys.
            name = ", ".join(map(str, key)) if isinstance(key, tuple) else str(key)
            yield from _encode_value(name, depth)
            yield from _encode_value(item, depth + 1)
    elif isinstance(value, np.ndarray) and value.ndim == 1 and value.dtype.kind == "f":
        yield struct.pack("<cQ", b"a", value.size)
        yield np.ascontiguousarray(value, "<f8").data
    elif isinstance(value, np.ndarray):
        yield from _encode_value(value.tolist(), depth + 1)
    elif isinstance(value, Sequence):
        if len(value[: MAX_LIST_SIZE + 1]) > MAX_LIST_SIZE:
            raise EncodingError(f"a list has more than {MAX_LIST_SIZE} items")
        yield struct.pack("<cQ", b"l", len(value))
        for item in value:
            yield from _encode_value(item, depth + 1)
    else:
        raise EncodingError(
            f"a value cannot be of type {type(value).__name__}; give a number, a string or a list"
        )


def decode_message(message: bytes) -> Any:
    offset = 0

    def read_field(code: str) -> Any:
        nonlocal offset
        (field,) = struct.unpack_from("<" + code, message, offset)
        offset += struct.calcsize("<" + code)
        return field

    def read_value() -> Any:
        nonlocal offset
        tag = read_field("c")
        if scalar_code := {b"b": "?", b"i": "q", b"d": "d"}.get(tag):
            return read_field(scalar_code)
        size = read_field("Q")
        if tag == b"s":
            return read_field(f"{size}s").decode(errors="surrogateescape")
        if tag == b"a":
            offset += 8 * size
            return np.frombuffer(message, "<f8", size, offset - 8 * size)
        if tag == b"l":
            return [read_value() for _ in range(size)]
        return {read_value(): read_value() for _ in range(size)}

    return read_value()
