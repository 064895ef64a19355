"""The Boundary-Matching Network (Lin et al., 2019), with the tensor names of its reference code."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import embedding_bag, linear, pad

_BINS, _POINTS = 32, 3
_GROUPS = 4


class Confidence(NamedTuple):
    """Probabilities. Cell `[s, e]` is the segment from step s to the end of step e."""

    cells: Tensor
    """`[batch, 2, steps, steps]`: by regression, and by classification."""
    starts: Tensor
    """`[batch, steps]`."""
    ends: Tensor


def sampling_weights(steps: int) -> Tensor:
    """Sparse `[cells, steps * bins]`: how much of each step goes into each bin of each cell and its surroundings."""
    start, end = np.triu_indices(steps)
    margin = (end - start + 2) / 2
    low, high = start - margin, end + 1 + margin
    places = low[:, None] + ((high - low) / (_BINS * _POINTS - 1))[:, None] * np.arange(_BINS * _POINTS)
    # Rounding toward zero gives a point between -1 and 0 wholly to step 0, as the reference does.
    fraction, below = np.modf(places)
    at, weights = np.stack([below, np.ceil(places)]).astype(np.int64), np.stack([1 - fraction, fraction]) / _POINTS
    cells = np.broadcast_to((start * steps + end)[:, None], at.shape)
    columns = at * _BINS + np.arange(_BINS * _POINTS) // _POINTS
    kept = (at >= 0) & (at < steps) & (weights != 0)
    indices, values = torch.tensor(np.stack([cells[kept], columns[kept]])), torch.tensor(weights[kept])
    return (
        torch.sparse_coo_tensor(indices, values, (steps**2, steps * _BINS), check_invariants=False).coalesce().float()
    )


class _Bags(nn.Module):
    """Multiplies a table by a fixed sparse matrix."""

    columns: Tensor
    offsets: Tensor
    weights: Tensor

    def __init__(self, matrix: Tensor):
        super().__init__()
        rows, columns = matrix.indices()
        offsets = torch.searchsorted(rows, torch.arange(len(matrix)))
        for name, values in (("columns", columns.int()), ("offsets", offsets.int()), ("weights", matrix.values())):
            self.register_buffer(name, values, persistent=False)

    def forward(self, table: Tensor) -> Tensor:
        # A band of columns at a time stays in a CPU's cache.
        bands = table.split(128 if table.is_cpu else table.shape[1], dim=1)
        weights = self.weights
        sums = [
            embedding_bag(self.columns, band.float().contiguous(), self.offsets, mode="sum", per_sample_weights=weights)
            for band in bands
        ]
        return torch.cat([band.to(table.dtype) for band in sums], dim=1)


class _Sample(torch.autograd.Function):
    """The gradient is the same gathering with the matrix transposed, where torch's own would sort and scatter."""

    @staticmethod
    def forward(ctx: Any, tables: Tensor, there: _Bags, back: _Bags) -> Tensor:
        ctx.back = back
        return torch.stack([there(table) for table in tables])

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return torch.stack([ctx.back(part) for part in gradient]), None, None


def _conv(width_in: int, groups: int = _GROUPS) -> list[nn.Module]:
    return [nn.Conv1d(width_in, 256, 3, padding=1, groups=groups), nn.ReLU(inplace=True)]


class Bmn(nn.Module):
    """Features `[batch, width, steps]` of any width to confidences.

    The paper samples each cell's features and then convolves them. Both are linear, so this convolves each step
    first and samples the result: the same numbers for a twelfth of the arithmetic.
    """

    def __init__(self, width: int, steps: int):
        super().__init__()
        self.steps, self._padding = steps, -width % _GROUPS
        self.x_1d_b = nn.Sequential(*_conv(width + self._padding), *_conv(256))
        self.x_1d_s = nn.Sequential(*_conv(256), nn.Conv1d(256, 1, 1))
        self.x_1d_e = nn.Sequential(*_conv(256), nn.Conv1d(256, 1, 1))
        self.x_1d_p = nn.Sequential(*_conv(256, groups=1))
        self.x_3d_p = nn.Sequential(nn.Conv3d(256, 512, (_BINS, 1, 1)))
        layers: list[nn.Module] = []
        for width_in, side in ((512, 1), (128, 3), (128, 3)):
            layers += [nn.Conv2d(width_in, 128, side, padding=side // 2), nn.ReLU(inplace=True)]
        self.x_2d_p = nn.Sequential(*layers, nn.Conv2d(128, 2, 1))
        weights = sampling_weights(steps)
        valid = torch.ones(steps, steps, dtype=torch.bool).triu().flatten()
        weights = weights.index_select(0, valid.nonzero()[:, 0]).coalesce()
        self._there, self._back = _Bags(weights), _Bags(weights.t().coalesce())
        # Row 0 of the sampled cells stands for all invalid ones, which the 3 x 3 convolutions still read.
        self.rows: Tensor
        self.register_buffer("rows", valid.cumsum(0) * valid, persistent=False)

    def forward(self, features: Tensor) -> Confidence:
        base = self.x_1d_b(pad(features, (0, 0, 0, self._padding)))
        across, narrow = self.x_3d_p[0], self.x_2d_p[0]
        assert isinstance(across, nn.Conv3d) and isinstance(narrow, nn.Conv2d) and across.bias is not None
        kernel = across.weight[..., 0, 0].permute(2, 0, 1).flatten(0, 1)
        tables = linear(self.x_1d_p(base).mT, kernel).view(len(base), -1, across.out_channels)
        cells = pad(_Sample.apply(tables, self._there, self._back), (0, 0, 1, 0))
        cells = linear(cells.add_(across.bias.to(cells.dtype)).relu_(), narrow.weight.flatten(1), narrow.bias)
        maps = cells.index_select(1, self.rows).unflatten(1, (self.steps, self.steps)).movedim(-1, 1)
        logits = self.x_2d_p[2:](maps.relu()), self.x_1d_s(base)[:, 0], self.x_1d_e(base)[:, 0]
        return Confidence(*(part.float().sigmoid() for part in logits))
