"""Reads the .npz files of a run with NumPy, and checks their contents."""

import math

import numpy as np
import pytest
from program import SMALL_RUN, write_experiment


def test_saved_trials_average_to_the_curve(learnsim):
    experiment = write_experiment(
        **SMALL_RUN, record_steps=[0, 7, 20], save_trials=SMALL_RUN["trials"]
    )
    with experiment.open("a") as file:
        file.write('variant = [{name = "../a b"}, {name = "τ/2", sigma = 0.5}]\n')
    results = learnsim.run(experiment)

    with np.load(results.directory / "trials.npz", allow_pickle=False) as saved:
        assert saved.files == [f"{v}/{key}" for v in "01" for key in ("trial", "step", "error")]
        for index, variant in enumerate(results.summary["variants"]):
            means = [float(r["mean"]) for r in results.curves if r["variant"] == variant["name"]]
            assert saved[f"{index}/trial"].tolist() == list(range(SMALL_RUN["trials"]))
            assert saved[f"{index}/step"].tolist() == [0, 7, 20]
            assert saved[f"{index}/error"].mean(axis=0) == pytest.approx(means, rel=1e-12)


def test_archive_is_identical_in_any_time_zone(learnsim, monkeypatch):
    experiment = write_experiment(**SMALL_RUN, save_trials=3)
    archives = set()
    for zone, threads in (("UTC0", 1), ("JST-9", 2)):
        monkeypatch.setenv("TZ", zone)
        results = learnsim.run(experiment, "--threads", threads)
        archives.add((results.directory / "trials.npz").read_bytes())
    assert len(archives) == 1


def test_summary_references_long_lists_by_file_and_key(learnsim):
    sigma = [math.exp(-step / 10) for step in range(50)]
    results = learnsim.run(write_experiment(**SMALL_RUN | {"steps": 50}, sigma=sigma))
    reference = results.summary["variants"][0]["settings"]["sigma"]
    with np.load(results.directory / reference["file"], allow_pickle=False) as lists:
        assert lists[reference["key"]].tolist() == sigma
