"""Interrupting, sharding or resuming a run changes no table and loses no stored trial."""

import os
import shutil
import signal
import subprocess
from contextlib import chdir
from pathlib import Path

import pytest
from program import (
    EXIT_INPUT_ERROR,
    EXIT_INTERRUPTED,
    EXIT_MACHINE_ERROR,
    EXIT_SUCCESS,
    HUGE_RUN,
    SMALL_RUN,
    TIMEOUT_SECONDS,
    Results,
    get_checkpoint_mtimes,
    limit_resource,
    snapshot_files,
    wait_until,
    write_experiment,
)

# With this trial count, individual trials finish quickly but the run never does.
MAX_TRIALS_OPTION = ("--trials", HUGE_RUN["trials"])


def run_shards(program, experiment, count, *options):
    return [
        program.run(
            experiment, "--shard", f"{i}/{count}", *options, out=f"{i}-of-{count}"
        ).directory
        for i in range(1, count + 1)
    ]


def merge_shards(program, *arguments):
    program("merge", *arguments, "--out", "merged", "--force")
    return Results(Path("merged"))


def get_stored_trial_count(program, experiment, out):
    """Returns the stored trial count, parsed from the error for resuming with --trials 1."""
    message = program("run", experiment, "--out", out, "--resume", "--trials", 1, status=2).stderr
    return int(message.split("already reaches ")[1].split()[0])


def get_cpu_seconds(process):
    user_ticks = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()[11]
    return int(user_ticks) / os.sysconf("SC_CLK_TCK")


def test_merged_and_extended_runs_match_a_single_run(device_program, sweep):
    reference = device_program.run(sweep)
    assert (
        merge_shards(device_program, *reversed(run_shards(device_program, sweep, 3))).tables
        == reference.tables
    )

    device_program.run(sweep, "--trials", 4, "--resume", out="extended")
    for _ in range(2):
        assert device_program.run(sweep, "--resume", out="extended").tables == reference.tables

    extension_options = ("--trials", reference.summary["experiment"]["trials"] + 2)
    extended = device_program.run(sweep, *extension_options, "--resume", out="merged")
    assert (
        extended.tables == device_program.run(sweep, *extension_options).tables != reference.tables
    )


def test_repeatedly_killed_run_matches_an_uninterrupted_run(learnsim, sweep):
    for _ in range(3):
        status, _ = learnsim.run_and_signal(
            signal.SIGKILL, sweep, *MAX_TRIALS_OPTION, "--resume", out="out"
        )
        assert status == -signal.SIGKILL
    assert "partial report" in learnsim("report", "out").stdout
    options = ("--trials", get_stored_trial_count(learnsim, sweep, "out") + 3)
    resumed = learnsim.run(sweep, *options, "--resume", out="out")
    assert resumed.tables == learnsim.run(sweep, *options).tables
    assert {path.name for path in Path("out").iterdir()} == set(resumed.summary["files"])


@pytest.mark.parametrize(
    "signal_number",
    [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2, signal.SIGXCPU],
)
def test_signal_leaves_a_partial_report(learnsim, linear_sweep, signal_number):
    status, message = learnsim.run_and_signal(
        signal_number, linear_sweep, *MAX_TRIALS_OPTION, out="out"
    )
    assert status == EXIT_INTERRUPTED
    assert "partial report: out/report.html" in message
    results = Results(Path("out"))
    assert results.summary["partial"] is True
    assert "partial" in Path("out/report.html").read_text().lower()
    assert (
        0
        < int(results.curves[0]["trials"])
        <= get_stored_trial_count(learnsim, linear_sweep, "out")
    )


def test_interrupted_run_prints_the_command_that_continues_it(learnsim, linear_sweep):
    name = Path(linear_sweep).rename("it's $HOME.toml")
    options = ("--trials", learnsim.estimate_trial_count(1.5, name), "--set", 'title=a "b" `c`')
    with learnsim.start(name, *options, "--checkpoint-every", 0.01) as process:
        wait_until(lambda: any(Path().glob("results/*/checkpoint.bin")), process)
        process.send_signal(signal.SIGINT)
        _, message = process.communicate(timeout=TIMEOUT_SECONDS)
    subprocess.run(message.split("continue with: ")[1], shell=True, check=True)
    (directory,) = Path("results").iterdir()
    assert Results(directory).summary["experiment"]["title"] == 'a "b" `c`'
    assert Results(directory).tables == learnsim.run(name, *options).tables


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
def test_interrupt_before_first_trial_leaves_no_files(device_program, signal_number):
    # The run stops after its first launch, which takes long to emulate for a full batch.
    trial_count = 1 if device_program.emulated else HUGE_RUN["trials"]
    experiment = write_experiment(trials=trial_count, steps=1_000_000_000)
    before = snapshot_files()
    with device_program.start(experiment, "--out", "new/out") as process:
        wait_until(Path("new/out").exists, process)
        process.send_signal(signal_number)
        _, message = process.communicate(timeout=TIMEOUT_SECONDS)
    assert process.returncode == EXIT_INTERRUPTED
    assert "interrupted before any trial had finished" in message
    assert snapshot_files() == before


def test_force_keeps_the_earlier_run_until_the_new_one_has_finished(learnsim, linear_sweep):
    learnsim.run(write_experiment(**SMALL_RUN), out="out")
    previous_files = snapshot_files()
    _, message = learnsim.run_and_signal(
        signal.SIGTERM, linear_sweep, *MAX_TRIALS_OPTION, "--force", out="out"
    )
    assert "out/unfinished/report.html" in message
    assert previous_files.items() <= snapshot_files().items()

    options = ("--trials", get_stored_trial_count(learnsim, linear_sweep, "out") + 3)
    resumed = learnsim.run(linear_sweep, *options, "--resume", out="out")
    assert resumed.tables == learnsim.run(linear_sweep, *options).tables
    assert {path.name for path in Path("out").iterdir()} == set(resumed.summary["files"])


@pytest.mark.parametrize(
    ("options", "expected_text"),
    [
        ((), "--resume"),
        (("--resume", "--seed", 7), "seed is 1 in out and 7 in this run"),
        (("--resume", "--force", "--set", "inputs=4"), "inputs is 3 in out and 4 in this run"),
        (("--resume", "--set", "steps=300"), '(variant "sigma=0.5, decay_time=inf" and 3 more)'),
        (("--resume", "--set", "sigma=0.5"), "the number of variants is 4"),
        (("--resume", "--set", "save_trials=3"), "save_trials is 40 in out and 3"),
        (("--resume", "--set", "target_rel_sem=0.1"), "target_rel_sem is not set in out"),
        (("--resume", "--set", "compare_to=sigma=0.25, decay_time=inf"), "with another baseline"),
        (("--resume", "--trials", 100), "already reaches 101 trials"),
        (("--resume", "--shard", "1/2"), "omit --shard"),
    ],
)
def test_resume_rejects_a_different_experiment(learnsim, linear_sweep, options, expected_text):
    learnsim.run(linear_sweep, out="out")
    assert expected_text in learnsim.expect_error("run", linear_sweep, "--out", "out", *options)


@pytest.mark.parametrize(
    ("options", "expected_text"),
    [
        (("--resume",), "--out"),
        *((("--shard", text), "I from 1 to N") for text in ("0/3", "4/3", "2", "1/3x", "-1/3", "")),
        (("--shard", "1/102"), "only 101 trials"),
        (("--shard", "1/2", "--set", "target_rel_sem=0.1"), "cannot combine"),
        *((("--checkpoint-every", text), "seconds") for text in ("0", "nan", "inf")),
    ],
)
def test_rejects_invalid_run_options(learnsim, linear_sweep, options, expected_text):
    assert expected_text in learnsim.expect_error("run", linear_sweep, *options)


def test_resume_checks_dataset_contents_but_not_its_path(learnsim, network_sweep):
    reference = learnsim.run(network_sweep)
    learnsim.run(network_sweep, "--trials", 5, out="out")
    Path("dots").rename("moved")
    text = Path(network_sweep).read_text().replace("./dots", "./moved")
    Path("copy.toml").write_text(f"# A comment\ntitle = 'New'\nkeep = 0.5\n{text}")
    assert learnsim.run("copy.toml", "--resume", out="out").tables == reference.tables

    images = Path("moved/t10k-images-idx3-ubyte")
    images.write_bytes(images.read_bytes()[:-1] + b"\x7f")
    message = learnsim.expect_error("run", "copy.toml", "--out", "out", "--resume")
    assert "SHA-256 of dataset.test_images" in message


def test_resume_and_merge_require_a_checkpoint(learnsim, linear_sweep):
    reference = learnsim.run(linear_sweep, out="out").tables
    Path("out/checkpoint.bin").unlink()
    assert "no checkpoint.bin" in learnsim.expect_error(
        "run", linear_sweep, "--out", "out", "--resume"
    )
    assert "no checkpoint.bin" in learnsim.expect_error("merge", "out")
    assert learnsim.run(linear_sweep, "--resume", "--force", out="out").tables == reference


@pytest.mark.parametrize(
    ("corrupt", "expected_text"),
    [
        (lambda data: b"", "truncated"),
        (lambda data: data[:-1], "truncated"),
        (lambda data: data[:-99] + bytes([data[-99] ^ 1]) + data[-98:], "checksum"),
        (lambda data: data + b"\n", "checksum"),
        (lambda data: bytes(len(data)), "does not begin"),
        (lambda data: data.replace(b"checkpoint ", b"checkpoint 9", 1), "newer learnsim"),
    ],
)
def test_rejects_corrupt_or_newer_checkpoint(learnsim, linear_sweep, corrupt, expected_text):
    learnsim.run(linear_sweep, out="out")
    file = Path("out/checkpoint.bin")
    file.write_bytes(corrupt(file.read_bytes()))
    for command in (("run", linear_sweep, "--out", "out", "--resume", "--force"), ("merge", "out")):
        message = learnsim.expect_error(*command)
        assert "out/checkpoint.bin" in message
        assert expected_text in message
    learnsim("report", "out")


def test_write_failure_preserves_existing_files(learnsim, linear_sweep):
    learnsim.run(linear_sweep, out="out")
    size_limited = limit_resource(learnsim, "-f", 2)
    run = ("run", linear_sweep, "--device", "cpu", "--out", "out")
    for command in (
        (*run, "--resume", "--trials", 102),
        (*run, "--resume", *MAX_TRIALS_OPTION, "--checkpoint-every", 0.01),
        (*run, "--force", *MAX_TRIALS_OPTION, "--checkpoint-every", 0.01),
        ("merge", "out"),
        ("report", "out"),
    ):
        assert "File too large" in size_limited.expect_error(*command, status=EXIT_MACHINE_ERROR)


def test_directory_lock_rejects_a_second_run(learnsim, linear_sweep):
    with learnsim.start(
        linear_sweep, *MAX_TRIALS_OPTION, "--out", "out", "--checkpoint-every", 0.01
    ) as first:
        wait_until(Path("out/checkpoint.bin").exists, first)
        for option in ("--resume", "--force"):
            second = learnsim("run", linear_sweep, "--out", "out", option, status=2)
            assert "another run is writing to out" in second.stderr
        assert "a copy of the directory" in learnsim("report", "out", status=2).stderr
        assert merge_shards(learnsim, "out", "--partial").summary["partial"] is True
        assert first.poll() is None


def test_run_without_a_working_lock_preserves_another_runs_checkpoint(learnsim, linear_sweep):
    run_arguments = (linear_sweep, *MAX_TRIALS_OPTION, "--shard", "1/2")
    with learnsim.start(
        *run_arguments, "--out", "calibration", "--checkpoint-every", 0.01
    ) as calibration_process:
        wait_until(lambda: get_checkpoint_mtimes("calibration"), calibration_process)
        min_cpu_seconds = 0.5 + 2 * get_cpu_seconds(calibration_process)
    with learnsim.start(*run_arguments, "--out", "out", "--checkpoint-every", 86400) as process:
        lock = Path("out/.learnsim-lock")
        # After this much CPU time, some trials have finished.
        wait_until(lambda: lock.exists() and get_cpu_seconds(process) > min_cpu_seconds, process)
        lock.unlink()
        learnsim.run(linear_sweep, "--shard", "2/2", out="out")
        stored = snapshot_files()
        process.terminate()
        _, message = process.communicate(timeout=TIMEOUT_SECONDS)
    assert process.returncode == EXIT_INPUT_ERROR
    assert "another run is writing to out" in message
    assert snapshot_files() == stored


def test_merge_errors_identify_the_shards(learnsim, linear_sweep):
    shard_1, shard_2, shard_3, shard_4, shard_5 = run_shards(learnsim, linear_sweep, 5)
    first_half, _ = run_shards(learnsim, linear_sweep, 2)
    assert "missing: shards 2 and 4 of 5" in learnsim.expect_error(
        "merge", shard_1, shard_3, shard_5
    )
    assert "overlap in trials 0 to 19" in learnsim.expect_error("merge", shard_1, shard_2, shard_1)
    message = learnsim.expect_error("merge", shard_5, shard_3, first_half)
    assert (
        f"{shard_3} (shard 3/5) and {first_half} (shard 1/2) overlap in trials 40 to 49" in message
    )
    assert "not a directory" in learnsim.expect_error("merge", shard_1, "absent")
    assert "earlier results" in learnsim.expect_error(
        "merge", shard_1, shard_2, shard_3, shard_4, shard_5, "--out", shard_1
    )
    for key, original_value in (("seed", 1), ("trials", 101), ("outputs", 5)):
        options = ("--shard", "2/5", "--set", f"{key}=50", "--force")
        learnsim.run(linear_sweep, *options, out="other")
        assert f"{key} is 50 in other and {original_value} in {shard_1}" in learnsim.expect_error(
            "merge", shard_1, "other"
        )
    for options, expected_text in (
        (("--shard", "2/5"), "--shard 1/5"),
        (("--shard", "1/5", "--trials", 200), "extend the merged directory"),
    ):
        assert expected_text in learnsim.expect_error(
            "run", linear_sweep, "--out", shard_1, "--resume", *options
        )

    learnsim.run_and_signal(
        signal.SIGKILL, linear_sweep, *MAX_TRIALS_OPTION, "--shard", "2/3", out="killed"
    )
    Path("unstarted").mkdir()
    message = learnsim("merge", "killed", "unstarted", status=2).stderr
    assert "missing: shards 1 and 3 of 3; unfinished: killed (shard 2/3)" in message


def test_partial_merge_can_be_completed_by_resume_or_merge(learnsim, linear_sweep):
    reference = learnsim.run(linear_sweep).tables
    shard_1, shard_2, shard_3 = run_shards(learnsim, linear_sweep, 3)
    assert merge_shards(learnsim, shard_1, shard_3, "--partial").summary["partial"] is True
    shutil.copytree("merged", "resumed")
    assert learnsim.run(linear_sweep, "--resume", out="resumed").tables == reference
    learnsim("merge", shard_1, "--partial", "--out", "first")
    learnsim("merge", shard_3, "--partial", "--out", "last")
    assert "missing: trials 33 to 66" in learnsim.expect_error("merge", "first", "last")
    assert merge_shards(learnsim, "merged", shard_2).tables == reference


def test_merge_finds_the_dataset_from_any_working_directory(learnsim, network_sweep):
    reference = learnsim.run(network_sweep).tables
    directories = [directory.resolve() for directory in run_shards(learnsim, network_sweep, 2)]
    Path(network_sweep).unlink()
    Path("elsewhere").mkdir()
    with chdir("elsewhere"):
        assert merge_shards(learnsim, *directories).tables == reference
    Path("dots").rename("moved")
    assert "--set dataset=" in learnsim.expect_error("merge", *directories)
    assert merge_shards(learnsim, *directories, "--set", "dataset=./moved").tables == reference


def test_shards_from_different_devices_merge(device_program, learnsim, linear_sweep, monkeypatch):
    first = device_program.run(linear_sweep, "--shard", "1/2")
    monkeypatch.setenv("LEARNSIM_ISA", "scalar")
    second = learnsim.run(linear_sweep, "--shard", "2/2")
    merged = merge_shards(learnsim, first.directory, second.directory)
    assert set(merged.summary["devices"]) == {first.summary["device"], "cpu (scalar)"}
    assert {row["trials"] for row in merged.curves} == {"101"}


def test_concurrent_shards_use_separate_directories(learnsim, linear_sweep):
    command = [learnsim.path, "run", linear_sweep, "--device", "cpu", "--shard"]
    processes = [subprocess.Popen([*command, f"{i}/4"]) for i in range(1, 5)]
    assert [process.wait(TIMEOUT_SECONDS) for process in processes] == [EXIT_SUCCESS] * 4
    assert Path("results/linear-shard-4-of-4").is_dir()
    assert (
        merge_shards(learnsim, *Path("results").iterdir()).tables
        == learnsim.run(linear_sweep).tables
    )


def test_report_is_regenerated_from_result_files_only(learnsim, sweep):
    learnsim.run(sweep, out="out")
    Path(sweep).unlink()
    shutil.rmtree("dots", ignore_errors=True)
    before = snapshot_files()
    for path in [Path("out/report.html"), *Path("out").glob("*.svg")]:
        path.unlink()
    assert "report: out/report.html" in learnsim("report", "out").stdout
    assert snapshot_files() == before
    assert "not a directory" in learnsim.expect_error("report", "absent")
    assert "summary.json" in learnsim.expect_error("report", ".")
