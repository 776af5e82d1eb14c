"""Invalid input produces one error line and an exit status, and runs and modifies nothing."""

import os
from pathlib import Path

import pytest
from program import EXIT_MACHINE_ERROR, HUGE_RUN, SMALL_RUN, write_experiment

# A key, an invalid value, and text that the message must contain in addition to the key.
BAD_KEYS = [
    ("sigam", "0.1", 'did you mean "sigma"'),
    ("decaytime", "10", 'did you mean "decay_time"'),
    ("outputs", '"wide"', "integer"),
    ("outputs", "2.5", "integer"),
    ("sigma", "[1, 2]", "[sweep]"),
    ("adapt_rate", "3", "true or false"),
    ("precision", '"half"', '"double"'),
    ("outputs", "-3", "from 1 to 1024"),
    ("inputs", "0", "from 1 to 1024"),
    ("sigma", "-0.1", "not -0.1"),
    ("decay_time", "-10", "above 0"),
    ("outputs", "nan", "not nan"),
    ("sigma", "nan", "not nan"),
    ("rate", "inf", "not inf"),
    ("outputs", "1000000000000", "from 1 to 1024"),
    ("inputs", "1e300", "from 1 to 1024"),
    ("record_every", "1", "records"),
]


@pytest.mark.parametrize(("key", "value", "expected_text"), BAD_KEYS)
def test_rejects_invalid_key_in_file(learnsim, key, value, expected_text):
    experiment = write_experiment(**HUGE_RUN)
    experiment.write_text(f"{experiment.read_text()}{key} = {value}\n")
    message = learnsim.expect_error("run", experiment)
    for part in ("experiment.toml:3", key, expected_text):
        assert part in message


@pytest.mark.parametrize(("key", "value", "expected_text"), BAD_KEYS)
def test_rejects_invalid_key_on_command_line(learnsim, key, value, expected_text):
    message = learnsim.expect_error("run", write_experiment(**HUGE_RUN), "--set", f"{key}={value}")
    for part in ("--set", key, expected_text):
        assert part in message


def test_input_error_preserves_existing_results_even_with_force(device_program):
    experiment = write_experiment(**SMALL_RUN)
    device_program.run(experiment, out="out")
    options = ("--device", device_program.device, "--out", "out", "--force", "--set", "outputs=-1")
    assert "outputs" in device_program.expect_error("run", experiment, *options)


@pytest.mark.parametrize(
    ("option", "value", "expected_text"),
    [
        ("--trials", "-1", "from 1 to"),
        ("--trials", "nan", "integer"),
        ("--trials", "1e18", "from 1 to"),
        ("--seed", "-1", "from 0 to"),
        ("--threads", "0", "1 to"),
        ("--threads", "1000000", "1 to"),
        ("--device", "tpu", "cuda"),
        ("--set", "sigma", "KEY=VALUE"),
        ("--out", "", "name a directory"),
        ("--colour", "red", "--help"),
    ],
)
def test_rejects_invalid_option(learnsim, option, value, expected_text):
    message = learnsim.expect_error("run", write_experiment(**HUGE_RUN), option, value)
    assert option in message
    assert expected_text in message


@pytest.mark.parametrize(
    ("arguments", "expected_text"),
    [
        (["run", "absent.toml"], "absent.toml"),
        (["theory", "absent.toml"], "absent.toml"),
        (["run", "fixed-rat"], 'did you mean "fixed-rate"'),
        (["presets", "fixed-rat"], 'did you mean "fixed-rate"'),
        (["run", "."], "directory"),
        (["run"], "EXPERIMENT"),
        (["simulate"], "simulate"),
    ],
)
def test_rejects_missing_file_preset_or_command(learnsim, arguments, expected_text):
    assert expected_text in learnsim.expect_error(*arguments)


@pytest.mark.parametrize(
    ("text", "expected_text"), [("outputs = 3\ninputs: 4\n", "broken.toml:2"), ("", "is empty")]
)
def test_rejects_malformed_experiment_file(learnsim, text, expected_text):
    Path("broken.toml").write_text(text)
    assert expected_text in learnsim.expect_error("run", "broken.toml")


@pytest.mark.parametrize("out", ["file", "file/below", "broken-link", "new/" + "long" * 100])
def test_rejects_output_path_that_cannot_be_a_directory(device_program, out):
    Path("file").write_text("mine")
    Path("broken-link").symlink_to("nowhere/at/all")
    options = ("--device", device_program.device, "--out", out, "--force")
    assert out in device_program.expect_error("run", write_experiment(**HUGE_RUN), *options)


@pytest.mark.skipif(os.geteuid() == 0, reason="root may write to any directory")
@pytest.mark.parametrize("out", ["locked", "locked/below"])
def test_rejects_unwritable_output_directory(learnsim, out):
    Path("locked").mkdir(mode=0o555)
    message = learnsim.expect_error("run", write_experiment(**HUGE_RUN), "--out", out)
    assert f"{out}: Permission denied" in message


def test_rejects_nonempty_output_directory(device_program):
    device_program.run(write_experiment(**SMALL_RUN), out="earlier")
    Path("mine").mkdir()
    Path("mine/notes.txt").write_text("mine")
    for out in ("earlier", "mine"):
        options = ("--device", device_program.device, "--out", out)
        message = device_program.expect_error("run", write_experiment(**HUGE_RUN), *options)
        assert out in message
        assert "--force" in message


def test_cuda_without_a_gpu(learnsim, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    for command in (["run", write_experiment(**HUGE_RUN)], ["bench"]):
        message = learnsim.expect_error(*command, "--device", "cuda", status=EXIT_MACHINE_ERROR)
        assert "no GPU" in message
        assert "--device cpu" in message
    assert "on cpu" in learnsim("run", write_experiment(**SMALL_RUN)).stdout
