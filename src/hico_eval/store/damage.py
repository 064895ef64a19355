"""Find what is damaged in a store, and let the next extraction redo just that."""

import json
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from hico_eval.errors import StorageError, StoreError
from hico_eval.files import write_whole
from hico_eval.objects import Place
from hico_eval.store.layout import parts_folder
from hico_eval.store.part import Damaged
from hico_eval.store.reader import Store, require_store
from hico_eval.store.receipts import receipted_files, retire, write_receipt
from hico_eval.store.rewriting import Watch, unwatched, watched


@dataclass(frozen=True)
class Verdict:
    sound_videos: int
    damaged_videos: dict[str, str]
    """What is wrong with each. These are the videos to redo."""
    damaged_files: dict[str, str]
    noted: bool
    """Whether the next extraction will know of them all."""


def verify_store(path: str | Place, watch: Watch = unwatched) -> Verdict:
    """Hold every row against its checksum and the format's rules. Suspects are noted; no features are changed."""
    with require_store(path, Store, lenient=True) as store:
        suspects = {id_: fault for id_ in watched(store.in_file_order(store), watch) if (fault := _fault(store, id_))}
        losses = {file: loss for file, loss in store.losses.items() if loss.videos != {}}
        noted = all(loss.videos for loss in losses.values())
        if suspects:
            try:
                write_whole(_suspects_file(store), json.dumps(list(suspects)).encode())
            except OSError, StorageError:
                noted = False
        lost = {id_: f"it was in {file.name}" for file, loss in losses.items() for id_ in loss.videos or ()}
        damaged = dict(sorted((suspects | lost).items()))
        files = {str(file): loss.why for file, loss in losses.items()}
        return Verdict(len(store.keys() - damaged), damaged, files, noted)


def lost_videos(store: Store) -> dict[str, int]:
    """The videos to redo, with when each was written. A file that may not be the store's own stops everything."""
    lost: dict[str, int] = {}
    for why, videos in store.losses.values():
        if videos is None:
            raise StoreError(f"{why}. It was left alone: move it away, or choose another name with -o.")
        lost |= videos
    return lost | {video_id: store.entry(video_id).written_ns for video_id in _suspects(store)}


def clear_repaired(store: Store) -> None:
    retire(file for file, loss in store.losses.items() if loss.videos == {})
    if _suspects_file(store).exists() and not _suspects(store):
        _suspects_file(store).unlink(missing_ok=True)


def add_missing_receipts(store: Store) -> None:
    with suppress(OSError, StorageError):  # A store that is complete may be read-only.
        receipted = receipted_files(store.path)
        for part in store.parts:
            if part.path not in receipted and part.path.name.startswith("part-"):
                write_receipt(part.path, {entry.video_id: entry.written_ns for entry in part.entries})


def _suspects(store: Store) -> list[str]:
    """Those of `verify_store`'s that are still faulty, since a file may have been restored."""
    with suppress(FileNotFoundError, ValueError, TypeError):
        return [id_ for id_ in json.loads(_suspects_file(store).read_bytes()) if _fault(store, id_)]
    return []


def _suspects_file(store: Store) -> Place:
    return parts_folder(store.path) / ".suspects.json"


def _fault(store: Store, video_id: str) -> str | None:
    try:
        clips = store[video_id]
    except Damaged:
        return "its rows don't match their checksum"
    except KeyError:  # It has been removed meanwhile.
        return None
    starts, ends = clips.times.T
    if not np.isfinite(clips.features).all():
        return "its features are not finite"
    in_order = (starts[1:] >= starts[:-1]).all() and starts[0] >= 0
    if not (in_order and ((starts <= ends) & (ends <= clips.duration + 1e-3)).all()):
        return "its times are out of order or outside the video"
    return None
