"""Find the clips of a store that are most like a vector, or like a moment of a stored video."""

from contextlib import suppress
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from hico_eval.errors import UnknownVideo, UsageError
from hico_eval.objects import Place
from hico_eval.search import MOST_HITS, Hit
from hico_eval.search.approximate import WANTED_RECALL, FittedIndex, KeptIndex, candidates_for
from hico_eval.search.corpus import Corpus, Rows
from hico_eval.search.exact import Vectors, normalise
from hico_eval.store.reader import Store, open_store

INDEXED_FROM_VALUES = 2**26  # Under this, an exact search takes about 10 ms.
_MOST_CANDIDATES = 2**14


class Searcher:
    """For one snapshot of a store. It is exact unless the store is large and has a kept index that still fits."""

    def __init__(self, store: Store, kept: KeptIndex | None = None):
        self.store, self.corpus = store, Corpus(store)
        self.is_large = len(self.corpus) * store.width >= INDEXED_FROM_VALUES
        self.kept = (kept or KeptIndex.load(store.path)) if self.is_large else None
        fitted = FittedIndex(self.kept, self.corpus) if self.kept else None
        stale = fitted.stale_rows / len(self.corpus) if fitted else 1
        self.wants_index = self.is_large and stale > 0.02
        sound = fitted and stale < 0.2 and len(fitted.uncovered) * store.width < 2 * INDEXED_FROM_VALUES
        self.index = fitted if fitted and sound and fitted.kept.facts["recall_at_10"] >= WANTED_RECALL else None

    @classmethod
    def of(cls, path: Place, kept: KeptIndex | None = None) -> Self:
        """For the store as it is now."""
        while True:
            with suppress(FileNotFoundError):  # A writer merged some files just after they were listed.
                return cls(open_store(path), kept)

    def search(
        self,
        vector: ArrayLike | None = None,
        *,
        video: str | None = None,
        start: float | None = None,
        end: float | None = None,
        k: int = 10,
        one_per_video: bool = False,
        exclude_self: bool = False,
        exact: bool = False,
    ) -> list[Hit]:
        """A moment's vector is the mean of the clips that overlap it; without times, of the whole video."""
        if (vector is None) == (video is None) or (video is None and ((start, end) != (None, None) or exclude_self)):
            raise UsageError("Give either a vector, or a video with its optional start, end and exclude_self.")
        if not 1 <= k <= MOST_HITS:
            raise UsageError(f"k must be from 1 to {MOST_HITS}, not {k}.")
        query = self._unit_query(self._moment(video, start, end) if video is not None else vector)
        banned = self.corpus.numbers.get(video, -1) if video is not None and exclude_self else -1
        count, rows = candidates_for(k), np.empty(0, np.int64)
        while self.index and not exact and len(rows) < k and count <= _MOST_CANDIDATES:
            rows = self.index.candidates(query, count)
            rows, scores = self._best(rows, normalise(self.corpus.vectors(rows)) @ query, k, banned, one_per_video)
            count *= 4
        if len(rows) < k:
            rows, scores = self._exactly(query, k, banned, one_per_video)
        order = np.argsort(rows)
        times, ids = self.corpus.times(rows[order])[np.argsort(order)].tolist(), self.corpus.videos_of(rows).tolist()
        found = zip(ids, times, np.clip(scores, -1, 1).tolist(), strict=True)
        return [Hit(self.corpus.ids[number], start, end, score) for number, (start, end), score in found]

    def _moment(self, video: str, start: float | None, end: float | None) -> Vectors:
        if video not in self.store:
            raise UnknownVideo(video)
        clips = (whole := self.store[video]).between(start, end)
        if not len(clips.times):
            raise UsageError(f"{video} has no clip in that range. It lasts {whole.duration:.2f} s.")
        return clips.features.mean(axis=0, dtype=np.float64)

    def _unit_query(self, vector: ArrayLike | None) -> Vectors:
        values = np.asarray(vector, np.float64)
        if values.shape != (self.store.width,):
            raise UsageError(f"The vector must have {self.store.width} numbers, not the shape {list(values.shape)}.")
        if not np.isfinite(values).all() or not values.any():
            raise UsageError("The vector has no direction: it is all zeros, or holds NaN or infinity.")
        return normalise((values / np.abs(values).max()).astype(np.float32)[None])[0]

    def _exactly(self, query: Vectors, k: int, banned: int, one_per_video: bool) -> tuple[Rows, Vectors]:
        """The best clips all lie in the `k` videos with the best clips."""
        corpus = self.corpus
        if not len(corpus):
            return np.empty(0, np.int64), np.empty(0, np.float32)
        scores = corpus.cosines(query)
        peaks = np.nan_to_num(np.fmax.reduceat(scores, corpus.firsts[:-1]), nan=-2)
        peaks[~corpus.alive | (np.arange(len(peaks)) == banned)] = -2
        rows = corpus.rows_of(np.sort(np.argpartition(-peaks, min(k, len(peaks)) - 1)[:k]))
        return self._best(rows, scores[rows], k, banned, one_per_video)

    def _best(self, rows: Rows, scores: Vectors, k: int, banned: int, one_per_video: bool) -> tuple[Rows, Vectors]:
        videos = self.corpus.videos_of(rows)
        order = np.argsort(-scores, kind="stable")
        order = order[(self.corpus.alive[videos] & (videos != banned) & np.isfinite(scores))[order]]
        if one_per_video:
            order = order[np.sort(np.unique(videos[order], return_index=True)[1])]
        return rows[order[:k]], scores[order[:k]]
