"""R3D-18, R(2+1)D-10 and the mixed 2D/3D ResNet-18, with the tensor names of HiCo's checkpoints."""

from collections import OrderedDict

from torch import Tensor, nn
from torch.nn.functional import relu

from hico_eval.models.layers import Backbone, Conv, FramePool, Triple

Layers = list[tuple[str, nn.Module]]
FLAT: Triple = (1, 3, 3)
CUBE: Triple = (3, 3, 3)
KEEP: Triple = (1, 1, 1)
HALVE_SPACE: Triple = (1, 2, 2)
HALVE: Triple = (2, 2, 2)


def _normed(
    name: str, width_in: int, width_out: int, kernel: Triple, stride: Triple, eps: float, factored: bool
) -> Layers:
    """A convolution and its batch norm; factored, a spatial then a temporal one with as many weights."""
    if not factored:
        return [(name, Conv(width_in, width_out, kernel, stride)), (f"{name}_bn", nn.BatchNorm3d(width_out, eps))]
    time, side, _ = kernel
    middle = time * side**2 * width_in * width_out // (side**2 * width_in + time * width_out)
    return [
        *_normed(f"{name}1", width_in, middle, (1, side, side), (1, stride[1], stride[2]), eps, False),
        (f"{name}1_relu", nn.ReLU(inplace=True)),
        *_normed(f"{name}2", middle, width_out, (time, 1, 1), (stride[0], 1, 1), eps, False),
    ]


class Block(nn.Module):
    def __init__(self, width_in: int, width_out: int, kernel: Triple, stride: Triple, eps: float, factored: bool):
        super().__init__()
        self.projects = stride != KEEP or width_in != width_out
        if self.projects:
            self.short_cut = Conv(width_in, width_out, (1, 1, 1), stride)
            self.short_cut_bn = nn.BatchNorm3d(width_out, eps)
        layers = [
            *_normed("a", width_in, width_out, kernel, stride, eps, factored),
            ("a_relu", nn.ReLU(inplace=True)),
            *_normed("b", width_out, width_out, kernel, KEEP, eps, factored),
        ]
        self.conv_branch = nn.Sequential(OrderedDict(layers))

    def forward(self, x: Tensor) -> Tensor:
        shortcut = self.short_cut_bn(self.short_cut(x)) if self.projects else x
        return relu(shortcut + self.conv_branch(x), inplace=True)


class ResNet(Backbone):
    """A stem and four stages, each given as (width, kernel, stride)."""

    def __init__(
        self, stages: list[tuple[int, Triple, Triple]], blocks: int, eps: float, *, factored: bool, flat_stem: bool
    ):
        super().__init__()
        stem = _normed("a", 3, 64, (1 if flat_stem else 3, 7, 7), HALVE_SPACE, eps, factored)
        stem.append(("relu", nn.ReLU(inplace=True)))
        if flat_stem:
            stem.append(("pool", FramePool()))
        self.conv1 = nn.Sequential(OrderedDict(stem))
        self.width = 64
        for number, (width, kernel, stride) in enumerate(stages, start=2):
            stage = nn.Sequential()
            for block in range(1, blocks + 1):
                step = stride if block == 1 else KEEP
                stage.add_module(f"res_{block}", Block(self.width, width, kernel, step, eps, factored))
                self.width = width
            self.add_module(f"conv{number}", stage)

    def last_map(self, clips: Tensor) -> Tensor:
        for stage in self.children():
            clips = stage(clips)
        return clips


_STAGES_3D = [(64, CUBE, KEEP), (128, CUBE, HALVE), (256, CUBE, HALVE), (512, CUBE, HALVE)]


def r3d18(eps: float) -> ResNet:
    return ResNet(_STAGES_3D, 2, eps, factored=False, flat_stem=False)


def r2plus1d10(eps: float) -> ResNet:
    return ResNet(_STAGES_3D, 1, eps, factored=True, flat_stem=False)


def r2d3d18(eps: float) -> ResNet:
    stages = [(64, FLAT, KEEP), (128, FLAT, HALVE_SPACE), (256, CUBE, HALVE), (256, CUBE, HALVE)]
    return ResNet(stages, 2, eps, factored=False, flat_stem=True)
