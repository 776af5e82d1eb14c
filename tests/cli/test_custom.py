"""Custom models in the command: their keys, the Python subprocess, and the reports."""

import json
import re
import signal
import sys
import xml.etree.ElementTree as ElementTree
from pathlib import Path

import numpy as np
import pytest
from custom_models import RANDOM_WALK, get_final_means, write_constant_model, write_model
from program import (
    EXIT_INPUT_ERROR,
    EXIT_INTERRUPTED,
    EXIT_MACHINE_ERROR,
    ROOT,
    TIMEOUT_SECONDS,
    read_csv,
    wait_until,
)


def test_example_starts_at_unit_error_and_learns(device_program):
    results = device_program.run(ROOT / "examples/sign_rule.py", "--trials=64", "--set=steps=300")
    errors = [row for row in results.curves if row["metric"] == "error"]
    assert abs(float(errors[0]["mean"]) - 1) < 5 * float(errors[0]["sem"])
    assert float(errors[-1]["mean"]) < float(errors[0]["mean"])
    assert "mean error ± sem" in results.stdout


def test_metrics_and_saved_trials(device_program):
    options = ("--set=save_trials=300", "--set=save_weights=true", "--set=parameters.drift=2")
    results = device_program.run(write_model(), *options)
    assert results.verdicts == ["agrees"]
    first_metrics = {row["metric"] for row in results.curves if row["step"] == "0"}
    assert first_metrics == {"x[0]", "x[1]", "x[2]", "total"}
    assert get_final_means(results, "total") == {"default": 20 * (3 + 3)}

    trials = np.load(results.directory / "trials.npz")
    assert trials["0/step"].tolist() == [0, 10, 20]
    assert np.array_equal(trials["0/state.x"][:, 1], trials["0/x[1]"][:, -1])
    assert np.allclose(10 * trials["0/increment"], np.diff(trials["0/x[0]"]))
    assert np.mean(trials["0/x[2]"][:, -1]) == pytest.approx(
        get_final_means(results, "x[2]")["default"]
    )


@pytest.mark.parametrize(
    ("default", "expression", "text", "expected"),
    [
        ("0.5", "p.a / 2", "3", 1.5),
        ("0.5", "p.a", "-1e-4", -1e-4),
        ("2", "np.ones(p.a).sum()", "5", 5),
        ("False", "7.0 if p.a else 1.0", "true", 7),
        ("'slow'", "len(p.a)", "Quick!", 6),
        ("[1, 2]", "np.ones(p.a).sum()", "[3, 4, 5]", 60),
        ("np.zeros(2)", "(p.a / 2).sum()", "[1, 2, 4]", 3.5),
        ("np.eye(2)", "p.a[1, 0]", "[[1, 2], [3, 4]]", 3),
    ],
)
def test_parameter_override(learnsim, default, expression, text, expected):
    model = write_constant_model(f"{{'a': {default}}}", expression)
    results = learnsim.run(model, "--trials=1", "--set=steps=1", f"--set=parameters.a={text}")
    assert get_final_means(results, "value") == {"default": expected}


def test_toml_names_the_source_relative_to_itself(learnsim):
    write_model(name="study/walk.py")
    Path("study/walk.toml").write_text("""
        model = "custom"
        source = "walk.py"
        record_steps = [5]
        variant = [{name = "a"}, {name = "b", parameters = {weights = [10, 20, 30]}}]
        [parameters]
        drift = 4
        [sweep]
        parameters.size = [1, 2]
        """)
    results = learnsim.run("study/walk.toml")
    assert get_final_means(results, "total") == {
        "a, parameters.size=1": 20 * 4,
        "a, parameters.size=2": 20 * 5,
        "b, parameters.size=1": 20 * 61,
        "b, parameters.size=2": 20 * 62,
    }
    assert {row["step"] for row in results.curves} == {"0", "5", "20"}
    assert results.summary["variants"][0]["settings"]["parameters.drift"] == 4
    assert results.verdicts == ["agrees"] * 4


def test_toml_key_replaces_the_default_sweep_of_it(learnsim):
    sweep = "{'parameters.drift': [1, 2], 'parameters': {'size': range(1, 3)}}"
    write_model(RANDOM_WALK + f"experiment['sweep'] = {sweep}")
    assert len(learnsim.run("model.py").verdicts) == 4
    Path("a.toml").write_text("model = 'custom'\nsource = 'model.py'\nparameters.size = 7")
    assert get_final_means(learnsim.run("a.toml"), "total") == {
        "parameters.drift=1": 200,
        "parameters.drift=2": 200,
    }


def test_parameter_names_are_case_sensitive(learnsim):
    model = write_constant_model("{'T': 1.0, 't': 2.0}", "10 * p.T + p.t")
    results = learnsim.run(model, "--set=steps=1", "--set=PARAMETERS.T=5")
    assert get_final_means(results, "value") == {"default": 52}


def test_float_sweep_has_one_program_and_int_sweep_several(learnsim):
    sweep = "sweep={parameters.size=[1, 2], parameters.drift={start=1, stop=2, count=5}}"
    results = learnsim.run(write_model(), "--set", sweep)
    stored = json.loads((results.directory / "model_ir.json").read_text())
    sizes = [variant["settings"]["parameters.size"] for variant in results.summary["variants"]]
    assert stored["variant_programs"] == [size - 1 for size in sizes]
    assert len(stored["programs"]) == 2
    assert (results.directory / "model_source.py").read_text() == RANDOM_WALK


@pytest.mark.parametrize(
    ("assignment", "expected"),
    [
        ("parameters.size=2.5", "write its default in model.py as 3.0"),
        ("parameters.drfit=1", 'did you mean "drift"?'),
        ("parameters.Noise=1", 'did you mean "noise"? Names are case-sensitive'),
        ("parameters.q=1", 'choose "drift", "noise", "size" or "weights"'),
        ("drift=1", "write it as parameters.drift"),
        ("parameters.drift=fast", "must be a number, not"),
        ("parameters.weights=2", "must be a list of numbers"),
        ("parameters.weights=[[1], [2, 3]]", "equal lengths"),
        ("parameters=3", "must be a table"),
        ("higher_is_better=totl", 'did you mean "total"?'),
        ("source=absent.py", "absent.py: no file has this name"),
        ("sigma=1", "is a key of the linear model"),
    ],
)
def test_invalid_key(learnsim, assignment, expected):
    assert expected in learnsim.expect_error("run", write_model(), "--set", assignment)


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("state.x += increment", "state.x += undefined", "model.py:13: NameError"),
        ('"total": (np', '"totl": (np', 'returns "totl", which is not a metric; did you mean'),
        ("np.ones(p.size)", "np.ones(2)", 'shape (3, 2) for "x", but it must be (3, 3)'),
        ('"steps": 20', '"setps": 20', 'model.py: experiment: unknown key "setps"'),
        ('"steps": 20', '"steps": None', "experiment: a value cannot be of type NoneType"),
        ('{"increment":', '{"x[0]":', "another metric"),
        ('{"increment":', '{"a\\nb":', "printable characters"),
    ],
)
def test_invalid_model(learnsim, old, new, expected):
    assert expected in learnsim.expect_error("run", write_model(RANDOM_WALK.replace(old, new)))


def test_source_is_required(learnsim):
    Path("a.toml").write_text("model = 'custom'")
    assert "a.toml: source: is missing" in learnsim.expect_error("run", "a.toml")


def test_theory_command_keeps_prints_out_of_its_output(learnsim):
    prints = "import os, learnsim\nprint(learnsim.when.__name__)\nos.write(1, b'raw')\n"
    variants = "variant=[{name='a'}, {name='b', parameters.drift=2}]"
    process = learnsim(
        "theory", write_model(prints + RANDOM_WALK), "--set", variants, "--set=higher_is_better=x"
    )
    assert process.stderr == "when\nraw"
    rows = {(row["variant"], row["step"], row["metric"]): row for row in read_csv(process.stdout)}
    assert float(rows["b", "20", "x[1]"]["theory"]) == 40
    assert float(rows["b", "20", "x[1]"]["difference"]) == 30
    assert float(rows["b", "20", "total"]["difference"]) == 0
    assert rows["b", "20", "increment"]["theory"] == ""

    model = write_constant_model("{}", "1.0")
    assert "defines no function `theory`" in learnsim.expect_error("theory", model)


def test_one_python_process_serves_a_sweep(learnsim):
    counter = "with open('loads.txt', 'a') as file: file.write('.')\n"
    model = write_model(counter + RANDOM_WALK, "MODEL.PY")  # the suffix can have either case
    learnsim.run(model, "--set=sweep={parameters.size=[1, 2, 3]}")
    assert Path("loads.txt").read_text() == "."


def test_large_array_arrives_exactly(learnsim):
    model = write_constant_model("{'a': np.arange(3e6) / 7, 'i': 5.0}", "p.a[np.int64(p.i)]")
    results = learnsim.run(model, "--trials=1", "--set=steps=1", "--set=parameters.i=2999999")
    assert get_final_means(results, "value") == {"default": 2999999 / 7}
    assert (results.directory / "checkpoint.bin").stat().st_size < 10_000


def test_missing_python_or_numpy_affects_only_custom_models(learnsim, monkeypatch):
    model = write_model()
    monkeypatch.setenv("LEARNSIM_PYTHON", str(Path("absent").absolute()))
    error = learnsim.expect_error("run", model, status=EXIT_MACHINE_ERROR)
    assert "install python3 and python3-numpy" in error
    learnsim.run("fixed-rate", "--trials=2", "--set=steps=2")
    assert "ok; the custom model was not tested (" in learnsim("selftest").stdout

    wrapper = Path("python-without-packages").absolute()
    wrapper.write_text(f'#!/bin/sh\nexec "{sys.executable}" -I -S "$@"\n')
    wrapper.chmod(0o755)
    monkeypatch.setenv("LEARNSIM_PYTHON", str(wrapper))
    assert "pip install numpy" in learnsim.expect_error("run", model, status=EXIT_MACHINE_ERROR)


def test_corrupt_cached_bytecode_is_replaced(learnsim, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(Path("cache").absolute()))
    model = write_model()
    expected = learnsim("theory", model).stdout
    (entry,) = Path("cache/learnsim/compiled").iterdir()
    size = entry.stat().st_size
    assert learnsim("theory", model).stdout == expected
    entry.write_bytes(entry.read_bytes()[: size // 2])
    assert learnsim("theory", model).stdout == expected
    assert entry.stat().st_size > size // 2


def test_crash_of_python_is_reported(learnsim):
    model = write_model("import os\nos._exit(7)")
    assert "exited with status 7" in learnsim.expect_error("run", model, status=EXIT_MACHINE_ERROR)


@pytest.mark.parametrize(
    ("stop_signal", "status"), [(signal.SIGINT, EXIT_INTERRUPTED), (signal.SIGKILL, -9)]
)
def test_stopping_the_command_stops_python(learnsim, stop_signal, status):
    model = write_model("open('started', 'w').close()\nwhile True: pass")
    with learnsim.start(model) as process:
        wait_until(Path("started").exists, process)
        process.send_signal(stop_signal)
        # Python shares the pipe, so this returns only once both processes have exited.
        _, message = process.communicate(timeout=TIMEOUT_SECONDS)
    assert process.returncode == status
    assert "Traceback" not in message


CANCELLATION = """
import numpy as np

parameters = {"sigma": 0.5, "scale": 1.0}
experiment = {"steps": 20, "trials": 8, "precision": "single"}

def init(state, p, rng):
    state.w = 1.0

def step(state, p, rng, t):
    z = rng.normal()
    change = (state.w + p.sigma * z) ** 2 - state.w**2
    state.w -= 0.01 * p.scale * change * z / p.sigma

def record(state, p):
    return {"w": state.w}
"""


def test_single_precision_is_checked_at_the_extremes_of_a_sweep(learnsim):
    model = write_model(CANCELLATION)
    learnsim.run(model)
    sigmas = [0.5 + index / 1000 for index in range(100)]
    sigmas[37] = 1e-9
    sweep = f"--set=sweep={{parameters.sigma={sigmas}}}"
    results = learnsim.run(model, sweep, out="single", status=EXIT_INPUT_ERROR)
    assert 'variant "parameters.sigma=1e-09": precision: "single" changes' in results.stderr
    assert not results.directory.exists()
    learnsim.run(model, sweep, "--set=precision=double")


def test_only_a_declared_direction_ranks_the_variants(learnsim):
    model = write_constant_model("{'a': 0.0}", "p.a")
    options = ("--set=steps=1", "--trials=2", f"--set=sweep={{parameters.a={[*range(30)]}}}")

    def run_sweep(*direction):
        results = learnsim.run(model, *options, *direction)
        difference = read_csv((results.directory / "comparisons.csv").read_text())[-1]["difference"]
        report = (results.directory / "report.html").read_text() + results.stdout
        has_claim = bool(re.search("better|best", report.replace("_is_better", "")))
        return results.stdout.splitlines()[1].split()[0], float(difference), has_claim

    assert run_sweep() == ("parameters.a=0", -29, False)
    assert run_sweep("--set=lower_is_better=value") == ("parameters.a=0", -29, True)
    assert run_sweep("--set=higher_is_better=value") == ("parameters.a=29", 29, True)


def read_labels(path):
    return {"".join(text.itertext()) for text in ElementTree.parse(path).iterfind(".//{*}text")}


def test_axes_suit_each_metric(learnsim):
    metrics = '{"decay": np.exp(-state.total / 10), "growth": state.total - 50}'
    text = RANDOM_WALK.replace('{"x": state.x, "total": state.total}', metrics)
    results = learnsim.run(write_model(text + "del theory"), "--set=record_every=1")
    labels = read_labels(results.directory / "learning_curves.svg")
    assert {"decay", "growth", "increment", "10\N{MINUS SIGN}4", "50"} <= labels


def test_exploding_variant_does_not_flatten_the_figures(learnsim):
    text = RANDOM_WALK.replace("state.total += np", "state.total *= p.noise\n    state.total -= np")
    sweep = "--set=sweep={parameters.noise=[0.1, 0.5, 100]}"
    results = learnsim.run(write_model(text + "del theory"), sweep)
    assert get_final_means(results, "total")["parameters.noise=100"] < -1e38
    # The other variants settle at -6.7 and -12.
    assert "\N{MINUS SIGN}10" in read_labels(results.directory / "learning_curves.svg")
    assert {"\N{MINUS SIGN}10", "below the axis"} <= read_labels(
        results.directory / "sweep_total.svg"
    )


def test_names_stay_text(learnsim):
    name = '=</text><script>../"a",b'
    text = RANDOM_WALK.replace('"total"', repr(name)).replace('"x"', repr(name + "s"))
    results = learnsim.run(
        write_model(text + "# </pre><script>"),
        "--set=sweep={parameters.drift=[1, 2], parameters.noise=[1, 2]}",
        "--set=save_trials=1",
        out="out",
    )
    assert "'" + name in {row["metric"] for row in results.curves}
    assert "<script" not in Path("out/report.html").read_text()
    assert f"0/{name}" in np.load("out/trials.npz")
    for file_name in results.summary["files"]:
        assert re.fullmatch(r"\w+\.\w+", file_name)
        if file_name.endswith(".svg"):
            assert not ElementTree.parse(Path("out", file_name)).findall(".//{*}script")
    learnsim("report", "out")


def test_target_rel_sem_chooses_the_trial_count(learnsim):
    # The first increments have the mean 1 and the deviation 1, so 0.02 needs 2,500 trials.
    options = ("--set=parameters.drift=1", "--set=record_every=1", "--set=steps=2")
    results = learnsim.run(write_model(), *options, "--trials=1e6", "--set=target_rel_sem=0.02")
    assert results.summary["target_met"]
    assert 2500 < results.summary["experiment"]["trials"] < 10_000
