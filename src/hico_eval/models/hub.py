"""Networks from timm and transformers, with the size and normalisation of their own configurations.

Only JSON and safetensors files are fetched and read, so no repository's code can run.
"""

import difflib
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from hico_eval.clips.spec import PICTURE_CLIP, ClipSpec
from hico_eval.errors import ModelError, name_some, require_extra

Triple = tuple[float, float, float]

_FILES = ["config.json", "*processor_config.json", "model*.safetensors", "model.safetensors.index.json"]
_FIRST_TOKEN_SUMS_UP = ("vit", "deit", "timesformer", "vivit", "vit_mae", "vit_msn")


class HubNetwork(nn.Module):
    """Normalised pictures `[N, 3, H, W]`, or clips `[N, T, 3, H, W]`, to features `[N, D]`."""

    def __init__(
        self,
        inner: nn.Module,
        call: Callable[[Tensor], Tensor],
        clip: ClipSpec,
        mean: Any,
        std: Any,
        *,
        takes_clips: bool = False,
    ):
        super().__init__()
        self.inner, self._call, self.clip, self.takes_clips = inner, call, clip, takes_clips
        self.mean, self.std = _triple(mean), _triple(std)

    def forward(self, pixels: Tensor) -> Tensor:
        return self._call(pixels)


def load_hub_network(source: str) -> HubNetwork:
    """`timm:NAME`, `hf:OWNER/NAME`, or either with a local folder."""
    kind, _, name = source.partition(":")
    require_extra("hub", "timm", "transformers")
    folder = Path(name) if Path(name).is_dir() else _download(_timm_repository(name) if kind == "timm" else name)
    if not (folder / "config.json").is_file() or not any(folder.glob("model*.safetensors")):
        raise ModelError(f"{source} has no config.json with model.safetensors. Other weight files can run code.")
    try:
        made_for_timm = "pretrained_cfg" in json.loads((folder / "config.json").read_bytes())
        return _from_timm(folder) if made_for_timm else _from_transformers(folder, source)
    except ModelError:
        raise
    except Exception as error:  # Two libraries and hundreds of architectures, with no common error class.
        raise ModelError(f"{source} can't be loaded: {str(error).strip().partition(chr(10))[0]}") from None


def _timm_repository(name: str) -> str:
    import timm

    if "/" in name:
        return name
    try:
        repository = timm.get_pretrained_cfg(name, allow_unregistered=False).hf_hub_id  # type: ignore[union-attr]
    except RuntimeError:
        repository = None
    if not repository:
        close = difflib.get_close_matches(name, timm.list_pretrained(), 3)
        raise ModelError(
            f"timm has no pretrained model {name}." + (f" Did you mean {', '.join(close)}?" if close else "")
        )
    return repository


def _download(repository: str) -> Path:
    import huggingface_hub

    huggingface_hub.logging.set_verbosity_error()
    try:
        return Path(huggingface_hub.snapshot_download(repository, allow_patterns=_FILES))
    except Exception as error:  # Its own errors, and those of its HTTP client.
        raise ModelError(
            f"{repository} can't be downloaded: {str(error).strip().partition(chr(10))[0]} Check the name and the "
            "network, or name a local folder after the colon."
        ) from None


def _from_timm(folder: Path) -> HubNetwork:
    import timm

    settings = json.loads((folder / "config.json").read_bytes())
    # Built from the one file by name: timm's own search of a folder would also take pickles.
    model = timm.create_model(
        f"local-dir:{folder}",
        pretrained=False,
        num_classes=settings.get("num_classes", settings["pretrained_cfg"].get("num_classes")),
    )
    timm.models.load_checkpoint(model, str(folder / "model.safetensors"))
    model.reset_classifier(0)  # type: ignore[operator]
    data = timm.data.config.resolve_model_data_config(model)
    size = _square(*data["input_size"][1:])
    clip = PICTURE_CLIP.changed(size=size, resize=max(size, int(size / data["crop_pct"])))
    return HubNetwork(model, model.forward, clip, data["mean"], data["std"])


def _from_transformers(folder: Path, source: str) -> HubNetwork:
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    safely: dict[str, Any] = {"trust_remote_code": False, "local_files_only": True}
    # A repository's settings can also name attention kernels, which are code from the hub.
    model, report = transformers.AutoModel.from_pretrained(
        folder,
        use_safetensors=True,
        output_loading_info=True,
        dtype=torch.float32,
        attn_implementation="eager",
        **safely,
    )
    if missing := sorted(key for key in report["missing_keys"] if not key.startswith("pooler.")):
        raise ModelError(f"{source} lacks {len(missing)} of its network's tensors: {name_some(missing, 3)}.")
    config = model.config
    frames = getattr(config, "num_frames", None) or getattr(config, "frames_per_clip", None)
    if hasattr(config, "mask_ratio"):  # A masked autoencoder would hide most of each picture.
        config.mask_ratio = 0.0
    videos_only = (folder / "video_preprocessor_config.json").exists() and not (
        folder / "preprocessor_config.json"
    ).exists()
    processor = (transformers.AutoVideoProcessor if videos_only else transformers.AutoImageProcessor).from_pretrained(
        folder, **safely
    )
    trained_pooler = not report["missing_keys"]

    def call(pixels: Tensor) -> Tensor:
        if hasattr(model, "get_image_features"):
            return model.get_image_features(pixel_values=pixels).pooler_output
        output = model(pixels)
        if trained_pooler and getattr(output, "pooler_output", None) is not None:
            return output.pooler_output.flatten(1)
        hidden = output.last_hidden_state
        if hidden.ndim > 3:
            return hidden.flatten(2).mean(2)
        return hidden[:, 0] if config.model_type in _FIRST_TOKEN_SUMS_UP else hidden.mean(1)

    clip = (ClipSpec(frames=frames) if frames else PICTURE_CLIP).changed(**_sizes(processor))
    return HubNetwork(model, call, clip, *_normalisation(processor), takes_clips=bool(frames))


def _sizes(processor: Any) -> dict[str, int]:
    def side(size: Any) -> int:
        size = {key: value for key, value in dict(size).items() if value}
        return size.get("shortest_edge") or _square(size["height"], size["width"])

    resize = side(processor.size)
    if share := getattr(processor, "crop_pct", None):  # ConvNeXt's kind, which stops cropping from 384 pixels on.
        return {"size": resize, "resize": int(resize / share) if resize < 384 else resize}
    size = side(processor.crop_size) if getattr(processor, "do_center_crop", False) else resize
    return {"size": size, "resize": max(size, resize)}


def _normalisation(processor: Any) -> tuple[Any, Any]:
    """The processor's own steps, as one mean and deviation on the scale 0 to 1."""
    scale = 255 * processor.rescale_factor if processor.do_rescale else 255
    mean, std = (processor.image_mean, processor.image_std) if processor.do_normalize else (0, 1)
    offset = 1 if getattr(processor, "offset", False) or getattr(processor, "rescale_offset", False) else 0
    if getattr(processor, "do_flip_channel_order", False) or getattr(processor, "include_top", False):
        raise ModelError("This model's preprocessing is more than a crop and a normalisation, so it can't be exported.")
    return [(value + offset) / scale for value in _triple(mean)], [value / scale for value in _triple(std)]


def _square(height: int, width: int) -> int:
    if height != width:
        raise ModelError(f"This model takes pictures of {width} x {height}, and clips are square.")
    return height


def _triple(values: Any) -> Triple:
    red, green, blue = torch.tensor(values, dtype=torch.float64).expand(3).tolist()
    return red, green, blue
