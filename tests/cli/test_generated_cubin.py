"""The resources of a custom model's sm_90 machine code, which NVRTC compiles without a GPU."""

import struct
from pathlib import Path

import pytest
from conftest import EMULATED_PROGRAM
from program import ROOT, Program, write_experiment

pytestmark = pytest.mark.emulated

SIZED_VALUE_FORMAT = 4
FRAME_SIZE_ATTRIBUTE = 0x11


def read_section(elf, name):
    (table_offset,) = struct.unpack_from("<Q", elf, 0x28)
    entry_size, entry_count, names_index = struct.unpack_from("<HHH", elf, 0x3A)
    headers = [
        struct.unpack_from("<I20xQQ", elf, table_offset + index * entry_size)
        for index in range(entry_count)
    ]
    names = elf[headers[names_index][1] :]
    return next(
        elf[offset : offset + size]
        for name_offset, offset, size in headers
        if names.startswith(name + b"\0", name_offset)
    )


def read_frame_sizes(cubin):
    """Returns the bytes of each function's stack frame, which holds its spills and local arrays."""
    attributes, offset, sizes = read_section(cubin, b".nv.info"), 0, []
    while offset < len(attributes):
        value_format, attribute, length = struct.unpack_from("<BBH", attributes, offset)
        if attribute == FRAME_SIZE_ATTRIBUTE:
            sizes.append(struct.unpack_from("<8xI", attributes, offset)[0])
        offset += 4 + (length if value_format == SIZED_VALUE_FORMAT else 0)
    return sizes


@pytest.mark.parametrize("precision", ["single", "double"])
def test_sign_rule_uses_no_local_memory(monkeypatch, precision):
    monkeypatch.setenv("LEARNSIM_SIMT_NVRTC", "1")
    monkeypatch.setenv("LEARNSIM_SIMT_CUBIN_DIRECTORY", "cubins")
    source = str(ROOT / "bench/custom/models/sign_rule.py")
    results = Program(EMULATED_PROGRAM, "cuda", emulated=True).run(
        write_experiment(model="custom", source=source, precision=precision, trials=2, steps=2)
    )
    assert "nvrtc" in results.summary["library_versions"]
    frame_sizes = [
        size
        for path in Path("cubins").glob("*.cubin")
        for size in read_frame_sizes(path.read_bytes())
    ]
    assert set(frame_sizes) == {0}
