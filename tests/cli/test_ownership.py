"""A run removes or replaces only files that earlier runs into the same output directory wrote."""

import random
import shutil
import signal
from pathlib import Path

import pytest
from program import HUGE_RUN, SMALL_RUN, Program, Results, snapshot_files, write_experiment

MAX_TRIALS_OPTION = ("--trials", HUGE_RUN["trials"])


def read_files(directory: str) -> dict[Path, bytes]:
    return {path: path.read_bytes() for path in Path(directory).rglob("*") if path.is_file()}


# Starts a --force run into the directory "p", and terminates it after it writes a checkpoint.
def interrupt_replacement(learnsim: Program, experiment: Path, *options: object) -> None:
    learnsim.run_and_signal(
        signal.SIGTERM, experiment, *MAX_TRIALS_OPTION, "--force", *options, out="p"
    )


@pytest.mark.parametrize("parent_has_results", [False, True])
def test_run_in_a_directory_named_unfinished_is_kept(
    learnsim: Program, parent_has_results: bool
) -> None:
    experiment = write_experiment(**SMALL_RUN)
    if parent_has_results:
        learnsim.run(experiment, "--seed", 3, out="p")
    learnsim.run(experiment, "--seed", 2, out="p/unfinished")
    expected = read_files("p/unfinished")

    reference = learnsim.run(experiment, "--force", out="p").tables
    assert learnsim.run(experiment, "--resume", out="p").tables == reference
    learnsim("merge", "p", "--out", "p", "--force")
    assert Results(Path("p")).tables == reference
    interrupt_replacement(learnsim, experiment, "--seed", 4)
    learnsim.run(experiment, "--force", out="p")
    assert read_files("p/unfinished") == expected
    assert not Path("p/unfinished-2").exists()
    message = learnsim.expect_error("run", experiment, "--seed", 2, "--resume", "--out", "p")
    assert "--out p/unfinished" in message


def test_staging_directory_that_is_named_as_output_is_kept(learnsim: Program) -> None:
    experiment = write_experiment(**SMALL_RUN)
    learnsim.run(experiment, out="p")
    interrupt_replacement(learnsim, experiment)
    learnsim.run(experiment, "--force", out="p/unfinished")
    expected = read_files("p/unfinished")
    learnsim.run(experiment, "--force", out="p")
    assert read_files("p/unfinished") == expected


def test_staged_runs_are_kept_until_a_forced_run_completes(learnsim: Program) -> None:
    experiment = write_experiment(**SMALL_RUN)
    reference = learnsim.run(experiment, out="p").tables
    interrupt_replacement(learnsim, experiment, "--seed", 2)
    expected = read_files("p")
    interrupt_replacement(learnsim, experiment, "--seed", 3)
    assert learnsim.run(experiment, "--resume", out="p").tables == reference
    assert expected.items() <= read_files("p").items()

    for seed, directory in ((2, "p/unfinished"), (3, "p/unfinished-2")):
        options = ("--seed", seed, "--trials", 1, "--resume", "--out", "p")
        assert f"{directory} already reaches" in learnsim.expect_error("run", experiment, *options)
    results = learnsim.run(experiment, "--force", out="p")
    assert {path.name for path in Path("p").iterdir()} == set(results.summary["files"])


def test_force_preserves_user_files(learnsim: Program) -> None:
    experiment = write_experiment(**SMALL_RUN, save_trials=2)
    reference = learnsim.run(experiment)
    names = [*reference.summary["files"], "curves.csv.backup", "measures.csv", "unfinished"]
    generator = random.Random(1)
    for _ in range(6):
        shutil.rmtree("p", ignore_errors=True)
        Path("p").mkdir()
        for name in generator.sample(names, 6):
            Path("p", name).write_text(f"the user's own {name}")
        expected = set(read_files("p").values())
        for _ in range(2):
            assert (
                learnsim.run(experiment, "--force", out="p").tables.items()
                >= reference.tables.items()
            )
            assert expected <= set(read_files("p").values())


@pytest.mark.parametrize("options", [(), ("--shard", "2/3"), ("--set", "target_rel_sem=0.2")])
def test_resuming_a_finished_run_rewrites_nothing(
    learnsim: Program, options: tuple[str, ...]
) -> None:
    def get_inodes_and_mtimes() -> dict[Path, tuple[int, int]]:
        return {
            path: (path.stat().st_ino, path.stat().st_mtime_ns)
            for path in snapshot_files()
            if path.is_file()
        }

    experiment = write_experiment(**SMALL_RUN | {"trials": 2000})
    learnsim.run(experiment, *options, out="p")
    with Path("p/report.html").open("a") as report:
        report.write("<!-- edited -->")
    expected = get_inodes_and_mtimes()
    assert "report: p/report.html" in learnsim.run(experiment, *options, "--resume", out="p").stdout
    assert get_inodes_and_mtimes() == expected

    Path("p/curves.csv").unlink()
    assert learnsim.run(experiment, *options, "--resume", out="p").curves


def test_resume_rewrites_results_older_than_the_checkpoint(learnsim: Program) -> None:
    experiment = write_experiment(**SMALL_RUN)
    longer_run = learnsim.run(experiment, "--trials", 200)
    learnsim.run(experiment, out="p")
    shutil.copy(longer_run.directory / "checkpoint.bin", "p")
    assert (
        learnsim.run(experiment, "--trials", 200, "--resume", out="p").tables == longer_run.tables
    )
