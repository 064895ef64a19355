"""A store's times as other localizers count them: in frames at some rate, with one stride for all videos."""

import math
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from hico_eval.errors import StoreError
from hico_eval.store.reader import Store

_SLACK_S = 1e-4
_MOST_FPS = 1_000_000
_LEAST_FPS, _LEAST_STRIDE = 30, 8  # OpenTAD rounds a video's length to frames, so a frame must be small.


class Grid(NamedTuple):
    """Row i is centred at (i * stride + centre) / fps seconds."""

    fps: int
    stride: int
    centre: int


def grid_of(store: Store, consumer: str) -> Grid:
    """Refuses a store whose clips are not evenly spaced from 0, by the same step in every video."""
    longest = max(store, key=lambda video_id: (store.entry(video_id).rows, store.entry(video_id).duration))
    times, clip = store[longest].times, store.recipe.get("clip")
    span_s = clip["frames"] / clip["fps"] if clip else float(times[0, 1] - times[0, 0])
    stride_s = float(times[-1, 0] - times[0, 0]) / (len(times) - 1) if len(times) > 1 else span_s
    for video_id, clips in store.items():
        starts = np.arange(len(clips.times)) * stride_s
        expected = np.stack([starts, np.minimum(starts + span_s, clips.duration)], axis=1)
        if stride_s < _SLACK_S or (np.abs(clips.times - expected) > _SLACK_S).any():
            raise StoreError(
                f"{consumer} needs clips from 0 s at one stride in every video. In {store.path}, those of {longest} "
                f"start at {_some(times)} and those of {video_id} at {_some(clips.times)}. Extract with --stride, or "
                "export as npy or bmn."
            )
    stride, centre = (Fraction(seconds).limit_denominator(100_000) for seconds in (stride_s, span_s / 2))
    fps = math.lcm(stride.denominator, centre.denominator)
    fps *= math.ceil(max(Fraction(_LEAST_FPS), _LEAST_STRIDE / stride) / fps)
    if fps > _MOST_FPS or abs(stride - stride_s) * len(times) > stride_s / 100:
        raise StoreError(
            f"{consumer} counts in whole frames, and at no usable rate are both the stride ({stride_s} s) and half "
            f"the span ({span_s / 2} s) of {store.path} whole. Extract with a rounder --stride, or export as npy."
        )
    return Grid(fps, int(stride * fps), int(centre * fps))


def _some(times: np.ndarray) -> str:
    return ", ".join(f"{start:.4g}" for start in times[:3, 0]) + (", … s" if len(times) > 3 else " s")
