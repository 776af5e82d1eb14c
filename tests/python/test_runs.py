"""learnsim.run: parity with the command line, arguments, errors, interrupts and output."""

import _thread
import copy
import functools
import json
import multiprocessing
import operator
import pickle
import signal
import subprocess
import sys
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from helpers import (
    HUGE_RUN,
    SMALL_RUN,
    TIMEOUT_SECONDS,
    assert_columns_equal,
    assert_matches_csv,
    run_command,
    run_process,
    run_python,
)
from numpy.testing import assert_allclose, assert_array_equal

import learnsim
from learnsim import _progress

VARIANTS = [{"name": "constant"}, {"name": "T = τ", "decay_time": "tau"}]


def to_set_options(keys):
    return [f"--set={key}={json.dumps(value)}" for key, value in keys.items() if key != "device"]


def interrupt_after_progress(done, total):
    if done > 2e7:
        raise KeyboardInterrupt


@pytest.mark.parametrize("seed", range(6))
def test_results_match_the_command_line_exactly(seed):
    random = np.random.default_rng(seed)
    keys = {
        "outputs": int(random.integers(1, 20)),
        "inputs": int(random.integers(1, 20)),
        "sigma": random.uniform(0.001, 0.5),
        "precision": str(random.choice(["single", "double"])),
        "trials": int(random.integers(2, 200)),
        "steps": int(random.integers(1, 120)),
        "seed": int(random.integers(2**63)),
    }
    preset = "adaptive-perturbation"
    run_command("run", preset, "--device=cpu", "--out=command", *to_set_options(keys))
    result = learnsim.run(preset, device="cpu", threads=1 + seed % 3, **keys)

    assert list(Path().iterdir()) == [Path("command")]
    for table in ("curves", "comparisons"):
        assert_matches_csv(getattr(result, table), Path(f"command/{table}.csv").read_text())
    summary = json.loads(Path("command/summary.json").read_text())
    assert result.summary["variants"] == summary["variants"]
    assert result.save("saved") == Path("saved")
    assert Path("saved/curves.csv").read_bytes() == Path("command/curves.csv").read_bytes()
    assert_columns_equal(learnsim.load("command").curves, result.curves)
    assert_matches_csv(
        learnsim.theory(preset, **keys), run_command("theory", preset, *to_set_options(keys)).stdout
    )


def test_theory_matches_reference_value():
    final_row = learnsim.theory(steps=5000).curves.where(step=5000)
    assert_allclose(final_row["theory"], [3.718750284e-03], rtol=1e-9)


def test_all_experiment_argument_types_give_the_same_curves():
    keys = {"outputs": 4, "sigma": 0.5, "trials": 50, "steps": 10, "variant": VARIANTS}
    text = """outputs = 4\nsigma = 0.5\ntrials = 50\nsteps = 10
        variant = [{name = "constant"}, {name = "T = τ", decay_time = "tau"}]"""
    # As a Path, this means the file and not the preset.
    Path("fixed-rate").write_text(text)
    expected = learnsim.run(**keys).curves
    assert set(expected["variant"]) == {"constant", "T = τ"}
    for experiment in (keys, "./fixed-rate", Path("fixed-rate")):
        assert_columns_equal(learnsim.run(experiment).curves, expected)
    assert_columns_equal(learnsim.run(keys | {"sigma": 9}, sigma=0.5).curves, expected)


def test_variant_overrides_keywords_only_without_an_experiment():
    variant = [{"name": "a"}, {"name": "b", "sigma": 0.5}]

    def get_sigmas(result):
        return [variant["settings"]["sigma"] for variant in result.summary["variants"]]

    assert get_sigmas(learnsim.run(variant=variant, sigma=0.25, **SMALL_RUN)) == [0.25, 0.5]
    with pytest.warns(learnsim.ExperimentWarning, match="made variants .* equal") as exception_info:
        assert get_sigmas(learnsim.run({"variant": variant}, sigma=0.25, **SMALL_RUN)) == [
            0.25,
            0.25,
        ]
    assert exception_info[0].filename == __file__


@pytest.mark.filterwarnings("ignore::learnsim.ExperimentWarning")
def test_numpy_values_are_equivalent_to_builtin_values():
    rates = np.linspace(0.001, 0.01, 40)
    builtin_keys = {"outputs": 3, "sigma": 0.25, "rate": rates[::2].tolist(), "precision": "double"}
    builtin_keys |= {"record_steps": [0, 5, 10], "sweep": {"inputs": [2, 4]}}
    expected = learnsim.run(steps=20, trials=40, **builtin_keys).curves
    for steps, inputs in [(range(0, 15, 5), np.array([2, 4])), ((0, 5, 10), np.array([2.0, 4.0]))]:
        result = learnsim.run(
            steps=np.int16(20),
            trials=4e1,
            outputs=np.array(3),
            sigma=np.float32(0.25),
            rate=rates[::2],
            precision=np.str_("double"),
            record_steps=steps,
            sweep={"inputs": inputs},
        )
        assert_columns_equal(result.curves, expected)
    assert expected["inputs"].dtype == np.int64


def test_tuple_of_keys_is_swept_jointly():
    curves = learnsim.theory(sweep={("outputs", "inputs"): [2, 3]}, steps=1).where(step=1)
    assert curves["outputs"].tolist() == curves["inputs"].tolist() == [2, 3]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"sigam": 0.1}, "sigam.*sigma"),
        ({"sigma": np.nan}, "sigma.*nan"),
        ({"sigma": None}, "sigma: None"),
        ({"sigma": 1j}, "sigma.*complex"),
        ({"outputs": True}, "outputs"),
        ({"seed": 2**64}, "seed.*2\\^63"),
        ({"title": "\udc80"}, "title.*UTF-8"),
        ({"rate": lambda step: 0.1}, "rate.*function.*array"),
        ({"rate": np.full(19, 0.01)}, "rate.*19.*20|rate.*20.*19"),
        ({"rate": np.full((20, 2), 0.01)}, "rate"),
        ({"rate": np.r_[np.full(19, 0.01), np.nan]}, "rate.*nan"),
        ({"rate": np.ma.masked_less(np.linspace(0, 0.01, 20), 0.005)}, "rate.*masked"),
        ({"input_spectrum": np.ones(4)}, "input_spectrum"),
        ({"input_spectrum": np.array([1, np.nan, 1])}, "input_spectrum.*nan"),
        ({"record_steps": range(10**12)}, "record_steps.*too many"),
        ({"sweep": {"sigma": []}}, "sigma.*one or more"),
        ({"sweep": {"sigma": np.array([])}}, "sigma.*one or more"),
        ({"sweep": {"sigma": np.linspace(1, 2, 10_001)}}, "limit is 10,?000"),
        ({"sweep": {"sigma": range(1, 102), "rate": range(1, 101)}}, "limit is 10,?000"),
        ({"rule": "gradient", "reward_noise": 0.1}, "reward_noise.*no variant uses"),
        ({"variant": {"a": {"sigma": 1}}}, "variant.*list of dicts"),
        ({"sweep": [0.1, 0.2]}, "sweep.*a dict"),
        ({"outputs": [2, 3]}, "outputs.*sweep={"),
        ({"device": "gpu"}, "device.*cuda"),
        ({"threads": 0}, "threads.*from 1"),
        ({"resume": True}, "resume=True.*out="),
        ({"out": ""}, "empty"),
        ({"shard": "4/3"}, "shard"),
        ({"experiment": "adaptive-perturbaton"}, "adaptive-perturbation"),
    ],
)
def test_invalid_input_raises_value_error_in_python_syntax(keys, message):
    with pytest.raises(ValueError, match=message) as exception_info:
        learnsim.run(**SMALL_RUN | keys)
    assert exception_info.type is learnsim.InputError
    assert "--" not in str(exception_info.value)
    assert not list(Path().iterdir())


def test_error_message_matches_the_command_line():
    Path("bad.toml").write_text("outputs = 0\n")
    with pytest.raises(learnsim.InputError) as exception_info:
        learnsim.run("bad.toml")
    assert run_command("run", "bad.toml", status=2).stderr == f"learnsim: {exception_info.value}\n"
    assert str(pickle.loads(pickle.dumps(exception_info.value))) == str(exception_info.value)


def test_failed_download_is_an_os_error(monkeypatch):
    monkeypatch.delenv("LEARNSIM_DATA", raising=False)
    if "not installed" not in run_command("data").stdout.split("fashion-mnist")[0]:
        pytest.skip("MNIST is installed for the whole system")
    with pytest.raises(OSError, match="cannot download mnist") as exception_info:
        learnsim.run(model="network", dataset="mnist")
    assert exception_info.type is learnsim.MachineError


def test_save_requires_force_to_overwrite():
    first, second = (learnsim.run(seed=seed, **SMALL_RUN) for seed in (1, 2))
    directory = first.save()
    assert directory.parent == Path("results")
    with pytest.raises(learnsim.InputError, match=r"force=True.*another directory$"):
        second.save(directory)
    assert_columns_equal(learnsim.load(directory).curves, first.curves)
    second.save(directory, force=True)
    assert_columns_equal(learnsim.load(directory).curves, second.curves)
    with pytest.raises(learnsim.InputError, match="nowhere"):
        learnsim.load("nowhere")


def test_loaded_result_saves_its_checkpoint():
    reference = learnsim.run(**SMALL_RUN)
    short_result = learnsim.run(out="first", **SMALL_RUN | {"trials": 37})
    learnsim.load("first").save("first", force=True)
    assert_columns_equal(
        learnsim.run(out="first", resume=True, **SMALL_RUN).curves, reference.curves
    )

    learnsim.run(out="first", force=True, seed=99, **SMALL_RUN)
    unpickled = pickle.loads(pickle.dumps(short_result))
    assert unpickled.folder == Path("first")
    unpickled.save("second")
    assert_columns_equal(
        learnsim.run(out="second", resume=True, **SMALL_RUN).curves, reference.curves
    )


def test_saved_trials_average_to_the_mean():
    result = learnsim.run(variant=VARIANTS, save_trials=100, save_weights=True, **SMALL_RUN)
    assert list(result.trials) == ["constant", "T = τ"]
    for name, saved in result.trials.items():
        curve = result.curves.where(variant=name)
        assert_array_equal(saved["step"], curve["step"])
        assert_allclose(saved["error"].mean(axis=0), curve["mean"], rtol=1e-6)
        assert saved["weight_error"].shape == (100, 5, 3)
    assert learnsim.run(**SMALL_RUN).trials == {}


def test_saved_results_can_be_merged_and_resumed():
    keys = SMALL_RUN | {"variant": VARIANTS}
    reference = learnsim.run(**keys)
    assert learnsim.run(shard="1/2", out="a", **keys).folder == Path("a")
    learnsim.run(shard=(2, 2), **keys).save("b")
    with pytest.raises(learnsim.InputError, match="partial=True"):
        learnsim.merge("a", "half")
    assert_columns_equal(
        learnsim.merge(["a", Path("b")], out="merged").comparisons, reference.comparisons
    )

    learnsim.run(**keys | {"trials": 37}).save("short")
    assert_columns_equal(learnsim.run(out="short", resume=True, **keys).curves, reference.curves)


def test_interrupted_run_keeps_its_finished_trials():
    def check_progress_and_interrupt(done, total):
        assert 0 <= done < total == HUGE_RUN["trials"] * HUGE_RUN["steps"]
        interrupt_after_progress(done, total)

    with pytest.raises(KeyboardInterrupt) as exception_info:
        learnsim.run(progress=check_progress_and_interrupt, threads=1, **HUGE_RUN)
    partial = exception_info.value.result
    assert partial.partial
    assert "partial" in repr(partial)
    finished = int(partial.curves["trials"][0])
    assert 0 < finished < HUGE_RUN["trials"]
    assert any("artial" in text.get_text() for text in partial.plot().texts)

    partial.save("kept")
    with pytest.raises(KeyboardInterrupt) as exception_info:
        learnsim.run(
            out="kept", resume=True, progress=interrupt_after_progress, threads=1, **HUGE_RUN
        )
    assert learnsim.load("kept").curves["trials"][0] > finished


def test_second_ctrl_c_does_not_lose_the_finished_trials():
    def interrupt_twice(done, total):
        # No bytecode runs between these calls, so the signal is still pending when the run returns.
        interrupt_calls = [
            _thread.interrupt_main,
            functools.partial(signal.default_int_handler, 2, None),
        ]
        if done > 2e7:
            list(map(operator.call, interrupt_calls))

    with pytest.raises(KeyboardInterrupt) as exception_info:
        learnsim.run(progress=interrupt_twice, threads=1, **HUGE_RUN)
    assert exception_info.value.result.partial


def test_ctrl_c_before_the_run_has_no_result():
    class InterruptingArray:
        def __array__(self, *_, **__):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt) as exception_info:
        learnsim.run(sigma=InterruptingArray())
    assert exception_info.value.result is None


def test_run_releases_the_gil_and_handles_ctrl_c():
    """The timer thread can run only if learnsim.run releases the GIL; otherwise this hangs."""
    interrupter = threading.Timer(0.3, _thread.interrupt_main)
    with pytest.raises(KeyboardInterrupt):
        interrupter.start()
        learnsim.run(progress=False, **HUGE_RUN | {"steps": 10_000_000, "record_every": 1_000_000})


@pytest.mark.parametrize("environment", ["terminal", "notebook", "log"])
def test_progress_shows_only_for_a_long_run(environment, capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: environment == "terminal")
    if environment == "notebook":
        monkeypatch.setitem(sys.modules, "ipykernel", sys)
    learnsim.run(**SMALL_RUN)
    assert capsys.readouterr() == ("", "")

    monkeypatch.setattr(_progress, "INITIAL_DELAY_SECONDS", 0)
    monkeypatch.setattr(_progress, "LOG_INTERVAL_SECONDS", 0)
    print_line = _progress.ProgressReporter._print_line

    def print_and_interrupt(*arguments):
        print_line(*arguments)
        raise KeyboardInterrupt

    monkeypatch.setattr(_progress.ProgressReporter, "_print_line", print_and_interrupt)
    with pytest.raises(KeyboardInterrupt):
        learnsim.run(**HUGE_RUN)
    stderr = capsys.readouterr().err
    assert "trial-steps/s" in stderr
    assert stderr.endswith("\n" if environment == "log" else " \r")


def run_with_seed(seed):
    return learnsim.run(seed=seed, variant=VARIANTS, save_trials=2, **SMALL_RUN)


def test_results_transfer_between_threads_and_processes():
    expected = [run_with_seed(seed) for seed in range(4)]
    process_pool = ProcessPoolExecutor(2, multiprocessing.get_context("fork"))
    for pool in (process_pool, ThreadPoolExecutor(4)):
        with pool:
            results = list(pool.map(run_with_seed, range(4), timeout=TIMEOUT_SECONDS))
        for result, original in zip(copy.deepcopy(results), expected, strict=True):
            assert_columns_equal(result.curves, original.curves)
            assert_columns_equal(result.comparisons, original.comparisons)
            assert_columns_equal(result.trials["T = τ"], original.trials["T = τ"])
            assert result.summary["variants"] == original.summary["variants"]


def test_tables_convert_to_pandas_and_support_where():
    result = learnsim.run(sweep={"decay_time": [5, "tau"], "sigma": [0.1, 0.2]}, **SMALL_RUN)
    frame = result.to_pandas()
    assert list(frame.columns) == list(result.curves)
    rows = frame[(frame.decay_time == "5") & (frame.sigma == 0.2) & (frame.step == 20)]
    selected = result.curves.where(decay_time=5, sigma=0.2, step=20)
    assert len(rows) == 1
    assert rows["mean"].tolist() == selected["mean"].tolist()
    assert "ci_low" in result.to_pandas("comparisons")
    assert result.to_pandas("measures").empty
    with pytest.raises(KeyError, match=r"sigma = 0\.3.*0\.1, 0\.2"):
        result.curves.where(sigma=0.3)


def test_where_matches_literals_within_tolerance():
    sigmas = [*np.linspace(0.1, 0.5, 5), np.float32(0.7), 0.5 + 1e-9]
    assert 0.3 not in sigmas
    exact = learnsim.theory(sweep={"sigma": sigmas, "decay_time": [5, "tau"]}, steps=1)
    for literal, index in [(0.3, 2), (0.7, 5), (0.5, 4)]:
        assert exact.where(sigma=literal, decay_time=5.0, step=1)["sigma"].tolist() == [
            sigmas[index]
        ]
    # A list with the column's length is still a set of accepted values, not an element-wise match.
    assert exact.where(sigma=0.1, decay_time="tau", step=[1, 0])["step"].tolist() == [0, 1]
    with pytest.raises(KeyError, match="step = 7"):
        exact.where(step=np.array([1, 7]))
    with pytest.raises(KeyError, match=r"varient.*variant"):
        exact.where(varient="a")


def test_package_works_without_pandas_and_matplotlib():
    run_python(
        "import sys; sys.modules.update(pandas=None, matplotlib=None)\n"
        "import learnsim\n"
        "result = learnsim.run(trials=9, steps=9)\n"
        "result.curves, repr(result), result._repr_html_(), result.figures, result.save()"
    )


def test_module_entry_point_runs_the_executable():
    module_command = [sys.executable, "-m", "learnsim"]
    assert run_process(*module_command, "--version").stdout == f"learnsim {learnsim.__version__}\n"
    assert (
        run_process(*module_command, "presets", "fixed-rate").stdout
        == learnsim.presets()["fixed-rate"]
    )
    run_process(*module_command, "run", "nothing", status=2)
    arguments = ["run", "fixed-rate", "--out=out", *to_set_options(HUGE_RUN)]
    with subprocess.Popen([*module_command, *arguments], stderr=subprocess.PIPE) as process:
        while not Path("out").exists():
            with pytest.raises(subprocess.TimeoutExpired):
                process.wait(0.02)
        process.send_signal(signal.SIGINT)
        assert process.wait(TIMEOUT_SECONDS) == 130
        assert b"Traceback" not in process.stderr.read()
