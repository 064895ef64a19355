"""Cut a video's pictures into clips."""

from collections import deque
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from hico_eval.clips.spec import ClipSpec
from hico_eval.video.reader import VideoReader


def cut_clips(reader: VideoReader, spec: ClipSpec, starts: NDArray[np.float64]) -> Iterator[NDArray[np.uint8]]:
    """One `[frames, size, size, 3]` clip for each rising start, holding only the pictures of one span."""
    times, places = np.unique(spec.picture_times(starts), return_inverse=True)
    pictures = reader.stream(times, spec.crop)
    held: deque[NDArray[np.uint8]] = deque()
    first = 0
    for clip in places.reshape(len(starts), spec.frames):
        while first + len(held) <= clip[-1]:
            held.append(next(pictures))
        while first < clip[0]:
            held.popleft()
            first += 1
        yield np.stack([held[place - first] for place in clip.tolist()])
    next(pictures, None)  # Lets the reader confirm the duration.
