"""Proposals and detections on disk: ActivityNet's results JSON, or a table."""

import json
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hico_eval.datasets.segment_tables import read_segment_rows, write_table
from hico_eval.datasets.text import read_json
from hico_eval.errors import LabelError, UsageError
from hico_eval.files import atomic_output, refuse_foreign

_HEADER = ("video", "start", "end", "score")


class Predicted(NamedTuple):
    """One video's proposals; with labels, its detections."""

    times: NDArray[np.float64]
    scores: NDArray[np.float64]
    labels: list[str] | None = None

    def with_labels_in(self, classes: set[str]) -> Predicted:
        rows = [row for row, label in enumerate(self.labels or []) if label in classes]
        return Predicted(self.times[rows], self.scores[rows], [(self.labels or [])[row] for row in rows])


def read_predictions(path: Path) -> dict[str, Predicted]:
    if path.suffix.lower() == ".json":
        if not isinstance(results := read_json(path).get("results"), dict):
            raise LabelError(f'{path} has no "results" that map each video to its list of segments.')
    else:
        results = defaultdict(list)
        for _, cells, times in read_segment_rows(path):
            if times:
                score = cells.get("score", "").replace(",", ".")
                results[cells["video"]].append({"segment": times, "score": score, "label": cells.get("label") or None})
    predictions = {name: _predicted(path, name, items) for name, items in results.items()}
    if len({found.labels is None for found in predictions.values() if len(found.scores)}) > 1:
        raise LabelError(f"{path} has labels on some segments only. Give all of them one, or none.")
    return predictions


def _predicted(path: Path, name: str, items: list[dict[str, Any]]) -> Predicted:
    try:
        times = np.array([item["segment"] for item in items], np.float64).reshape(len(items), 2)
        scores = np.array([item["score"] for item in items], np.float64).reshape(len(items))
        labels = [item.get("label") for item in items]
        if np.isfinite(times).all() and np.isfinite(scores).all() and labels.count(None) in (0, len(labels)):
            return Predicted(times, scores, None if None in labels else list(map(str, labels)))
    except AttributeError, KeyError, TypeError, ValueError:
        pass
    raise LabelError(f"{path}: each segment of {name} needs a start, an end and a score, and all or none a label.")


def require_predictions_output(path: Path) -> None:
    def is_ours(path: Path) -> bool:
        with path.open("rb") as file:
            return file.read(64).startswith((b'{"version": "hico-eval"', ",".join(_HEADER).encode()))

    if path.suffix.lower() not in (".json", ".csv"):
        raise UsageError(f"Proposals are written as NAME.json or NAME.csv, not {path}.")
    refuse_foreign(path, "a file of proposals", is_ours)


def write_predictions(path: Path, predictions: Mapping[str, Predicted]) -> None:
    rows = {
        name: list(zip(*found.times.T.tolist(), found.scores.tolist(), *filter(None, [found.labels]), strict=True))
        for name, found in predictions.items()
    }
    with atomic_output(path) as draft:
        if path.suffix.lower() == ".csv":
            header = [*_HEADER, *["label"] * any(found.labels for found in predictions.values())]
            write_table(draft, header, ((name, *row) for name, its_rows in rows.items() for row in its_rows))
            return
        results = {
            name: [{"segment": row[:2], **dict(zip(("score", "label"), row[2:], strict=False))} for row in its_rows]
            for name, its_rows in rows.items()
        }
        draft.write_text(json.dumps({"version": "hico-eval", "external_data": {}, "results": results}), "utf-8")
