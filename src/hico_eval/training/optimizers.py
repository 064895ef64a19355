"""The optimisers and their schedules."""

import math
from collections.abc import Iterable
from typing import Any

import torch
from torch import nn
from torch.nn.modules.batchnorm import _BatchNorm

from hico_eval.training.settings import OptimizerSettings

_TRUST = 0.001


class Lars(torch.optim.Optimizer):
    """LARS (You et al., 2017) as HiCo uses it: with Nesterov momentum, and the rate inside the buffer."""

    def __init__(self, groups: Iterable[dict[str, Any]], lr: float, momentum: float):
        super().__init__(groups, {"lr": lr, "momentum": momentum, "weight_decay": 0.0, "adapts": True})

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            if not (weights := [weight for weight in group["params"] if weight.grad is not None]):
                continue
            gradients, decay = [weight.grad for weight in weights], group["weight_decay"]
            steps = torch._foreach_add(gradients, weights, alpha=decay)
            torch._foreach_mul_(steps, group["lr"])
            if group["adapts"]:
                sizes = torch.stack(torch._foreach_norm(weights))
                pulls = torch.stack(torch._foreach_norm(gradients)) + decay * sizes
                torch._foreach_mul_(steps, torch.where(pulls > 0, _TRUST * sizes / pulls, 1).unbind())
            for weight in weights:
                if not self.state[weight]:
                    self.state[weight]["buffer"] = torch.zeros_like(weight)
            buffers = [self.state[weight]["buffer"] for weight in weights]
            torch._foreach_mul_(buffers, group["momentum"])
            torch._foreach_add_(buffers, steps)
            torch._foreach_add_(steps, buffers, alpha=group["momentum"])
            torch._foreach_sub_(weights, steps)


def build_optimizer(model: nn.Module, settings: OptimizerSettings) -> torch.optim.Optimizer:
    norms = {weight for layer in model.modules() if isinstance(layer, _BatchNorm) for weight in layer.parameters()}
    weights = [weight for weight in model.parameters() if weight.requires_grad]
    groups: list[dict[str, Any]] = [
        {"params": [weight for weight in weights if weight not in norms], "weight_decay": settings.weight_decay},
        {
            "params": [weight for weight in weights if weight in norms],
            "weight_decay": settings.weight_decay * settings.decay_norms,
            "adapts": False,
        },
    ]
    match settings.name:
        case "lars":
            return Lars(groups, settings.lr, settings.momentum)
        case "sgd":
            return torch.optim.SGD(groups, settings.lr, settings.momentum, fused=True)
        case "adam" | "adamw":
            decoupled, betas = settings.name == "adamw", (settings.momentum, 0.999)
            return torch.optim.Adam(groups, settings.lr, betas, decoupled_weight_decay=decoupled, fused=True)


def peak_rate(settings: OptimizerSettings, clips_a_step: int) -> float:
    return settings.lr * clips_a_step / settings.lr_per_clips if settings.lr_per_clips else settings.lr


def rate_at(settings: OptimizerSettings, peak: float, epoch: float, epochs: int) -> float:
    """Warming up ends on the falling curve, not at the peak."""
    at = max(epoch, min(settings.warmup_epochs, epochs / 2))
    if settings.schedule == "cosine":
        rate = peak * (1 + math.cos(math.pi * at / epochs)) / 2
    else:
        rate = peak * 0.1 ** (at // settings.step_epochs)
    return rate if epoch >= at else settings.start_lr + (rate - settings.start_lr) * epoch / at
