"""Retrieval: test videos search the training videos by cosine."""

import logging
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from hico_eval.errors import LabelError, name_some
from hico_eval.evaluate.classification import classes_of
from hico_eval.evaluate.examples import Examples
from hico_eval.machine import usable_cores
from hico_eval.metrics.ranking import average_precision
from hico_eval.metrics.result import Result, summarise
from hico_eval.search.exact import best_columns, normalise, similarity_blocks

log = logging.getLogger(__name__)

KS = (1, 5, 10, 20, 50)


def evaluate_retrieval(gallery: Examples, queries: Examples | None = None) -> Result:
    """R@k and mAP. With no `queries`, each video is ranked against all the others."""
    classes = classes_of(gallery)
    normalise(gallery.vectors)
    gallery_classes = gallery.numbers(classes)
    sizes = np.bincount(gallery_classes)
    members = [*np.split(np.argsort(gallery_classes, kind="stable"), np.cumsum(sizes))]  # The last, empty, is -1's.
    own_rows = None
    if queries is None:
        own_rows = np.flatnonzero(sizes[gallery_classes] > 1)
        if not len(own_rows):
            raise LabelError("No class has two videos, so there is nothing to find. Keep each class in one folder.")
        if alone := [label for label, size in zip(classes, sizes, strict=True) if size == 1]:
            log.warning("Classes with one video have nothing to find and give no query: %s.", name_some(alone))
        queries = gallery.pick(own_rows) if alone else gallery
    else:
        normalise(queries.vectors)
    query_classes, size = queries.numbers(classes), len(gallery) - (own_rows is not None)
    neighbours, precisions = [], []
    with ThreadPoolExecutor(usable_cores()) as pool:
        for first, scores in similarity_blocks(queries.vectors, gallery.vectors):
            block = slice(first, first + len(scores))
            if own_rows is not None:
                scores[np.arange(len(scores)), own_rows[block]] = -np.inf
            neighbours.append(best_columns(scores, min(KS[-1], size))[1])
            relevant = [members[number] for number in query_classes[block]]
            shares = np.array_split(np.arange(len(scores)), usable_cores())
            for share in [pool.submit(_precisions, scores, relevant, rows) for rows in shares]:
                precisions += share.result()
    nearest = np.concatenate(neighbours)
    hits = gallery_classes[nearest] == query_classes[:, None]
    return summarise(
        "retrieval",
        {**{f"recall/{k}": hits[:, :k].any(axis=1) for k in KS}, "map": np.array(precisions)},
        queries.labels,
        queries.groups,
        against_each_other=own_rows is not None,
        details={"queries": len(queries), "gallery": size, "classes": len(classes)},
        predictions=[
            {
                "video": video_id,
                "label": label,
                "predicted": gallery.labels[columns[0]],
                "nearest": [gallery.ids[column] for column in columns],
                "average_precision": 100 * precision,
            }
            for video_id, label, columns, precision in zip(
                queries.ids, queries.labels, nearest[:, :5].tolist(), precisions, strict=True
            )
        ],
    )


def _precisions(scores: np.ndarray, relevant: list[np.ndarray], rows: np.ndarray) -> list[float]:
    return [average_precision(scores[row], relevant[row]) for row in rows]
