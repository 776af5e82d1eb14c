"""The network simulation in PyTorch, with one process per core, each training a batch of networks.

job.py describes the simulation and its gates (dropout rules), including "rs" (RS-Dropout).

The gradients are computed manually and applied in place, since autograd would add a
weight-sized temporary and its own overhead to every step.
"""

import math
from typing import Any

import numpy as np
import torch

from bench.network.data import CLASS_COUNT, PIXEL_COUNT, load_split
from bench.network.job import KEEP_PROBABILITY, LEARNING_RATE, RS_ALPHA, NetworkJob
from bench.timing import CORE_COUNT, Array, Setup

HOLDS_GIL = True


class Networks:
    """Every tensor is indexed by network first, and vectors are rows."""

    def __init__(self, job: NetworkJob, batch: int) -> None:
        def allocate(row_count: int, column_count: int) -> Any:
            return torch.empty(batch, row_count, column_count, device=job.device)

        self.job = job
        self.w1, self.b1 = allocate(PIXEL_COUNT, job.width), allocate(1, job.width)
        self.w2, self.b2 = allocate(job.width, CLASS_COUNT), allocate(1, CLASS_COUNT)
        # RS-Dropout's state: each hidden unit's value, and its count of the steps that kept it.
        self.values, self.counts = allocate(1, job.width), allocate(1, job.width)
        self.initialize()

    def initialize(self) -> None:
        for weights in (self.w1, self.w2):
            bound = 1 / math.sqrt(weights.shape[1])
            weights.uniform_(-bound, bound)
        self.values.uniform_()
        for tensor in (self.b1, self.b2, self.counts):
            tensor.zero_()

    def compute_rs_mask(self) -> Any:
        kept_unit_count = self.job.kept_unit_count
        reference, _ = self.values.kthvalue(self.job.width - kept_unit_count + 1, keepdim=True)
        order = (self.counts * (self.values - reference)).argsort(stable=True)
        kept = torch.zeros_like(self.b1).scatter_(-1, order[..., :kept_unit_count], 1.0)
        self.counts.add_(kept)
        return kept

    def step(self, x: Any, targets: Any) -> None:
        hidden = torch.baddbmm(self.b1, x, self.w1).sigmoid_()
        if self.job.gate == "bernoulli":
            hidden *= torch.rand_like(hidden) < KEEP_PROBABILITY
        elif self.job.gate == "rs":
            hidden *= self.compute_rs_mask()
        deltas = torch.baddbmm(self.b2, hidden, self.w2).softmax(-1).sub_(targets)
        if self.job.gate == "rs":
            distance = torch.linalg.vector_norm(deltas, dim=-1, keepdim=True)
            norm_ratio = (deltas.abs().sum(-1, keepdim=True) / distance).nan_to_num_(0, 0)
            self.values.lerp_(norm_ratio * hidden, RS_ALPHA)
        hidden_deltas = torch.bmm(deltas, self.w2.mT).mul_(hidden.addcmul(hidden, hidden, value=-1))
        self.w2.addcmul_(hidden.mT, deltas, value=-LEARNING_RATE)
        self.b2.sub_(deltas, alpha=LEARNING_RATE)
        self.w1.addcmul_(x.mT, hidden_deltas, value=-LEARNING_RATE)
        self.b1.sub_(hidden_deltas, alpha=LEARNING_RATE)

    def evaluate(self, images: Any, labels: Any) -> Array:
        records = []
        for w1, b1, w2, b2 in zip(self.w1, self.b1, self.w2, self.b2, strict=True):
            hidden = torch.addmm(b1, images, w1).sigmoid_()
            logits = torch.addmm(b2, hidden, w2, alpha=self.job.evaluation_scale)
            accuracies = labels.bincount((logits.argmax(1) == labels).float()) / labels.bincount()
            records.append(np.append(accuracies, torch.nn.functional.cross_entropy(logits, labels)))
        return np.array(records)


def get_tuning_choices(job: NetworkJob) -> dict[str, list[Any]]:
    for split in ("train", "t10k"):
        load_split(job.data, split)  # Load before forking, so that the processes share the data.
    return {"workers": [CORE_COUNT], "batch": job.get_batch_sizes(1, 4, 16)}


@torch.inference_mode()
def simulate(job: NetworkJob, setup: Setup, seed: int) -> Array:
    torch.manual_seed(seed)
    torch.set_flush_denormal(True)
    train, test = load_split(job.data, "train"), load_split(job.data, "t10k")
    images, labels = torch.from_numpy(train.images), torch.from_numpy(train.labels)
    pools = [torch.from_numpy(pool) for pool in job.get_phase_examples()]
    batch, one_hot = setup["batch"], torch.eye(CLASS_COUNT)
    networks = Networks(job, batch)
    records = []
    for phase, steps, is_recorded in job.get_segments():
        examples = pools[phase][torch.randint(len(pools[phase]), (steps, batch, 1))]
        for indices, targets in zip(examples, one_hot[labels[examples]], strict=True):
            networks.step(images[indices], targets)
        if is_recorded:
            records.append(networks.evaluate(*map(torch.from_numpy, (test.images, test.labels))))
    return np.reshape(records, (-1, batch, CLASS_COUNT + 1)).swapaxes(0, 1)
