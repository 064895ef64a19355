"""How far each run into a store has got, for `hico-store info`. Nothing else depends on these notes."""

import json
import socket
import time
from contextlib import suppress
from dataclasses import asdict, dataclass

from hico_eval.errors import StorageError
from hico_eval.files import digest, write_whole
from hico_eval.objects import Place, files_in
from hico_eval.store.layout import parts_folder

FOLDER = ".runs"
_NOTE_EVERY_S, _SILENT_AFTER_S = 5.0, 120.0


@dataclass
class RunNote:
    job: str
    """The same for all runs on the same `--videos`."""
    shard: int
    shards: int
    videos: int
    done: int
    """Stored or failed, in this run or earlier ones."""
    host: str = ""
    videos_per_s: float = 0.0
    noted_at: float = 0.0
    ended: bool = False

    @property
    def state(self) -> str:
        if self.done >= self.videos:
            return "finished"
        return "stopped" if self.ended or time.time() - self.noted_at > _SILENT_AFTER_S else "running"


class RunNotes:
    """One run's own note. It replaces those of the same job with another number of shards."""

    def __init__(self, store: Place, named: list[str], shard: int, shards: int, videos: int, done: int):
        self._note = note = RunNote(digest(repr(sorted(named)))[:12], shard, shards, videos, done, socket.gethostname())
        self._file = parts_folder(store) / FOLDER / f"{note.job}-{shards}-{shard}.json"
        self._began, self._done_before = time.monotonic(), done
        with suppress(OSError, StorageError):
            for file in files_in(self._file.parent):
                if file.name.startswith(note.job) and not file.name.startswith(f"{note.job}-{shards}-"):
                    file.unlink(missing_ok=True)

    def update(self, done: int, *, ended: bool = False) -> None:
        note = self._note
        if not ended and time.time() - note.noted_at < _NOTE_EVERY_S:
            return
        note.done, note.ended, note.noted_at = self._done_before + done, ended, time.time()
        note.videos_per_s = done / max(time.monotonic() - self._began, 1e-3)
        with suppress(OSError, StorageError):
            if (note.shards == 1 and note.state == "finished") or (note.state == "stopped" and not note.done):
                self._file.unlink(missing_ok=True)
            else:
                write_whole(self._file, json.dumps(asdict(note)).encode())


def read_notes(store: Place) -> list[RunNote]:
    notes = []
    for file in files_in(parts_folder(store) / FOLDER):
        with suppress(FileNotFoundError, ValueError, TypeError):
            notes += [RunNote(**json.loads(file.read_bytes()))] if file.suffix == ".json" else []
    return sorted(notes, key=lambda note: (note.job, note.shard))
