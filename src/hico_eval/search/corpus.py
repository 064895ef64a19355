"""All clips of a store as numbered rows, read from its files as they are needed."""

import zlib
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hico_eval.search.exact import Vectors, lengths_of
from hico_eval.store.layout import NO_CHECKSUM
from hico_eval.store.reader import Store

Rows = NDArray[np.int64]

_BLOCK_BYTES = 32 * 2**20


class Corpus:
    """Rows run through the files in order. A video that a later entry replaced keeps its rows, but is not `alive`."""

    def __init__(self, store: Store):
        self.store, self.width = store, store.width
        parts = store.tables()
        self._tables = list(parts.values())
        self._table_firsts = np.cumsum([0, *(len(features) for features, _ in self._tables)])
        entries = [(part, entry) for part in parts for entry in part.entries]
        self.ids = [entry.video_id for _, entry in entries]
        self.firsts: Rows = np.cumsum([0, *(entry.rows for _, entry in entries)])
        """Video v has the rows from `firsts[v]` to `firsts[v + 1]`."""
        self.alive = np.array([e.video_id in store and store.entry(e.video_id) is e for _, e in entries], bool)
        # A file from elsewhere has no checksums, so it counts as changed whenever it has been written.
        stamps = {part: zlib.crc32(repr(part.identity).encode()) for part in parts}
        self.fingerprints = np.array(
            [stamps[p] if e.checksum == NO_CHECKSUM else e.checksum for p, e in entries], np.int64
        )
        self._lengths: dict[int, Vectors] = {}

    def __len__(self) -> int:
        return int(self.firsts[-1])

    @cached_property
    def numbers(self) -> dict[str, int]:
        return {self.ids[number]: number for number in np.flatnonzero(self.alive).tolist()}

    def videos_of(self, rows: Rows) -> Rows:
        return np.searchsorted(self.firsts, rows, side="right") - 1

    def rows_of(self, videos: Rows) -> Rows:
        counts = self.firsts[videos + 1] - self.firsts[videos]
        return np.arange(counts.sum()) + np.repeat(self.firsts[videos] - (np.cumsum(counts) - counts), counts)

    def vectors(self, rows: Rows) -> Vectors:
        """A copy of these rows, which must rise."""
        return self._gather(rows, 0).astype(np.float32, copy=False)

    def times(self, rows: Rows) -> NDArray[np.float64]:
        return self._gather(rows, 1)

    def blocks(self) -> Iterator[tuple[int, Vectors]]:
        """Each block's first row and its vectors, which must not be changed."""
        step = max(1, _BLOCK_BYTES // (4 * self.width or 1))
        for first, (features, _) in zip(self._table_firsts.tolist(), self._tables, strict=False):
            for at in range(0, len(features), step):
                yield first + at, np.asarray(features[at : at + step], np.float32)

    def cosines(self, query: Vectors) -> Vectors:
        """Of a unit vector to every row."""
        scores = np.empty(len(self), np.float32)
        for first, block in self.blocks():
            if first not in self._lengths:
                self._lengths[first] = lengths_of(block)
            scores[first : first + len(block)] = block @ query / self._lengths[first]
        return scores

    def _gather(self, rows: Rows, column: int) -> NDArray[Any]:
        cuts = np.searchsorted(rows, self._table_firsts)
        tables = np.flatnonzero(np.diff(cuts)).tolist() or [0]
        return np.concatenate(
            [self._tables[t][column][rows[cuts[t] : cuts[t + 1]] - self._table_firsts[t]] for t in tables]
        )
