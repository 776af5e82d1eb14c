"""The simulation that every implementation runs, and the check of a peer's result.

A network with one sigmoid hidden layer learns by SGD on cross-entropy, one example per step. It
trains on OLD_CLASSES in the first phase, and switches to NEW_CLASS in the second.

A "gate" is a dropout rule, here with learnsim's default settings. The gate "rs" is RS-Dropout (see
docs/networks.md). It tracks each hidden unit's value, a moving average of the unit's output scaled
by the output deltas, and its count of the steps that kept it. A unit's score is
count * (value - reference value). The units with the highest scores are dropped, and their values
decay.

A peer (an implementation in another library) returns, for each trial and recorded step, the test
accuracy of each class followed by the mean test loss.
"""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from bench.network.data import CLASS_COUNT, is_mnist, load_split
from bench.timing import CORE_COUNT, Array, BenchmarkError

GATES = ("none", "bernoulli", "rs")
LEARNING_RATE = 0.1
KEEP_PROBABILITY = 0.5  # The fraction of hidden units that dropout keeps.
RS_ALPHA = 0.1  # The update rate of the moving average that is RS-Dropout's unit value.
NEW_CLASS = 4
OLD_CLASSES = [label for label in range(CLASS_COUNT) if label != NEW_CLASS]
RECORD_EVERY = 100
GPU_NETWORK_COUNT = 4096

# Mean accuracies over 64 trials on MNIST at width 100: the old classes at the phase switch, then
# the old classes and the new class 20 steps later.
MNIST_ACCURACIES = {
    "none": (0.905, 0.76, 0.98),
    "bernoulli": (0.898, 0.82, 0.73),
    "rs": (0.889, 0.89, 0.00),
}


class Segment(NamedTuple):
    """Steps within one phase, and whether a test evaluation follows them."""

    phase: int
    steps: int
    is_recorded: bool


@dataclass(frozen=True)
class NetworkJob:
    data: Path
    kind: str  # "training" or "protocol"; check() makes a third, "check".
    gate: str
    width: int
    device: str
    phase_steps: tuple[int, int] = (5000, 5000)

    @property
    def work_per_trial(self) -> int:
        return sum(self.phase_steps) if self.kind == "training" else 1

    @property
    def min_trial_count(self) -> int:
        return CORE_COUNT if self.device == "cpu" else GPU_NETWORK_COUNT

    @property
    def evaluation_scale(self) -> float:
        return 1.0 if self.gate == "none" else KEEP_PROBABILITY

    @property
    def kept_unit_count(self) -> int:
        """KEEP_PROBABILITY * width, rounded up: the rank of the RS-Dropout reference value."""
        return (self.width + 1) // 2

    def get_batch_sizes(self, *training_batch_sizes: int) -> list[int]:
        """Returns candidates for the number of networks in a batch.

        On a CPU, only jobs of kind "training" benefit from more than one.
        """
        if self.device == "cuda":
            return [GPU_NETWORK_COUNT // 4, GPU_NETWORK_COUNT // 2]
        return list(training_batch_sizes) if self.kind == "training" else [1]

    def get_segments(self) -> Iterator[Segment]:
        if self.kind == "protocol":
            yield Segment(0, 0, True)
        for phase, steps in enumerate(self.phase_steps):
            length = RECORD_EVERY if self.kind == "protocol" else steps
            for _ in range(steps // length):
                yield Segment(phase, length, self.kind != "training")

    def get_phase_examples(self) -> list[Array]:
        """The indices of the training examples that each phase draws from."""
        is_new = load_split(self.data, "train").labels == NEW_CLASS
        return [np.flatnonzero(~is_new), np.flatnonzero(is_new)]

    def get_labels(self) -> dict[str, str | int]:
        return {"data": self.data.name, "job": self.kind, "width": self.width, "gate": self.gate}

    def to_toml(self) -> str:
        records = {
            "training": (
                # The last step is always recorded, so minimize the number of evaluated images.
                f"record_steps = [{sum(self.phase_steps)}]\n"
                'evaluate_on = "validation"\nvalidation_share = 0.001'
            ),
            "protocol": f"record_every = {RECORD_EVERY}",
        }
        return f"""\
model = "network"
dataset = {json.dumps(str(self.data), ensure_ascii=False)}
dropout = "{self.gate}"
hidden = [{self.width}]
{records[self.kind]}

[[phase]]
classes = {OLD_CLASSES}
steps = {self.phase_steps[0]}

[[phase]]
classes = [{NEW_CLASS}]
steps = {self.phase_steps[1]}
"""

    def make_short_job(self) -> Self:
        return replace(self, phase_steps=(RECORD_EVERY, RECORD_EVERY))

    def check(self, run: Callable[[Self, int], Array]) -> None:
        """Checks accuracy at the switch and 20 steps after it, where the gates differ most."""
        records = run(replace(self, kind="check", phase_steps=(5000, 20)), 4)
        old = records[..., OLD_CLASSES].mean(axis=(0, 2))
        new, loss = records[..., NEW_CLASS].mean(axis=0), records[..., CLASS_COUNT].mean(axis=0)

        if self.width == 100 and is_mnist(self.data):
            # Four standard errors of the difference between the peer's mean and MNIST_ACCURACIES.
            tolerance = 4 * np.array([0.012, 0.04, 0.2]) * np.sqrt(1 / len(records) + 1 / 64)
            errors = np.subtract([old[0], old[1], new[1]], MNIST_ACCURACIES[self.gate])
            is_plausible = all(abs(errors) < tolerance)
        else:
            is_plausible = old[0] > 0.5
        # The untrained class is a tenth of the test set, and accounts for most of the loss.
        if not (is_plausible and new[0] < 0.01 and 0.5 < loss[0] < 4):
            raise BenchmarkError(
                f"implausible result: old-class accuracy {old}, new-class accuracy {new}, "
                f"loss {loss}"
            )
