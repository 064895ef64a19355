"""The first rows of videos that are still being extracted, so that a crash in a long video loses only seconds."""

import io
import time
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from hico_eval.files import atomic_output, digest
from hico_eval.objects import Place, files_in

FOLDER = ".unfinished"
_SAVE_AFTER_S = 2.0


@dataclass
class _Progress:
    key: str
    rows: NDArray[np.float32]
    saved: int
    saved_at: float = field(default_factory=time.monotonic)


class UnfinishedRows:
    """`settings` and a video's `key` name everything that decides its rows. Rows saved under others are never used."""

    def __init__(self, parts: Place, settings: str):
        self._folder, self._settings = parts / FOLDER, digest(settings)
        self._videos: dict[str, _Progress] = {}
        self._chunks: dict[str, set[str]] = {}
        for file in files_in(self._folder):
            self._chunks.setdefault(file.name.partition("_")[0], set()).add(file.name)

    def load(self, video_id: str) -> dict[str, NDArray[np.float32]]:
        """The rows that were saved under each key."""
        found = {}
        for key in {name.split("_")[2] for name in tuple(self._chunks.get(digest(video_id), ()))}:
            chunks: list[NDArray[np.float32]] = []
            with suppress(OSError, ValueError, EOFError):  # Whatever can't be read is computed again.
                while len(chunk := self._read(self._chunk(video_id, key, sum(map(len, chunks))))):
                    chunks.append(chunk)
            if chunks:
                found[key] = np.concatenate(chunks)
        return found

    def note(self, video_id: str, key: str, rows: NDArray[np.float32], resumed: int) -> None:
        """`rows` are all that the video has so far; the first `resumed` came from `load`."""
        progress = self._videos.get(video_id)
        if progress is None or progress.key != key:
            progress = self._videos[video_id] = _Progress(key, rows, resumed)
        progress.rows = rows

    def save(self) -> None:
        for video_id, progress in self._videos.items():
            if len(progress.rows) > progress.saved and time.monotonic() - progress.saved_at >= _SAVE_AFTER_S:
                chunk = self._chunk(video_id, progress.key, progress.saved)
                with atomic_output(chunk) as draft, draft.open("wb") as file:
                    np.save(file, progress.rows[progress.saved :])
                self._chunks.setdefault(digest(video_id), set()).add(chunk.name)
                progress.saved, progress.saved_at = len(progress.rows), time.monotonic()

    def forget(self, video_id: str) -> None:
        self._videos.pop(video_id, None)
        for name in self._chunks.pop(digest(video_id), ()) if self._chunks else ():
            (self._folder / name).unlink(missing_ok=True)

    def _chunk(self, video_id: str, key: str, start: int) -> Place:
        return self._folder / f"{digest(video_id)}_{self._settings}_{key}_{start}.npy"

    def _read(self, chunk: Place) -> NDArray[np.float32]:
        return np.load(io.BytesIO(chunk.read_bytes()), allow_pickle=False)
