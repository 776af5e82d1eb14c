"""CSV datasets with unequally scaled columns, row identifiers, or an ambiguous label column."""

import json
import random
from pathlib import Path

import pytest
from program import EXIT_INPUT_ERROR


def train_on_csv(learnsim, header, rows, delimiter=",", status=0):
    lines = ([header] if header else []) + [delimiter.join(map(str, row)) for row in rows]
    Path("table.csv").write_text("\n".join(lines) + "\n")
    keys = {"model": "network", "dataset": "table.csv", "trials": 2, "steps": 3000}
    text = "".join(f"{key} = {json.dumps(value)}\n" for key, value in keys.items())
    Path("table.toml").write_text(text)
    return learnsim.run("table.toml", status=status)


def get_final_accuracy(results):
    return float([row for row in results.curves if row["metric"] == "accuracy"][-1]["mean"])


def make_rows():
    """Returns rows sorted by class, for three classes that the first feature separates."""
    rng = random.Random(1)
    return [
        [3 * label + rng.random(), rng.random(), rng.random(), name]
        for label, name in enumerate(["red", "green", "blue"])
        for _ in range(30)
    ]


def test_network_learns_from_features_of_unequal_scale(learnsim):
    rng = random.Random(1)
    rows = [[k % 3, rng.randrange(2), rng.randrange(250), k % 3] for k in range(300)]
    assert get_final_accuracy(train_on_csv(learnsim, "a,b,c,label", rows)) > 0.95


@pytest.mark.parametrize(("header", "index"), [("sample_id,a,b,c,label", 0), ("a,id,b,c,label", 1)])
def test_row_id_column_is_ignored(learnsim, header, index):
    expected = train_on_csv(learnsim, "a,b,c,label", make_rows()).curves
    rows = [[*row[:index], number, *row[index:]] for number, row in enumerate(make_rows())]
    assert train_on_csv(learnsim, header, rows).curves == expected


def test_ambiguous_label_column_is_rejected(learnsim):
    rows = [[k % 3, k % 7, k % 2] for k in range(60)]
    assert (
        "set target_column"
        in train_on_csv(learnsim, "target,a,flag", rows, status=EXIT_INPUT_ERROR).stderr
    )


def test_misspelled_label_in_first_row_is_rejected(learnsim):
    rows = [[5.1, 3.5, 0.2, "RED"], *make_rows()]
    assert "only once" in train_on_csv(learnsim, "", rows, status=EXIT_INPUT_ERROR).stderr


@pytest.mark.parametrize(("header", "delimiter"), [("# a,b,c,d", ","), ("# a b c d", "   ")])
def test_numpy_savetxt_formats_match_standard_csv(learnsim, header, delimiter):
    expected = train_on_csv(learnsim, "a,b,c,d", make_rows()).curves
    assert train_on_csv(learnsim, header, make_rows(), delimiter).curves == expected


def test_header_of_one_based_column_numbers_is_recognized(learnsim):
    rows = [[*row[:3], index // 30] for index, row in enumerate(make_rows())]
    assert (
        train_on_csv(learnsim, "1,2,3,4", rows).curves
        == train_on_csv(learnsim, "a,b,c,d", rows).curves
    )
