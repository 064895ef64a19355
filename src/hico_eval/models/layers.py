"""What all backbones share."""

import torch
from torch import Tensor, nn
from torch.nn import functional

Triple = tuple[int, int, int]


class Conv(nn.Conv3d):
    """A 3D convolution padded by half its kernel."""

    def __init__(self, width_in: int, width_out: int, kernel: Triple, stride: Triple = (1, 1, 1), bias: bool = False):
        self.margins = (kernel[0] // 2, kernel[1] // 2, kernel[2] // 2)
        super().__init__(width_in, width_out, kernel, stride, self.margins, bias=bias)

    def forward(self, input: Tensor) -> Tensor:
        time, height, width = self.margins
        if time and input.shape[2] <= 2 * time and input.is_cpu and torch.is_autocast_enabled("cpu"):
            # On a CPU in bf16, torch's weight gradients are garbage when it pads so few time steps itself.
            padded = functional.pad(input, (0, 0, 0, 0, time, time))
            return functional.conv3d(padded, self.weight, self.bias, self.stride, (0, height, width))
        return super().forward(input)


class Backbone(nn.Module):
    """Normalised clips `[N, 3, T, H, W]` to features `[N, width]`: the mean of the last map."""

    width: int

    def last_map(self, clips: Tensor) -> Tensor:
        raise NotImplementedError

    def forward(self, clips: Tensor) -> Tensor:
        return self.last_map(clips).mean((2, 3, 4))
