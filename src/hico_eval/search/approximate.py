"""A FAISS index of a large store, tuned to a measured recall and kept in the user's cache."""

import json
import math
import uuid
import zipfile
from contextlib import suppress
from pathlib import Path
from typing import Any

import faiss
import numpy as np

from hico_eval.files import atomic_output, cache_folder, digest
from hico_eval.objects import Place
from hico_eval.search.corpus import Corpus, Rows
from hico_eval.search.exact import Vectors, best_columns, normalise
from hico_eval.store.reader import open_store

WANTED_RECALL = 0.97
_K, _QUERIES = 10, 300
_CANDIDATES_A_HIT, _LEAST_CANDIDATES = 4, 64
_POINTS_A_LIST, _MOST_TRAINING_BYTES = 40, 2**30


def candidates_for(k: int) -> int:
    """The index ranks by rounded vectors, so more than `k` are ranked again by the true ones."""
    return max(_CANDIDATES_A_HIT * k, _LEAST_CANDIDATES)


class KeptIndex:
    """The index, with the name, length and checksum of each video as it was indexed."""

    def __init__(self, index: Any, facts: dict[str, Any], ids: list[str], firsts: Rows, fingerprints: Rows):
        self._index, self.facts = index, facts
        self.ids, self.firsts, self.fingerprints = ids, firsts, fingerprints

    @classmethod
    def load(cls, store: Place) -> KeptIndex | None:
        """None if there is none, or it is damaged."""
        folder = _folder(store)
        try:
            with np.load(folder / "videos.npz") as saved:
                facts, ids = json.loads(saved["facts"].item()), json.loads(saved["ids"].tobytes())
                # Mapped, so that it opens at once and may be larger than memory.
                index = faiss.read_index(str(folder / facts["file"]), faiss.IO_FLAG_MMAP_IFC)
                return cls(index, facts, ids, saved["firsts"], saved["fingerprints"])
        except OSError, EOFError, KeyError, ValueError, RuntimeError, zipfile.BadZipFile:
            return None

    def search(self, query: Vectors, count: int) -> Rows:
        """Rows as they were numbered when it was built."""
        return _nearest_rows(self._index, query, count, nprobe=self.facts["lists_searched"])


class FittedIndex:
    """A kept index as it bears on today's store: what it says of a video that has changed or gone is never used."""

    def __init__(self, kept: KeptIndex, corpus: Corpus):
        self.kept, self._corpus = kept, corpus
        now = np.array([corpus.numbers.get(video_id, -1) for video_id in kept.ids])
        same = (corpus.fingerprints[now] == kept.fingerprints) & (np.diff(corpus.firsts)[now] == np.diff(kept.firsts))
        self._videos = np.where(same & (kept.facts["width"] == corpus.width), now, -1)
        self.uncovered = corpus.rows_of(np.setdiff1d(np.flatnonzero(corpus.alive), self._videos))
        """The rows that it doesn't know, which are searched exactly."""
        self.stale_rows = len(self.uncovered) + int(np.diff(kept.firsts)[self._videos < 0].sum())

    def candidates(self, query: Vectors, count: int) -> Rows:
        """Rising rows."""
        found = self.kept.search(query, count)
        then = np.searchsorted(self.kept.firsts, found, side="right") - 1
        rows = self._corpus.firsts[self._videos[then]] + found - self.kept.firsts[then]
        return np.sort(np.concatenate([rows[self._videos[then] >= 0], self.uncovered]))


def build_index(store: Place) -> None:
    with open_store(store) as opened:
        corpus, random = Corpus(opened), np.random.default_rng(0)
        lists = max(1, min(round(math.sqrt(len(corpus))), _MOST_TRAINING_BYTES // (4 * corpus.width * _POINTS_A_LIST)))
        # Between unit vectors, distance ranks as cosine does, and lets each be stored as a small step from its centre.
        index: Any = faiss.index_factory(corpus.width, f"IVF{lists},SQ8")
        index.cp.niter, index.cp.min_points_per_centroid = 8, 1
        index.train(_unit(corpus.vectors(_some_rows(corpus, _POINTS_A_LIST * lists, random))))
        for _, block in corpus.blocks():
            index.add(_unit(block))
        facts = {"file": f"{uuid.uuid4().hex}.faiss", "width": corpus.width, "lists": lists}
        facts |= _tune(index, corpus, _some_rows(corpus, _QUERIES, random))
    with atomic_output((folder := _folder(store)) / str(facts["file"])) as draft:
        faiss.write_index(index, str(draft))
    ids = [video_id if alive else None for video_id, alive in zip(corpus.ids, corpus.alive, strict=True)]
    with atomic_output(folder / "videos.npz") as draft, draft.open("wb") as file:
        names = np.frombuffer(json.dumps(ids).encode(), np.uint8)
        np.savez(file, facts=json.dumps(facts), ids=names, firsts=corpus.firsts, fingerprints=corpus.fingerprints)
    for old in {*folder.glob("*.faiss"), *folder.glob(".*")} - {folder / str(facts["file"])}:
        with suppress(OSError):
            old.unlink()


def _tune(index: Any, corpus: Corpus, rows: Rows) -> dict[str, Any]:
    """The fewest lists to search for the wanted recall. A query's own video is left out, being too easy to find."""
    queries, videos = _unit(corpus.vectors(rows)), corpus.videos_of(rows)
    own = corpus.firsts[videos, None], corpus.firsts[videos + 1, None]
    if len(corpus.ids) <= _K:  # With so few videos, only the query itself is.
        own = rows[:, None], rows[:, None] + 1
    best = []
    for first, block in corpus.blocks():
        scores, numbers = queries @ _unit(block).T, np.arange(first, first + len(block))
        scores[(numbers >= own[0]) & (numbers < own[1])] = -2
        best.append(best_columns(scores, min(_K, len(block)))[0])
    tenth = np.sort(np.hstack(best), axis=1)[:, -_K] - 1e-6
    lists = 1
    while True:
        hits = 0
        for query, least, start, stop in zip(queries, tenth, own[0][:, 0], own[1][:, 0], strict=True):
            others = faiss.IDSelectorNot(mine := faiss.IDSelectorRange(int(start), int(stop)))  # noqa: F841
            found = _nearest_rows(index, query, candidates_for(_K), nprobe=lists, sel=others)
            hits += min(_K, int(np.count_nonzero(_unit(corpus.vectors(np.sort(found))) @ query >= least)))
        if (recall := hits / (_K * len(queries))) >= WANTED_RECALL or lists == index.nlist:
            return {"lists_searched": lists, "recall_at_10": round(recall, 4)}
        lists = min(math.ceil(1.4 * lists), index.nlist)


def _nearest_rows(index: Any, query: Vectors, count: int, **settings: Any) -> Rows:
    rows: Rows = index.search(query[None], count, params=faiss.SearchParametersIVF(**settings))[1][0]
    return rows[rows >= 0]  # Too few are padded with -1.


def _some_rows(corpus: Corpus, count: int, random: np.random.Generator) -> Rows:
    return np.sort(random.choice(len(corpus), min(count, len(corpus)), replace=False))


def _unit(vectors: Vectors) -> Vectors:
    return normalise(np.nan_to_num(vectors, posinf=0, neginf=0))


def _folder(store: Place) -> Path:
    return cache_folder("indexes") / digest(str(store.resolve()))
