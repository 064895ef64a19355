"""A video's features at any times, by the times that are stored with them."""

import numpy as np
from numpy.typing import NDArray

from hico_eval.store.layout import Clips

_MOST_POINTS = 256


def pool_features(clips: Clips, spans: NDArray[np.float64]) -> NDArray[np.float32]:
    """`[spans, D]`: the mean of the track over each `[start, end]`.

    The track runs in straight lines between the clips' centres and is level beyond them. It is read about once for
    each clip in a span, so a span no longer than the stride gets the value at its centre.
    """
    centres, last = clips.times.mean(axis=1), len(clips.times) - 1
    stride = (centres[-1] - centres[0]) / last if centres[-1] > centres[0] else np.inf
    counts = np.clip(np.round((spans[:, 1] - spans[:, 0]) / stride), 1, _MOST_POINTS).astype(np.int64)
    owners = np.repeat(np.arange(len(spans)), counts)
    shares = (np.arange(len(owners)) - (np.cumsum(counts) - counts)[owners] + 0.5) / counts[owners]
    places = np.interp(spans[owners, 0] + shares * (spans[:, 1] - spans[:, 0])[owners], centres, np.arange(last + 1))
    below = places.astype(np.int64)
    rows, columns = np.unique([below, np.minimum(below + 1, last)], return_inverse=True)
    weights = np.zeros((len(spans), len(rows)), np.float32)
    np.add.at(weights, (owners, columns.reshape(2, -1)), [1 - places + below, places - below] / counts[owners])
    return weights @ clips.features[rows]


def cells_of(start: float, end: float, count: int) -> NDArray[np.float64]:
    """`[count, 2]`: equal spans from `start` to `end`."""
    edges = np.linspace(start, end, count + 1)
    return np.stack([edges[:-1], edges[1:]], axis=1)
