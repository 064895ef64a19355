"""Read the pictures that are on screen at given times."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Self

import av
import numpy as np

from hico_eval.errors import VideoError
from hico_eval.video import TIME_TOLERANCE_S, Crop
from hico_eval.video.avi_frames import avi_frames
from hico_eval.video.index import FrameIndex, IndexMismatch, Seconds
from hico_eval.video.packets import PacketFeed
from hico_eval.video.picture import Picture, PictureMaker
from hico_eval.video.timed_frames import measure, timed_frames


class VideoReader:
    """One open video. `index`, from an earlier reader of the same file, saves reading all of its packets again.

    `beat` is called whenever the reader gets further, so that a watchdog can tell slow from stuck.
    """

    def __init__(
        self, path: Path, *, index: FrameIndex | None = None, threads: int = 1, beat: Callable[[], None] = lambda: None
    ):
        self._feed = PacketFeed(path, index, threads, beat)
        if index is None and self._feed.is_broadcast and self.index.has_colliding_times:
            with ExitStack() as on_error:
                on_error.callback(self._feed.close)
                self._feed.index = measure(self._feed)
                on_error.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._feed.close()

    @property
    def index(self) -> FrameIndex:
        return self._feed.index

    def stream(self, times: Seconds, crop: Crop, *, whole: bool = True) -> Iterator[Picture]:
        """One picture for each of the rising `times`, decoding no frame twice.

        In the rare file whose packets misdescribe its frames, this corrects `index` and raises `IndexMismatch`:
        the pictures so far are void, and the caller starts again. With `whole`, running the iterator to its end
        confirms the duration, which in AVI takes decoding every frame.
        """
        feed, was_measured = self._feed, self.index.measured
        frames = avi_frames(feed, times, whole=whole) if feed.is_avi else timed_frames(feed, times)
        try:
            maker = PictureMaker(next(frames)[1], float(feed.stream.sample_aspect_ratio or 1))
            last = None
            for ordinal, frame in frames:
                if frame is not last:
                    last, picture = frame, self._picture(maker, ordinal, frame, crop)
                yield picture
        except IndexMismatch:
            if was_measured:
                raise VideoError("its frames differ from one reading to the next; re-encode it") from None
            if not feed.is_avi:
                feed.index = measure(feed)
            raise
        except av.FFmpegError as error:
            raise VideoError(f"it can't be decoded ({error.strerror}); convert it to H.264") from None

    def read(self, times: Seconds, crop: Crop) -> list[Picture]:
        """The pictures at `times`, which may come in any order. The cost does not grow with the video's length."""
        order = np.argsort(times, kind="stable")
        try:
            pictures = list(self.stream(times[order], crop, whole=False))
        except IndexMismatch:
            pictures = list(self.stream(times[order], crop, whole=False))
        return [pictures[place] for place in np.argsort(order)]

    def every_picture(self, crop: Crop) -> tuple[Seconds, list[Picture]]:
        """When each frame appears, and its picture."""
        while True:
            index, tick_s = self.index, float(self._feed.stream.time_base or 0)
            # In AVI a frame may appear at any tick, and only decoding tells which.
            times = np.arange(0, index.duration_s, tick_s) if self._feed.is_avi else index.times[index.display_order]
            with suppress(IndexMismatch):
                pictures = list(self.stream(times - TIME_TOLERANCE_S, crop))
                changes = [at for at, picture in enumerate(pictures) if not at or picture is not pictures[at - 1]]
                return times[changes], [pictures[at] for at in changes]

    def _picture(self, maker: PictureMaker, ordinal: int, frame: av.VideoFrame, crop: Crop) -> Picture:
        return maker.make(frame, crop)
