"""The split MNIST protocol of Hsu, Liu, Ramasamy and Kira (2018), and the check of a peer's result.

A peer (an implementation in another library) returns an array of shape (trials, 2, tasks): the test
accuracy of each task just after it was learned, and at the end of training. As in learnsim, the
tasks' output heads are slices of a single output layer.
"""

import json
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from bench.network.data import CLASS_COUNT, is_mnist, load_split
from bench.timing import CORE_COUNT, Array, BenchmarkError

SCENARIOS = ("task", "domain", "class")
# The learning rate of each optimizer.
LEARNING_RATES = {"sgd": 0.01, "adam": 0.001}
TASK_COUNT = 5
HEAD_SIZE = CLASS_COUNT // TASK_COUNT
# The zero padding on each side of an image, in pixels, and the constants that normalize the pixels.
PADDING, MEAN, STDDEV = 2, 0.1, 0.2752
INPUT_COUNT = (28 + 2 * PADDING) ** 2
HIDDEN = [400, 400]
BATCH_SIZE = 128
EPOCHS = 4
GPU_NETWORK_COUNT = 256

# Table 2 of the paper: the mean and stddev of the final accuracy over 10 runs, in percent.
PUBLISHED_ACCURACIES = {
    "sgd": {"task": (97.98, 0.09), "domain": (63.20, 0.35), "class": (19.46, 0.04)},
    "adam": {"task": (93.46, 2.01), "domain": (55.16, 1.38), "class": (19.71, 0.08)},
}


class Task(NamedTuple):
    images: Array  # Padded and normalized.
    targets: Array  # The output index of each example's class.


@dataclass(frozen=True)
class SplitJob:
    data: Path
    scenario: str
    optimizer: str
    epochs: int
    device: str
    # The maximum number of training examples per task. The test set's limit is a sixth of this.
    max_example_count: int | None = None

    @property
    def work_per_trial(self) -> int:
        # The table is in runs per minute, so the runs per second are multiplied by 60.
        return 60

    @property
    def min_trial_count(self) -> int:
        return CORE_COUNT if self.device == "cpu" else GPU_NETWORK_COUNT

    @property
    def sizes(self) -> list[int]:
        return [INPUT_COUNT, *HIDDEN, HEAD_SIZE if self.scenario == "domain" else CLASS_COUNT]

    def get_active_outputs(self, task: int, phase: int) -> slice:
        """Returns the outputs that are active for `task` while task number `phase` is trained."""
        if self.scenario == "task":
            return slice(HEAD_SIZE * task, HEAD_SIZE * (task + 1))
        return slice(0, HEAD_SIZE * (phase + 1) if self.scenario == "class" else HEAD_SIZE)

    def get_labels(self) -> dict[str, str | int]:
        return {
            "data": self.data.name,
            "scenario": self.scenario,
            "optimizer": self.optimizer,
            "epochs": self.epochs,
        }

    def to_toml(self) -> str:
        return f"""\
model = "network"
dataset = {json.dumps(str(self.data), ensure_ascii=False)}
tasks = {TASK_COUNT}
scenario = "{self.scenario}"
optimizer = "{self.optimizer}"
rate = {LEARNING_RATES[self.optimizer]}
padding = {PADDING}
pixel_mean = {MEAN}
pixel_sd = {STDDEV}
hidden = {HIDDEN}
activation = "relu"
initial_biases = "uniform"
batch = {BATCH_SIZE}
epochs = {self.epochs}
record_steps = []
"""

    def make_short_job(self) -> Self:
        return replace(self, max_example_count=4 * BATCH_SIZE)

    def check(self, run: Callable[[Self, int], Array]) -> None:
        """Runs the whole job, which also compiles it before it is timed."""
        records = 100 * run(self, 2)
        initial_accuracy, final_accuracy = records.mean(axis=0)
        if is_mnist(self.data) and self.epochs == EPOCHS:
            mean, stddev = PUBLISHED_ACCURACIES[self.optimizer][self.scenario]
            # The tolerance is wide, because the published stddev comes from few runs and the
            # distribution is heavy-tailed.
            tolerance = 4 * stddev * np.sqrt(1 + 10 / len(records))
            is_plausible = (
                initial_accuracy.min() > 90 and abs(final_accuracy.mean() - mean) < tolerance
            )
        else:
            is_plausible = initial_accuracy.mean() > 60
        if not is_plausible:
            raise BenchmarkError(
                f"implausible task accuracies: {initial_accuracy} % after training on each task, "
                f"and {final_accuracy} % at the end"
            )


@cache
def load_tasks(job: SplitJob, split: str) -> list[Task]:
    """`split` is "train", or "t10k" for the test set."""
    examples = load_split(job.data, split)
    max_count = job.max_example_count and job.max_example_count // (1 if split == "train" else 6)
    tasks = []
    for task in range(TASK_COUNT):
        indices = np.flatnonzero(examples.labels // HEAD_SIZE == task)[:max_count]
        border = [(0, 0), (PADDING, PADDING), (PADDING, PADDING)]
        images = np.pad(examples.images[indices].reshape(-1, 28, 28), border).reshape(
            -1, INPUT_COUNT
        )
        tasks.append(Task((images - MEAN) / STDDEV, examples.labels[indices] % job.sizes[-1]))
    return tasks
