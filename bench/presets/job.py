"""The simulation that every implementation runs, and the check that they agree.

A peer (an implementation in another library) returns an array of the preset's main metric, indexed
by trial and record. It omits step 0.
"""

import tempfile
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np

from bench.custom.job import check_equal_means
from bench.timing import CORE_COUNT, Array, run_learnsim

INPUT_COUNT = 10_000  # of the committee machine, whose student and teacher have two units each
COMMITTEE_ETA = 1.5
INITIAL_NORM = 0.5
REGRESSION_ETA = 0.01
PERIOD = 10_000


@dataclass(frozen=True)
class JobInfo:
    metric: str
    record_every: int
    record_count: int
    checked_trial_count: int
    keys: str


JOBS = {
    "committee-machine": JobInfo(
        "error",
        1000,
        10,
        16,
        f"parameters = {{inputs = {INPUT_COUNT}, eta = {COMMITTEE_ETA}, "
        f"initial_norm = {INITIAL_NORM}}}",
    ),
    "changing-regression": JobInfo(
        "online_loss",
        PERIOD,
        20,
        512,
        f'parameters.eta = {REGRESSION_ETA}\nvariant = [{{name = "sgd"}}]',
    ),
}


@dataclass(frozen=True)
class PresetJob:
    preset: str
    device: str
    program: Path  # learnsim, whose results the check compares with a peer's.
    is_short: bool = False
    saved_trial_count: int = 0

    @property
    def info(self) -> JobInfo:
        return JOBS[self.preset]

    @property
    def record_count(self) -> int:
        return 2 if self.is_short else self.info.record_count

    @property
    def work_per_trial(self) -> int:
        return self.record_count * self.info.record_every

    @property
    def min_trial_count(self) -> int:
        return 32 * CORE_COUNT if self.device == "cpu" else 1024

    def get_labels(self) -> dict[str, str | int]:
        return {"preset": self.preset}

    def to_toml(self) -> str:
        return f"""\
model = "custom"
source = "{self.preset}"
save_trials = {self.saved_trial_count}
steps = {self.work_per_trial}
record_every = {self.info.record_every}
{self.info.keys}
"""

    def make_short_job(self) -> Self:
        return replace(self, is_short=True)

    def check(self, run: Callable[[Self, int], Array]) -> None:
        trial_count = self.info.checked_trial_count
        job = replace(self.make_short_job(), saved_trial_count=trial_count)
        with tempfile.TemporaryDirectory() as directory:
            out = Path(directory, "out")
            run_learnsim(self.program, job, trial_count, out)
            with np.load(out / "trials.npz") as saved:
                expected = saved[f"0/{self.info.metric}"][:, -job.record_count :]
        check_equal_means(self.info.metric, run(job, trial_count), expected)
