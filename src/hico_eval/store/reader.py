"""Open a store as a mapping from video ids to their clips."""

import threading
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from hico_eval.errors import StoreError
from hico_eval.objects import ObjectPath, Place, files_in, locate
from hico_eval.store.layout import Clips, Entry, Failure, Recipe, parts_folder, require_same_recipe, store_files
from hico_eval.store.part import Damaged, Part, cache_for
from hico_eval.store.receipts import read_receipt, receipted_files

_MOST_OPEN_FILES = 64
_MOST_TRIES = 20


class Loss(NamedTuple):
    """A file that is damaged or missing."""

    why: str
    videos: dict[str, int] | None
    """Those that no other file has, with when they were written; None if it has no receipt."""


def open_store(path: str | Place) -> Store:
    """Open a single file or a folder store, finished or still being written: `store[video_id].features`."""
    return require_store(path, Store)


def require_store[S: Store](where: str | Place, kind: type[S], *, lenient: bool = False) -> S:
    path = locate(where)
    if not path.exists() and not parts_folder(path).exists():
        raise StoreError(f"There is no store at {path}. Check the path, or make it with hico-extract.")
    store = kind(path, lenient=lenient)
    if not store.parts and not store.losses:
        raise StoreError(f"{path} holds no features yet. Run hico-extract, or name the .h5 file or its folder.")
    return store


class Store(Mapping[str, Clips]):
    """A snapshot of a store's index, with ids in order. It is safe to share between threads.

    Where a video was stored twice, the later entry counts. A damaged or missing file that costs videos is an error,
    unless it is opened as `lenient`. With `files`, it is only those of them that are still there. The indexes of
    `known` files are not read again.
    """

    def __init__(
        self, path: Place, *, files: Iterable[Place] | None = None, known: Iterable[Part] = (), lenient: bool = False
    ):
        self.path, self._files, self._lenient = path, None if files is None else list(files), lenient
        self._lock = threading.RLock()
        self._open_parts: dict[Part, None] = {}
        self.parts = list(known)
        self.refresh()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __len__(self) -> int:
        return len(self._places)

    def __iter__(self) -> Iterator[str]:
        return iter(self._places)

    def __contains__(self, video_id: object) -> bool:
        return video_id in self._places

    def __repr__(self) -> str:
        return f"<Store {self.path}: {len(self):,} videos, {self.width} wide>"

    def __getitem__(self, video_id: str) -> Clips:
        with self._lock:
            for _ in range(_MOST_TRIES):
                try:
                    return self.read_without_refresh(video_id)
                except FileNotFoundError:  # A writer has merged the file into another.
                    self.refresh()
        raise self._unsettled()

    def read_without_refresh(self, video_id: str) -> Clips:
        """Exactly what `entry` describes, or FileNotFoundError."""
        with self._lock:
            part, position = self._places[video_id]
            self._keep_open(part)
            return part.read(position)

    def entry(self, video_id: str) -> Entry:
        part, position = self._places[video_id]
        return part.entries[position]

    def durations(self) -> dict[str, float]:
        return {video_id: self.entry(video_id).duration for video_id in self}

    def in_file_order(self, video_ids: Iterable[str]) -> list[str]:
        """The order in which they are read fastest."""
        numbers = {part: number << 32 for number, part in enumerate(self.parts)}
        return sorted(video_ids, key=lambda id_: numbers[(place := self._places[id_])[0]] + place[1])

    def mean_features(self, video_ids: Iterable[str]) -> NDArray[np.float32]:
        """`[videos, D]`: the mean over each video's clips."""
        rows: dict[str, list[int]] = {}
        for row, video_id in enumerate(video_ids := list(video_ids)):
            rows.setdefault(video_id, []).append(row)
        means = np.empty((len(video_ids), self.width), np.float32)
        for video_id in self.in_file_order(rows):
            track = self[video_id].features
            for row in rows[video_id]:
                means[row] = track[0] if len(track) == 1 else track.mean(axis=0)
        return means

    def tables(self) -> dict[Part, tuple[Any, Any]]:
        """Each file's features and times as arrays. Files in object storage are copied into the cache for that."""
        tables = {part: part.tables() for part in self.parts if part.entries}
        if isinstance(self.path, ObjectPath):
            current = {part.cached_copy for part in tables}
            for copy in files_in(cache_for(parts_folder(self.path))):
                if copy.suffix == ".h5" and copy not in current:
                    copy.unlink(missing_ok=True)
        return tables

    def close(self) -> None:
        with self._lock:
            for part in self._open_parts:
                part.close()
            self._open_parts.clear()

    def refresh(self) -> None:
        """Take in what writers have committed since."""
        with self._lock:
            self.close()
            known: dict[Place, Part] = {part.path: part for part in self.parts}
            for attempt in range(_MOST_TRIES):
                receipted = receipted_files(parts_folder(self.path)) if self._files is None else set()
                files = self._listing()
                try:
                    parts, troubles = self._read_indexes(files, known)
                except FileNotFoundError:
                    continue
                # A listing taken during a merge can miss both the old files and the new one.
                if self._files is None and attempt < _MOST_TRIES // 2 and files != self._listing():
                    continue
                self._take(parts)
                troubles |= {file: f"{file} is missing" for file in receipted.difference(files) if not file.exists()}
                self.losses: dict[Place, Loss] = dict(self._losses(troubles))
                return None if self._lenient else self.require_whole()
        raise self._unsettled()

    def require_features(self) -> None:
        if not self:
            raise StoreError(f"{self.path} holds no features. See why with: hico-store info {self.path}")

    def require_whole(self) -> None:
        for why, videos in self.losses.values():
            if videos != {}:
                cost = f", and with it {len(videos):,} videos. Run hico-store verify {self.path}" if videos else ""
                raise StoreError(f"{why}{cost}.")

    def _listing(self) -> list[Place]:
        if self._files is None:
            return store_files(self.path)
        return [file.resolve() if isinstance(file, ObjectPath) else file for file in self._files if file.exists()]

    def _read_indexes(self, files: list[Place], known: dict[Place, Part]) -> tuple[list[Part], dict[Place, str]]:
        """`known` keeps what has been read, so that a store with busy writers still opens."""
        parts, troubles = [], {}
        for file in files:
            try:
                if file not in known or not known[file].is_current(file):
                    known[file] = Part(file)
                    self._keep_open(known[file])
                parts.append(known[file])
            except Damaged as error:
                troubles[file] = str(error)
        return parts, troubles

    def _take(self, parts: list[Part]) -> None:
        self.recipe: Recipe = parts[-1].recipe if parts else {}
        self.width: int = next((part.width for part in parts if part.entries), 0)
        for part in parts:
            remedy = f"The first is {parts[-1].path} and the second {part.path}; give each its own store."
            require_same_recipe(self.recipe, part.recipe, store=self.path, remedy=remedy)
            if part.entries and part.width != self.width:
                raise StoreError(f"{self.path} holds features {self.width} and {part.width} wide. {remedy}")
        self.parts = parts
        self._places, self.failures = _latest(parts)

    def _losses(self, troubles: dict[Place, str]) -> Iterator[tuple[Place, Loss]]:
        for file, why in troubles.items():
            if (videos := read_receipt(file)) is not None:
                lost = {id_: at for id_, at in videos.items() if id_ not in self or self.entry(id_).written_ns < at}
                yield file, Loss(why, lost)
            elif file.exists():  # Else a writer has just retired it.
                yield file, Loss(why, None)

    def _keep_open(self, part: Part) -> None:
        self._open_parts.pop(part, None)
        self._open_parts[part] = None
        if len(self._open_parts) > _MOST_OPEN_FILES:
            oldest = next(iter(self._open_parts))
            del self._open_parts[oldest]
            oldest.close()

    def _unsettled(self) -> StoreError:
        return StoreError(f"The files of {self.path} keep vanishing as they are read. Check for broken links in it.")


def _latest(parts: list[Part]) -> tuple[dict[str, tuple[Part, int]], dict[str, Failure]]:
    places: dict[str, tuple[Part, int]] = {}
    for part in parts:
        for position, entry in enumerate(part.entries):
            rival = places.get(entry.video_id)
            if rival is None or rival[0].entries[rival[1]].written_ns <= entry.written_ns:
                places[entry.video_id] = part, position
    failures = {}
    for failure in sorted((failure for part in parts for failure in part.failures), key=lambda f: f.written_ns):
        if place := places.get(failure.video_id):
            entry = place[0].entries[place[1]]
            # Features give way only when their file was replaced by a bad one, not when it is merely out of reach.
            replaced = failure.source.size >= 0 and not failure.source.same_version(entry.source)
            if failure.written_ns < entry.written_ns or not replaced:
                continue
            del places[failure.video_id]
        failures[failure.video_id] = failure
    return {video_id: places[video_id] for video_id in sorted(places)}, dict(sorted(failures.items()))
