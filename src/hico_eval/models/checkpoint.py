"""Our checkpoint format, and the importer for HiCo's official one."""

import json
import pickle
import zipfile
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from hico_eval.clips import ClipSpec
from hico_eval.errors import HicoError, ModelError, UsageError, name_some
from hico_eval.models import BACKBONES, BackboneName
from hico_eval.models.encoder import Encoder, EncoderSpec, build_backbone, untrained_encoder

FORMAT_VERSION = 1
_OFFICIAL_FPS = 30
_NOT_A_CHECKPOINT = "Give a checkpoint.pt from hico-pretrain or hico-eval finetune, or an official HiCo .pyth."


@dataclass(frozen=True)
class Checkpoint:
    spec: EncoderSpec
    weights: dict[str, Tensor]
    """Under `backbone.` and `head.`, as in the official files."""
    path: Path
    recipe: dict[str, Any] = field(default_factory=dict)
    classes: list[str] = field(default_factory=list)

    def encoder(self, clip: ClipSpec | None = None) -> Encoder:
        encoder = Encoder(EncoderSpec(**{**vars(self.spec), "clip": clip or self.spec.clip}))
        load_weights(encoder.backbone, self.weights, "backbone.", self.path)
        return encoder


def encoder_fields(spec: EncoderSpec) -> dict[str, Any]:
    """What a checkpoint must say, beside its format version and `model_state`, for its encoder to be rebuilt."""
    return asdict(spec)


def read_tensors(path: Path) -> dict[str, Any]:
    """Load a torch file without running any code from it."""
    if not path.is_file():
        raise ModelError(f"There is no checkpoint {path}. Check its path.")
    try:
        content = torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError:
        if zipfile.is_zipfile(path):
            raise ModelError(
                f"{path} holds more than tensors, and loading it could run code. It was refused."
            ) from None
        content = None
    except RuntimeError, EOFError, OSError, ValueError, KeyError, IndexError:
        content = None
    if not isinstance(content, dict):
        raise ModelError(f"{path} is damaged or is not a checkpoint. {_NOT_A_CHECKPOINT}")
    if content.get("format_version", FORMAT_VERSION) != FORMAT_VERSION:
        raise ModelError(f"{path} has format {content['format_version']}; this release reads {FORMAT_VERSION}.")
    return content


def read_checkpoint(path: Path) -> Checkpoint:
    """`path` is a checkpoint of ours or an official one, or a run folder."""
    path = path / "checkpoint.pt" if path.is_dir() else path
    content = read_tensors(path)
    weights = content.get("model_state")
    if not isinstance(weights, dict) or not any(str(key).startswith("backbone.") for key in weights):
        raise ModelError(f"{path} holds no video backbone. {_NOT_A_CHECKPOINT}")
    try:
        if "format_version" in content:
            settings = {key: content[key] for key in ("backbone", "bn_eps", "mean", "std")}
            spec = EncoderSpec(clip=ClipSpec(**content["clip"]), **settings)
            return Checkpoint(spec, weights, path, content.get("recipe", {}), content.get("classes", []))
        # S3D-G's files hold each tensor a second time, under the name of its stage.
        weights = {key: value for key, value in weights.items() if not key.startswith("backbone.block")}
        return Checkpoint(_official_spec(json.loads(content.get("cfg", "{}")), weights), weights, path)
    except (KeyError, TypeError, ValueError, AttributeError, ZeroDivisionError, HicoError) as error:
        raise ModelError(f"The settings in {path} can't be read: {error}") from None


def load_encoder(source: str, clip_changes: dict[str, Any], seed: int) -> Encoder:
    """`source` is what `read_checkpoint` takes, or `random:NAME`."""
    if not source.startswith("random:"):
        checkpoint = read_checkpoint(Path(source))
        return checkpoint.encoder(checkpoint.spec.clip.changed(**clip_changes))
    name = source.removeprefix("random:")
    if name not in BACKBONES:
        raise UsageError(f"There is no backbone {name!r}. Choose from {', '.join(BACKBONES)}.")
    return untrained_encoder(EncoderSpec(backbone=name, clip=ClipSpec().changed(**clip_changes)), seed)


def load_weights(module: nn.Module, weights: dict[str, Tensor], prefix: str, path: Path) -> None:
    """Load the tensors under `prefix`, all of them and no others."""
    given = {key.removeprefix(prefix): value for key, value in weights.items() if key.startswith(prefix)}
    wanted = module.state_dict()
    given = {key: value for key, value in wanted.items() if key.endswith("num_batches_tracked")} | given
    faults = {
        "is missing": [key for key in wanted if key not in given],
        "has unexpected": [key for key in given if key not in wanted],
        "has the wrong shape in": [
            key for key in wanted if key in given and getattr(given[key], "shape", None) != wanted[key].shape
        ],
    }
    for fault, keys in faults.items():
        if keys:
            raise ModelError(
                f"{path} {fault} {len(keys)} tensors: {name_some([prefix + key for key in keys], 3)}. "
                f"It is incomplete, or its network is none of {', '.join(BACKBONES)}."
            )
    module.load_state_dict(given)


def _official_spec(cfg: dict[str, Any], weights: dict[str, Tensor]) -> EncoderSpec:
    data = cfg.get("DATA", {})
    size = int(data.get("TEST_CROP_SIZE", 112))
    clip = ClipSpec(
        frames=int(data.get("NUM_INPUT_FRAMES", 16)),
        fps=float(data.get("TARGET_FPS", _OFFICIAL_FPS)) / data.get("SAMPLING_RATE", 4),
        resize=round(size * 256 / 224),
        size=size,
    )
    normalisation = {name: tuple(map(float, data[name.upper()])) for name in ("mean", "std") if name.upper() in data}
    eps = float(cfg["BN"]["EPS"]) if "EPS" in cfg.get("BN", {}) else None
    return EncoderSpec(backbone=_nearest_backbone(weights), clip=clip, bn_eps=eps, **normalisation)


def _nearest_backbone(weights: dict[str, Tensor]) -> BackboneName:
    """The tensors' names and shapes tell the five apart, and unlike the file's settings can't be out of date."""

    def misfits(name: BackboneName) -> int:
        with torch.device("meta"):
            wanted = {(f"backbone.{key}", value.shape) for key, value in build_backbone(name).state_dict().items()}
        return len(wanted ^ {(key, value.shape) for key, value in weights.items() if key.startswith("backbone.")})

    return min(BACKBONES, key=misfits)
