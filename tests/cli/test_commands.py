"""The commands other than `run`."""

import re
from pathlib import Path

import pytest
from program import EXIT_INPUT_ERROR, ROOT, read_csv

COMMANDS = ["run", "theory", "presets", "data", "keys", "devices", "selftest", "bench"]

# The mean and stddev of the error at steps 1,000 and 5,000, for 17 outputs and 10 inputs at the
# optimal rate. They come from a separate implementation of the theory's recurrences. In the variant
# names, T is decay_time and τ is the time constant of the error's decay (see docs/theory.md).
REFERENCE_VALUES = {
    "constant": [1.600423058e-02, 3.452505608e-03, 3.718750284e-03, 4.713164587e-04],
    "T = 1000": [1.404377214e-02, 3.317186932e-03, 3.245241083e-05, 4.228266829e-06],
    "T = τ": [1.253335167e-02, 3.205503189e-03, 3.084909419e-10, 1.669493589e-10],
    "T = 50": [1.234438498e-02, 3.182453661e-03, 2.854369736e-10, 1.607938679e-10],
}


@pytest.mark.parametrize("variant", REFERENCE_VALUES)
def test_theory_matches_reference_values(learnsim, variant):
    rows = read_csv(learnsim("theory", "adaptive-perturbation").stdout)
    rows = [row for row in rows if row["variant"] == variant and row["step"] in ("1000", "5000")]
    values = [float(row[column]) for row in rows for column in ("theory", "theory_sd")]
    assert values == pytest.approx(REFERENCE_VALUES[variant], rel=1e-9, abs=0)
    assert float(rows[0]["tau"]) == pytest.approx(227.49963369916, rel=1e-12)
    assert not list(Path().iterdir())


def test_theory_applies_overrides_and_resolves_values_below_float_range(learnsim):
    overrides = ("--set", "decay_time=10", "--set", "steps=50000")
    last = read_csv(learnsim("theory", "adaptive-perturbation", *overrides).stdout)[-1]
    assert last["step"] == "50000"
    assert float(last["theory"]) == pytest.approx(3.55293824e-96, rel=1e-8, abs=0)


def test_presets_command_lists_and_prints_every_preset(learnsim, monkeypatch):
    monkeypatch.setenv("LEARNSIM_PYTHON", "/no/python")
    files = {path.stem: path for path in (ROOT / "data/presets").glob("*.*")}
    shared_text = (ROOT / "data/presets/shared/committee.py").read_text(encoding="utf-8")
    assert {line.split()[0] for line in learnsim("presets").stdout.splitlines()} == set(files)
    for name, path in files.items():
        text = path.read_text(encoding="utf-8")
        expected = text.replace("from shared.committee import *", shared_text)
        assert learnsim("presets", name).stdout == expected


def test_key_reference_is_up_to_date(learnsim):
    page = (ROOT / "docs/keys.md").read_text(encoding="utf-8")
    assert learnsim("keys").stdout == page, "run: scripts/learnsim keys > docs/keys.md"


def test_help_names_every_command_and_option(learnsim):
    overview = learnsim("--help").stdout
    assert learnsim(status=EXIT_INPUT_ERROR).stderr == overview
    for command in COMMANDS:
        assert re.search(rf"^  {command} +\w", overview, re.MULTILINE)
        assert f"learnsim {command}" in learnsim(command, "--help").stdout
    options = set(re.findall(r"^  --(\w+)", learnsim("run", "--help").stdout, re.MULTILINE))
    assert options >= {"set", "trials", "seed", "device", "threads", "out", "force", "check"}


def test_version(learnsim):
    assert re.fullmatch(r"learnsim \d+\.\d+\.\d+\n", learnsim("--version").stdout)


def test_devices_shows_the_auto_selection(device_program, monkeypatch):
    if device_program.device == "cpu":
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    listing = device_program("devices").stdout
    assert re.search(r"^cpu +\d+ threads", listing)
    assert ("cuda  none" in listing) == (device_program.device == "cpu")
    assert f"auto selects {device_program.device}" in listing


# test_devices.py runs the self-test on the emulated GPU.
@pytest.mark.parametrize(
    "device_program", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)], indirect=True
)
def test_selftest_passes(device_program):
    report = device_program("selftest").stdout
    assert "cpu (scalar): ok" in report
    assert re.search(rf"^{device_program.device} \(.*\): ok$", report, re.MULTILINE)


def test_bench_prints_throughput_for_each_shape(learnsim):
    table = learnsim("bench", "--device", "cpu", "--threads", 1, "--seconds", 0.001).stdout
    speeds = re.findall(r"^ *(\d+x\d+) +([\d.]+)(?: [kMG])? +([\d.]+)", table, re.MULTILINE)
    assert {shape for shape, _, _ in speeds} >= {"1x1", "17x10", "1024x1024"}
    assert all(float(single) > 0 and float(double) > 0 for _, single, double in speeds)
