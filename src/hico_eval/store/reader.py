"""Open a store as a mapping from video ids to their clips."""

import threading
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from hico_eval.errors import StoreError
from hico_eval.store.layout import Clips, Entry, Failure, Recipe, parts_folder, require_same_recipe, store_files
from hico_eval.store.part import Part

_MOST_OPEN_FILES = 64
_MOST_TRIES = 20


def open_store(path: str | Path) -> Store:
    """Open a single file or a folder store, finished or still being written: `store[video_id].features`."""
    return require_store(Path(path), Store)


def require_store[S: Store](path: Path, kind: type[S]) -> S:
    if not path.exists() and not parts_folder(path).exists():
        raise StoreError(f"There is no store at {path}. Check the path, or make it with hico-extract.")
    store = kind(path)
    if not store.parts:
        raise StoreError(f"{path} holds no features yet. Run hico-extract, or name the .h5 file or its folder.")
    return store


class Store(Mapping[str, Clips]):
    """A snapshot of a store's index, with ids in order. It is safe to share between threads.

    Where a video was stored twice, the later entry counts. With `lenient`, files that can't be opened are
    listed in `unreadable` and left out.
    """

    def __init__(self, path: Path, *, files: list[Path] | None = None, lenient: bool = False):
        self.path, self._files, self._lenient = path, files, lenient
        self._lock = threading.RLock()
        self._open_parts: dict[Part, None] = {}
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

    def part_of(self, video_id: str) -> Part:
        return self._places[video_id][0]

    def mean_features(self, video_ids: Iterable[str]) -> NDArray[np.float32]:
        """`[videos, D]`: the mean over each video's clips."""
        tracks = (self[video_id].features for video_id in video_ids)
        means = (track[0] if len(track) == 1 else track.mean(axis=0) for track in tracks)
        return np.fromiter(means, np.dtype((np.float32, (self.width,))))

    def close(self) -> None:
        with self._lock:
            for part in self._open_parts:
                part.close()
            self._open_parts.clear()

    def refresh(self) -> None:
        """Take in what writers have committed since."""
        with self._lock:
            for attempt in range(_MOST_TRIES):
                self.close()
                files = [file for file in self._files if file.exists()] if self._files else store_files(self.path)
                try:
                    self._load(files)
                except FileNotFoundError:
                    continue
                # A listing taken during a merge can miss both the old files and the new one.
                if self._files or files == store_files(self.path) or attempt >= 2:
                    return
        raise self._unsettled()

    def _load(self, files: list[Path]) -> None:
        parts: list[Part] = []
        self.unreadable: dict[Path, str] = {}
        for file in files:
            try:
                parts.append(Part(file))
                self._keep_open(parts[-1])
            except StoreError as error:
                if not self._lenient:
                    raise
                self.unreadable[file] = str(error)
        self.recipe: Recipe = parts[-1].recipe if parts else {}
        self.width: int = next((part.width for part in parts if part.entries), 0)
        for part in parts:
            remedy = f"The first is {parts[-1].path.name} and the second {part.path.name}; give each its own store."
            require_same_recipe(self.recipe, part.recipe, store=self.path, remedy=remedy)
            if part.entries and part.width != self.width:
                raise StoreError(f"{self.path} holds features {self.width} and {part.width} wide. {remedy}")
        self.parts = parts
        self._places, self.failures = _latest(parts)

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
    return dict(sorted(places.items())), dict(sorted(failures.items()))
