"""The tables that all training recipes share."""

from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
NotNegative = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Share = Annotated[float, Field(ge=0, le=1)]
Count = Annotated[int, Field(ge=1)]


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class OptimizerSettings(Settings):
    name: Literal["lars", "sgd", "adam", "adamw"]
    lr: Positive
    """The peak rate."""
    lr_per_clips: Count | None = None
    """If given, `lr` is the rate for this many clips a step, and is scaled to the real number."""
    momentum: Share = 0.9
    weight_decay: NotNegative = 0.0
    decay_norms: bool = False
    """Whether batch norm's weights decay too."""
    schedule: Literal["cosine", "steps"] = "cosine"
    step_epochs: Positive = 6.0
    """With `steps`, the rate falls to a tenth this often."""
    warmup_epochs: NotNegative = 0.0
    start_lr: NotNegative = 0.0
    """The rate that warming up starts from."""


class AugmentSettings(Settings):
    source_size: Annotated[int, Field(ge=8, le=4096)] | None = None
    """The short side that pictures are decoded at, before they are cropped. The default is the clip's `resize`."""
    crop: Literal["resized", "fixed"] = "resized"
    """`fixed` cuts out the clip's own size; `resized` draws an area and an aspect."""
    area: tuple[Annotated[Share, Field(gt=0)], Share] = (0.324, 0.576)
    """The least and the most of the picture that a crop takes."""
    aspect: Annotated[Positive, Field(ge=1)] = 1.0
    """A crop's width over its height lies between this and its inverse."""
    flip_chance: Share = 0.5
    jitter_chance: Share = 0.8
    jitter: Share = 0.8
    """Brightness, contrast and saturation are each scaled by 1, give or take this."""
    hue: Annotated[float, Field(ge=0, le=0.5)] = 0.2
    jitter_each_frame: bool = False
    gray_chance: Share = 0.2
    gray_first: bool = False
    """Whether turning gray comes before the jitter."""

    @model_validator(mode="after")
    def _area_rises(self) -> Self:
        if self.area[0] > self.area[1]:
            raise ValueError("area is [least, most]")
        return self


class TrainingSettings(Settings):
    epochs: Annotated[int, Field(ge=0)]
    batch: Count
    """Videos a step, over all processes together."""
    passes: Count = 1
    """How often an epoch goes through the videos."""
    seed: Annotated[int, Field(ge=0, lt=2**63)] = 0
    optimizer: OptimizerSettings
