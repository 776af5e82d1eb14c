"""The commands that messages suggest work when they are pasted into a shell."""

import re
import signal
import subprocess
from pathlib import Path

import pytest
from program import (
    EXIT_INTERRUPTED,
    EXIT_MACHINE_ERROR,
    HUGE_RUN,
    SMALL_RUN,
    TIMEOUT_SECONDS,
    Program,
    Results,
    limit_resource,
    write_experiment,
)

SHELL_SPECIAL_NAMES = ["my results", "it's $HOME; *", "-rf"]


def run_in_shell(command: str) -> None:
    subprocess.run(command, shell=True, check=True, timeout=TIMEOUT_SECONDS)


def find_quoted_command(message: str) -> str:
    (command,) = re.findall(r"`(.+)`", message)
    return str(command)


@pytest.mark.parametrize("name", SHELL_SPECIAL_NAMES)
def test_suggested_command_rebuilds_corrupt_tables(learnsim: Program, name: str) -> None:
    experiment = write_experiment(**SMALL_RUN)
    out = f"./{name}"
    learnsim("run", experiment, "--shard", "2/3", "--out", out)
    expected = Results(Path(out)).tables
    other_run = ("--trials", HUGE_RUN["trials"], "--seed", 2, "--force")
    learnsim.run_and_signal(signal.SIGTERM, experiment, *other_run, out=out)
    Path(out, "curves.csv").write_text("x\n")

    run_in_shell(find_quoted_command(learnsim.expect_error("report", "--", name)))
    assert Results(Path(out)).tables == expected
    assert Results(Path(out)).summary["shard"] == "2/3"
    assert Path(out, "unfinished/checkpoint.bin").exists()
    assert not Path("results").exists()


@pytest.mark.parametrize("name", SHELL_SPECIAL_NAMES)
def test_suggested_command_resumes_a_failed_run(learnsim: Program, name: str) -> None:
    experiment = write_experiment(**SMALL_RUN)
    learnsim("run", experiment, "--trials", 50, f"--out={name}")
    arguments = ("run", experiment, "--device", "cpu", f"--out={name}", "--resume")
    message = limit_resource(learnsim, "-f", 2).expect_error(*arguments, status=EXIT_MACHINE_ERROR)
    run_in_shell(message.split("continue with: ")[1])
    assert Results(Path(name)).tables == learnsim.run(experiment).tables


def test_interruption_skips_writing_large_results(learnsim: Program) -> None:
    experiment = write_experiment(outputs=1, inputs=1, steps=99, save_trials=50_000)
    out = Path(SHELL_SPECIAL_NAMES[0])
    # The 50,000 saved trials would occupy 40 MB.
    status, message = learnsim.run_and_signal(
        signal.SIGINT, experiment, "--trials", HUGE_RUN["trials"], out=out
    )
    assert status == EXIT_INTERRUPTED
    assert not (out / "summary.json").exists()
    run_in_shell(find_quoted_command(message))
    assert Results(out).summary["partial"] is True
