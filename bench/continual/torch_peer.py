"""Split MNIST (see job.py) in PyTorch, with one process per core and the data preloaded as tensors.

The gradients are computed manually, so that SGD's update is part of a matrix product, and Adam's
gradients are written to the same preallocated buffers at every step.
"""

import itertools
import math
from typing import Any

import numpy as np
import torch

from bench.continual.job import BATCH_SIZE, LEARNING_RATES, SplitJob, load_tasks
from bench.timing import CORE_COUNT, Array, Setup

HOLDS_GIL = True


class Network:
    def __init__(self, job: SplitJob, setup: Setup) -> None:
        def draw_uniform(fan_in: int, *shape: int) -> Any:
            return torch.empty(shape).uniform_(-1 / math.sqrt(fan_in), 1 / math.sqrt(fan_in))

        def make_weights(fan_in: int, units: int) -> Any:
            if setup["rows"] == "inputs":
                return draw_uniform(fan_in, fan_in, units)
            return draw_uniform(fan_in, units, fan_in).T

        self.layers = [
            (make_weights(i, j), draw_uniform(i, j)) for i, j in itertools.pairwise(job.sizes)
        ]
        self.rate = LEARNING_RATES[job.optimizer]
        self.adam = None
        if job.optimizer == "adam":
            parameters = list(itertools.chain(*self.layers))
            for parameter in parameters:
                parameter.grad = torch.empty_like(parameter)
            self.adam = torch.optim.Adam(parameters, self.rate, **{setup["adam"]: True})

    def forward(self, x: Any) -> list[Any]:
        """Returns each layer's input, followed by the logits."""
        activations = [x]
        for weights, biases in self.layers[:-1]:
            activations.append(torch.addmm(biases, activations[-1], weights).relu_())
        weights, biases = self.layers[-1]
        return [*activations, torch.addmm(biases, activations[-1], weights)]

    def step(self, x: Any, one_hot: Any, active_outputs: slice) -> None:
        *inputs, logits = self.forward(x)
        deltas = one_hot.neg()
        deltas[:, active_outputs] += logits[:, active_outputs].softmax(1)
        deltas /= len(x)
        for (weights, biases), layer_input in zip(self.layers[::-1], inputs[::-1], strict=True):
            layer_deltas = deltas
            if layer_input is not x:
                deltas = torch.ops.aten.threshold_backward(layer_deltas @ weights.T, layer_input, 0)
            if self.adam:
                torch.mm(layer_input.T, layer_deltas, out=weights.grad)
                torch.sum(layer_deltas, 0, out=biases.grad)
            else:
                weights.addmm_(layer_input.T, layer_deltas, alpha=-self.rate)
                biases.sub_(layer_deltas.sum(0), alpha=self.rate)
        if self.adam:
            self.adam.step()

    def compute_accuracy(self, task: tuple[Any, ...], active_outputs: slice) -> float:
        images, targets = task
        predictions = self.forward(images)[-1][:, active_outputs].argmax(1) + active_outputs.start
        return float((predictions == targets).float().mean())


def get_tuning_choices(job: SplitJob) -> dict[str, list[Any]]:
    for job_variant, split in itertools.product([job, job.make_short_job()], ["train", "t10k"]):
        load_tasks(job_variant, split)  # Load before forking, so that the processes share the data.
    adam = {"adam": ["fused", "foreach"]} if job.optimizer == "adam" else {}
    return {"workers": [CORE_COUNT], "batch": [1], "rows": ["inputs", "units"], **adam}


@torch.inference_mode()
def simulate(job: SplitJob, setup: Setup, seed: int) -> Array:
    torch.manual_seed(seed)
    torch.set_flush_denormal(True)
    train, test = (
        [tuple(map(torch.from_numpy, task)) for task in load_tasks(job, split)]
        for split in ("train", "t10k")
    )
    network = Network(job, setup)
    rows = []
    for phase, (images, targets) in enumerate(train):
        one_hot, active_outputs = (
            torch.eye(job.sizes[-1])[targets],
            job.get_active_outputs(phase, phase),
        )
        for _ in range(job.epochs):
            for indices in torch.randperm(len(images)).split(BATCH_SIZE):
                network.step(
                    images.index_select(0, indices),
                    one_hot.index_select(0, indices),
                    active_outputs,
                )
        rows.append(
            [
                network.compute_accuracy(test[k], job.get_active_outputs(k, phase))
                for k in range(phase + 1)
            ]
        )
    return np.array([[[row[-1] for row in rows], rows[-1]]])
