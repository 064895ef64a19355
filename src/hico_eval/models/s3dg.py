"""S3D-G (Xie et al., 2018), with the tensor names of HiCo's checkpoints."""

import torch
from torch import Tensor, nn
from torch.nn.functional import max_pool3d, relu

from hico_eval.models.layers import Backbone, Conv, FramePool, mean_over_places

INITIAL_DEVIATION = 0.01


def _initialise(conv: Conv, norm: nn.BatchNorm3d) -> None:
    nn.init.normal_(conv.weight, std=INITIAL_DEVIATION)
    # Weights this small would shrink an untrained network's features to nothing, so the running variance
    # starts at what the convolution gives. Training uses batch statistics and is unaffected.
    assert norm.running_var is not None
    norm.running_var.fill_(conv.weight[0].numel() * INITIAL_DEVIATION**2 / 2)


class Point(nn.Module):
    def __init__(self, width_in: int, width_out: int):
        super().__init__()
        self.conv = Conv(width_in, width_out, (1, 1, 1))
        self.bn = nn.BatchNorm3d(width_out, eps=1e-5)  # HiCo's setting for eps never reaches these units.
        _initialise(self.conv, self.bn)

    def forward(self, x: Tensor) -> Tensor:
        return relu(self.bn(self.conv(x)), inplace=True)


class Separable(nn.Module):
    def __init__(self, width_in: int, width_out: int, eps: float, kernel: int = 3, stride: int = 1):
        super().__init__()
        self.conv1 = Conv(width_in, width_out, (1, kernel, kernel), (1, stride, stride))
        self.conv2 = Conv(width_out, width_out, (kernel, 1, 1), (stride, 1, 1))
        self.bn1 = nn.BatchNorm3d(width_out, eps=eps)
        self.bn2 = nn.BatchNorm3d(width_out, eps=eps)
        _initialise(self.conv1, self.bn1)
        _initialise(self.conv2, self.bn2)

    def forward(self, x: Tensor) -> Tensor:
        x = relu(self.bn1(self.conv1(x)), inplace=True)
        return relu(self.bn2(self.conv2(x)), inplace=True)


class Gate(nn.Module):
    def __init__(self, width: int):
        super().__init__()
        self.fc = nn.Linear(width, width)

    def forward(self, x: Tensor) -> Tensor:
        return x * torch.sigmoid(self.fc(mean_over_places(x)))[:, :, None, None, None]


class Mixed(nn.Module):
    def __init__(self, width_in: int, widths: tuple[int, int, int, int, int, int], eps: float):
        super().__init__()
        point, wide_in, wide, narrow_in, narrow, pooled = widths
        self.branch0 = nn.Sequential(Point(width_in, point))
        self.branch1 = nn.Sequential(Point(width_in, wide_in), Separable(wide_in, wide, eps))
        self.branch2 = nn.Sequential(Point(width_in, narrow_in), Separable(narrow_in, narrow, eps))
        self.branch3 = nn.Sequential(nn.MaxPool3d(3, 1, 1), Point(width_in, pooled))
        self.gating_b0 = Gate(point)
        self.gating_b1 = Gate(wide)
        self.gating_b2 = Gate(narrow)
        self.gating_b3 = Gate(pooled)

    def forward(self, x: Tensor) -> Tensor:
        branches = (self.branch0, self.branch1, self.branch2, self.branch3)
        gates = (self.gating_b0, self.gating_b1, self.gating_b2, self.gating_b3)
        return torch.cat([gate(branch(x)) for branch, gate in zip(branches, gates, strict=True)], dim=1)


class S3DG(Backbone):
    width = 1024

    def __init__(self, eps: float):
        super().__init__()
        self.Conv_1a = Separable(3, 64, eps, kernel=7, stride=2)
        self.pool = FramePool()
        self.Conv_2b = Point(64, 64)
        self.Conv_2c = Separable(64, 192, eps)
        self.Mixed_3b = Mixed(192, (64, 96, 128, 16, 32, 32), eps)
        self.Mixed_3c = Mixed(256, (128, 128, 192, 32, 96, 64), eps)
        self.Mixed_4b = Mixed(480, (192, 96, 208, 16, 48, 64), eps)
        self.Mixed_4c = Mixed(512, (160, 112, 224, 24, 64, 64), eps)
        self.Mixed_4d = Mixed(512, (128, 128, 256, 24, 64, 64), eps)
        self.Mixed_4e = Mixed(512, (112, 144, 288, 32, 64, 64), eps)
        self.Mixed_4f = Mixed(528, (256, 160, 320, 32, 128, 128), eps)
        self.Mixed_5b = Mixed(832, (256, 160, 320, 32, 128, 128), eps)
        self.Mixed_5c = Mixed(832, (384, 192, 384, 48, 128, 128), eps)

    def last_map(self, clips: Tensor) -> Tensor:
        x = self.pool(self.Conv_2c(self.Conv_2b(self.pool(self.Conv_1a(clips)))))
        x = max_pool3d(self.Mixed_3c(self.Mixed_3b(x)), 3, 2, 1)
        for block in (self.Mixed_4b, self.Mixed_4c, self.Mixed_4d, self.Mixed_4e, self.Mixed_4f):
            x = block(x)
        last: Tensor = self.Mixed_5c(self.Mixed_5b(max_pool3d(x, 2, 2)))
        return last
