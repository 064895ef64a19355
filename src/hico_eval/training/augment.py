"""Resize, flip and colour a batch of clips, on the training device."""

from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import interpolate

from hico_eval.training.chances import BRIGHTNESS, CONTRAST, HUE, NOTHING, Colours

_CPU_VALUES = 2**19  # This many at a time stay in its cache.


class Crops(NamedTuple):
    """A batch as the loader leaves it."""

    clips: list[Tensor]
    """uint8 `[frames, height, width, 3]`, each of its own size."""
    flips: NDArray[np.bool_]
    colours: Colours
    size: int
    gray_first: bool


@torch.no_grad()
def augment(crops: Crops, device: torch.device) -> Tensor:
    """float `[clips, frames, size, size, 3]` from 0 to 255."""
    batch = torch.empty(len(crops.clips), len(crops.clips[0]), crops.size, crops.size, 3, device=device)
    each = len(crops.colours.gray) // len(batch)
    together = max(1, _CPU_VALUES // batch[0].numel()) if device.type == "cpu" else len(batch)
    with torch.autocast(device.type, enabled=False):
        for first in range(0, len(batch), together):
            part = slice(first, first + together)
            resized = [_resized(clip.to(device, non_blocking=True), crops.size) for clip in crops.clips[part]]
            pictures = torch.stack(
                [clip.flip(-1) if flip else clip for clip, flip in zip(resized, crops.flips[part], strict=True)]
            )
            colours = Colours._make(column[first * each : (first + together) * each] for column in crops.colours)
            pictures = pictures.to(torch.float32, memory_format=torch.contiguous_format).div_(255)
            _colour(pictures.view(len(colours.gray), -1, *pictures.shape[2:]), colours, crops.gray_first)
            torch.mul(pictures, 255, out=batch[part].movedim(-1, 2))
    return batch


def _resized(clip: Tensor, size: int) -> Tensor:
    """`[frames, 3, size, size]`. A CPU scales bytes much faster than floats, and a GPU only floats."""
    planes = clip.movedim(-1, 1)
    return interpolate(planes if clip.is_cpu else planes.float(), (size, size), mode="bilinear").contiguous()


def _colour(rows: Tensor, colours: Colours, gray_first: bool) -> None:
    amounts = torch.from_numpy(colours.amounts).to(rows.device, non_blocking=True)
    steps = [(turn == operation, operation) for turn in colours.operations.T for operation in range(NOTHING)]
    steps.insert(0 if gray_first else len(steps), (colours.gray, NOTHING))
    for chosen, operation in steps:
        if not chosen.any():
            continue
        which = (
            slice(None) if chosen.all() else torch.from_numpy(np.flatnonzero(chosen)).to(rows.device, non_blocking=True)
        )
        if operation == NOTHING:
            rows[which] = grayscale(rows[which]).expand(-1, -1, 3, -1, -1)
        else:
            rows[which] = recolour(rows[which], operation, amounts[which, operation])


def recolour(rows: Tensor, operation: int, amounts: Tensor) -> Tensor:
    """Change `[rows, frames, 3, height, width]`, from 0 to 1, in place by one amount a row."""
    amounts = amounts.view(-1, 1, 1, 1, 1)
    if operation == HUE:
        return _turn_hue(rows, amounts)
    if operation == BRIGHTNESS:
        return rows.mul_(amounts).clamp_(0, 1)
    other = grayscale(rows.mean((3, 4), keepdim=True) if operation == CONTRAST else rows).mul_(1 - amounts)
    return torch.addcmul(other, rows, amounts, out=rows).clamp_(0, 1)


def grayscale(rows: Tensor) -> Tensor:
    red, green, blue = rows.split(1, dim=2)
    return (0.299 * red).add_(green, alpha=0.587).add_(blue, alpha=0.114)


def _turn_hue(rows: Tensor, turns: Tensor) -> Tensor:
    red, green, blue = rows.split(1, dim=2)
    value = rows.amax(2, keepdim=True)
    chroma = value - rows.amin(2, keepdim=True)
    # The hue in sixths of a turn from red, one way or the other. Arithmetic is much faster than choosing.
    inverse = chroma.clamp_min(1e-12).reciprocal_()
    away = (green - blue).abs_().add_(value - red).add_((torch.minimum(green, blue) - red).relu_(), alpha=2)
    hue = away.mul_(inverse).copysign_(green - blue).add_(6 * turns)
    sixths = hue - rows.new_tensor([0, 2, 4]).view(3, 1, 1)
    distance = sixths.sub_((sixths / 6).round_(), alpha=6).abs_()
    return torch.addcmul(value, distance.sub_(1).clamp_(0, 1), chroma, value=-1, out=rows)
