"""What the evaluators on frozen features see: one vector and one label for each video."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hico_eval.datasets.matching import LabelledVideos, MatchedSplit, match_labels
from hico_eval.datasets.names import group_of
from hico_eval.datasets.splits import Labels
from hico_eval.errors import StoreError, UsageError, name_some
from hico_eval.metrics.result import Result, mean_of_splits
from hico_eval.store.reader import Store, open_store


@dataclass(frozen=True)
class Examples:
    vectors: NDArray[np.float32]
    """`[videos, D]`. An evaluator may rescale them in place."""
    labels: list[str]
    ids: list[str]

    @classmethod
    def of(cls, features: ArrayLike, labels: ArrayLike, ids: Sequence[str] | None = None) -> Examples:
        """A copy of `[videos, D]` or `[videos, clips, D]` features, with labels of any type."""
        vectors = np.array(features, np.float32, order="C")
        vectors = vectors.mean(axis=1) if vectors.ndim == 3 else vectors
        names = [str(label) for label in np.asarray(labels).tolist()]
        if vectors.ndim != 2 or not vectors.size or len(names) != len(vectors) or not np.isfinite(vectors).all():
            raise UsageError(f"Features must be finite [videos, D], not {vectors.shape} for {len(names)} labels.")
        return cls(vectors, names, [str(number) for number in range(len(names))] if ids is None else list(ids))

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def groups(self) -> list[str]:
        return [group_of(video_id) for video_id in self.ids]

    def pick(self, rows: NDArray[np.int64]) -> Examples:
        return Examples(self.vectors[rows], [self.labels[row] for row in rows], [self.ids[row] for row in rows])

    def numbers(self, classes: Sequence[str]) -> NDArray[np.int64]:
        return class_numbers(self.labels, classes)


Evaluator = Callable[[Examples, Examples | None], Result]


def class_numbers(labels: Sequence[str], classes: Sequence[str]) -> NDArray[np.int64]:
    """Each label's place among `classes`, or -1."""
    places = {label: place for place, label in enumerate(classes)}
    return np.array([places.get(label, -1) for label in labels], np.int64)


def evaluate_stores(evaluator: Evaluator, stores: Sequence[str | Path | Store], labels: Labels) -> list[Result]:
    """One result for each store, all on the same videos, so that `results[1] - results[0]` is their difference."""
    with ExitStack() as stack:
        opened = [store if isinstance(store, Store) else stack.enter_context(open_store(store)) for store in stores]
        for store in opened:
            store.require_features()
        splits = match_labels(labels, opened)
        return [evaluate_splits(evaluator, store, splits, number) for number, store in enumerate(opened)]


def evaluate_splits(evaluator: Evaluator, store: Store, splits: Sequence[MatchedSplit], number: int) -> Result:
    """`number` is the store's place among those that the splits were matched to."""
    by_split = {}
    for split in splits:
        test = _examples(store, split.test, number) if split.test else None
        result = evaluator(_examples(store, split.train, number), test)
        facts: dict[str, Any] = {"coverage": split.coverage, "missing": split.missing}
        facts |= {"store": str(store.path), "failed_in_store": len(store.failures), "recipe": store.recipe}
        by_split[split.name] = replace(result, details=result.details | facts)
    return mean_of_splits(by_split)


def _examples(store: Store, videos: LabelledVideos, number: int) -> Examples:
    ids = videos.ids[number]
    vectors = store.mean_features(ids)
    if broken := [ids[row] for row in np.flatnonzero(~np.isfinite(vectors.sum(axis=1, dtype=np.float64)))]:
        raise StoreError(f"{store.path} has features that are not finite for {name_some(broken)}. Extract them again.")
    return Examples(vectors, videos.labels, ids)
