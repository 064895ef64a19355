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


class Plan(NamedTuple):
    """The clips to come. It is answered with how many to leave out, and a second plan voids the first."""

    source: Source
    times: NDArray[np.float64]
    duration_s: float
    measured: bool


class Beat(NamedTuple):
    """The decoder is getting further, though it has no clip to show for it yet."""


class End(NamedTuple):
    failure: str | None = None
