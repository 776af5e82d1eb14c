"""The results that `learnsim run` computes and the files that it writes."""

import math
from itertools import pairwise
from pathlib import Path
from xml.etree import ElementTree

import pytest
from program import EXIT_DISAGREES, SMALL_RUN, write_experiment

LINEAR_PRESETS = ["adaptive-perturbation", "fixed-rate"]
SHORT_RUN_OPTIONS = ("--trials", 128, "--set", "steps=100")


@pytest.mark.parametrize("preset", LINEAR_PRESETS)
def test_preset_agrees_with_the_theory(device_program, preset):
    results = device_program.run(
        preset, "--check", *(SHORT_RUN_OPTIONS if device_program.emulated else ())
    )
    assert results.verdicts == ["agrees"] * 4
    assert results.stdout.count(" agrees\n") == 4
    assert results.summary["device"].startswith(device_program.device)


@pytest.mark.parametrize("preset", LINEAR_PRESETS)
def test_printed_preset_reproduces_the_builtin_preset(learnsim, preset):
    Path("mine.toml").write_text(learnsim("presets", preset).stdout, encoding="utf-8")
    assert (
        learnsim.run("mine.toml", *SHORT_RUN_OPTIONS).curve_bytes
        == learnsim.run(preset, *SHORT_RUN_OPTIONS).curve_bytes
    )


def test_run_writes_tables_figures_and_a_report(device_program):
    results = device_program.run(
        write_experiment(**SMALL_RUN, record_steps=[0, 7], **{"sweep.sigma": [0.5, 0.25]})
    )
    files = {path.name for path in results.directory.iterdir()}
    assert files == set(results.summary["files"])
    assert files > {"curves.csv", "comparisons.csv", "summary.json", "report.html"}
    assert ",".join(results.curves[0]) == (
        "variant,step,metric,trials,mean,sem,sd,q05,median,q95,theory,theory_sd,z,"
        "diverged,survivor_mean,ci_low,ci_high,sigma"
    )
    assert [(row["sigma"], row["step"], row["trials"]) for row in results.curves] == [
        (sigma, step, "100") for sigma in ("0.5", "0.25") for step in ("0", "7", "20")
    ]
    for row in results.curves:
        assert float(row["q05"]) < float(row["median"]) < float(row["q95"])
        assert float(row["sem"]) == pytest.approx(float(row["sd"]) / 10)
    figures = [ElementTree.parse(path).getroot() for path in results.directory.glob("*.svg")]
    assert {figure.tag for figure in figures} == {"{http://www.w3.org/2000/svg}svg"}
    assert (results.directory / "report.html").read_bytes().count(b"<svg") == len(figures)


def test_every_device_matches_scalar_double_precision(device_program, learnsim, monkeypatch):
    experiment = write_experiment(**SMALL_RUN)
    means = [float(row["mean"]) for row in device_program.run(experiment).curves]
    monkeypatch.setenv("LEARNSIM_ISA", "scalar")
    reference = learnsim.run(experiment, "--set", "precision=double")
    assert means == pytest.approx([float(row["mean"]) for row in reference.curves], rel=1e-4)


@pytest.mark.parametrize(("side", "trials"), [(3, 3001), (12, 333), (130, 7)])
def test_curves_are_identical_for_any_thread_count(device_program, side, trials):
    experiment = write_experiment(
        outputs=side, inputs=side, trials=trials, steps=12, **{"sweep.decay_time": [5, 50]}
    )
    runs = [device_program.run(experiment, "--threads", threads) for threads in (1, 2, 3, 16)]
    assert len({run.curve_bytes for run in runs}) == 1
    assert len({(run.directory / "comparisons.csv").read_bytes() for run in runs}) == 1


def test_adjacent_seeds_share_no_trials(device_program):
    experiment = write_experiment(**SMALL_RUN, precision="double")
    errors = []
    for seed in (0, 1, 2):
        # The error of trial n is the sum over n trials minus the sum over n - 1 trials.
        previous_total = 0
        for trials in range(1, 6):
            last = device_program.run(experiment, "--seed", seed, "--trials", trials).curves[-1]
            total = trials * float(last["mean"])
            errors.append(total - previous_total)
            previous_total = total
    errors.sort()
    assert all(b - a > 1e-6 * b for a, b in pairwise(errors))


def test_unstable_rate_runs_and_is_reported(device_program):
    results = device_program.run(
        write_experiment(outputs=3, inputs=3, rate=10, trials=16, steps=600)
    )
    (variant,) = results.summary["variants"]
    assert variant["unstable"] is True
    assert variant["stability_limit"] == pytest.approx(2 / 25)
    assert variant["diverged"] == 16
    assert "unstable" in results.stdout
    assert float(results.curves[-1]["mean"]) == math.inf
    assert b"nan" not in results.curve_bytes.lower()


def test_check_fails_on_a_disagreement(device_program):
    # A correct theory is rejected for about one in several thousand seeds. This is such a seed: its
    # initial mean error is four standard errors below the expected value.
    experiment = write_experiment(steps=1, trials=512, seed=2965)
    results = device_program.run(experiment, "--check", status=EXIT_DISAGREES)
    assert (1 - float(results.curves[0]["mean"])) / math.sqrt(2 / 170 / 512) > 4
    assert results.verdicts == ["disagrees"]
    assert "default: disagrees" in results.stderr
    assert device_program.run(experiment).verdicts == ["disagrees"]


def test_check_passes_and_lists_inconclusive_variants(learnsim):
    experiment = write_experiment(outputs=2, inputs=2, decay_time=10, steps=150, trials=256)
    results = learnsim.run(experiment, "--check")
    assert results.verdicts == ["inconclusive"]
    assert "default: not judged" in results.stderr


def test_default_output_directory_is_unique_per_run(learnsim):
    experiment = write_experiment(**SMALL_RUN)
    outputs = [learnsim("run", experiment).stdout for _ in range(2)]
    reports = {Path(output.split("report: ")[1].strip()) for output in outputs}
    assert len(reports) == 2
    assert reports == set(Path("results").glob("*/report.html"))


def test_force_replaces_earlier_results_and_keeps_the_users_files(learnsim):
    previous_files = set(learnsim.run("fixed-rate", *SHORT_RUN_OPTIONS, out="out").summary["files"])
    Path("out/drafts").mkdir()
    user_files = [Path("out", name) for name in ("notes.txt", "mine.svg", "drafts/curves.csv")]
    for path in user_files:
        path.write_text("mine")

    results = learnsim.run(write_experiment(**SMALL_RUN), "--force", out="out")
    assert {row["variant"] for row in results.curves} == {"default"}
    assert [path.read_text() for path in user_files] == ["mine"] * 3
    stale = previous_files - set(results.summary["files"])
    assert stale
    assert not any(Path("out", name).exists() for name in stale)


@pytest.mark.parametrize(
    "convert",
    [
        pytest.param(lambda text: "\ufeff" + text, id="bom"),
        pytest.param(lambda text: text.replace("\n", "\r\n"), id="crlf"),
        pytest.param(lambda text: "\ufeff" + text.replace("\n", " \r\n\r\n").strip(), id="all"),
    ],
)
def test_bom_and_crlf_do_not_change_the_curves(learnsim, convert):
    Path("mine.toml").write_bytes(convert(learnsim("presets", "fixed-rate").stdout).encode())
    reference = learnsim.run("fixed-rate", *SHORT_RUN_OPTIONS)
    assert learnsim.run("mine.toml", *SHORT_RUN_OPTIONS).curve_bytes == reference.curve_bytes
