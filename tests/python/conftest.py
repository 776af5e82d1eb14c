"""Tests the learnsim package on sys.path against the executable LEARNSIM_PROGRAM."""

import os
import sys

import pytest

pytest.register_assert_rewrite("helpers")

os.environ["MPLBACKEND"] = "Agg"


@pytest.fixture(autouse=True)
def isolate_environment(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # No test may reach a real mirror, or the user's cache.
    monkeypatch.setenv("LEARNSIM_MIRROR", (tmp_path / "no-mirror").as_uri())
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("LEARNSIM_PYTHON", sys.executable)
