"""The data loader: formats, labels and normalization."""

import json
import signal
import struct
import subprocess
import time
import zipfile
from pathlib import Path

import numpy as np
import pandas
import pytest
from helpers import NETWORK_RUN, PROGRAM, assert_columns_equal, make_dataset, run_command
from numpy.testing import assert_allclose
from numpy.typing import NDArray
from sklearn import datasets

import learnsim

Split = tuple[NDArray[np.generic], NDArray[np.generic]]


def run_small_network(dataset: object, **keys: object) -> learnsim.Result:
    return learnsim.run(dataset=dataset, **NETWORK_RUN | keys)


def get_settings(result: learnsim.Result) -> dict[str, object]:
    return result.summary["variants"][0]["settings"]


def get_hashes(result: learnsim.Result) -> list[str]:
    return list(result.summary["data_hashes"].values())


def get_final_accuracy(result: learnsim.Result) -> float:
    return result.curves.where(metric="accuracy")["mean"][-1]


def write_idx_file(path: Path, array: NDArray[np.generic]) -> None:
    code = {"u1": 0x08, "i2": 0x0B, "i4": 0x0C, "f4": 0x0D, "f8": 0x0E}[array.dtype.str[1:]]
    header = struct.pack(f">HBB{array.ndim}I", 0, code, array.ndim, *array.shape)
    path.write_bytes(header + array.astype(array.dtype.newbyteorder(">")).tobytes())


def write_idx_dataset(data: list[Split]) -> str:
    Path("idx").mkdir(exist_ok=True)
    for split, pair in zip(("train", "t10k"), data, strict=True):
        for kind, array in zip(("images", "labels"), pair, strict=True):
            write_idx_file(Path("idx", f"{split}-{kind}-idx{array.ndim}-ubyte"), array)
    return "idx"


@pytest.mark.parametrize("name", ["iris", "wine", "breast_cancer", "digits"])
def test_real_data_trains_with_default_settings(name: str) -> None:
    data = getattr(datasets, f"load_{name}")()
    np.savez("data.npz", x=data.data, y=data.target)
    Path("e.toml").write_text('model = "network"\ndataset = "data.npz"\n')
    run_command("run", "e.toml", "--device=cpu", "--trials=8", "--out=out")
    result = learnsim.load("out")
    assert get_final_accuracy(result) >= 0.93
    assert get_settings(result)["normalize"] == ("max" if name == "digits" else "standardize")


def test_all_table_formats_load_the_same_data() -> None:
    iris = datasets.load_iris()
    names = iris.target_names[iris.target]
    frame = pandas.DataFrame(iris.data).assign(species=names)
    frame.to_csv("indexed.csv")
    frame.to_csv("bare.tsv.gz", sep="\t", header=False, index=False)
    frame.to_csv("german.csv", sep=";", decimal=",", index=False, encoding="utf-8-sig")
    np.savez_compressed("named.npz", data=iris.data, labels=names.astype(bytes))
    text_forms = ["indexed.csv", "bare.tsv.gz", "german.csv", "named.npz", iris, frame]
    text_forms += [
        (iris.data.tolist(), pandas.Categorical(names)),
        datasets.load_iris(as_frame=True),
    ]
    matrix = np.c_[iris.data, iris.target]
    np.savetxt("spaces.txt", matrix)
    np.save("matrix.npy", np.asfortranarray(matrix))

    expected = run_small_network((iris.data, iris.target))
    for index, dataset in enumerate([*text_forms, matrix, "spaces.txt", "matrix.npy"]):
        result = run_small_network(dataset)
        assert get_hashes(result) == get_hashes(expected), index
        assert_columns_equal(result.curves, expected.curves)
        expected_names = list(iris.target_names) if index < len(text_forms) else None
        assert get_settings(result).get("class_names") == expected_names
    label_first = frame[["species", 0, 1, 2, 3]]
    for column in ("species", 0, -5):
        assert get_hashes(run_small_network(label_first, target_column=column)) == get_hashes(
            expected
        )


@pytest.mark.parametrize("seed", range(12))
def test_normalization_is_fitted_on_the_training_split(seed: int) -> None:
    random = np.random.default_rng(seed)
    dtype = ("f8", ">f4", "i2", "f2")[seed % 4]
    shape = ((3,), (2, 3), (2, 2, 3))[seed % 3]
    x = random.normal(50, 200, (60, *shape)).astype(dtype, order="CF"[seed // 6])
    x[40:] *= 3
    y = np.arange(60) % 2
    np.savez("data.npz", train_images=x[:40], train_labels=y[:40], X_test=x[40:], Y_test=y[40:])
    flat = x.astype(np.float64).reshape(60, -1)
    for method, offset, scale in [
        ("standardize", flat[:40].mean(0), flat[:40].std(0)),
        ("max", 0, np.abs(flat[:40]).max()),
    ]:
        result = run_small_network("data.npz", normalize=method)
        assert_allclose(get_settings(result)["feature_offset"], offset, rtol=1e-12)
        assert_allclose(get_settings(result)["feature_scale"], scale, rtol=1e-12)
        inputs = (flat - offset) / scale
        expected = run_small_network(
            ((inputs[:40], y[:40]), (inputs[40:], y[40:])), normalize="none"
        )
        assert_allclose(result.curves["mean"], expected.curves["mean"], rtol=1e-5)


def test_validation_examples_do_not_affect_the_normalization() -> None:
    x, y = np.r_[np.arange(18.0) - 9, 1e6, 1e6][:, None], np.arange(20) % 2
    result = run_small_network(((x, y), (x, y)), evaluate_on="validation")
    assert get_settings(result)["feature_offset"] == pytest.approx(-0.5)


@pytest.mark.parametrize(("scale", "shift"), [(1e-9, 0), (1e-3, 1e9), (1e20, 0)])
def test_standardization_is_invariant_to_scale_and_shift(scale: float, shift: float) -> None:
    x, y = datasets.load_wine(return_X_y=True)
    result = run_small_network((x * scale + shift, y), normalize="standardize")
    assert_allclose(result.curves["mean"], run_small_network((x, y)).curves["mean"], rtol=1e-3)


def test_byte_features_are_scaled_by_the_dataset_maximum() -> None:
    binary = [((x > 99).astype(np.uint8), y) for x, y in make_dataset()]
    result = run_small_network(write_idx_dataset(binary), steps=500)
    expected = run_small_network([(x * 255, y) for x, y in binary], steps=500)
    assert get_settings(result)["feature_scale"] == 1
    losses = [run_result.curves.where(metric="loss")["mean"] for run_result in (result, expected)]
    assert_allclose(*losses, rtol=1e-4)


@pytest.mark.parametrize(
    ("shape", "dtype"), [((12,), "u1"), ((3, 4, 1), "i2"), ((2, 2, 3), "u1"), ((3, 4), "f4")]
)
def test_idx_files_of_any_shape_and_type_match_arrays(shape: tuple[int, ...], dtype: str) -> None:
    random = np.random.default_rng(1)
    labels = np.arange(20, dtype="i4")[:, None] % 2
    data = [(random.uniform(0, 99, (20, *shape)).astype(dtype), labels) for _ in range(2)]
    flat = [(x.reshape(20, -1), y.ravel()) for x, y in data]
    assert_columns_equal(
        run_small_network(write_idx_dataset(data)).curves, run_small_network(flat).curves
    )


def test_text_labels_are_preserved_and_escaped() -> None:
    names = ["007", "<script>alert(1)</script>", "=1+1", 'größe, "x"']
    frame = pandas.DataFrame({"label": names * 5, "a": np.arange(20.0) - 3})
    frame.to_csv("data.csv", index=False)
    run_small_network("data.csv", out="out")
    summary = json.loads(Path("out/summary.json").read_text(encoding="utf-8"))
    assert summary["variants"][0]["settings"]["class_names"] == names
    assert "<script>alert" not in Path("out/report.html").read_text(encoding="utf-8")


def test_labels_of_minus_one_and_one_are_two_classes() -> None:
    result = run_small_network((np.arange(20.0)[:, None], [-1, 1] * 10))
    assert get_settings(result)["class_names"] == ["-1", "1"]


def test_table_keys_are_rejected_for_data_that_is_already_split() -> None:
    for key in ("test_share", "target_column"):
        with pytest.raises(learnsim.InputError, match=f"{key}: is for a single table"):
            run_small_network(make_dataset(), **{key: 0.5 if key == "test_share" else 0})


def test_rejects_oversized_npz_file_before_decompressing() -> None:
    with zipfile.ZipFile("bomb.npz", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("x.npy", bytes(1000))
        archive.filelist[0].file_size = 5 << 30
    with pytest.raises(learnsim.InputError, match=r"bomb\.npz.*beyond the limit of 2 GiB"):
        run_small_network("bomb.npz")


def test_merge_finds_the_csv_from_another_directory(monkeypatch: pytest.MonkeyPatch) -> None:
    datasets.load_wine(as_frame=True).frame.to_csv("wine.csv", index=False)
    expected = run_small_network("wine.csv", test_share=0.3)
    for number in (1, 2):
        run_small_network("wine.csv", test_share=0.3, out=f"parts/{number}", shard=(number, 2))
    monkeypatch.chdir("parts")
    assert_columns_equal(learnsim.merge(["1", "2"], "merged").curves, expected.curves)


@pytest.mark.slow
def test_loading_a_gigabyte_can_be_interrupted() -> None:
    with Path("large.csv").open("w") as file:
        for _ in range(1000):
            file.write(("0.123456," * 99 + "0\n" + "0.654321," * 99 + "1\n") * 560)
    process = subprocess.Popen([PROGRAM, "data", "large.csv"])
    time.sleep(0.5)
    process.send_signal(signal.SIGINT)
    try:
        assert process.wait(timeout=2) != 0
    finally:
        process.kill()
        Path("large.csv").unlink()
