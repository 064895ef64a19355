"""BMN's labels and its loss."""

from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from hico_eval.metrics.segments import overlap
from hico_eval.models.bmn import Confidence

_BOUNDARY_CELLS = 3
_EPSILON = 1e-6


class Targets(NamedTuple):
    overlaps: Tensor
    """`[..., cells, cells]`: each cell's best IoU with a true segment."""
    starts: Tensor
    ends: Tensor


def targets_of(segments: NDArray[np.float64], cells: int) -> Targets:
    """`segments` is `[count, 2]`, as shares of the window."""
    start, end = np.triu_indices(cells)
    overlaps = np.zeros((cells, cells))
    overlaps[start, end] = overlap(np.stack([start, end + 1], axis=1) / cells, segments[:, None]).max(axis=0, initial=0)
    distances = np.abs(segments.T[..., None] * cells - np.arange(cells))
    boundaries = np.clip((_BOUNDARY_CELLS + 1) / 2 - distances, 0, 1).max(axis=1, initial=0)
    return Targets(*(torch.tensor(values, dtype=torch.float32) for values in (overlaps, *boundaries)))


def bmn_loss(found: Confidence, targets: Targets, chances: Tensor) -> dict[str, Tensor]:
    """`chances` is `[2, batch, cells, cells]`, uniform draws that thin out the middle and the low cells."""
    overlaps = targets.overlaps
    boundary = _balanced_log_loss(found.starts, targets.starts > 0.5, targets.starts <= 0.5)
    boundary = boundary + _balanced_log_loss(found.ends, targets.ends > 0.5, targets.ends <= 0.5)
    classification = _balanced_log_loss(found.cells[:, 1], overlaps > 0.9, (overlaps <= 0.9).triu())
    kept = high = overlaps > 0.7
    for (least, most), chance in zip(((0.3, 0.7), (0, 0.3)), chances, strict=True):
        band = (overlaps > least) & (overlaps <= most)
        kept = kept | (band & (chance > 1 - high.sum() / band.sum().clamp_min(1)))
    regression = _mean_where((found.cells[:, 0] - overlaps).square(), kept) / 2
    return {
        "loss": boundary + 10 * regression + classification,
        "boundary_loss": boundary,
        "regression_loss": regression,
        "classification_loss": classification,
    }


def _balanced_log_loss(chances: Tensor, positive: Tensor, negative: Tensor) -> Tensor:
    hits, misses = torch.log(chances + _EPSILON), torch.log(1 - chances + _EPSILON)
    return -(_mean_where(hits, positive) + _mean_where(misses, negative)) / 2


def _mean_where(values: Tensor, chosen: Tensor) -> Tensor:
    """0 where nothing is chosen."""
    return (values * chosen).sum() / chosen.sum().clamp_min(1)
