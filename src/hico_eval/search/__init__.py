"""Nearest neighbours by cosine."""

from typing import NamedTuple

MOST_HITS = 1000


class Hit(NamedTuple):
    video: str
    start: float
    end: float
    score: float
    """The cosine."""
