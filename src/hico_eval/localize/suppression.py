"""From BMN's confidences to a short list of proposals."""

import numpy as np
from numpy.typing import NDArray

from hico_eval.datasets.predictions import Predicted
from hico_eval.metrics.segments import overlap

Floats = NDArray[np.float64]

_SOFTNESS = 0.4


def candidates(cells: NDArray[np.float32], starts: NDArray[np.float32], ends: NDArray[np.float32]) -> Predicted:
    """Every segment of one window, with times as shares of it."""
    start, last = np.triu_indices(len(starts) - 1)
    scores = starts[start].astype(np.float64) * ends[last + 1] * cells[0, start, last] * cells[1, start, last]
    return Predicted(np.stack([start, last + 1], axis=1) / len(starts), scores)


def soft_nms(times: Floats, scores: Floats, count: int) -> tuple[NDArray[np.int64], Floats]:
    """The best `count` rows and their scores, each pick lowering the scores of what overlaps it much.

    Times are in windows: a longer pick tolerates more overlap.
    """
    scores, rows, kept = scores.copy(), [], []
    begins, stops = times.T.copy()
    for _ in range(min(count, len(scores))):
        rows.append(best := int(scores.argmax()))
        kept.append(scores[best])
        begin, stop = times[best]
        middle = (begin + stop) / 2
        near = np.flatnonzero((begins <= middle) & (stops >= middle))  # An IoU over a half covers the middle.
        ratios = overlap(times[near], times[best])
        close = ratios > 0.5 + 0.4 * (stop - begin)
        scores[near[close]] *= np.exp(-(ratios[close] ** 2) / _SOFTNESS)
        scores[best] = -np.inf
    return np.array(rows, np.int64), np.array(kept)
