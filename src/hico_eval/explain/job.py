"""Explain each of some videos, into a folder."""

import io
import json
import logging
from collections.abc import Callable, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from hico_eval.datasets.videos import VideoFile, find_videos
from hico_eval.errors import HicoError, UsageError, VideoError
from hico_eval.explain.pictures import heat_picture, topic_picture
from hico_eval.explain.tasks import Explainer
from hico_eval.files import file_safe, write_whole
from hico_eval.models.checkpoint import read_checkpoint
from hico_eval.objects import locate
from hico_eval.video.previews import duration_of, pictures_at
from hico_eval.workers import Worker

log = logging.getLogger(__name__)

_INDEX = "explained.json"
_PATIENCE_S = 600.0


def explain_videos(
    checkpoint: Path,
    videos: Sequence[str],
    folder: Path,
    *,
    target: str | None = None,
    start_s: float | None = None,
    watch: Callable[[int, int], None] = lambda done, total: None,
) -> dict[str, Any]:
    """What each video's heat map shows, and why any failed. The same is saved in the folder."""
    if start_s is not None and not start_s >= 0:
        raise UsageError(f"--start is in seconds from 0, not {start_s}.")
    if folder.exists() and not (folder / _INDEX).exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise HicoError(f"{folder} holds other files, so it was left alone. Choose another name with -o.")
    files, explainer = find_videos(videos), Explainer(read_checkpoint(checkpoint), target)
    index: dict[str, Any] = {"target": explainer.target, "explained": {}, "failed": {}}
    write_whole(folder / _INDEX, json.dumps(index).encode())
    with closing(Worker(_PATIENCE_S)) as worker:
        for done, file in enumerate(files, start=1):
            try:
                index["explained"][file.video_id] = _explain(explainer, worker, file, start_s, folder)
            except VideoError as error:
                index["failed"][file.video_id] = str(error)
                log.warning("Failed %s: %s.", file.video_id, error)
            watch(done, len(files))
    write_whole(folder / _INDEX, json.dumps(index, indent=1).encode())
    return index


def _explain(explainer: Explainer, worker: Worker, file: VideoFile, start_s: float | None, folder: Path) -> str:
    def read(task: Callable[..., Any], *arguments: object) -> Any:
        if isinstance(found := worker.call(partial(task, locate(file.path), *arguments)), VideoError):
            raise found
        return found

    clip, stem = explainer.clip, folder.joinpath(*map(file_safe, file.video_id.split("/")))
    question = explainer.question(duration_s := read(duration_of), start_s)
    starts = explainer.moments(duration_s) if explainer.has_topics else np.empty(0)
    clips = read(pictures_at, np.concatenate([question.times, clip.picture_times(starts)]), clip.crop)
    asked, moments = np.split(clips, [len(question.times)])
    heat, meaning = explainer.heat(question, asked)
    arrays: dict[str, Any] = {"heat": heat.astype(np.float16), "times": question.times[0]}
    write_whole(Path(f"{stem}.png"), heat_picture(asked[0], heat, question.times[0], f"{stem.name}: {meaning}"))
    if explainer.has_topics:
        arrays |= {"topics": explainer.topic_scores(moments), "moments": clip.intervals(starts, duration_s)}
        picture = topic_picture(arrays["topics"], arrays["moments"].mean(axis=1), stem.name)
        write_whole(Path(f"{stem}.topics.png"), picture)
    np.savez(content := io.BytesIO(), **arrays)
    write_whole(Path(f"{stem}.npz"), content.getvalue())
    return meaning
