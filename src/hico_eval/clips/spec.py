"""What a clip is, and where a video's clips lie. All times are in seconds from the first shown frame."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hico_eval.errors import UsageError, VideoError
from hico_eval.video import TIME_TOLERANCE_S, Crop

MOST_CLIPS_A_VIDEO = 1_000_000
MOST_CLIP_BYTES = 2**30


@dataclass(frozen=True, kw_only=True)
class ClipSpec:
    frames: int = 16
    """Pictures in a clip."""
    fps: float = 7.5
    """Pictures a second, whatever the video's own rate."""
    resize: int = 128
    """The short side that pictures are scaled to."""
    size: int = 112
    """The side of the centre square that is cut out."""

    def __post_init__(self) -> None:
        for name in ("frames", "resize", "size"):
            value = getattr(self, name)
            if not isinstance(value, int) or not 1 <= value <= 8192:
                raise UsageError(f"A clip's {name} must be a whole number from 1 to 8192, not {value!r}.")
        if not isinstance(self.fps, int | float) or not 0 < self.fps < math.inf:
            raise UsageError(f"A clip's fps must be a number above 0, not {self.fps!r}.")
        if self.size > self.resize:
            raise UsageError(f"A square of size {self.size} can't be cut from a resize of {self.resize}. Raise resize.")
        if math.prod(self.shape) > MOST_CLIP_BYTES:
            raise UsageError(f"A clip of {self.frames} frames of size {self.size} is over the limit of 1 GB.")

    @property
    def span_s(self) -> float:
        return self.frames / self.fps

    @property
    def shape(self) -> tuple[int, int, int, int]:
        return (self.frames, self.size, self.size, 3)

    @property
    def crop(self) -> Crop:
        return Crop(self.resize, self.size, self.size)

    def changed(self, **changes: Any) -> ClipSpec:
        """A new size alone keeps the share of the picture that is cut out."""
        if "size" in changes:
            changes = {"resize": round(changes["size"] * self.resize / self.size), **changes}
        return replace(self, **changes)

    def picture_times(self, starts: NDArray[np.float64]) -> NDArray[np.float64]:
        """`[clips, frames]`: when each picture of each clip is on screen."""
        return starts[:, None] + np.arange(self.frames) / self.fps

    def intervals(self, starts: NDArray[np.float64], duration_s: float) -> NDArray[np.float64]:
        """`[clips, 2]`: each clip's start and end, the end capped at the duration."""
        return np.stack([starts, np.minimum(starts + self.span_s, duration_s)], axis=1)


PICTURE_CLIP = ClipSpec(frames=4, fps=2.0, resize=256, size=224)
"""For image models, whose features change slowly and cost the same for every picture."""


@dataclass(frozen=True, kw_only=True)
class Sampling:
    """A clip every `stride` seconds, or `clips` spread evenly. With neither, clips lie end to end."""

    stride: float | None = None
    clips: int | None = None

    def __post_init__(self) -> None:
        if self.stride is not None and self.clips is not None:
            raise UsageError("Give either --stride or --clips, not both.")
        if self.stride is not None and not TIME_TOLERANCE_S <= self.stride < math.inf:
            raise UsageError(f"--stride is in seconds and must be at least {TIME_TOLERANCE_S}, not {self.stride}.")
        if self.clips is not None and not 1 <= self.clips <= MOST_CLIPS_A_VIDEO:
            raise UsageError(f"--clips must be from 1 to {MOST_CLIPS_A_VIDEO:,}, not {self.clips}.")

    def resolved(self, spec: ClipSpec) -> Sampling:
        """The same sampling with the default stride spelt out."""
        return self if self.clips else Sampling(stride=self.stride or spec.span_s)

    def starts(self, spec: ClipSpec, duration_s: float) -> NDArray[np.float64]:
        room = max(0.0, duration_s - spec.span_s)
        if self.clips:
            return np.array([room / 2]) if self.clips == 1 else np.linspace(0, room, self.clips)
        stride = self.stride or spec.span_s
        count = 1 + max(0, math.ceil((room - TIME_TOLERANCE_S) / stride))
        if count > MOST_CLIPS_A_VIDEO:
            raise VideoError(f"it would give {count:,} clips, over the limit of {MOST_CLIPS_A_VIDEO:,}; raise --stride")
        starts = np.arange(count, dtype=np.float64) * stride
        return starts[: max(1, np.count_nonzero(starts < duration_s - 1e-9))]
