"""Trials that share a GPU's warp stay independent."""

from pathlib import Path

import pytest
from comparison import assert_matches_numpy

CONDITIONAL_REDUCTIONS = """
import numpy as np
from learnsim import when

def init(state, p, rng):
    state.w, state.peak = rng.normal(size=({row_count}, 10)), 0.0

def step(state, p, rng, t):
    x, z = rng.normal(size=10), rng.normal(size={row_count})

    def learn():
        state.w -= 0.01 * np.tanh(z @ (state.w @ x)) * np.outer(z, x)
        state.peak = np.max(state.w)

    def normalize():
        state.w /= np.sqrt(np.mean(state.w**2))

    when(np.sum(z) > 0, learn)
    when(t % 3 == 0, normalize)
    return {{"total": np.sum(state.w) + state.peak}}
"""


@pytest.mark.parametrize(("row_count", "group_size"), [(5, 2), (33, 8)])
def test_trials_of_one_warp_take_different_branches(
    device_program, monkeypatch, row_count, group_size
):
    """The last warp is partial, and so is the last row of each group."""
    monkeypatch.setenv("LEARNSIM_CUSTOM_LAYOUT", "within")
    monkeypatch.setenv("LEARNSIM_SIMT_NVRTC", "fast")
    monkeypatch.setenv("LEARNSIM_SIMT_CUBIN_DIRECTORY", "cubins")
    path = Path("model.py")
    path.write_text(CONDITIONAL_REDUCTIONS.format(row_count=row_count))
    assert_matches_numpy(device_program, path, step_count=7)
    if device_program.emulated:
        (source,) = Path("cubins").glob("*.cu")
        assert f"#define LEARNSIM_GROUP_SIZE {group_size}\n" in source.read_text()
