"""HiCo's heads, with the tensor names of its checkpoints."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import linear, normalize, relu

EMBEDDING = 128
_CPU_BLOCK, _GPU_BLOCK = 2**18, 2**26  # Hidden values at a time; on a CPU they stay in its cache.


class Projection(nn.Module):
    """Features to unit vectors of width 128, in float32."""

    def __init__(self, width_in: int, hidden: int = 1024):
        super().__init__()
        self.linear_a = nn.Linear(width_in, hidden)
        self.linear_a_bn = nn.BatchNorm1d(hidden, eps=1e-3)
        self.linear_b = nn.Linear(hidden, hidden)
        self.linear_b_bn = nn.BatchNorm1d(hidden, eps=1e-3)
        self.logits_out_b2 = nn.Linear(hidden, EMBEDDING)

    def forward(self, features: Tensor) -> Tensor:
        x = relu(self.linear_a_bn(self.linear_a(features)))
        x = relu(self.linear_b_bn(self.linear_b(x)))
        return normalize(self.logits_out_b2(x).to(self.linear_a.weight.dtype), dim=1)


class TopicHead(nn.Module):
    def __init__(self, width_in: int, hidden: int = 1024):
        super().__init__()
        self.mlp = Projection(width_in, hidden)
        self.topical_predictor = nn.Sequential(nn.Linear(2 * EMBEDDING, 256), nn.ReLU(), nn.Linear(256, 1))

    def pair_logits(self, topics: Tensor) -> Tensor:
        """`[N, N]`: the predictor on each concatenation (a, b), none of which is ever built."""
        first, last = self.topical_predictor[0], self.topical_predictor[2]
        assert isinstance(first, nn.Linear) and isinstance(last, nn.Linear)
        with torch.autocast(topics.device.type, enabled=False):
            for_a, for_b = first.weight.split(EMBEDDING, dim=1)
            logits: Tensor = _PairSum.apply(linear(topics, for_a, first.bias), linear(topics, for_b), last.weight[0])
            return logits + last.bias


class _PairSum(torch.autograd.Function):
    """`relu(a[i] + b[j]) @ weight` for all i and j, some rows at a time, keeping nothing of size N x N x width."""

    @staticmethod
    def forward(ctx: Any, a: Tensor, b: Tensor, weight: Tensor) -> Tensor:
        ctx.save_for_backward(a, b, weight)
        ctx.rows = max(1, (_CPU_BLOCK if a.is_cpu else _GPU_BLOCK) // b.numel())
        return torch.cat([(part[:, None] + b).relu_() @ weight for part in a.split(ctx.rows)])

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        a, b, weight = ctx.saved_tensors
        for_a, for_b = [], torch.zeros_like(b)
        for part, pull in zip(a.split(ctx.rows), gradient.split(ctx.rows), strict=True):
            passed = (part[:, None] + b).gt_(0).mul_(pull[..., None])
            for_a.append(passed.sum(1))
            for_b += passed.sum(0)
        through_a = torch.cat(for_a)
        return through_a * weight, for_b * weight, (through_a * a).sum(0) + (for_b * b).sum(0)
