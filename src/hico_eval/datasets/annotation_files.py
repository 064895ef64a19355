"""Read segment annotations: ActivityNet's JSON in its official and BMN forms, THUMOS14's text files, or a table."""

import math
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from hico_eval.datasets.annotations import AnnotatedVideo, Segment, subset_name
from hico_eval.datasets.lists import column_name, read_rows
from hico_eval.datasets.matching import usual_spellings
from hico_eval.datasets.segment_tables import read_segment_rows, seconds
from hico_eval.datasets.text import read_json, read_text
from hico_eval.errors import LabelError

_THUMOS_FILE = re.compile(r"(.+)_(val|test)\.txt", re.IGNORECASE)
_SUBSET_IN_NAME = re.compile(r"(?:^|[\W_])(train|training|val|validation|test|testing)(?:$|[\W_])", re.IGNORECASE)


def read_annotations(paths: Iterable[str | Path]) -> list[AnnotatedVideo]:
    """Each path is a file, or a folder of THUMOS14's or BMN's files. Videos come sorted by name."""
    videos: dict[str, AnnotatedVideo] = {}
    files = [file for path in paths for file in _files_in(Path(path))]
    for file in dict.fromkeys(file.absolute() for file in files):
        for where, video in _read(file):
            known = videos.setdefault(video.name, video)
            if known is video:
                continue
            if known.subset and video.subset not in ("", known.subset):
                raise LabelError(f"{where}: {video.name} is in both {known.subset} and {video.subset}. Choose one.")
            known.subset, known.duration = known.subset or video.subset, known.duration or video.duration
            known.segments += video.segments
            known.ambiguous += video.ambiguous
    if not any(video.segments for video in videos.values()):
        raise LabelError(f"There are no segments in {', '.join(map(str, files[:3]))}.")
    usual = usual_spellings(segment.label for video in videos.values() for segment in video.segments)
    has_subsets = any(video.subset for video in videos.values())
    for video in videos.values():
        if has_subsets and video.segments and not video.subset:
            raise LabelError(f"{video.name} has no subset, though other videos have. Give it one.")
        if len(usual) > 1 and not all(segment.label for segment in video.segments):
            raise LabelError(f"A segment of {video.name} has no label, though others have. Give it one.")
        video.segments = [Segment(start, end, usual[label]) for start, end, label in video.segments]
    return [videos[name] for name in sorted(videos)]


def _files_in(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    files = [file for pattern in ("*", "*/*") for file in sorted(path.glob(pattern)) if file.name[0] != "."]
    found = [file for file in files if _THUMOS_FILE.fullmatch(file.name)]
    if not found and len(found := [file for file in files if file.suffix.lower() == ".json"]) != 1:
        raise LabelError(f"{path} holds neither THUMOS14's text files nor just one JSON file. Name the file itself.")
    return found


def _read(path: Path) -> Iterator[tuple[str, AnnotatedVideo]]:
    if path.suffix.lower() == ".json":
        yield from ((str(path), video) for video in _read_database(path))
    elif match := _THUMOS_FILE.fullmatch(path.name):
        yield from _read_thumos(path, match[1], subset_name(match[2]))
    else:
        for where, cells, times in read_segment_rows(path):
            duration = seconds(cells["duration"], where) if cells.get("duration") else None
            subset = subset_name(cells.get("subset", "")) if "subset" in cells else _subset_from_name(path)
            video = AnnotatedVideo(cells["video"], subset, duration, cells.get("fold"))
            if times and not cells.get("label", "none"):
                raise LabelError(f"{where} has no label. Fill it in.")
            if times:
                video.add(Segment(*times, cells.get("label", "")))
            yield where, video


def _read_thumos(path: Path, label: str, subset: str) -> Iterator[tuple[str, AnnotatedVideo]]:
    for number, line in enumerate(read_text(path).splitlines(), start=1):
        if words := line.split():
            where = f"{path}, line {number}"
            if len(words) != 3:
                raise LabelError(f"{where} must hold a video, a start and an end, as in THUMOS14's files.")
            video = AnnotatedVideo(words[0], subset)
            video.add(Segment(seconds(words[1], where), seconds(words[2], where), label))
            yield where, video


def _read_database(path: Path) -> Iterator[AnnotatedVideo]:
    content = read_json(path)
    if "results" in content:
        raise LabelError(f"{path} holds results, not annotations.")
    database, subsets = content.get("database", content), {} if "database" in content else _bmn_subsets(path)
    if not isinstance(database, dict):
        raise LabelError(f"{path}: database must map each video's name to its annotations.")
    for name, entry in database.items():
        try:
            subset = subset_name(entry.get("subset") or subsets.get(name) or _subset_from_name(path))
            duration = entry.get("duration", entry.get("duration_second"))
            fold = None if entry.get("fold") is None else str(entry["fold"])
            video = AnnotatedVideo(name, subset, _finite(duration) if duration else None, fold)
            for item in entry.get("annotations") or []:
                start, end = map(_finite, item["segment"])
                video.add(Segment(start, end, "" if item.get("label") is None else str(item["label"])))
        except AttributeError, KeyError, TypeError, ValueError:
            raise LabelError(
                f'{path}: the entry {name} is not like {{"subset": "training", "duration": 60, "annotations": '
                '[{"segment": [1.5, 4], "label": "jump"}]}.'
            ) from None
        yield video


def _bmn_subsets(path: Path) -> dict[str, str]:
    """BMN's form keeps the subsets in a table beside the JSON file."""
    for table in sorted(path.parent.glob("video_info*.csv")):
        header, *rows = [row.cells for row in read_rows(table)] or [[]]
        records = [dict(zip(map(column_name, header), row, strict=False)) for row in rows]
        return {record["video"]: record["subset"] for record in records if record.keys() >= {"video", "subset"}}
    return {}


def _subset_from_name(path: Path) -> str:
    return subset_name(match[1]) if (match := _SUBSET_IN_NAME.search(path.stem)) else ""


def _finite(value: Any) -> float:
    if not math.isfinite(number := float(value)):
        raise ValueError(value)
    return number
