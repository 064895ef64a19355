"""Videos with labelled time segments, and which of them train and which test."""

import logging
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from hico_eval.datasets.matching import require_present
from hico_eval.datasets.names import NameMatcher
from hico_eval.errors import LabelError, UsageError, name_some

log = logging.getLogger(__name__)


TRAINING, VALIDATION, TEST = "training", "validation", "test"
_SUBSETS = {"train": TRAINING, "val": VALIDATION, "valid": VALIDATION, "validate": VALIDATION, "testing": TEST}


class Segment(NamedTuple):
    start: float
    end: float
    label: str
    """Empty where the file has no labels."""


@dataclass
class AnnotatedVideo:
    name: str
    subset: str = ""
    duration: float | None = None
    fold: str | None = None
    segments: list[Segment] = field(default_factory=list)
    ambiguous: list[Segment] = field(default_factory=list)
    """Stretches where a detection is neither right nor wrong."""

    def add(self, segment: Segment) -> None:
        (self.ambiguous if segment.label.casefold() == "ambiguous" else self.segments).append(segment)


def subset_name(text: str) -> str:
    text = text.strip().casefold()
    return _SUBSETS.get(text, text)


def is_thumos(videos: Collection[AnnotatedVideo]) -> bool:
    return all(video.name.startswith(("video_validation_", "video_test_")) for video in videos)


def labelled_subsets(videos: Iterable[AnnotatedVideo]) -> list[str]:
    return sorted({video.subset for video in videos if video.segments})


def in_subset(videos: Collection[AnnotatedVideo], subset: str) -> list[AnnotatedVideo]:
    if subset_name(subset) not in (subsets := labelled_subsets(videos)):
        found = ", ".join(filter(None, subsets)) or "none"
        raise LabelError(f"The annotations have no segments in a subset {subset}. Their subsets are: {found}.")
    return [video for video in videos if video.subset == subset_name(subset)]


def oddities(videos: Collection[AnnotatedVideo]) -> dict[str, int]:
    """Real files have all of these. They are kept, as the official program keeps them."""
    segments = [(video, segment) for video in videos for segment in video.segments]
    return {
        "segments": len(segments),
        "empty_segments": sum(segment.end <= segment.start for _, segment in segments),
        "repeated_segments": sum(len(video.segments) - len(set(video.segments)) for video in videos),
        "overlong_segments": sum(segment.end > (video.duration or segment.end) for video, segment in segments),
        "ambiguous_segments": sum(len(video.ambiguous) for video in videos),
    }


def match_videos(
    videos: Collection[AnnotatedVideo], video_ids: Iterable[str], *, allow_missing: bool
) -> tuple[dict[str, AnnotatedVideo], list[str]]:
    """The annotations by stored id, and the names of the videos with segments that the store lacks."""
    ids = NameMatcher(video_ids).match_all([video.name for video in videos])
    missing = [video.name for video, video_id in zip(videos, ids, strict=True) if not video_id and video.segments]
    require_present(missing, sum(bool(video.segments) for video in videos), "Extract them", allow_missing)
    require_distinct([video.name for video in videos], ids)
    return {video_id: video for video, video_id in zip(videos, ids, strict=True) if video_id}, missing


def require_distinct(names: list[str], matches: list[str | None]) -> None:
    for match, count in Counter(filter(None, matches)).most_common(1):
        if count > 1:
            twins = [name for name, other in zip(names, matches, strict=True) if other == match]
            raise LabelError(f"The names {name_some(twins)} all mean the video {match}. Spell it one way.")


def mistimed_videos(videos: Mapping[str, AnnotatedVideo], durations_s: Mapping[str, float]) -> list[str]:
    """A stored length far from the annotated one means another cut of the video, or a wrong stride on import."""
    faults = {}
    for video_id, video in videos.items():
        stored = durations_s[video_id]
        annotated = video.duration or max([stored, *(segment.end for segment in video.segments)])
        if abs(annotated - stored) > max(0.05 * annotated, 2):
            faults[video_id] = f"{video_id} ({stored:.1f} s stored, {annotated:.1f} s annotated)"
    if faults:
        log.warning(
            "%s videos differ in length from their annotations: %s.", len(faults), name_some([*faults.values()])
        )
    return list(faults)


@dataclass(frozen=True, kw_only=True)
class Partition:
    """Which videos train and which are tested."""

    train_subset: str | None = None
    """The default is training, or where there is none, as in THUMOS14, validation."""
    subset: str | None = None
    """The subset to test on. The default is validation, or else test."""
    fold: str | None = None
    """Test on the videos whose `fold` is this, and train on all others."""
    allow_missing: bool = False
    """Go on with the videos that are there, and report the coverage, when some annotated ones are not."""

    def divide(self, videos: Collection[AnnotatedVideo]) -> tuple[list[AnnotatedVideo], list[AnnotatedVideo]]:
        subsets = labelled_subsets(videos)
        if self.fold is not None:
            if self.subset or self.train_subset:
                raise UsageError("Give either --fold or subsets, not both.")
            held = {video.name for video in videos if video.fold == str(self.fold)}
            if not 0 < len(held) < len(videos):
                folds = ", ".join(sorted({video.fold for video in videos if video.fold})) or "none"
                raise LabelError(f"The annotations can't be divided by fold {self.fold}. Their folds are: {folds}.")
        elif len(subsets) == 1 and not (self.subset or self.train_subset):
            videos = in_subset(videos, subsets[0])
            held = {video.name for video in [video for video in videos if video.segments][1::5]}
            log.info("The annotations have no subset to test on, so every fifth video is kept for that.")
        else:
            training = subset_name(self.train_subset or (TRAINING if TRAINING in subsets else VALIDATION))
            tested = subset_name(self.subset or (VALIDATION if VALIDATION in {*subsets} - {training} else TEST))
            if training == tested:
                raise UsageError(f"The subset {tested} can't be both trained and tested on. Give --train-subset.")
            return in_subset(videos, training), in_subset(videos, tested)
        return [video for video in videos if video.name not in held], [video for video in videos if video.name in held]

    def title(self, training: list[AnnotatedVideo], tested: list[AnnotatedVideo]) -> str:
        if self.fold is not None:
            return f"fold {self.fold}"
        return "held out" if tested[0].subset == training[0].subset else tested[0].subset
