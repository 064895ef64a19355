"""decord's pixels, for matching older features, each checked against the frame that belongs there."""

from collections.abc import Callable
from pathlib import Path

import av
import decord
import numpy as np

from hico_eval.errors import VideoError
from hico_eval.video import Crop
from hico_eval.video.picture import Picture, PictureMaker
from hico_eval.video.reader import VideoReader

_MOST_DIFFERENCE = 0.5  # Mean, in levels of 255: more than rounding, less than the next frame.


class DecordReader(VideoReader):
    """decord returns wrong frames without an error, so PyAV decodes beside it and keeps the time."""

    def __init__(self, path: Path, *, threads: int, beat: Callable[[], None]):
        super().__init__(path, threads=threads, beat=beat)  # Refuses playlists, which decord would follow.
        self._beat = beat
        try:
            self._decord = decord.VideoReader(str(path.absolute()), num_threads=1)
        except decord.DECORDError, RuntimeError:
            self.__exit__()
            raise _untrusted("it can't open the file") from None
        self._next = 0

    def _picture(self, maker: PictureMaker, ordinal: int, frame: av.VideoFrame, crop: Crop) -> Picture:
        if ordinal >= len(self._decord):
            raise _untrusted(f"it finds only {len(self._decord)} frames")
        try:
            if ordinal < self._next:
                self._decord.seek(0)
                self._next = 0
            while self._next <= ordinal:  # Its seeking is where most of its wrong frames come from.
                decoded = self._decord.next()
                self._next += 1
                self._beat()
        except decord.DECORDError, decord._ffi.base.DECORDLimitReachedError, StopIteration:
            raise _untrusted(f"it fails at frame {self._next}") from None
        pixels, truth = decoded.asnumpy(), maker.upright(frame.to_ndarray(format="rgb24").view(np.uint8))
        if pixels.shape != truth.shape or np.abs(pixels.astype(np.int16) - truth).mean() > _MOST_DIFFERENCE:
            raise _untrusted(f"its frame {ordinal} is not the file's")
        return maker.make(frame, crop, pixels)


def _untrusted(why: str) -> VideoError:
    return VideoError(f"decord can't be trusted with this video: {why}; use --decoder pyav")
