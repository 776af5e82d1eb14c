"""Split MNIST (see job.py) in PyTorch on a GPU.

A step is batched matrix products over an ensemble of networks. torch.compile fuses its elementwise
work, which includes the optimizer, and a CUDA graph replays it.
"""

import itertools
import math
from dataclasses import replace
from functools import cache, lru_cache
from typing import Any

import numpy as np
import torch

from bench.continual.job import (
    BATCH_SIZE,
    GPU_NETWORK_COUNT,
    INPUT_COUNT,
    LEARNING_RATES,
    SplitJob,
    load_tasks,
)
from bench.timing import Array, Setup
from bench.torch_setup import capture_graph, compile_function

HOLDS_GIL = False
BETA1, BETA2, EPSILON = 0.9, 0.999, 1e-8


class Ensemble:
    """The tensors that a CUDA graph refers to. A parameter is indexed by network first."""

    def __init__(self, job: SplitJob, batch: int) -> None:
        def allocate(*shape: int) -> Any:
            return torch.zeros(shape, device=job.device)

        self.optimizer = job.optimizer
        self.layers = [
            (allocate(batch, i, j), allocate(batch, 1, j)) for i, j in itertools.pairwise(job.sizes)
        ]
        self.parameters = list(itertools.chain(*self.layers))
        self.moments = [
            (torch.zeros_like(parameter), torch.zeros_like(parameter))
            for parameter in self.parameters
            if job.optimizer == "adam"
        ]
        self.step_count = allocate(1)
        # The step's batch. An example's weight is 0 in the padding of an epoch's last batch, and
        # the offset of an inactive output's logit is very negative.
        self.x = allocate(batch, BATCH_SIZE, INPUT_COUNT)
        self.targets = allocate(batch, BATCH_SIZE).long()
        self.example_weights = allocate(BATCH_SIZE, 1)
        self.logit_offsets = allocate(job.sizes[-1])
        self.step = capture_graph(compile_function(self.run_step, job.device, False), job.device)

    def initialize(self) -> None:
        for weights, biases in self.layers:
            bound = 1 / math.sqrt(weights.shape[1])
            weights.uniform_(-bound, bound)
            biases.uniform_(-bound, bound)
        for tensor in (self.step_count, *itertools.chain(*self.moments)):
            tensor.zero_()

    def forward(self, x: Any) -> list[Any]:
        """Returns each layer's input, followed by the logits."""
        activations = [x]
        for weights, biases in self.layers[:-1]:
            activations.append((activations[-1] @ weights + biases).relu())
        weights, biases = self.layers[-1]
        return [*activations, activations[-1] @ weights + biases]

    def run_step(self) -> None:
        *inputs, logits = self.forward(self.x)
        one_hot = self.targets[..., None] == torch.arange(logits.shape[2], device=logits.device)
        deltas = ((logits + self.logit_offsets).softmax(2) - one_hot.float()) * self.example_weights
        gradients: list[Any] = []
        for index in reversed(range(len(self.layers))):
            gradients = [inputs[index].mT @ deltas, deltas.sum(1, keepdim=True), *gradients]
            if index > 0:
                deltas = (deltas @ self.layers[index][0].mT) * (inputs[index] > 0)

        rate = LEARNING_RATES[self.optimizer]
        t = self.step_count.add_(1)
        for index, gradient in enumerate(gradients):
            direction = gradient
            if self.optimizer == "adam":
                m, v = self.moments[index]
                m.lerp_(gradient, 1 - BETA1)
                v.lerp_(gradient * gradient, 1 - BETA2)
                direction = m / (1 - BETA1**t) / ((v / (1 - BETA2**t)).sqrt() + EPSILON)
            self.parameters[index].sub_(rate * direction)

    def train_epoch(self, images: Any, targets: Any, active_outputs: slice) -> None:
        self.logit_offsets.fill_(-1e30)[active_outputs] = 0
        count, batch = len(targets), len(self.x)
        order = torch.rand(batch, count, device=images.device).argsort()
        order = torch.nn.functional.pad(order, (0, -count % BATCH_SIZE))
        for first in range(0, count, BATCH_SIZE):
            indices = order[:, first : first + BATCH_SIZE].flatten()
            torch.index_select(images, 0, indices, out=self.x.view(-1, INPUT_COUNT))
            torch.index_select(targets, 0, indices, out=self.targets.view(-1))
            size = min(BATCH_SIZE, count - first)
            self.example_weights.fill_(1 / size)[size:] = 0
            self.step()

    def compute_accuracies(self, images: Any, targets: Any, active_outputs: slice) -> Any:
        logits = self.forward(images.expand(len(self.x), -1, -1))[-1]
        predictions = logits[..., active_outputs].argmax(2) + active_outputs.start
        return (predictions == targets).float().mean(1)


make_ensemble = lru_cache(maxsize=1)(Ensemble)


@cache
def copy_tasks_to_device(job: SplitJob, split: str) -> list[tuple[Any, Any]]:
    return [
        (torch.from_numpy(images).to(job.device), torch.from_numpy(targets).to(job.device))
        for images, targets in load_tasks(job, split)
    ]


def get_tuning_choices(job: SplitJob) -> dict[str, list[Any]]:
    batches = [GPU_NETWORK_COUNT, GPU_NETWORK_COUNT // 4] if job.device == "cuda" else [2]
    return {"workers": [1], "batch": batches}


@torch.no_grad()
def simulate(job: SplitJob, setup: Setup, seed: int) -> Array:
    train, test = copy_tasks_to_device(job, "train"), copy_tasks_to_device(job, "t10k")
    # The short job differs only in its data, so it shares a graph with the timed job.
    ensemble = make_ensemble(replace(job, max_example_count=None), setup["batch"])
    torch.manual_seed(seed)
    ensemble.initialize()
    rows = []
    for phase, task in enumerate(train):
        for _ in range(job.epochs):
            ensemble.train_epoch(*task, job.get_active_outputs(phase, phase))
        rows.append(
            [
                ensemble.compute_accuracies(*test[k], job.get_active_outputs(k, phase))
                for k in range(phase + 1)
            ]
        )
    curves = [torch.stack(row, 1) for row in ([row[-1] for row in rows], rows[-1])]
    return np.asarray(torch.stack(curves, 1).cpu())
