"""Where in a video each method's clips lie."""

import math
from collections.abc import Sequence

import numpy as np

from hico_eval.clips import ClipSpec
from hico_eval.pretrain.settings import HicoSettings, VidSettings
from hico_eval.video import TIME_TOLERANCE_S


def hico_starts(
    settings: HicoSettings, span_s: float, duration_s: float, progress: float, chances: Sequence[float]
) -> list[float]:
    """When the first, near and (if there is one) far clip start. `chances` are three draws from 0 to 1."""
    # The paper keeps a whole clip from either end, which would make all clips of a short video coincide.
    margin = span_s if duration_s >= 3 * span_s else min(span_s, duration_s) / 2
    low, high = margin, duration_s - margin
    first = low + chances[0] * (high - low)
    limits = [(settings.near_limit_s, settings.gradual), (settings.far_limit_s, settings.gradual_far)]
    centres = [first]
    for (limit_s, gradual), chance in zip(limits[: 1 + bool(settings.far_losses)], chances[1:], strict=False):
        reach = progress * min(limit_s, duration_s) if gradual else limit_s
        earliest, latest = max(first - reach, low), min(first + reach, high)
        centres.append(earliest + chance * (latest - earliest))
    return [max(centre - span_s / 2, 0) for centre in centres]


def frames_in(duration_s: float, spec: ClipSpec) -> int:
    """How many pictures a video has at the clip's rate."""
    return math.ceil((duration_s - TIME_TOLERANCE_S) * spec.fps)


def incoherent_clip(
    settings: VidSettings, frames: int, total: int, random: np.random.Generator
) -> tuple[list[int], int, int]:
    """A clip of `frames` pictures out of `total` with one jump: their numbers, and its location and length labels."""
    before = int(random.integers(1, frames))
    start = int(random.integers(total - frames - settings.least_gap + 1))
    gap = int(random.integers(settings.least_gap, min(settings.most_gap, total - frames - start) + 1))
    return [start + at + gap * (at >= before) for at in range(frames)], before - 1, gap - settings.least_gap
