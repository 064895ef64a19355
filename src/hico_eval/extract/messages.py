"""What the extracting process and a decoding process say to each other."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hico_eval.clips import ClipSpec, Sampling
from hico_eval.store.layout import Source
from hico_eval.video import DecoderName


class Request(NamedTuple):
    path: str
    spec: ClipSpec
    sampling: Sampling
    decoder: DecoderName
    threads: int
    by_picture: bool
    """Send each picture once, as a clip of one frame, for a model that averages its pictures."""
    longest_s: float = float("inf")


class Plan(NamedTuple):
    """The clips to come. It is answered with how many to leave out, and a second plan voids the first."""

    source: Source
    times: NDArray[np.float64]
    duration_s: float
    measured: bool
    pictures: NDArray[np.intp] | None
    """By picture, `[clips, frames]`: which of those sent make each clip."""
    to_send: int
    """How many clips, or pictures, there are to send."""

    @property
    def key(self) -> str:
        """Differs whenever the same settings would give other rows."""
        return f"{self.source.size}-{self.source.mtime_ns}-{self.duration_s!r}-{self.measured}"


class Beat(NamedTuple):
    """The decoder is getting further, though it has no clip to show for it yet."""


class End(NamedTuple):
    processor_s: float
    failure: str | None = None
