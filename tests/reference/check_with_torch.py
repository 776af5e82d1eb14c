"""Checks the C++ reference against PyTorch. Usage: reference_trace | python check_with_torch.py

PyTorch starts from the reference's initial weights and trains on the same batches, with its own
layers, losses, gradients and optimizers. Every loss and every weight must agree at every step.
"""

import itertools
import json
import sys

import torch
from torch.nn import functional

TOLERANCE = 1e-9
OPTIMIZERS = {
    "sgd": (torch.optim.SGD, ["momentum", "weight_decay"]),
    "adam": (torch.optim.Adam, ["betas", "eps", "weight_decay"]),
    "adagrad": (torch.optim.Adagrad, ["eps", "weight_decay"]),
}


def iter_parameter_views(layers):
    """Yield views in the reference's order: [input][unit], but [output][unit] in the last layer."""
    for layer in layers:
        yield layer.weight.detach() if layer is layers[-1] else layer.weight.detach().T
        yield layer.bias.detach()


def compute_loss(case, layers, example):
    x = torch.tensor(example["x"], dtype=torch.float64)
    for layer, factors in zip(layers[:-1], example["factors"], strict=True):
        x = getattr(torch, case["activation"])(layer(x)) * torch.tensor(factors)
    first, end = example["active"]
    logits, target = layers[-1](x)[first:end], torch.tensor(example["target"] - first)
    if case["loss"] == "cross-entropy":
        return functional.cross_entropy(logits, target)
    one_hot = functional.one_hot(target, end - first).double()
    return functional.mse_loss(logits.sigmoid(), one_hot, reduction="sum") / 2


def compute_max_error(case):
    pairs = itertools.pairwise(case["sizes"])
    layers = torch.nn.ModuleList(torch.nn.Linear(*pair, dtype=torch.float64) for pair in pairs)
    views = list(iter_parameter_views(layers))
    parts = torch.tensor(case["theta"], dtype=torch.float64).split([v.numel() for v in views])
    for view, part in zip(views, parts, strict=True):
        view.copy_(part.reshape(view.shape))
    optimizer_class, options = OPTIMIZERS[case["optimizer"]]
    optimizer = optimizer_class(layers.parameters(), **{option: case[option] for option in options})

    errors = []
    for step in case["steps"]:
        optimizer.param_groups[0]["lr"] = step["rate"]
        optimizer.zero_grad()
        losses = torch.stack([compute_loss(case, layers, example) for example in step["examples"]])
        losses.mean().backward()
        optimizer.step()
        actual = torch.cat([losses.detach(), *(view.flatten() for view in views)])
        expected = [example["loss"] for example in step["examples"]] + step["theta"]
        errors.append(actual - torch.tensor(expected, dtype=torch.float64))
    return torch.cat(errors).abs().max().item()


def main():
    torch.set_num_threads(1)
    cases = [json.loads(line) for line in sys.stdin]
    if {case["optimizer"] for case in cases} != set(OPTIMIZERS):
        sys.exit("the trace does not cover every optimizer")
    errors = [compute_max_error(case) for case in cases]
    for case, error in zip(cases, errors, strict=True):
        if not error < TOLERANCE:
            del case["theta"], case["steps"]
            sys.exit(f"the reference differs from PyTorch by {error:.2g} on {case}")
    print(f"{len(cases)} cases match PyTorch {torch.__version__} to within {max(errors):.2g}")


if __name__ == "__main__":
    main()
