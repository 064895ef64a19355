"""The first rows of videos that are still being extracted, so that a crash in a long video loses only seconds."""

import hashlib
import shutil
import time
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from hico_eval.files import atomic_output

_SAVE_AFTER_S = 2.0


@dataclass
class _Progress:
    key: str
    rows: NDArray[np.float32]
    saved: int
    saved_at: float = field(default_factory=time.monotonic)


class UnfinishedRows:
    """`key` names everything that decides a video's rows; rows saved under another key are never used."""

    def __init__(self, folder: Path):
        self._folder = folder
        self._videos: dict[str, _Progress] = {}

    def load(self, video_id: str, key: str) -> NDArray[np.float32] | None:
        chunks: list[NDArray[np.float32]] = []
        start = 0
        with suppress(OSError, ValueError, EOFError):  # Whatever can't be read is computed again.
            while len(chunk := np.load(self._chunk(video_id, key, start), allow_pickle=False)):
                chunks.append(chunk)
                start += len(chunk)
        return np.concatenate(chunks) if chunks else None

    def note(self, video_id: str, key: str, rows: NDArray[np.float32], resumed: int) -> None:
        """`rows` are all that the video has so far; the first `resumed` came from `load`."""
        progress = self._videos.get(video_id)
        if progress is None or progress.key != key:
            progress = self._videos[video_id] = _Progress(key, rows, resumed)
        progress.rows = rows

    def save(self) -> None:
        for video_id, progress in self._videos.items():
            if len(progress.rows) > progress.saved and time.monotonic() - progress.saved_at >= _SAVE_AFTER_S:
                with atomic_output(self._chunk(video_id, progress.key, progress.saved)) as draft, draft.open("wb") as f:
                    np.save(f, progress.rows[progress.saved :])
                progress.saved, progress.saved_at = len(progress.rows), time.monotonic()

    def forget(self, video_id: str) -> None:
        self._videos.pop(video_id, None)
        shutil.rmtree(self._folder / _digest(video_id), ignore_errors=True)

    def tidy(self) -> None:
        with suppress(OSError):
            self._folder.rmdir()

    def _chunk(self, video_id: str, key: str, start: int) -> Path:
        return self._folder / _digest(video_id) / f"{_digest(key)}-{start}.npy"


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode("utf-8", "surrogateescape")).hexdigest()[:32]
