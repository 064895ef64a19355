"""Resize, flip and colour a whole batch at once, on the training device."""

from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from hico_eval.training.chances import BRIGHTNESS, CONTRAST, HUE, SATURATION, Colours


class Crops(NamedTuple):
    """A batch as the loader leaves it."""

    canvas: Tensor
    """uint8 `[clips, frames, height, width, 3]`, each clip's crop in its top left corner."""
    shapes: NDArray[np.int64]
    """`[clips, 2]`: each crop's height and width."""
    flips: NDArray[np.bool_]
    colours: Colours
    size: int
    gray_first: bool


@torch.no_grad()
def augment(crops: Crops, device: torch.device) -> Tensor:
    """float `[clips, frames, size, size, 3]` from 0 to 255."""
    with torch.autocast(device.type, enabled=False):
        pictures = _resized(crops, device)
        rows = pictures.view(len(crops.colours.gray), -1, *pictures.shape[2:])
        gray = _indices(crops.colours.gray, device)
        if crops.gray_first:
            rows[gray] = grayscale(rows[gray]).expand(-1, -1, 3, -1, -1)
        amounts = torch.from_numpy(crops.colours.amounts).to(device)
        for turn in crops.colours.operations.T:
            for operation in (BRIGHTNESS, CONTRAST, SATURATION, HUE):
                if len(chosen := _indices(turn == operation, device)):
                    changed = recolour(rows.index_select(0, chosen), operation, amounts[chosen, operation])
                    rows.index_copy_(0, chosen, changed)
        if not crops.gray_first:
            rows[gray] = grayscale(rows[gray]).expand(-1, -1, 3, -1, -1)
        return pictures.mul_(255).movedim(2, -1).contiguous()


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


def _resized(crops: Crops, device: torch.device) -> Tensor:
    """`[clips, frames, 3, size, size]` from 0 to 1. Bilinear scaling is a matrix product along each axis."""
    canvas = crops.canvas.to(device, non_blocking=True)
    clips, frames, height, width, _ = canvas.shape
    planes = canvas.movedim(-1, 2).to(torch.float32, memory_format=torch.contiguous_format)
    down = _blend_weights(crops.shapes[:, 0], np.zeros_like(crops.flips), height, crops.size, device)
    across = _blend_weights(crops.shapes[:, 1], crops.flips, width, crops.size, device) / 255
    narrowed = torch.bmm(planes.view(clips, -1, width), across.mT).view(clips, -1, height, crops.size)
    return (down[:, None] @ narrowed).view(clips, frames, 3, crops.size, crops.size).clamp_(0, 1)


def _blend_weights(
    lengths: NDArray[np.int64], flips: NDArray[np.bool_], room: int, size: int, device: torch.device
) -> Tensor:
    """`[clips, size, room]`: how much each new pixel takes of each old one."""
    centres = np.where(flips[:, None], np.arange(size)[::-1], np.arange(size)) + 0.5
    places = np.clip(centres * lengths[:, None] / size - 0.5, 0, lengths[:, None] - 1).astype(np.float32)
    return (1 - (torch.from_numpy(places).to(device)[..., None] - torch.arange(room, device=device)).abs()).relu_()


def _indices(chosen: NDArray[np.bool_], device: torch.device) -> Tensor:
    return torch.from_numpy(np.flatnonzero(chosen)).to(device, non_blocking=True)
