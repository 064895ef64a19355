"""The videos of a run, ready to give clips at any times."""

import logging
import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import partial
from itertools import tee
from pathlib import Path
from typing import NamedTuple

from hico_eval.datasets.videos import VideoFile
from hico_eval.errors import VideoError
from hico_eval.training import Progress, Resources, Watch
from hico_eval.training.footage import Clip, Cut, Frames, Video, decode_whole, read_clips, survey
from hico_eval.training.team import Team
from hico_eval.video.index import Seconds
from hico_eval.workers import Workers

log = logging.getLogger(__name__)


class Wish(NamedTuple):
    video: Video
    times: Seconds
    """`[clips, frames]`."""
    cut: Cut


@contextmanager
def open_library(
    files: Sequence[VideoFile], short_side: int, run_folder: Path, team: Team, resources: Resources, watch: Watch
) -> Iterator[Library]:
    """The indexes of long videos stay in `run_folder` until the block ends well."""
    with closing(Workers(resources.workers or team.cores)) as workers:
        library = Library(workers, short_side, team, watch)
        library.survey(files, run_folder / ".indexes")
        yield library
    team.pooled([])
    shutil.rmtree(run_folder / ".indexes", ignore_errors=True)


class Library:
    def __init__(self, workers: Workers, short_side: int, team: Team, watch: Watch):
        self._workers, self._short_side, self.team, self._watch = workers, short_side, team, watch
        self.videos: dict[str, Video] = {}
        self.left_out: dict[str, str] = {}
        """The videos that could not be used, always or in some step, and why."""
        self._cache: dict[str, Frames] = {}

    def survey(self, files: Sequence[VideoFile], index_folder: Path) -> None:
        mine = [files[at] for at in self.team.share(len(files))]
        tasks = [partial(survey, file, self._short_side, index_folder) for file in mine]
        for file, found in zip(files, self.team.pooled(self._watched("videos checked", tasks)), strict=True):
            if isinstance(found, VideoError):
                self.leave_out(file.video_id, str(found))
            else:
                self.videos[file.video_id] = found

    def cache_if_small(self, budget_gb: float) -> None:
        videos = list(self.videos.values())
        if (size_gb := sum(video.decoded_bytes for video in videos) / 1e9) > budget_gb:
            log.info("Decoding as training goes: all frames would take %.1f GB; --cache-gb is %g.", size_gb, budget_gb)
            return
        tasks = [partial(decode_whole, video, self._short_side) for video in videos]
        for video, frames in zip(videos, self._watched("videos decoded", tasks), strict=True):
            if isinstance(frames, VideoError):
                self.leave_out(video.video_id, str(frames))
                del self.videos[video.video_id]
            else:
                self._cache[video.video_id] = frames

    def leave_out(self, video_id: str, reason: str) -> None:
        if video_id not in self.left_out:
            self.left_out[video_id] = reason
            log.warning("Left out %s: %s.", video_id, reason)

    def all_left_out(self) -> dict[str, str]:
        """What any process of the team has left out."""
        return dict(sorted(self.team.pooled(list(self.left_out.items()))))

    def fetch(self, wishes: Iterable[Wish], short_side: int | None = None, ahead: int = 0) -> Iterator[list[Clip]]:
        """Each wish's clips, in order. There are none, and it is noted, where its video fails."""
        short_side = short_side or self._short_side
        if self._cache and short_side == self._short_side:
            yield from (self._cache[wish.video.video_id].clips(wish.times, wish.cut) for wish in wishes)
            return
        asked, answered = tee(wishes)
        tasks = (partial(read_clips, wish.video, wish.times, short_side, wish.cut) for wish in asked)
        for wish, clips in zip(answered, self._workers.run(tasks, ahead), strict=True):
            if isinstance(clips, VideoError):
                self.leave_out(wish.video.video_id, str(clips))
            yield [] if isinstance(clips, VideoError) else clips

    def _watched[T](self, unit: str, tasks: Sequence[Callable[[], T]]) -> list[T | VideoError]:
        results = []
        for result in self._workers.run(tasks):
            results.append(result)
            self._watch(Progress(unit, len(results), len(tasks)))
        return results
