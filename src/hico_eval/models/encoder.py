"""A backbone with everything needed to feed it: its clip and its input normalisation."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from hico_eval.clips import ClipSpec
from hico_eval.errors import ModelError
from hico_eval.models import BACKBONES, BackboneName
from hico_eval.models.c3d import C3D
from hico_eval.models.layers import Backbone, seeded
from hico_eval.models.resnets import r2d3d18, r2plus1d10, r3d18
from hico_eval.models.s3dg import S3DG


@dataclass(frozen=True, kw_only=True)
class EncoderSpec:
    backbone: BackboneName
    clip: ClipSpec
    bn_eps: float | None = None
    """None takes the backbone's usual value."""
    mean: tuple[float, ...] = (0.45, 0.45, 0.45)
    std: tuple[float, ...] = (0.225, 0.225, 0.225)


def build_backbone(name: BackboneName, bn_eps: float | None = None) -> Backbone:
    eps = bn_eps or (1e-5 if name == "c3d" else 1e-3)
    match name:
        case "s3dg":
            return S3DG(eps)
        case "r2plus1d10":
            return r2plus1d10(eps)
        case "r3d18":
            return r3d18(eps)
        case "r2d3d18":
            return r2d3d18(eps)
        case "c3d":
            return C3D(eps)
    raise ModelError(f"There is no backbone {name!r}. Choose from {', '.join(BACKBONES)}.")


def require_clip_fits(name: BackboneName, clip: ClipSpec) -> None:
    """Refuse a clip that the backbone's pools would shrink to nothing."""
    frames, size = {"s3dg": (5, 17), "c3d": (8, 16)}.get(name, (1, 1))
    if clip.frames < frames or clip.size < size:
        raise ModelError(
            f"{name} needs clips of at least {frames} frames of {size} pixels, not {clip.frames} of {clip.size}."
        )


class Encoder(nn.Module):
    """RGB clips `[N, T, H, W, 3]` on the scale 0 to 255, of any dtype, to features `[N, width]`."""

    scale: Tensor
    shift: Tensor

    def __init__(self, spec: EncoderSpec):
        super().__init__()
        self.spec = spec
        self.backbone = build_backbone(spec.backbone, spec.bn_eps)
        require_clip_fits(spec.backbone, spec.clip)
        mean, std = (torch.tensor(values) for values in (spec.mean, spec.std))
        self.register_buffer("scale", 1 / (255 * std), persistent=False)
        self.register_buffer("shift", -mean / std, persistent=False)

    def forward(self, clips: Tensor) -> Tensor:
        return self.encode(clips)

    def encode(self, clips: Tensor) -> Tensor:
        features: Tensor = self.backbone(self._normalised(clips))
        return features

    def last_map(self, clips: Tensor) -> Tensor:
        return self.backbone.last_map(self._normalised(clips))

    def _normalised(self, clips: Tensor) -> Tensor:
        return (clips.to(self.scale.dtype) * self.scale + self.shift).permute(0, 4, 1, 2, 3)


def untrained_encoder(spec: EncoderSpec, seed: int) -> Encoder:
    with seeded(seed):
        return Encoder(spec)
