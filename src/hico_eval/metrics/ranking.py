"""Scores of rankings."""

import numpy as np
from numpy.typing import NDArray


def average_precision(scores: NDArray[np.float32], relevant: NDArray[np.int64]) -> float:
    """Of the whole ranking by `scores`, which is reordered in place. Tied items all take the last of their ranks."""
    hits = np.sort(scores[relevant])
    hits = hits[hits > -np.inf]
    if not len(hits):
        return 0.0
    scores.sort()
    ranks = len(scores) - np.searchsorted(scores, hits)
    return float(np.mean((len(hits) - np.searchsorted(hits, hits)) / ranks))


def true_class_ranks(scores: NDArray[np.floating], labels: NDArray[np.int64]) -> NDArray[np.int64]:
    """Each row's place for its true class, from 0, ties going to the earlier class. A label of -1 is never reached."""
    true = scores[np.arange(len(labels)), labels][:, None]
    ahead = (scores > true) | ((scores == true) & (np.arange(scores.shape[1]) < labels[:, None]))
    return np.where(labels < 0, np.iinfo(np.int64).max, ahead.sum(axis=1))
