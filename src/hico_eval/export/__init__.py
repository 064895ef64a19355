"""Write a network as one ONNX file with its clip settings inside, checked against torch."""

from dataclasses import dataclass
from typing import Literal

Layout = Literal["NCHW", "NHWC", "NCTHW", "NTCHW", "NTHWC"]


@dataclass(frozen=True, kw_only=True)
class Feeding:
    """How to feed someone else's ONNX file."""

    layout: Layout | None = None
    """Its input's axes. Without T it is an image model, which is run on each picture."""
    mean: tuple[float, float, float] | None = None
    """Subtracted from each channel, on the scale 0 to 1."""
    std: tuple[float, float, float] | None = None
    """Each channel is then divided by this."""
    bgr: bool = False
    """It takes blue first; mean and std are then in that order."""
    output_name: str | None = None
    """The output, or inner tensor, that holds the features."""
    pool: Literal["places", "tokens", "first-token"] | None = None
    """How to make one vector of an output with more axes: the mean of [N, D, ...], or of or the first of [N, L, D]."""


def is_hub_model(source: str) -> bool:
    return source.startswith(("timm:", "hf:"))
