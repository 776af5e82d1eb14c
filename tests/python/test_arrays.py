"""Datasets given as arrays."""

import hashlib
from pathlib import Path

import numpy as np
import pandas
import pytest
from helpers import (
    NETWORK_RUN,
    assert_columns_equal,
    assert_matches_csv,
    make_dataset,
    run_command,
    write_idx,
)

import learnsim

# X and Y are the training images and their labels.
DATA = (X, Y), (X_TEST, Y_TEST) = make_dataset()
KERAS_ARRAYS = {"x_train": X, "y_train": Y, "x_test": X_TEST, "y_test": Y_TEST}


def run_network(dataset, **keys):
    return learnsim.run(dataset=dataset, **NETWORK_RUN | keys)


def get_hashes(result):
    return list(result.summary["data_hashes"].values())


def replace_row(array, value):
    array = array.astype(np.float64)
    array[3, ...] = value
    return array


def test_arrays_match_the_command_line_on_idx_files():
    directory = write_idx(Path("digits"), DATA)
    Path("e.toml").write_text(
        'model = "network"\ndataset = "digits"\nhidden = 8\ntrials = 3\nsteps = 30\n'
    )
    run_command("run", "e.toml", "--device=cpu", "--out=command")
    result = run_network(DATA)
    assert_matches_csv(result.curves, Path("command/curves.csv").read_text())
    assert_matches_csv(run_network(directory).curves, Path("command/curves.csv").read_text())
    files = {hashlib.sha256(file.read_bytes()).hexdigest() for file in directory.iterdir()}
    assert set(get_hashes(result)) == files
    assert "<arrays>/x_train" in result.summary["data_hashes"]


@pytest.mark.parametrize(
    ("images", "labels"),
    [
        (lambda x: x.astype(np.int64), lambda y: y.astype(np.int64)),
        (lambda x: x.astype(">u2"), lambda y: y.astype(np.float32)),
        (lambda x: x / 255, lambda y: y[:, None]),
        (lambda x: x.astype(np.float32) * np.float32(1 / 255), list),
        (lambda x: (x / 255).astype(np.float16), np.copy),
        (lambda x: np.round(x / 255, 6), np.copy),
        (lambda x: x.astype(np.float32), np.copy),
        (np.asfortranarray, lambda y: np.repeat(y, 2)[::2]),
        (lambda x: x[..., None], np.copy),
        (lambda x: x[:, None], np.copy),
        (lambda x: x.tolist(), np.copy),
        (lambda x: x.astype(object), lambda y: y.astype(str)),
        (lambda x: x.reshape(len(x), -1), lambda y: np.eye(10)[y]),
        (np.copy, lambda y: np.c_[y, np.full((len(y), 7), 99)]),
        (lambda x: pandas.DataFrame(x.reshape(len(x), -1)), pandas.Series),
    ],
)
def test_lossless_array_formats_have_the_same_hashes(images, labels):
    result = run_network([(images(x), labels(y)) for x, y in DATA])
    assert get_hashes(result) == get_hashes(run_network(DATA))


def test_train_test_split_order_is_recognized():
    for dataset in ((X, X_TEST, Y, Y_TEST), (X, Y, X_TEST, Y_TEST)):
        assert get_hashes(run_network(dataset)) == get_hashes(run_network(DATA))


def test_keras_npz_files_match_arrays():
    np.savez("mnist.npz", **KERAS_ARRAYS)
    expected = run_network(DATA)
    for dataset in (KERAS_ARRAYS, np.load("mnist.npz"), "mnist.npz", Path("mnist.npz")):
        result = run_network(dataset)
        assert get_hashes(result) == get_hashes(expected)
        assert_columns_equal(result.curves, expected.curves)


def test_boolean_true_is_equivalent_to_255():
    black_and_white = [(x > 99, y) for x, y in DATA]
    assert get_hashes(run_network(black_and_white)) == get_hashes(
        run_network([(x * 255, y) for x, y in black_and_white])
    )


def test_integer_labels_are_preserved():
    result = run_network([(x, y.astype(int) * 1000 + 1) for x, y in DATA])
    assert "accuracy_class_9001" in result.curves["metric"]


def test_sweep_accepts_multiple_datasets():
    other = make_dataset(seed=2)
    curves = learnsim.run(sweep={"dataset": [DATA, other]}, **NETWORK_RUN).curves
    for name, dataset in {"<arrays>": DATA, "<arrays 2>": other}.items():
        expected = run_network(dataset).curves["mean"]
        np.testing.assert_array_equal(curves.where(dataset=name)["mean"], expected)


def test_resume_and_merge_reject_a_different_dataset():
    other = KERAS_ARRAYS | {"x_test": X_TEST[::-1]}
    run_network(DATA, out="whole")
    with pytest.raises(learnsim.InputError, match=r"SHA-256.*test_images"):
        run_network(other, out="whole", resume=True, trials=4)
    for number in (1, 2):
        run_network(DATA, out=f"part{number}", shard=(number, 2))
    with pytest.raises(learnsim.InputError, match=r"SHA-256.*test_images"):
        learnsim.merge(["part1", "part2"], "merged", dataset=other)
    merged = learnsim.merge(["part1", "part2"], "merged", dataset=DATA)
    assert_columns_equal(merged.curves, learnsim.load("whole").curves)


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        ({"x_train": replace_row(X, np.nan)}, r"x_train\[3, 0, 0\] is NaN"),
        ({"x_test": replace_row(X_TEST, -np.inf)}, r"x_test\[3, 0, 0\] is infinite"),
        ({"x_train": X.ravel()}, r"x_train has shape \(1920,\)"),
        ({"x_train": X.astype(complex)}, "x_train is not an array of real numbers"),
        ({"x_train": X[:0], "y_train": Y[:0]}, "x_train is empty"),
        ({"x_train": [[1, 2], [3]]}, "x_train is not an array"),
        ({"x_train": np.c_[Y, X.reshape(120, -1)]}, r"label; pass x_train\[:, 1:\]"),
        ({"x_train": np.zeros((120, 256, 256), np.uint8)}, "x_train.*1 to 65535"),
        ({"x_test": X_TEST[:, :3]}, "x_test has examples of 3 x 4 features, but x_train has 4 x 4"),
        ({"y_train": Y[:-1]}, "x_train holds 120 examples, but y_train holds 119 labels"),
        ({"y_train": np.tri(10)[Y]}, r"y_train has shape \(120, 10\).*one-hot"),
        ({"y_train": replace_row(Y, np.nan)}, r"y_train\[3\] is NaN"),
        ({"y_train": replace_row(Y, -1)}, r"y_train\[3\] is -1"),
        ({"y_train": replace_row(Y, 1.5)}, r"y_train\[3\] is 1.5"),
        ({"y_train": replace_row(Y, 2**32)}, r"y_train\[3\].*below 2\^31"),
        ({"y_train": np.array(["a", None] * 60)}, r"y_train\[1\] is empty"),
        ({"y_train": np.array(["a", "b"] * 60), "y_test": ["c"] * 40}, 'y_test has the label "c"'),
        ({"y_test": replace_row(Y_TEST, 77)}, "y_test names class 77.*0 to 9"),
        ({"y_train": Y * 0, "y_test": Y_TEST * 0}, "same label"),
    ],
)
def test_error_names_the_invalid_array(parts, message):
    with pytest.raises(learnsim.InputError, match=f"dataset: .*{message}"):
        run_network(KERAS_ARRAYS | parts)


@pytest.mark.parametrize(
    ("dataset", "message"),
    [
        ({"x_train": X, "y_train": Y, "other": Y}, '"x_train", "y_train" and "other"'),
        (3, "give a name"),
        (X, "a single array must be a table"),
        ("absent.npz", 'no directory or file "absent.npz"'),
        ("text.npz", "text.npz: it cannot be read"),
    ],
)
def test_error_describes_the_invalid_container(dataset, message):
    Path("text.npz").write_text("<html>")
    with pytest.raises(learnsim.InputError, match=f"dataset: .*{message}"):
        run_network(dataset)


def test_multi_task_results_and_weights_match_the_command_line():
    write_idx(Path("digits"), DATA)
    keys = {"trials": 3, "epochs": 1, "save_trials": 2, "penalty": "si", "penalty_strength": 5}
    options = [f"--set={key}={value}" for key, value in keys.items()]
    options += ["--set=dataset=digits", "--set=hidden=[9, 7]", "--set=save_weights=true"]
    run_command("run", "split-mnist", "--device=cpu", "--out=command", *options)
    keys |= {"dataset": DATA, "hidden": (9, 7), "save_weights": True, "device": "cpu"}
    result = learnsim.run("split-mnist", **keys)
    result.save("saved")
    for name in ("curves.csv", "measures.csv", "trials.npz"):
        assert Path("saved", name).read_bytes() == Path("command", name).read_bytes()
    assert result.trials["default"]["weights_1"].shape == (2, 9, 8 * 8)
    assert result.trials["default"]["weights_out"].shape == (2, 10, 7)


def test_rejects_label_column_among_features():
    (x, y), test = make_dataset()
    flat = x.reshape(len(x), -1)
    for rows, position in [(np.c_[flat, y], "last"), (np.c_[y, flat] / 255, "first")]:
        with pytest.raises(learnsim.InputError, match=f"{position} column of x_train is the label"):
            learnsim.run(dataset=((rows, y), test), **NETWORK_RUN)


def test_rejects_corrupt_npz_file():
    np.savez_compressed("damaged.npz", **KERAS_ARRAYS)
    with Path("damaged.npz").open("r+b") as file:
        file.seek(70)
        file.write(b"\xff" * 40)
    with pytest.raises(learnsim.InputError, match=r"damaged\.npz: .*cannot be read"):
        run_network("damaged.npz")
