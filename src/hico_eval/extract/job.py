"""Fill a store from many videos, doing only what is new, changed or failed."""

import filecmp
import logging
import os
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

from hico_eval.datasets.videos import VideoFile, find_videos, id_clash
from hico_eval.extract.extractor import Extractor
from hico_eval.extract.pipeline import Attempt, Effort, Job, Outcome
from hico_eval.extract.shards import Shard
from hico_eval.objects import is_url, locate
from hico_eval.store.layout import Source, int8_path, require_same_recipe, store_files, store_place
from hico_eval.store.reader import Store
from hico_eval.store.runs import RunNotes
from hico_eval.store.writer import OTHER_RECIPE, StoreWriter, write_store

log = logging.getLogger(__name__)

EVERY_VIDEO = Shard()
_LOOKUPS_AT_ONCE = 32


@dataclass
class Tally:
    """How far a run has got."""

    to_do: int = 0
    skipped: int = 0
    extracted: int = 0
    clips: int = 0
    failed: dict[str, str] = field(default_factory=dict)
    underway: dict[str, Attempt] = field(default_factory=dict)
    seconds: float = 0.0
    effort: Effort = field(default_factory=Effort)

    @property
    def videos_done(self) -> float:
        shares = (attempt.done / attempt.plan.to_send for attempt in self.underway.values())
        return self.extracted + len(self.failed) + sum(shares)

    @property
    def clips_done(self) -> int:
        return self.clips + sum(
            (a.done - a.resumed) * len(a.plan.times) // a.plan.to_send for a in self.underway.values()
        )


def extract_videos(
    extractor: Extractor,
    videos: Sequence[str | Path],
    store: str | Path,
    watch: Callable[[Tally], None] = lambda tally: None,
    shard: Shard = EVERY_VIDEO,
) -> Tally:
    """Extract `videos` (files, folders or lists) into `store`. `watch` is called as the work goes on."""
    began = time.monotonic()
    files = find_videos(videos)
    if extractor.precision == "int8":
        _settle_int8(extractor, files, store)
    files = [file for file in files if shard.holds(file.video_id)]
    with write_store(store, extractor.recipe) as writer:
        jobs = [job for job in map(Job, files, _sources(files), strict=True) if _is_due(job, writer)]
        tally = Tally(to_do=len(jobs), skipped=len(files) - len(jobs))
        named = [str(locate(path).resolve()) for path in videos]
        notes = RunNotes(writer.path, named, *shard, videos=len(files), done=tally.skipped)
        try:
            with closing(_run(extractor, jobs, writer, tally)) as steps:
                for _ in steps if jobs else ():
                    notes.update(tally.extracted + len(tally.failed))
                    watch(tally)
            writer.commit()
        finally:
            notes.update(tally.extracted + len(tally.failed) - writer.waiting, ended=True)
    tally.seconds = time.monotonic() - began
    return tally


def _settle_int8(extractor: Extractor, files: list[VideoFile], store: str | Path) -> None:
    """The weights lie with the store, so that every run into it uses the same."""
    path, is_folder = store_place(store)
    if store_files(path):
        with Store(path, lenient=True) as before:
            if before.parts:
                made, new = ({**recipe, "int8_sha256": None} for recipe in (before.recipe, extractor.recipe))
                require_same_recipe(made, new, store=path, remedy=OTHER_RECIPE)
    extractor.settle_int8(files, extractor.int8_file or int8_path(path, is_folder))


def _sources(files: list[VideoFile]) -> Iterator[Source]:
    unlisted = [file.path for file in files if file.listed is None and is_url(file.path)]
    with ThreadPoolExecutor(_LOOKUPS_AT_ONCE) as pool:
        asked = dict(zip(unlisted, pool.map(Source.of, unlisted), strict=True))
    return (Source(path, *listed[:2]) if listed else asked.get(path) or Source.of(path) for _, path, listed in files)


def _is_due(job: Job, writer: StoreWriter) -> bool:
    if (entry := writer.stored(job.video.video_id)) is None:
        return True
    if entry.source.path != job.source.path and _is_other_file(entry.source, job.source):
        raise id_clash(job.video.video_id, f"{entry.source.path} (already in {writer.path})", job.video.path)
    return not entry.source.same_version(job.source)


def _is_other_file(stored: Source, video: Source) -> bool:
    """Whether the file that made the stored features is still there, and this is neither it nor a copy."""
    if is_url(stored.path) or is_url(video.path):  # A URL in a store is not one that the user named, so is not tried.
        return min(stored.size, video.size) >= 0 and stored.size != video.size
    if not (os.path.isfile(stored.path) and os.path.isfile(video.path)) or os.path.samefile(stored.path, video.path):
        return False
    return not filecmp.cmp(stored.path, video.path, shallow=False)


def _run(extractor: Extractor, jobs: list[Job], writer: StoreWriter, tally: Tally) -> Generator[None]:
    with closing(extractor.run(jobs, writer.unfinished.load, tally.effort)) as run:
        next(run)
        began = time.monotonic()
        log.info(
            "Running on %s with %s, in %s.", extractor.target.device, extractor.target.runtime, extractor.precision
        )
        for news in run:
            if isinstance(news, Attempt) and news.features is not None:
                tally.underway[news.video_id] = news
                writer.unfinished.note(news.video_id, news.plan.key, news.features[: news.done], news.resumed)
            elif isinstance(news, Outcome):
                _record(news, writer, tally)
            if isinstance(news, Outcome):
                writer.note(extractor.notes | {"clips_per_s": round(tally.clips / (time.monotonic() - began), 2)})
            writer.commit_if_due()
            yield


def _record(outcome: Outcome, writer: StoreWriter, tally: Tally) -> None:
    tally.underway.pop(outcome.video_id, None)
    if outcome.clips is None:
        tally.failed[outcome.video_id] = reason = outcome.failure or ""
        writer.add_failure(outcome.video_id, reason, outcome.source)
        log.warning("Failed %s: %s.", outcome.video_id, reason)
    else:
        writer.add(outcome.video_id, outcome.clips, outcome.source)
        tally.extracted += 1
        tally.clips += len(outcome.clips.features)
