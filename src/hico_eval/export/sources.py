"""Turn what a user names into a network and its clip."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from torch import nn

from hico_eval.clips import ClipSpec
from hico_eval.errors import UsageError
from hico_eval.models import BACKBONES
from hico_eval.models.checkpoint import read_checkpoint
from hico_eval.models.encoder import EncoderSpec, untrained_encoder


def load_source(source: str, changes: dict[str, Any], seed: int) -> tuple[nn.Module, ClipSpec]:
    """`changes` are the clip settings that the user gave in place of the source's own."""
    if source.startswith("random:"):
        name = source.removeprefix("random:")
        if name not in BACKBONES:
            raise UsageError(f"There is no backbone {name!r}. Choose from {', '.join(BACKBONES)}.")
        clip = changed_clip(ClipSpec(), changes)
        return untrained_encoder(EncoderSpec(backbone=name, clip=clip), seed), clip
    checkpoint = read_checkpoint(Path(source))
    clip = changed_clip(checkpoint.spec.clip, changes)
    return checkpoint.encoder(clip), clip


def changed_clip(clip: ClipSpec, changes: dict[str, Any]) -> ClipSpec:
    """A new size alone keeps the share of the picture that is cut out."""
    if "size" in changes:
        changes = {"resize": round(changes["size"] * clip.resize / clip.size), **changes}
    return replace(clip, **changes)
