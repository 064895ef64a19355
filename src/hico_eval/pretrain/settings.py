"""A pretraining recipe. The defaults of `hico` and `vid` are the papers' full methods."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from hico_eval.clips import ClipSpec
from hico_eval.models import BackboneName
from hico_eval.training.settings import AugmentSettings, Count, NotNegative, Positive, Settings, TrainingSettings

Limit = Annotated[float, Field(ge=0)]
Losses = tuple[Literal["contrast", "topic"], ...]


class HicoSettings(Settings):
    near_limit_s: Limit = 1.0
    """How far the near clip's centre may be from the first clip's."""
    far_limit_s: Limit = float("inf")
    gradual: bool = True
    """Whether the near limit grows from 0 as training goes."""
    gradual_far: bool = False
    near_losses: Losses = ("contrast", "topic")
    """The losses in which the near pair is a positive."""
    far_losses: Losses = ("topic",)
    """The same for pairs with the far clip. With none, there is no far clip."""
    far_negatives: bool = True
    """Whether other videos' far clips are negatives of the contrastive loss."""
    both_orders: bool = True
    """Whether the topic predictor sees (b, a) as well as (a, b)."""
    topic_pairs: Literal["process", "batch"] = "process"
    """Whether topics are compared within each process's clips, or across all."""
    temperature: Positive = 0.1
    gamma: NotNegative = 0.5
    """The focal loss's exponent."""
    head_width: Count = 1024

    @model_validator(mode="after")
    def _has_a_loss(self) -> Self:
        if not self.near_losses:
            raise ValueError("near_losses needs contrast, topic or both")
        if "contrast" in self.far_losses and "contrast" not in self.near_losses:
            raise ValueError("contrast among far_losses needs it among near_losses too")
        return self


SIMCLR = {"near_limit_s": float("inf"), "gradual": False, "near_losses": ("contrast",), "far_losses": ()}
"""SimCLR is HiCo with these."""


class VidSettings(Settings):
    least_gap: Count = 3
    """The fewest frames that the jump skips."""
    most_gap: Count = 10
    location_weight: NotNegative = 1.0
    length_weight: NotNegative = 0.1
    contrast_weight: NotNegative = 0.1
    motion_start: bool = False
    """Start from weights whose first convolution in time sees only change. The paper doesn't say how it starts."""

    @model_validator(mode="after")
    def _is_sound(self) -> Self:
        if self.most_gap < self.least_gap:
            raise ValueError("most_gap is below least_gap")
        if not self.location_weight + self.length_weight + self.contrast_weight:
            raise ValueError("every weight is 0")
        return self


class PretrainRecipe(TrainingSettings):
    method: Literal["hico", "simclr", "vid"]
    backbone: BackboneName
    bn_eps: Positive | None = None
    clip: ClipSpec = ClipSpec()
    augment: AugmentSettings = AugmentSettings()
    hico: HicoSettings = HicoSettings()
    vid: VidSettings = VidSettings()

    @model_validator(mode="after")
    def _every_setting_counts(self) -> Self:
        used = {"hico": set(HicoSettings.model_fields), "simclr": {"temperature", "head_width"}, "vid": set()}
        idle = [f"hico.{key}" for key in self.hico.model_dump(exclude_defaults=True) if key not in used[self.method]]
        idle += [f"vid.{key}" for key in self.vid.model_dump(exclude_defaults=True) if self.method != "vid"]
        if idle:
            raise ValueError(f"the method {self.method} has no use for {', '.join(idle)}")
        if self.method == "vid" and self.clip.frames < 3:
            raise ValueError("vid needs clips of at least 3 frames")
        return self
