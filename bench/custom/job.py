"""The simulation that every implementation runs, and the check that they agree.

Each file in models/ defines one simulation. A peer (an implementation in another library) reads its
parameters from that file, and returns an array indexed by trial, record and metric. A record is
taken every RECORD_EVERY steps, starting at step 0. Metric 0 is that of the model's `record`, and
metric 1, if there is one, is the mean of what its `step` returned since the previous record.
"""

import functools
import json
import runpy
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from types import SimpleNamespace
from typing import Self

import numpy as np

from bench.timing import CORE_COUNT, Array, BenchmarkError, run_learnsim

RECORD_EVERY = 50
MODEL_DIRECTORY = Path(__file__).resolve().parent / "models"


@dataclass(frozen=True)
class ModelInfo:
    metrics: tuple[str, ...]
    state_size: int  # The approximate number of values in a trial's state.


MODELS = {
    "momentum": ModelInfo(("loss", "online_loss"), 2),
    "bandit": ModelInfo(("regret", "reward"), 30),
    "sign_rule": ModelInfo(("error", "online_loss"), 170),
    "node": ModelInfo(("error",), 170),
    "oja": ModelInfo(("output_variance", "reconstruction_error"), 256),
    "hebbian": ModelInfo(("squared_norm", "activity"), 65_792),
    "teacher_student": ModelInfo(("squared_output_norm", "online_loss"), 158_800),
}


@functools.cache
def load_parameters(model: str) -> SimpleNamespace:
    return SimpleNamespace(**runpy.run_path(str(MODEL_DIRECTORY / f"{model}.py"))["parameters"])


@dataclass(frozen=True)
class CustomJob:
    model: str
    precision: str
    device: str
    program: Path  # learnsim, whose results the check compares with a peer's.
    steps: int = 1000
    saved_trial_count: int = 0
    sweep: str = ""  # Lines of TOML for a [sweep] table.

    @property
    def info(self) -> ModelInfo:
        return MODELS[self.model]

    @property
    def dtype(self) -> np.dtype[np.floating]:
        return np.dtype(np.float32 if self.precision == "single" else np.float64)

    @property
    def record_count(self) -> int:
        return self.steps // RECORD_EVERY + 1

    @property
    def work_per_trial(self) -> int:
        return self.steps

    @property
    def min_trial_count(self) -> int:
        return CORE_COUNT if self.device == "cpu" else 1024

    def get_labels(self) -> dict[str, str | int]:
        return {"model": self.model, "precision": self.precision}

    def to_toml(self) -> str:
        return f"""\
model = "custom"
save_trials = {self.saved_trial_count}
source = {json.dumps(str(MODEL_DIRECTORY / f"{self.model}.py"), ensure_ascii=False)}
precision = "{self.precision}"
steps = {self.steps}
record_every = {RECORD_EVERY}
{"[sweep]" if self.sweep else ""}
{self.sweep}
"""

    def make_short_job(self) -> Self:
        return replace(self, steps=2 * RECORD_EVERY)

    def check(self, run: Callable[[Self, int], Array]) -> None:
        """Compares each metric with learnsim's, and also its change since its first record.

        The change varies less between trials, so it reveals an error in a slow update. Large
        models need few trials, because their metrics vary little.
        """
        trial_count = max(16, min(2**19 // self.info.state_size, 2**14))
        job = replace(self, steps=4 * RECORD_EVERY, saved_trial_count=trial_count)
        records = run(job, trial_count)
        with tempfile.TemporaryDirectory() as directory:
            out = Path(directory, "out")
            run_learnsim(self.program, job, trial_count, out)
            with np.load(out / "trials.npz") as saved:
                expected_curves = [saved[f"0/{metric}"] for metric in self.info.metrics]
        for index, metric in enumerate(self.info.metrics):
            # Metric 1 has no value at step 0.
            actual, expected = records[:, index:, index], expected_curves[index]
            check_equal_means(metric, actual, expected)
            changes = (curves[:, 1:] - curves[:, :1] for curves in (actual, expected))
            check_equal_means(f"change in {metric}", *changes)


def check_equal_means(name: str, actual: Array, expected: Array) -> None:
    """Applies Welch's t-test to each column. A row is a trial."""
    variances = sum(curves.var(axis=0, ddof=1) / len(curves) for curves in (actual, expected))
    score = np.max(np.abs(actual.mean(axis=0) - expected.mean(axis=0)) / np.sqrt(variances))
    if not score < 6:
        raise BenchmarkError(f"the mean {name} is {score:.1f} standard errors from learnsim's")
