"""The simulation that every implementation runs, and the check of a peer's result.

D is the student's weight matrix minus the teacher's, x is the input, and e = Dx is the output
error. z is the perturbation of the outputs and Z that of the weights. x, z and Z are standard
normal, and sigma(t) is the perturbation amplitude at step t. With a.b for a dot product and x' for
the transpose of x, one step of each learning rule is

    node        D <- D - rate * (z.e + sigma(t) |z|^2 / 2) z x'
    weight      D <- D - rate * (Zx.e + sigma(t) |Zx|^2 / 2) Z
    gradient    D <- D - rate * e x'

A peer (an implementation in another library) returns the error |D|^2 / 2, indexed by trial and
record. A record is taken every RECORD_EVERY steps, starting at step 0.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from bench.timing import CORE_COUNT, Array, BenchmarkError, compute_batch_size

RULES = ("node", "weight", "gradient")
RECORD_EVERY = 50
DECAY_TIME = 1000.0


@dataclass(frozen=True)
class LinearJob:
    rule: str
    outputs: int
    inputs: int
    precision: str
    device: str
    steps: int = 1000
    sigma: float = 0.01
    rate_limit: float = math.inf

    @property
    def size(self) -> int:
        return self.outputs * self.inputs

    @property
    def dtype(self) -> np.dtype[np.floating]:
        return np.dtype(np.float32 if self.precision == "single" else np.float64)

    @property
    def perturbation_count(self) -> int:
        """The number of normal variates that a step draws in addition to its input."""
        return {"node": self.outputs, "weight": self.size, "gradient": 0}[self.rule]

    @property
    def constants(self) -> tuple[int, int]:
        """Returns the constants K and B of the recurrence for the mean error E at learning rate g.

        E(t + 1) = (1 - 2g + K g^2) E(t) + g^2 sigma(t)^2 B / 8
        """
        m, n = self.outputs, self.inputs
        return {
            "node": ((m + 2) * (n + 2), m * n * (m + 2) * (m + 4)),
            "weight": ((m * n + 2) * (n + 2), m * n * (m + 2) * (n + 2) * (m * n + 4)),
            "gradient": (n + 2, 0),
        }[self.rule]

    @property
    def rate(self) -> float:
        return min(1 / self.constants[0], self.rate_limit)

    @property
    def initial_stddev(self) -> float:
        """The stddev of an entry of D that gives a mean initial error of 1."""
        return math.sqrt(2 / self.size)

    @property
    def work_per_trial(self) -> int:
        return self.steps

    @property
    def min_trial_count(self) -> int:
        return CORE_COUNT if self.device == "cpu" else 1024

    def get_half_sigmas(self) -> Array:
        """sigma(t) / 2, with a row for each segment between two records."""
        sigmas = self.sigma * np.exp(-np.arange(self.steps) / (2 * DECAY_TIME))
        return np.asarray(sigmas / 2, self.dtype).reshape(-1, RECORD_EVERY)

    def compute_batch_size(self, size_in_bytes: int, values_per_trial: int) -> int:
        return compute_batch_size(size_in_bytes, values_per_trial * self.dtype.itemsize)

    def get_labels(self) -> dict[str, str | int]:
        return {
            "rule": self.rule,
            "shape": f"{self.outputs}x{self.inputs}",
            "precision": self.precision,
        }

    def to_toml(self) -> str:
        schedule = (
            f"sigma = {self.sigma}\ndecay_time = {DECAY_TIME}" if self.perturbation_count else ""
        )
        return f"""\
model = "linear"
rule = "{self.rule}"
outputs = {self.outputs}
inputs = {self.inputs}
rate = "optimal"
{schedule}
precision = "{self.precision}"
steps = {self.steps}
record_every = {RECORD_EVERY}
"""

    def make_short_job(self) -> Self:
        return replace(self, steps=2 * RECORD_EVERY)

    def check(self, run: Callable[[Self, int], Array]) -> None:
        """Compares each record with the exact mean that follows from the record before it.

        The differences are uncorrelated, so the test is powerful even with a few trials of a large
        matrix. The rate is capped because, for small matrices, the error has no finite variance at
        the optimal rate. sigma is chosen so that the update's two terms have similar magnitudes.
        """
        k, b = self.constants
        steps = 400 if self.perturbation_count <= 2**14 else 2 * RECORD_EVERY
        job = replace(self, steps=steps, sigma=math.sqrt(16 * k / (b or k)), rate_limit=0.005)
        errors = run(job, max(8, 2**16 // self.size))

        g = job.rate
        contraction = 1 - 2 * g + k * g**2
        noise = g**2 * b / 2 * job.get_half_sigmas().astype(float) ** 2
        expected = errors[:, :-1]
        for step_noise in noise.T:
            expected = contraction * expected + step_noise

        for name, differences, stddev in (
            ("initial error", errors[:, 0] - 1, job.initial_stddev),
            ("change in error", errors[:, 1:] - expected, np.std(errors[:, 1:] - expected)),
        ):
            score = differences.mean() * math.sqrt(differences.size) / stddev
            if not abs(score) < 5:
                raise BenchmarkError(f"the mean {name} is {score:.1f} standard errors from theory")
