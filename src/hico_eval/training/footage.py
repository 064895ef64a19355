"""What a decoding process does for training: survey a video, decode all of it, or read some clips."""

import hashlib
import os
import zipfile
from collections.abc import Callable
from dataclasses import fields
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hico_eval.datasets.videos import VideoFile
from hico_eval.video import Crop
from hico_eval.video.index import FrameIndex, Seconds, places_at
from hico_eval.video.picture import Picture
from hico_eval.video.reader import VideoReader

Clip = NDArray[np.uint8]
Cut = Callable[[list[list[Picture]]], list[Clip]]
"""Turns each clip's whole pictures into `[frames, height, width, 3]`."""

_WORTH_KEEPING_FRAMES = 300  # A shorter video's index is made again as fast as it is loaded.


class Video(NamedTuple):
    video_id: str
    path: str
    duration_s: float
    decoded_bytes: int
    index_path: Path | None


class Frames(NamedTuple):
    """Every picture of a video, and when each appears."""

    times: Seconds
    pictures: list[Picture]

    def clips(self, times: Seconds, cut: Cut) -> list[Clip]:
        return cut([[self.pictures[place] for place in clip] for clip in places_at(self.times, times).tolist()])


def survey(file: VideoFile, short_side: int, index_folder: Path) -> Video:
    """Prove that the video opens and decodes at both ends, and keep its index for later reads."""
    status = os.stat(file.path) if os.path.isfile(file.path) else None  # noqa: PTH116
    version = repr((file.path, status and (status.st_size, status.st_mtime_ns)))
    index_path = index_folder / f"{hashlib.sha256(version.encode()).hexdigest()[:32]}.npz"
    with VideoReader(Path(file.path), index=(kept := _load_index(index_path))) as reader:
        first, _ = reader.read(np.array([0, reader.index.duration_s]), Crop(short_side))
        index = reader.index
    keeps = index.measured or len(index.sizes) > _WORTH_KEEPING_FRAMES
    if keeps and index is not kept:
        index_folder.mkdir(exist_ok=True)
        np.savez(index_path, **{field.name: getattr(index, field.name) for field in fields(index)})
    return Video(
        file.video_id,
        file.path,
        index.duration_s,
        first.nbytes * len(index.display_order),
        index_path if keeps else None,
    )


def decode_whole(video: Video, short_side: int) -> Frames:
    with _open(video) as reader:
        return Frames(*reader.every_picture(Crop(short_side)))


def read_clips(video: Video, times: Seconds, short_side: int, cut: Cut) -> list[Clip]:
    """`times` is `[clips, frames]`. A frame that several clips share is decoded once."""
    with _open(video) as reader:
        pictures = reader.read(times.ravel(), Crop(short_side))
    return cut([pictures[first : first + times.shape[1]] for first in range(0, times.size, times.shape[1])])


def _open(video: Video) -> VideoReader:
    return VideoReader(Path(video.path), index=_load_index(video.index_path))


def _load_index(path: Path | None) -> FrameIndex | None:
    """None where there is none, or a kill tore it: the reader then makes its own."""
    try:
        with np.load(path or "") as saved:
            return FrameIndex(**{name: array if array.ndim else array.item() for name, array in saved.items()})
    except OSError, EOFError, zipfile.BadZipFile:
        return None
