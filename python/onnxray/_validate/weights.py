"""Random weights under which a mistake anywhere in the model shows in its outputs.

The libraries' own are made for training. They leave attention nearly uniform, so a wrong mask or
position hardly matters, and they start biases and whole branches at zero.
"""

from collections.abc import Callable
from typing import Any

import torch

# Added to the usual value of a bias, a norm's scale or a gate.
_JITTER = 0.1


def randomize(model: Any, generator: Any) -> None:
    """Scales each matrix so that its output has the variance of its input."""
    seen = set()
    for module in model.modules():
        for weight in module.parameters(recurse=False):
            if id(weight) in seen or not weight.is_floating_point() or not weight.numel():
                continue
            seen.add(id(weight))
            noise = torch.randn(weight.shape, generator=generator)
            if isinstance(module, torch.nn.modules.conv._ConvNd) and weight.ndim > 1:
                weight.data.copy_(noise / weight[0].numel() ** 0.5)
            elif weight.squeeze().ndim > 1 or (
                isinstance(module, torch.nn.Linear) and weight.ndim > 1
            ):
                weight.data.copy_(noise / weight.shape[-1] ** 0.5)
            else:
                weight.data.add_(noise, alpha=_JITTER)


def calibrate(model: Any, call: Callable[[], Any]) -> None:
    """Gives batch norms the statistics of one call, so that a deep network keeps its signal."""

    measured = {}

    def measure(norm: Any, inputs: tuple[Any, ...]) -> None:
        channels = inputs[0].transpose(0, 1).flatten(1).float()
        norm.running_mean.copy_(channels.mean(1))
        # One spread for all, since a channel that is nearly constant here may not always be.
        norm.running_var.fill_(channels.var(1, correction=0).mean() + channels.square().mean() / 8)
        measured[norm] = norm.running_mean, norm.running_var

    norms = [each for each in model.modules() if getattr(each, "running_var", None) is not None]
    hooks = [norm.register_forward_pre_hook(measure) for norm in norms]
    try:
        if hooks:
            call()
    finally:
        for hook in hooks:
            hook.remove()
    # A call leaves the model's buffers as they were.
    for norm, statistics in measured.items():
        norm.running_mean, norm.running_var = statistics
