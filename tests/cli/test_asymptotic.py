"""Theories that hold only as a size grows without bound."""

from pathlib import Path

import numpy as np
import pytest
from program import EXIT_DISAGREES

# With a = step / n, the mean of x is exactly (1 + a) (1 + bias / n^power). The size is a float, so
# that all variants share one kernel. `offset` makes the theory wrong.
MODEL = """
import numpy as np

parameters = {"n": 10.0, "bias": 2.0, "power": 1.0, "offset": 0.0, "sign": 1.0, "escape": 0.0}
experiment = {"asymptotic_in": "n", "alpha": 10, "trials": 1000, "record_every": 10}


def init(state, p, rng):
    state.noise = rng.normal()
    state.alpha = 0.0


def step(state, p, rng, t):
    state.alpha = (t + 1) / p.n


def record(state, p):
    # The noise is the same at every size, except that `sign` can reverse it at n = 20.
    noise = np.where(p.n == 20, p.sign, 1) * 0.02 * state.noise / np.sqrt(p.n)
    # As from a saddle point, every size escapes, at an alpha that grows as log n.
    survival = 1 / (1 + p.escape * np.exp(2 * state.alpha) / p.n)
    return {"x": (1 + state.alpha) * (1 + p.bias / p.n**p.power + noise) * survival}


def theory(p, steps):
    return {"x": (1 + steps / p.n) * (1 + p.offset)}
"""


def write_sweep(text):
    Path("model.py").write_text(MODEL)
    Path("sweep.toml").write_text(f'model = "custom"\nsource = "model.py"\n{text}')
    return "sweep.toml"


def test_sweep_tells_finite_size_bias_from_a_wrong_theory(learnsim):
    expected_verdicts = {
        "": "agrees",
        "sign = -1": "agrees",
        "power = 2": "agrees",
        "power = 0.5, bias = 0.5": "agrees",
        "escape = 0.1": "inconclusive",
        "offset = 0.01": "disagrees",
        "offset = -0.01": "disagrees",
        "offset = 0.05": "disagrees",  # exactly the mean of the largest size
    }
    variants = "".join(
        f'[[variant]]\nname = "<{keys}>"\nparameters = {{{keys}}}\n' for keys in expected_verdicts
    )
    experiment = write_sweep(f"sweep.parameters.n = [40, 10, 20]\n{variants}")
    results = learnsim.run(experiment, "--check", status=EXIT_DISAGREES)
    groups = results.summary["extrapolations"]
    assert {group["name"][1:-1]: group["verdict"] for group in groups} == expected_verdicts
    assert results.verdicts == np.repeat(list(expected_verdicts.values()), 3).tolist()

    for group in groups[:2]:
        records = {name: np.array(cells) for name, cells in group["records"].items()}
        assert group["sizes"] == [10, 20, 40]
        assert records["time"].tolist() == list(range(11))
        assert np.all(abs(records["mean"] - (1 + records["time"])) < 4 * records["sem"])
    # Reversing the middle size's noise makes all three errors add. The weights are Lagrange's.
    sems = np.array([1 / 3, 2, 8 / 3]) * 0.02 / np.sqrt(np.array([10, 20, 40]) * 1000)
    assert groups[1]["records"]["sem"][0] == pytest.approx(sems.sum(), rel=0.1)

    assert "Extrapolated in 1/n" in results.stdout
    report = (results.directory / "report.html").read_text()
    assert "Infinite size" in report
    assert "<offset" not in report
    assert " = steps / n" in (results.directory / "extrapolation.svg").read_text()
    assert "not judged" in (results.directory / "extrapolation.svg").read_text()
    for name in ("extrapolation", "learning_curves"):
        figure = learnsim("plot", results.directory, name, "--no-diagnostics").stdout
        assert "not judged" not in figure
        assert "parameters." not in figure
    (results.directory / "report.html").unlink()
    learnsim("report", results.directory)
    assert (results.directory / "report.html").read_text() == report


@pytest.mark.parametrize("seed", range(2))
def test_polynomial_bias_is_removed_for_any_sizes(learnsim, seed):
    rng = np.random.default_rng(seed)
    sizes = (10 * rng.choice(np.arange(3, 30), 3 + 2 * seed, replace=False)).tolist()
    experiment = write_sweep(
        f"steps = 600\nsweep.parameters.n = {sizes}\nsweep.parameters.power = [1, 2]\n"
        "steps_scale_with_size = false"
    )
    for group in learnsim.run(experiment, "--seed", seed).summary["extrapolations"]:
        assert (group["time_unit"], group["verdict"]) == ("step", "agrees")
        assert group["records"]["time"] == list(range(0, 601, 10))
        assert abs(group["records"]["mean"][0] - 1) < 4 * group["records"]["sem"][0]


def test_sweep_without_power_does_not_agree(learnsim):
    # These sizes amplify the noise 240 times, to 3% of the mean.
    experiment = write_sweep(
        "trials = 256\n[sweep]\nparameters.n = [100, 110, 120]\nparameters.offset = [0, 0.1, 0.3]"
    )
    groups = learnsim.run(experiment).summary["extrapolations"]
    assert [group["verdict"] for group in groups] == ["inconclusive", "inconclusive", "disagrees"]
    assert all("spread the sizes" in group["verdict_reason"] for group in groups[:2])


def test_escape_between_sparse_records_does_not_disagree(learnsim):
    # At alpha = 10 every size is within 1e-5 of 0, and at 20 its mean is below the rounding error.
    experiment = write_sweep(
        "alpha = 20\n[sweep]\nparameters.escape = [0.1, 0]\nparameters.offset = [0, 0.02]\n"
        '"parameters.n, record_every" = [[10, 100], [20, 200], [40, 400]]'
    )
    verdicts = [group["verdict"] for group in learnsim.run(experiment).summary["extrapolations"]]
    assert verdicts == ["inconclusive", "disagrees", "agrees", "disagrees"]


def test_too_few_trials_get_one_short_line_with_the_count_needed(learnsim):
    results = learnsim.run(write_sweep("trials = 32\nsweep.parameters.n = [10, 20, 40, 80]"))
    [line] = [line for line in results.stdout.splitlines() if "too few trials" in line]
    assert line.startswith("parameters.n=10; and 3 more: ")
    assert line.endswith("about 300 trials would be enough.")
    assert "diverged" not in line


def test_one_size_never_disagrees(learnsim):
    results = learnsim.run(write_sweep("sweep.parameters.bias = [0, 2]"), "--check")
    assert results.verdicts == ["agrees", "inconclusive"]
    assert "sweep parameters.n" in results.stdout
    assert "extrapolations" not in results.summary
    assert "finite-size" in (results.directory / "residuals.svg").read_text()


@pytest.mark.parametrize(
    ("assignment", "expected_text"),
    [
        ("asymptotic_in=m", 'no numeric parameter "m"'),
        ("parameters.n=0", "make it positive"),
        ("alpha=0.01", "gives 0 steps"),
    ],
)
def test_rejects_invalid_size(learnsim, assignment, expected_text):
    assert expected_text in learnsim.expect_error("run", write_sweep(""), "--set", assignment)
