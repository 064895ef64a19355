"""ActivityNet's scores for temporal proposals and detections, equal to its official program's."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Whole = NDArray[np.int64]

_POINTS = 100
_NEVER = np.iinfo(np.int64).max


class Segments(NamedTuple):
    """One row a segment, in seconds. Videos and classes are numbers; a video outside the ground truth is -1."""

    videos: Whole
    times: Floats
    classes: Whole
    scores: Floats

    def pick(self, rows: NDArray[np.integer] | NDArray[np.bool_]) -> Segments:
        return Segments(self.videos[rows], self.times[rows], self.classes[rows], self.scores[rows])

    def best_first(self) -> Segments:
        """Of equal scores, the later entry comes first."""
        return self.pick(np.argsort(self.scores, kind="stable")[::-1])


def overlap(first: Floats, second: Floats) -> Floats:
    """The IoU of segments `[..., 2]`, broadcast. Two of no length give NaN."""
    shared = (np.minimum(first[..., 1], second[..., 1]) - np.maximum(first[..., 0], second[..., 0])).clip(0)
    with np.errstate(invalid="ignore"):
        ratio: Floats = shared / ((second[..., 1] - second[..., 0]) + (first[..., 1] - first[..., 0]) - shared)
    return ratio


def _rows_by(keys: Whole, count: int) -> list[Whole]:
    """The rows with each key from 0 to `count` - 1, in their order."""
    order = np.argsort(keys, kind="stable")
    return np.split(order, np.searchsorted(keys[order], np.arange(count + 1)))[1:-1]


@dataclass(frozen=True)
class Recall:
    proposals_a_video: Floats
    """`[points]`: the curve's AN."""
    found: Floats
    """`[thresholds, points]`: the share of true segments that are matched."""
    found_by_video: Floats
    """`[videos, points]`: how many are matched, as a mean over the thresholds."""

    def area(self, curves: Floats) -> Floats:
        """The AUC of average recall curves `[..., points]`, as a share."""
        return np.asarray(np.trapezoid(curves, self.proposals_a_video) / self.proposals_a_video[-1])


def proposal_recall(truth: Segments, proposals: Segments, thresholds: Sequence[float], budget: float = 100) -> Recall:
    """Each video gets a share of `budget` proposals a video in proportion to how many it has.

    Every video from 0 up has a true segment. The order of operations is the official one, as truncation depends on it.
    """
    videos, proposals = int(truth.videos.max()) + 1, proposals.best_first()
    rows = _rows_by(proposals.videos, videos)
    counts = np.array([len(part) for part in rows])
    kept = np.minimum((counts * (budget * float(videos) / max(len(proposals.videos), 1))).astype(np.int64), counts)
    total = int(kept.sum()) or videos
    shares = np.arange(1, _POINTS + 1) / float(_POINTS) * (budget * float(videos) / total)
    used = np.minimum((kept[:, None] * shares).astype(np.int64), kept[:, None])
    first_match, limits = np.full((len(thresholds), len(truth.videos)), _NEVER), np.array(thresholds)[:, None, None]
    for true_rows, its_rows, count in zip(_rows_by(truth.videos, videos), rows, kept.tolist(), strict=True):
        if count:
            matches = overlap(truth.times[true_rows, None], proposals.times[its_rows[:count]]) >= limits
            first_match[:, true_rows] = np.where(matches.any(axis=2), matches.argmax(axis=2), _NEVER)
    found = first_match[..., None] < used[truth.videos]
    by_video = np.zeros((videos, _POINTS))
    np.add.at(by_video, truth.videos, found.mean(axis=0))
    return Recall(shares * (float(total) / videos), found.mean(axis=1), by_video)


class Ranking(NamedTuple):
    """One class's hits at one threshold."""

    places: Whole
    """Each hit's place among the class's detections, best first."""
    videos: Whole
    """The video of each of those detections."""
    true_videos: Whole
    """The video of each true segment of the class."""

    def average_precision(self) -> float:
        precisions = np.arange(1, len(self.places) + 1) / (self.places + 1)
        return float(np.maximum.accumulate(precisions[::-1]).sum() / len(self.true_videos))


def rank_detections(
    truth: Segments, detections: Segments, thresholds: Sequence[float], ambiguous: Segments | None = None
) -> list[list[Ranking]]:
    """For each class from 0 up, its ranking at each threshold.

    As in THUMOS14's program, a miss that touches an ambiguous segment is left out.
    """
    detections, classes = detections.best_first(), int(truth.classes.max()) + 1
    rows, true_rows = _pairs(detections.videos * classes + detections.classes, truth.videos * classes + truth.classes)
    ratios = overlap(detections.times[rows], truth.times[true_rows])
    ratios[np.isnan(ratios)] = np.inf  # The official program takes 0 / 0 for the best of hits.
    order = np.lexsort((-true_rows, -ratios, rows))
    rows, true_rows, ratios = rows[order], true_rows[order], ratios[order]
    hits = np.zeros((len(thresholds), len(detections.videos)), bool)
    for hit, threshold in zip(hits, thresholds, strict=True):
        claimed, last, near = set(), -1, ratios >= threshold
        for row, true_row in zip(rows[near].tolist(), true_rows[near].tolist(), strict=True):
            if row != last and true_row not in claimed:
                claimed.add(true_row)
                hit[last := row] = True
    excused = np.zeros(len(detections.videos), bool)
    if ambiguous:
        rows, others = _pairs(detections.videos, ambiguous.videos)
        excused[rows[overlap(detections.times[rows], ambiguous.times[others]) > 0]] = True
    rankings = []
    for its, true in zip(_rows_by(detections.classes, classes), _rows_by(truth.classes, classes), strict=True):
        counted = [its[hit[its] | ~excused[its]] for hit in hits]
        rankings.append(
            [
                Ranking(np.flatnonzero(hit[rows]), detections.videos[rows], truth.videos[true])
                for hit, rows in zip(hits, counted, strict=True)
            ]
        )
    return rankings


def resampled_precisions(rankings: Sequence[Ranking], counts: NDArray[np.float32]) -> Floats:
    """`[rankings, resamples]`: one class's AP when video v counts `counts[v, resample]` times; NaN with no truth."""
    precisions = np.zeros((len(rankings), counts.shape[1]))
    seen, seen_videos = counts[:0], None
    for precision, (places, videos, _) in zip(precisions, rankings, strict=True):
        if not len(places):
            continue
        if seen_videos is None or not np.array_equal(videos, seen_videos):
            seen, seen_videos = counts[videos].cumsum(axis=0), videos
        weights = counts[videos[places]]
        best = np.maximum.accumulate((weights.cumsum(axis=0) / np.maximum(seen[places], 1))[::-1], axis=0)[::-1]
        precision += (weights * best).sum(axis=0)
    with np.errstate(invalid="ignore"):
        shares: Floats = precisions / counts[rankings[0].true_videos].sum(axis=0)
    return shares


def _pairs(keys: Whole, other_keys: Whole) -> tuple[Whole, Whole]:
    """Every pair of rows whose keys are equal."""
    order = np.argsort(other_keys, kind="stable")
    firsts, stops = (np.searchsorted(other_keys[order], keys, side=side) for side in ("left", "right"))
    rows = np.repeat(np.arange(len(keys)), stops - firsts)
    return rows, order[np.arange(len(rows)) + (stops - np.cumsum(stops - firsts))[rows]]
