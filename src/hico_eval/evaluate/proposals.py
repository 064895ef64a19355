"""Score temporal proposals by AR@AN and AUC, and detections by mAP."""

import logging
from collections.abc import Collection, Mapping, Sequence
from typing import Any, Literal

import numpy as np

from hico_eval.datasets.annotations import (
    TEST,
    VALIDATION,
    AnnotatedVideo,
    Segment,
    in_subset,
    is_thumos,
    labelled_subsets,
    oddities,
    require_distinct,
)
from hico_eval.datasets.names import NameMatcher
from hico_eval.datasets.predictions import Predicted
from hico_eval.errors import LabelError, name_some
from hico_eval.evaluate.examples import class_numbers
from hico_eval.metrics.result import Result, resample_counts
from hico_eval.metrics.segments import Segments, proposal_recall, rank_detections, resampled_precisions

log = logging.getLogger(__name__)

Thresholds = Literal["auto", "activitynet", "thumos"]

_ACTIVITYNET = np.linspace(0.5, 0.95, 10).tolist()
# For recall, and for mAP.
_THRESHOLDS = {
    "activitynet": (_ACTIVITYNET, _ACTIVITYNET),
    "thumos": (np.linspace(0.5, 1, 11).tolist(), [0.3, 0.4, 0.5, 0.6, 0.7]),
}
_ANS = (1, 5, 10, 50, 100)
_MAP_RESAMPLES = 200  # Each one ranks every detection again.
_MOST_RANKED = 2**25


def evaluate_results(
    results: Mapping[str, Predicted], videos: Collection[AnnotatedVideo], subset: str | None, thresholds: Thresholds
) -> Result:
    """Without `subset`, the one that is usually tested, or else the one that the results are of."""
    names = list(results)
    matches = NameMatcher(video.name for video in videos).match_all(names)
    require_distinct(names, matches)
    if names and not any(matches):
        raise LabelError(f"None of the results' videos is annotated: {name_some(names)}. Check both files.")
    by_name = {match or name: results[name] for name, match in zip(names, matches, strict=True)}
    if subset is None:
        answered = labelled_subsets(video for video in videos if video.name in by_name) or labelled_subsets(videos)
        usual = (TEST, VALIDATION) if is_thumos(videos) else (VALIDATION, TEST)
        subset = next((name for name in usual if name in answered), answered[0])
    labelled = any(found.labels for found in results.values())
    return score_segments(in_subset(videos, subset), by_name, by_name if labelled else None, thresholds)


def score_segments(
    videos: Collection[AnnotatedVideo],
    proposals: Mapping[str, Predicted],
    detections: Mapping[str, Predicted] | None,
    thresholds: Thresholds = "auto",
) -> Result:
    """The predictions are by the annotations' own names. Intervals resample the videos."""
    if thresholds == "auto":
        thresholds = "thumos" if is_thumos(videos) else "activitynet"
    # Videos with segments come first, since only they count for recall.
    videos = sorted(videos, key=lambda video: not video.segments)
    numbers = {video.name: number for number, video in enumerate(videos)}
    classes = sorted({segment.label for video in videos for segment in video.segments})
    truth = _true_segments([video.segments for video in videos], classes)
    sizes = np.bincount(truth.videos)
    recall = proposal_recall(truth, found := _predicted_segments(proposals, numbers), _THRESHOLDS[thresholds][0])
    if (truth.times[:, 0] == truth.times[:, 1]).any() and (found.times[:, 0] == found.times[:, 1]).any():
        log.warning("Both files have segments of no length. Officially two such are a miss for recall, a hit for mAP.")
    counts = resample_counts(len(sizes))
    curve, curves = 100 * recall.found.mean(axis=0), 100 * (counts @ recall.found_by_video) / (counts @ sizes)[:, None]
    scores = {"auc": float(recall.area(curve))} | {f"ar/{an}": float(curve[an - 1]) for an in _ANS}
    resampled = {"auc": recall.area(curves)} | {f"ar/{an}": curves[:, an - 1] for an in _ANS}
    per_class: dict[str, Any] = {}
    if detections is not None:
        ambiguous, limits = _true_segments([video.ambiguous for video in videos], []), _THRESHOLDS[thresholds][1]
        rankings = rank_detections(truth, _predicted_segments(detections, numbers, classes), limits, ambiguous)
        precisions = 100 * np.array([[ranking.average_precision() for ranking in row] for row in rankings])
        # The last row is for detections in videos outside the subset, which count once in every resample.
        weights = np.vstack([resample_counts(len(videos))[:_MAP_RESAMPLES].T, np.ones(_MAP_RESAMPLES, np.float32)])
        parts = np.array_split(weights, min(1 + len(found.videos) * _MAP_RESAMPLES // _MOST_RANKED, 100), axis=1)
        by_class = [np.hstack([resampled_precisions(row, part) for part in parts]) for row in rankings]
        known = np.isfinite(by_class)
        drawn = 100 * np.where(known, by_class, 0).sum(axis=0) / np.maximum(known.sum(axis=0), 1)
        # Repeating videos flatters an interpolated AP, so the resamples are centred on the score again.
        drawn = (drawn + (precisions.mean(axis=0) - drawn.mean(axis=1))[:, None]).clip(0, 100)
        names = [f"map/{limit:g}" for limit in limits]
        scores |= dict(zip(names, precisions.mean(axis=0).tolist(), strict=True))
        scores["map/average"] = float(precisions.mean())
        resampled |= dict(zip(names, drawn, strict=True)) | {"map/average": drawn.mean(axis=0)}
        per_class = {
            label: {"ap": {f"{limit:g}": value for limit, value in zip(limits, row, strict=True)}}
            for label, row in zip(classes, precisions.tolist(), strict=True)
        }
    details = {
        "subset": videos[0].subset,
        "thresholds": thresholds,
        "videos": len(sizes),
        **oddities(videos),
        "proposals": len(found.videos),
        "videos_without_proposals": len(set(range(len(sizes))) - set(np.unique(found.videos).tolist())),
        "proposals_outside_the_subset": int((found.videos < 0).sum()),
        "curve": {"an": recall.proposals_a_video.tolist(), "ar": curve.tolist()},
    }
    predictions = [
        {"video": video.name, "segments": size, "recall": 100 * hits / size}
        for video, size, hits in zip(videos, sizes.tolist(), recall.found_by_video[:, -1].tolist(), strict=False)
    ]
    return Result(
        protocol="proposals",
        scores=scores,
        resampled=resampled,
        details=details,
        per_class=per_class,
        predictions=predictions,
    )


def _true_segments(by_video: Sequence[list[Segment]], classes: list[str]) -> Segments:
    segments = [segment for its_segments in by_video for segment in its_segments]
    return Segments(
        np.repeat(np.arange(len(by_video)), [len(its_segments) for its_segments in by_video]),
        np.array([segment[:2] for segment in segments], np.float64).reshape(-1, 2),
        class_numbers([segment.label for segment in segments], classes),
        np.zeros(len(segments)),
    )


def _predicted_segments(
    predictions: Mapping[str, Predicted], numbers: dict[str, int], classes: list[str] | None = None
) -> Segments:
    parts = [Predicted(np.empty((0, 2)), np.empty(0)), *predictions.values()]
    videos = np.repeat([-1, *(numbers.get(name, -1) for name in predictions)], [len(part.scores) for part in parts])
    kinds = np.zeros_like(videos)
    if classes is not None:
        labels = [label for part in parts for label in part.labels or []]
        if ((kinds := class_numbers(labels, classes)) < 0).any():
            unknown = sorted(set(labels) - set(classes))
            raise LabelError(
                f"The results have labels that the subset lacks: {name_some(unknown)}. Check the spelling."
            )
    times, scores = np.concatenate([part.times for part in parts]), np.concatenate([part.scores for part in parts])
    return Segments(videos, times, kinds, scores)
