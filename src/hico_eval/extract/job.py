"""Fill a store from many videos, doing only what is new, changed or failed."""

import filecmp
import logging
import os
import time
from collections.abc import Callable, Iterable
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

from hico_eval.datasets.videos import VideoFile, find_videos, id_clash
from hico_eval.extract.extractor import Extractor
from hico_eval.extract.messages import Plan
from hico_eval.extract.pipeline import Attempt, Effort, Job, Outcome, Rows
from hico_eval.store.layout import Source, int8_path, require_same_recipe, store_files, store_place
from hico_eval.store.reader import Store
from hico_eval.store.writer import StoreWriter, write_store

log = logging.getLogger(__name__)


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
    videos: Iterable[str | Path],
    store: str | Path,
    watch: Callable[[Tally], None] = lambda tally: None,
) -> Tally:
    """Extract `videos` (files, folders or lists) into `store`. `watch` is called as the work goes on."""
    began = time.monotonic()
    files = find_videos(videos)
    if extractor.precision == "int8":
        _settle_int8(extractor, files, store)
    with write_store(store, extractor.recipe) as writer:
        jobs = [job for file in files if _is_due(job := Job(file, Source.of(file.path)), writer.before)]
        tally = Tally(to_do=len(jobs), skipped=len(files) - len(jobs))
        if jobs:
            _run(extractor, jobs, writer, tally, watch)
    tally.seconds = time.monotonic() - began
    return tally


def _settle_int8(extractor: Extractor, files: list[VideoFile], store: str | Path) -> None:
    """The weights lie with the store, so that every run into it uses the same."""
    path, is_folder = store_place(store)
    if path.exists() or store_files(path):
        with Store(path) as before:
            if before.parts:
                made, new = ({**recipe, "int8_sha256": None} for recipe in (before.recipe, extractor.recipe))
                require_same_recipe(made, new, store=path, remedy="Use the same model and settings, or a new store.")
    extractor.settle_int8(files, extractor.int8_file or int8_path(path, is_folder))


def _is_due(job: Job, store: Store) -> bool:
    if job.video.video_id not in store:
        return True
    stored = store.entry(job.video.video_id).source
    if stored.path != job.source.path and _is_other_file(stored, job.video):
        raise id_clash(job.video.video_id, f"{stored.path} (already in {store.path})", job.video.path)
    return not stored.same_version(job.source)


def _is_other_file(stored: Source, video: VideoFile) -> bool:
    """Whether the file that made the stored features is still there, and this is neither it nor a copy."""
    if not (os.path.isfile(stored.path) and os.path.isfile(video.path)) or os.path.samefile(stored.path, video.path):
        return False
    return not filecmp.cmp(stored.path, video.path, shallow=False)


def _run(
    extractor: Extractor, jobs: list[Job], writer: StoreWriter, tally: Tally, watch: Callable[[Tally], None]
) -> None:
    recipe = {key: value for key, value in extractor.recipe.items() if key not in ("versions", "notes")}

    def key(plan: Plan) -> str:
        return repr((recipe, plan.source.size, plan.source.mtime_ns, plan.duration_s, plan.measured))

    def saved(video_id: str, plan: Plan) -> Rows | None:
        return writer.unfinished.load(video_id, key(plan))

    with closing(extractor.run(jobs, saved, tally.effort)) as run:
        next(run)
        began = time.monotonic()
        log.info(
            "Running on %s with %s, in %s.", extractor.target.device, extractor.target.runtime, extractor.precision
        )
        for news in run:
            if isinstance(news, Attempt) and news.features is not None:
                tally.underway[news.video_id] = news
                writer.unfinished.note(news.video_id, key(news.plan), news.features[: news.done], news.resumed)
            elif isinstance(news, Outcome):
                _record(news, writer, tally)
            if isinstance(news, Outcome):
                writer.note(extractor.notes | {"clips_per_s": round(tally.clips / (time.monotonic() - began), 2)})
            writer.commit_if_due()
            watch(tally)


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
