"""What all backbones share."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn
from torch.nn import functional

Triple = tuple[int, int, int]


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Networks built in this block get the same weights each time, and the caller's random numbers go on as before."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        yield


class Conv(nn.Conv3d):
    """A 3D convolution padded by half its kernel."""

    def __init__(self, width_in: int, width_out: int, kernel: Triple, stride: Triple = (1, 1, 1), bias: bool = False):
        self.margins = (kernel[0] // 2, kernel[1] // 2, kernel[2] // 2)
        super().__init__(width_in, width_out, kernel, stride, self.margins, bias=bias)

    def forward(self, input: Tensor) -> Tensor:
        time, height, width = self.margins
        steps, stride = input.shape[2], self.stride[0]
        if not (steps < 3 * time and input.is_cpu and _wants_gradient(self.weight)):
            return super().forward(input)
        # When torch pads so few time steps itself on a CPU, its weight gradients are garbage or it crashes: with
        # 3 taps in bf16, and with 7 taps in fp32 too.
        if steps <= stride:  # There is one output, so the taps that meet only padding can go.
            input, weight = input[:, :, : time + 1], self.weight[:, :, time : time + steps]
        else:
            padded = functional.pad(input.movedim(1, -1), (0, 0, 0, 0, 0, 0, time, time))
            input, weight = padded.movedim(-1, 1), self.weight
        return functional.conv3d(input, weight, self.bias, self.stride, (0, height, width))


class FramePool(nn.MaxPool3d):
    """A 3 x 3 max pool that halves each frame. Its gradient in 3D would leave the channels-last layout."""

    def __init__(self) -> None:
        super().__init__((1, 3, 3), (1, 2, 2), (0, 1, 1))

    def forward(self, input: Tensor) -> Tensor:
        if not self.training:
            return super().forward(input)
        frames = functional.max_pool2d(input.movedim(1, -1).flatten(0, 1).movedim(-1, 1), 3, 2, 1)
        return frames.movedim(1, -1).unflatten(0, (len(input), -1)).movedim(-1, 1)


def mean_over_places(maps: Tensor) -> Tensor:
    """`[N, C, T, H, W]` to `[N, C]`. Written this way round, its gradient is channels-last too."""
    return maps.movedim(1, -1).mean((1, 2, 3)) if _wants_gradient(maps) else maps.mean((2, 3, 4))


def _wants_gradient(tensor: Tensor) -> bool:
    return tensor.requires_grad and torch.is_grad_enabled() and not torch.compiler.is_exporting()


class Backbone(nn.Module):
    """Normalised clips `[N, 3, T, H, W]` to features `[N, width]`: the mean of the last map."""

    width: int

    def last_map(self, clips: Tensor) -> Tensor:
        raise NotImplementedError

    def forward(self, clips: Tensor) -> Tensor:
        return mean_over_places(self.last_map(clips))
