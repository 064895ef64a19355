"""Videos whose features are nearly the same."""

from typing import NamedTuple

import numpy as np

from hico_eval.errors import HicoError, UsageError
from hico_eval.search.exact import normalise, similarity_blocks
from hico_eval.store.reader import Store

_MOST_PAIRS = 1_000_000


class TooManyTwins(HicoError):
    """More pairs than anyone could look through."""


class Twins(NamedTuple):
    first: str
    second: str
    likeness: float


def find_duplicates(store: Store, least: float, between: tuple[list[str], list[str]] | None = None) -> list[Twins]:
    """Pairs among all videos, or with one from each of two lists, most alike first.

    Some models give every pair a cosine of 0.99, so likeness runs from 0, for the typical pair, to 1.
    """
    if not 0 < least <= 1:
        raise UsageError(f"--likeness must be above 0 and at most 1, not {least}.")
    firsts, seconds = between or (list(store), [])
    if len(firsts + seconds) < 2:
        return []
    vectors = normalise(store.mean_features(firsts + seconds))
    vectors -= vectors.mean(axis=0, dtype=np.float64).astype(np.float32)  # Keeps small distances from rounding away.
    squares = np.einsum("nd,nd->n", vectors, vectors)
    typical = max(2 * float(squares.sum(dtype=np.float64)) / (len(vectors) - 1), 1e-9)
    offset, names, pairs = len(firsts) * bool(between), firsts + seconds, []
    for first, products in similarity_blocks(vectors[: len(firsts)], vectors[offset:]):
        products -= squares[first : first + len(products), None] / 2
        products -= squares[offset:] / 2
        close = products >= (least - 1 - 1e-5) * typical / 2
        for row, column in np.argwhere(close if between else np.triu(close, first + 1))[: _MOST_PAIRS + 1].tolist():
            likeness = min(1.0, 1 + 2 * float(products[row, column]) / typical)
            pairs.append(Twins(names[first + row], names[offset + column], likeness))
        if len(pairs) > _MOST_PAIRS:
            raise TooManyTwins(
                f"Over {_MOST_PAIRS:,} pairs are that alike. Raise --likeness, or check for blank videos."
            )
    return sorted(pairs, key=lambda pair: -pair.likeness)
