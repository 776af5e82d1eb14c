"""The network simulation in PyTorch on a GPU.

torch.compile fuses the step of torch_peer.py over a batch of networks, and a CUDA graph replays a
block of steps.
"""

from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np
import torch

from bench.network.data import CLASS_COUNT, load_split
from bench.network.job import NetworkJob
from bench.network.torch_peer import Networks
from bench.timing import Array, Setup
from bench.torch_setup import capture_graph, compile_function

HOLDS_GIL = False
BLOCK_STEP_COUNT = 20  # It divides every segment's length.
MAX_HIDDEN_OUTPUT_COUNT = 1 << 28


def score_networks(
    w1: Any, b1: Any, w2: Any, b2: Any, scale: float, images: Any, labels: Any, targets: Any
) -> Any:
    """The first layers of all the networks are one matrix product."""
    products = images @ w1.transpose(0, 1).flatten(1)
    hidden = (products.unflatten(1, (len(w1), -1)).transpose(0, 1) + b1).sigmoid()
    logits = hidden @ (scale * w2) + b2
    accuracies = (logits.argmax(2) == labels).float() @ targets / targets.sum(0)
    loss = -(logits.log_softmax(2) * targets).sum(2).mean(1, keepdim=True)
    return torch.cat([accuracies, loss], 1)


class Ensemble:
    """The tensors that a CUDA graph refers to, which therefore last from one batch to the next."""

    def __init__(self, job: NetworkJob, batch: int, tunes_kernels: bool) -> None:
        def copy_split(split: str) -> list[Any]:
            examples = load_split(job.data, split)
            one_hot = np.eye(CLASS_COUNT, dtype=np.float32)[examples.labels]
            arrays = (examples.images, examples.labels, one_hot)
            return [torch.from_numpy(array).to(job.device) for array in arrays]

        self.job = job
        (self.images, _, self.targets), self.test_data = copy_split("train"), copy_split("t10k")
        self.pools = [torch.from_numpy(pool).to(job.device) for pool in job.get_phase_examples()]
        self.networks = Networks(job, batch)
        self.examples = torch.zeros(BLOCK_STEP_COUNT, batch, 1, dtype=torch.long, device=job.device)
        self.score = compile_function(score_networks, job.device, False)
        step = compile_function(self.run_step, job.device, tunes_kernels)

        def run_block() -> None:
            for examples in self.examples:
                step(examples)

        self.run_block = capture_graph(run_block, job.device)

    def run_step(self, examples: Any) -> None:
        self.networks.step(self.images[examples], self.targets[examples])

    def train(self, phase: int, step_count: int) -> None:
        pool = self.pools[phase]
        for _ in range(step_count // BLOCK_STEP_COUNT):
            self.examples.copy_(pool[torch.randint_like(self.examples, len(pool))])
            self.run_block()

    def evaluate(self) -> Any:
        networks = self.networks
        max_size = MAX_HIDDEN_OUTPUT_COUNT // (len(self.test_data[0]) * self.job.width)
        chunk_size = 1 << (max(max_size, 1).bit_length() - 1)
        parameters = (networks.w1, networks.b1, networks.w2, networks.b2)
        chunks = zip(*(tensor.split(chunk_size) for tensor in parameters), strict=True)
        scale = self.job.evaluation_scale
        return torch.cat([self.score(*chunk, scale, *self.test_data) for chunk in chunks])


make_ensemble = lru_cache(maxsize=1)(Ensemble)


def get_tuning_choices(job: NetworkJob) -> dict[str, list[Any]]:
    return {"workers": [1], "tunes_kernels": [True, False], "batch": job.get_batch_sizes(2)}


@torch.no_grad()
def simulate(job: NetworkJob, setup: Setup, seed: int) -> Array:
    # The check and the timed job differ only in their segments, so they share a graph.
    shared_job = replace(job, kind="training", phase_steps=(0, 0))
    ensemble = make_ensemble(shared_job, setup["batch"], setup["tunes_kernels"])
    torch.manual_seed(seed)
    ensemble.networks.initialize()
    records = []
    for phase, steps, is_recorded in job.get_segments():
        ensemble.train(phase, steps)
        if is_recorded:
            records.append(ensemble.evaluate())
    ensemble.networks.b2.cpu()  # Waits for the GPU.
    arrays = [record.cpu().numpy() for record in records]
    return np.reshape(arrays, (-1, setup["batch"], CLASS_COUNT + 1)).swapaxes(0, 1)
