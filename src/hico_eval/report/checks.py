"""What can be said of features without labels."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from hico_eval.search.duplicates import TooManyTwins, Twins, find_duplicates
from hico_eval.search.exact import Vectors, normalise
from hico_eval.store.reader import Store

LIKENESS = 0.97
_MOST_SAMPLED, _MOST_COMPARED = 4096, 50_000
_COLLAPSED_RANK = 5


@dataclass(frozen=True)
class Checks:
    effective_rank: float
    most_rank: int
    dead_dimensions: int
    twins: list[Twins] | None
    """None where there are too many videos, or too many such pairs."""

    @property
    def collapsed(self) -> bool:
        return self.effective_rank < min(_COLLAPSED_RANK, self.most_rank / 4)


def check_store(store: Store, test_and_train: tuple[list[str], list[str]] | None) -> Checks:
    ids = list(store)
    vectors = store.mean_features(ids[at] for at in some_of(len(ids), _MOST_SAMPLED))
    twins = None
    if test_and_train or len(ids) <= _MOST_COMPARED:
        with suppress(TooManyTwins):
            twins = find_duplicates(store, LIKENESS, test_and_train)
    dead = dead_dimensions(vectors)
    return Checks(effective_rank(normalise(vectors)), min(len(vectors) - 1, store.width), dead, twins)


def effective_rank(vectors: Vectors) -> float:
    """The exponential of the entropy of the singular values, about the mean (Roy and Vetterli, 2007)."""
    centred = vectors - vectors.mean(axis=0, dtype=np.float64)
    small = centred if len(centred) > centred.shape[1] else centred.T
    values = np.sqrt(np.linalg.eigvalsh(small.T @ small).clip(0))
    values = values[values > 1e-6 * np.linalg.norm(vectors)]  # Less is rounding.
    shares = values / values.sum()
    return float(np.exp(-(shares * np.log(shares)).sum())) if len(values) else 0.0


def dead_dimensions(vectors: Vectors) -> int:
    """Those that are the same in every video, but for rounding."""
    return int((np.ptp(vectors, axis=0) <= 1e-6 * np.abs(vectors).max(axis=0)).sum())


def some_of(count: int, most: int) -> NDArray[np.int64]:
    return np.sort(np.random.default_rng(0).permutation(count)[:most])
