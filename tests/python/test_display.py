"""The display of results in matplotlib, in a notebook and in the REPL."""

from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest
from helpers import NETWORK_RUN, SMALL_RUN, make_dataset
from matplotlib import pyplot
from matplotlib.collections import QuadMesh
from matplotlib.text import Text
from numpy.testing import assert_array_equal

import learnsim

pytestmark = pytest.mark.filterwarnings(
    "error::RuntimeWarning", "error::UserWarning", "ignore::learnsim.ExperimentWarning"
)

SPECIAL_CHARACTER_NAMES = ['_$\\nonsense{$ & "q"', "</iframe><script>alert(1)</script>"]
RUN_KEYS = {
    "variants": SMALL_RUN | {"variant": [{"name": "a"}, {"name": "b", "decay_time": "tau"}]},
    "diverging": SMALL_RUN | {"steps": 3000, "record_log": 5, "rate": 5},
    "vanishing": SMALL_RUN | {"steps": 40_000, "trials": 2, "decay_time": 3},
    "one key": SMALL_RUN | {"sweep": {"decay_time": [5, "tau", np.inf]}},
    "two keys": SMALL_RUN | {"sweep": {"sigma": [0.01, 0.1, 1], "rate": [0.01, 0.02, 9]}},
    "network": {key: value for key, value in NETWORK_RUN.items() if key != "steps"}
    | {
        "dataset": make_dataset(class_count=4),
        "phase": [{"classes": [0, 1, 2], "steps": 60}, {"classes": [3], "steps": 30}],
        "sweep": {"dropout": ["none", "rs"]},
    },
}


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


@pytest.mark.parametrize("keys", RUN_KEYS.values(), ids=RUN_KEYS)
def test_draws_every_figure_of_the_report(keys):
    result = learnsim.run(**keys)
    assert {path.stem for path in result.save().glob("*.svg")} == set(result.figures)
    for name in result.figures:
        figure = result.plot(name)
        figure.canvas.draw()
        assert all(axes.has_data() for axes in figure.axes)


def test_plotted_lines_match_the_table_columns():
    result = learnsim.run(**RUN_KEYS["variants"])
    figure, (left, right) = pyplot.subplots(1, 2)
    assert result.plot("learning_curves", ax=right) is figure
    assert not left.has_data()
    assert right.get_yscale() == "log"
    line_points = [line.get_xydata().tolist() for line in right.lines]
    for variant in "ab":
        curve = result.curves.where(variant=variant)
        for column in ("mean", "theory"):
            assert np.c_[curve["step"], curve[column]].tolist() in line_points
        low, high = right.get_ylim()
        assert low < curve["q05"].min() < curve["q95"].max() < high
    with pytest.raises(learnsim.InputError, match="learning_curves"):
        result.plot("curves")


def test_heat_map_has_each_variant_in_its_cell():
    grid = {"sigma": np.geomspace(0.01, 1, 6), "rate": np.geomspace(0.001, 0.02, 5)}
    result = learnsim.run(sweep=grid, **SMALL_RUN)
    axes = result.plot().axes[0]
    (mesh,) = (artist for artist in axes.collections if isinstance(artist, QuadMesh))
    corners, final = mesh.get_coordinates(), result.curves.where(step=20)
    rows = np.searchsorted(corners[:, 0, 1], final[axes.get_ylabel()]) - 1
    columns = np.searchsorted(corners[0, :, 0], final[axes.get_xlabel()]) - 1
    assert_array_equal(mesh.get_array()[rows, columns], final["mean"])


def test_variant_names_are_rendered_literally():
    result = learnsim.run(variant=[{"name": name} for name in SPECIAL_CHARACTER_NAMES], **SMALL_RUN)
    for name in result.figures:
        figure = result.plot(name)
        figure.savefig("figure.pdf")
        assert Path("figure.pdf").read_bytes().startswith(b"%PDF")
    assert set(SPECIAL_CHARACTER_NAMES) <= {text.get_text() for text in result.plot().findobj(Text)}


def test_plot_preserves_the_state_and_math_parsing_of_given_axes():
    result = learnsim.run(
        variant=[{"name": name} for name in ["a", *SPECIAL_CHARACTER_NAMES]], **SMALL_RUN
    )
    before = dict(pyplot.rcParams)
    figure, axes = pyplot.subplots()
    axes.set_title("mine")
    axes.plot([0, 500], [1, 2], label="reference")
    result.plot("learning_curves", ax=axes)
    assert axes.get_title() == "mine"
    assert axes.get_xlim()[1] >= 500
    labels = [text.get_text() for text in axes.legend().get_texts()]
    assert labels[:2] == ["reference", "a"]
    assert "exact theory" in labels
    for label in (axes.set_ylabel(r"$\langle E \rangle$"), axes.set_xlabel("$t$"), axes.title):
        assert label.get_parse_math()
    axes.axhline(1e6)
    assert axes.get_ylim()[1] >= 1e6
    figure.canvas.draw()
    assert dict(pyplot.rcParams) == before

    _, axes = pyplot.subplots()
    axes.set_xlim(5, 10)
    result.plot("learning_curves", ax=axes)
    assert axes.get_xlim() == (5, 10)


def test_pdf_has_no_type_3_font():
    learnsim.run(**SMALL_RUN).plot().savefig("figure.pdf")
    assert b"/Type3" not in Path("figure.pdf").read_bytes()
    assert pyplot.rcParams["pdf.fonttype"] == 3


def test_sweep_of_two_keys_with_three_values_each_is_a_heat_map():
    axes = learnsim.run(**RUN_KEYS["two keys"]).plot().axes[0]
    assert any(isinstance(artist, QuadMesh) for artist in axes.collections)


def test_accuracy_axis_stays_near_its_bounds():
    result = learnsim.run(
        dataset=make_dataset(), sweep={"rate": [0.1, 1, 3]}, **NETWORK_RUN | {"trials": 2}
    )
    for name in ("sweep_accuracy", "learning_curves"):
        low, high = result.plot(name).axes[0].get_ylim()
        assert -0.03 < low < high < 1.03


def test_final_comparison_is_paired_by_trial():
    result = learnsim.run(
        sweep={"steps": [20, 33]}, save_trials=100, outputs=5, inputs=3, trials=100
    )
    first, second = (trials["error"][:, -1] for trials in result.trials.values())
    (sem,) = result.comparisons.where(final=True)["sem"]
    assert sem == pytest.approx(np.std(first - second, ddof=1) / 10)


def test_survivor_mean_and_quantiles_match_saved_trials():
    keys = NETWORK_RUN | {"activation": "relu", "trials": 41, "save_trials": 41}
    result = learnsim.run(dataset=make_dataset(), sweep={"rate": np.geomspace(3, 300, 9)}, **keys)
    mixed_count = 0
    for name, trials in result.trials.items():
        has_diverged = np.isinf(trials["loss"])
        assert (np.diff(has_diverged.astype(int)) >= 0).all()
        assert_array_equal(np.isnan(trials["accuracy"]), has_diverged)
        last = result.curves.where(variant=name, metric="accuracy", step=30)
        assert last["diverged"] == has_diverged[:, -1].sum()
        if not 0 < last["diverged"] < 41:
            continue
        mixed_count += 1
        assert np.isnan(last["mean"])
        assert last["survivor_mean"] == pytest.approx(np.nanmean(trials["accuracy"][:, -1]))
        ranked = np.roll(np.sort(trials["accuracy"][:, -1]), last["diverged"])
        for column, rank in [("q05", 2), ("median", 20), ("q95", 38)]:
            assert last[column] == pytest.approx(ranked[rank], nan_ok=True)
    assert mixed_count > 0


def test_inline_figure_is_closed_after_display(monkeypatch):
    figure = learnsim.run(**SMALL_RUN).plot()
    for backend, stays_open in [("widget", True), ("inline", False)]:
        monkeypatch.setattr(pyplot, "get_backend", lambda name=backend: name)
        assert figure._repr_mimebundle_(include=None, exclude=None) == {}
        assert bool(pyplot.get_fignums()) == stays_open


class ParsedPage(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data


def test_html_repr_embeds_the_report_in_an_iframe():
    result = learnsim.run(
        title=SPECIAL_CHARACTER_NAMES[1],
        variant=[{"name": SPECIAL_CHARACTER_NAMES[0]}],
        **SMALL_RUN,
    )
    ((tag, attributes),) = ParsedPage(result._repr_html_()).tags
    assert tag == "iframe"
    assert "sandbox" in attributes
    assert attributes["srcdoc"] == (result.save() / "report.html").read_text()
    report = ParsedPage(attributes["srcdoc"])
    assert all(name in report.text for name in SPECIAL_CHARACTER_NAMES)
    assert {"svg", "script"} & {tag for tag, _ in report.tags} == {"svg"}


def test_repr_includes_the_verdicts():
    lines = repr(learnsim.run("adaptive-perturbation", trials=500, steps=100)).splitlines()
    assert "500 trials" in lines[0]
    assert any(line.startswith("constant") and line.endswith("agrees") for line in lines)
