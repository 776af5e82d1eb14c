"""The simulation that every implementation runs, and the check of a peer's result.

A network of sigmoid units learns all the classes by SGD on cross-entropy, one example per step. A
peer (an implementation in another library) returns each trial's final mean test loss if the job
`evaluates`.
"""

import json
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np

from bench.network.data import CLASS_COUNT, is_mnist
from bench.timing import CORE_COUNT, Array, BenchmarkError

WIDTH = 100  # The number of units in each hidden layer.


@dataclass(frozen=True)
class Method:
    """The settings have the meanings of learnsim's keys (docs/networks.md)."""

    # The mean and standard deviation of learnsim's final test loss on MNIST, over 64 trials.
    mnist_loss: tuple[float, float]
    rate: float = 0.1
    momentum: float = 0
    weight_decay: float = 0
    pixel_mean: float = 0
    pixel_sd: float = 1
    rule: str = "gradient"
    sigma: float = 0  # Only the perturbation rules have one.
    hidden_layer_count: int = 1
    step_divisor: int = 1  # A slow method runs this many times fewer steps.


METHODS = {
    "vanilla": Method((0.262, 0.025)),
    "weight-decay": Method((0.268, 0.027), weight_decay=1e-4),
    "normalized": Method((0.252, 0.016), rate=0.03, pixel_mean=0.13, pixel_sd=0.31),
    "momentum": Method((0.265, 0.028), rate=0.01, momentum=0.9),
    "node": Method((2.070, 0.062), rate=0.001, rule="node", sigma=0.01),
    "three-layers": Method((1.683, 0.060), hidden_layer_count=3),
    "feedback": Method((0.485, 0.101), rule="feedback-alignment"),
    "feedback-three-layers": Method(
        (2.362, 0.024), rate=0.01, rule="feedback-alignment", hidden_layer_count=3
    ),
    "direct-three-layers": Method(
        (0.547, 0.114), rule="direct-feedback-alignment", hidden_layer_count=3
    ),
    "weight": Method((2.317, 0.017), rate=0.0003, rule="weight", sigma=0.01, step_divisor=10),
}


@dataclass(frozen=True)
class OnlineJob:
    data: Path
    name: str  # A key of METHODS.
    device: str
    step_count: int = 10_000
    evaluates: bool = False

    @property
    def method(self) -> Method:
        return METHODS[self.name]

    @property
    def work_per_trial(self) -> int:
        return self.step_count // self.method.step_divisor

    @property
    def min_trial_count(self) -> int:
        return CORE_COUNT

    def get_labels(self) -> dict[str, str | int]:
        return {"data": self.data.name, "method": self.name}

    def to_toml(self) -> str:
        method = self.method
        sigma = f"sigma = {method.sigma}" if method.sigma > 0 else ""
        # The last step is always recorded, so minimize the number of evaluated images.
        return f"""\
model = "network"
dataset = {json.dumps(str(self.data), ensure_ascii=False)}
hidden = {[WIDTH] * method.hidden_layer_count}
rate = {method.rate}
momentum = {method.momentum}
weight_decay = {method.weight_decay}
pixel_mean = {method.pixel_mean}
pixel_sd = {method.pixel_sd}
rule = "{method.rule}"
{sigma}
steps = {self.work_per_trial}
record_steps = [{self.work_per_trial}]
evaluate_on = "validation"
validation_share = 0.001
"""

    def make_short_job(self) -> Self:
        return replace(self, step_count=200)

    def check(self, run: Callable[[Self, int], Array]) -> None:
        losses = run(replace(self, evaluates=True), 8)
        if is_mnist(self.data):
            expected, stddev = self.method.mnist_loss
            # Four standard errors of the difference between the two means.
            tolerance = 4 * stddev * np.sqrt(1 / len(losses) + 1 / 64)
            is_plausible = abs(losses.mean() - expected) < tolerance
        else:
            is_plausible = losses.mean() < np.log(CLASS_COUNT)
        if not is_plausible:
            raise BenchmarkError(f"implausible result: mean test loss {losses.mean()}")
