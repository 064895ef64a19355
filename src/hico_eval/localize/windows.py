"""The stretches of a video that BMN sees at once: all of it, or overlapping windows."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from hico_eval.store.layout import Clips
from hico_eval.store.tracks import cells_of, pool_features

Floats = NDArray[np.float64]

MOST_STRETCH = 1.25
_LEAST_MEDIAN_CELLS = 8  # A shorter segment can't be matched closely on a grid.
_WANTED_MEDIAN_CELLS, _TOLERATED_MEDIAN_CELLS = 10, 4


@dataclass(frozen=True)
class Windows:
    cells: int
    length_s: float | None
    """None is the paper's way: each video is one window, however long it is."""

    @classmethod
    def for_segments(cls, cells: int, lengths_s: Floats, durations_s: Floats) -> Windows:
        """From each training segment's length and its video's."""
        if np.median(lengths_s / durations_s) * cells >= _LEAST_MEDIAN_CELLS:
            return cls(cells, None)
        median, long = np.percentile(lengths_s, [50, 98])
        bounds = (cells * median / wanted for wanted in (_WANTED_MEDIAN_CELLS, _TOLERATED_MEDIAN_CELLS))
        return cls(cells, float(f"{np.clip(1.25 * long, *bounds):.3g}"))

    def stretched(self) -> list[Windows]:
        """Each length sees a segment on another grid, and one of them fits it best."""
        if self.length_s is None:
            return [self]
        return [Windows(self.cells, self.length_s * MOST_STRETCH**power) for power in (-1, 0, 1)]

    def spans(self, duration_s: float) -> Floats:
        """`[windows, 2]`, each overlapping at least half of the one before."""
        if self.length_s is None:
            return np.array([[0, duration_s]])
        # No proposal ends in a window's last cell, so the last window reaches a little past the video.
        room = max(0, duration_s - self.length_s * (1 - 1.5 / self.cells))
        return np.linspace(0, room, 1 + math.ceil(2 * room / self.length_s))[:, None] + np.array([0, self.length_s])

    def features(self, clips: Clips, span: Floats) -> NDArray[np.float32]:
        """`[cells, D]`."""
        return pool_features(clips, cells_of(span[0], span[1], self.cells))

    def inside(self, duration_s: float, span: Floats) -> NDArray[np.bool_]:
        """Which cells have their centre in the video."""
        centres = cells_of(span[0], span[1], self.cells).mean(axis=1)
        return np.asarray((centres >= 0) & (centres <= duration_s))
