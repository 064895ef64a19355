"""The classes, queries and videos that show why the scores are what they are."""

import base64
import logging
from collections import Counter
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from hico_eval.datasets.annotations import AnnotatedVideo
from hico_eval.datasets.names import NameMatcher
from hico_eval.datasets.videos import VideoFile
from hico_eval.errors import name_some
from hico_eval.machine import usable_cores
from hico_eval.objects import locate
from hico_eval.report.findings import Entrant, Findings
from hico_eval.video.previews import thumbnail
from hico_eval.workers import Workers

log = logging.getLogger(__name__)

_EACH_KIND, _CONFUSIONS, _THUMBNAIL_HEIGHT, _PATIENCE_S = 2, 6, 108, 60.0


class Shown(NamedTuple):
    video_id: str
    label: str
    middle_s: float


class Query(NamedTuple):
    kind: str
    video: Shown
    nearest: list[list[Shown]]
    """For each store."""


def confusions(entrant: Entrant, protocol: str) -> list[tuple[str, str, int, int]]:
    """The commonest mistakes: the class, what it was taken for, how often, and out of how many."""
    rows = entrant.detailed(protocol).predictions
    sizes, wrong = Counter(row["label"] for row in rows), Counter((row["label"], row["predicted"]) for row in rows)
    return [(truth, guess, n, sizes[truth]) for (truth, guess), n in wrong.most_common() if truth != guess][
        :_CONFUSIONS
    ]


def queries(findings: Findings) -> list[Query]:
    """A few of each kind, drawn by chance, of different classes where there are enough."""
    entrants, train = findings.entrants, findings.splits[0].train
    rows = list(zip(*(entrant.detailed("retrieval").predictions for entrant in entrants), strict=True))
    label_of = [dict(zip(ids, train.labels, strict=True)) for ids in train.ids]
    kinds: dict[str, dict[str, int]] = {"The stores disagree": {}, "Right": {}, "Wrong": {}}
    for at in np.random.default_rng(0).permutation(len(rows)).tolist():
        right = [row["predicted"] == row["label"] for row in rows[at]]
        kind = "Right" if all(right) else "The stores disagree" if any(right) else "Wrong"
        kinds[kind].setdefault(rows[at][0]["label"], at)

    def shown(number: int, video_id: str, label: str | None = None) -> Shown:
        return Shown(video_id, label or label_of[number][video_id], entrants[number].store.entry(video_id).duration / 2)

    return [
        Query(
            kind,
            shown(0, rows[at][0]["video"], rows[at][0]["label"]),
            [[shown(number, video_id) for video_id in row["nearest"]] for number, row in enumerate(rows[at])],
        )
        for kind, by_class in kinds.items()
        for at in list(by_class.values())[:_EACH_KIND]
    ]


def thumbnails(asked: Sequence[Query], files: Sequence[VideoFile]) -> dict[str, str]:
    """Data URLs by id, for the videos that can be read."""
    videos = {video.video_id: video for query in asked for row in ([query.video], *query.nearest) for video in row}
    paths = {file.video_id: file.path for file in files}
    matches = dict(zip(videos, NameMatcher(paths).match_all(list(videos)), strict=True))
    tasks = {
        video_id: partial(thumbnail, locate(paths[match]), videos[video_id].middle_s, _THUMBNAIL_HEIGHT)
        for video_id, match in matches.items()
        if match
    }
    workers = Workers(min(usable_cores(), 8), _PATIENCE_S)
    try:
        made = dict(zip(tasks, workers.run(tasks.values()), strict=True))
    finally:
        workers.close()
    found = {id_: base64.b64encode(jpeg).decode() for id_, jpeg in made.items() if isinstance(jpeg, bytes)}
    if lacking := [video_id for video_id in videos if video_id not in found]:
        log.warning("These videos are not in --videos, or can't be read, so have no picture: %s.", name_some(lacking))
    return {video_id: f"data:image/jpeg;base64,{content}" for video_id, content in found.items()}


def localized(findings: Findings, judge: Entrant) -> list[tuple[str, AnnotatedVideo]]:
    """The videos where `judge` found the most, a typical share and the least."""
    rows = sorted(judge.results["localize"].predictions, key=lambda row: -row["recall"])
    picked = {0: "Best", len(rows) // 2: "Typical", len(rows) - 1: "Worst"}
    return [(kind, findings.annotated[rows[at]["video"]]) for at, kind in picked.items()]
