"""The records of a store, and where its files lie."""

import math
import os
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hico_eval.errors import StoreError, UsageError
from hico_eval.objects import ObjectPath, Place, files_in, is_url, locate

FORMAT_VERSION = 1
FILE_SUFFIXES = (".h5", ".hdf5")
NO_CHECKSUM = -1

Recipe = dict[str, Any]


@dataclass(frozen=True, eq=False)
class Clips:
    """One video's features."""

    features: NDArray[np.float32]
    """`[clips, D]`, in time order."""
    times: NDArray[np.float64]
    """`[clips, 2]`: each clip's start and end in seconds."""
    duration: float
    """The video's length in seconds."""

    def between(self, start: float | None, end: float | None) -> Clips:
        """The clips that overlap this range, or hold this instant. None leaves that side open."""
        if start is None and end is None:
            return self
        start, end = start or 0.0, math.inf if end is None else end
        if not start <= end:
            raise UsageError(f"The range ends at {end:g} s, before its start at {start:g} s.")
        starts, ends = self.times.T
        kept = (starts < end) & (ends > start) if start < end else (starts <= start) & (ends >= start)
        return Clips(self.features[kept], self.times[kept], self.duration)

    def checksum(self) -> int:
        return zlib.crc32(np.ascontiguousarray(self.features).data, zlib.crc32(np.ascontiguousarray(self.times).data))


class Source(NamedTuple):
    """The file that a video was read from, as it was then. The size is -1 where that is unknown."""

    path: str = ""
    size: int = -1
    mtime_ns: int = -1

    @classmethod
    def of(cls, path: str | Place) -> Source:
        try:
            if isinstance(path, str) and not is_url(path):
                status: Any = os.stat(path)  # noqa: PTH116 - a Path for each of 100,000 videos is slow.
            else:
                status = locate(path).stat()
        except OSError:
            return cls(str(path))
        return cls(str(path), status.st_size, status.st_mtime_ns)

    def same_version(self, other: Source) -> bool:
        return self.size >= 0 and (self.size, self.mtime_ns) == (other.size, other.mtime_ns)


class Entry(NamedTuple):
    """What a file's index says of one stored video."""

    video_id: str
    rows: int
    duration: float
    source: Source
    written_ns: int
    checksum: int


class Failure(NamedTuple):
    video_id: str
    reason: str
    source: Source
    written_ns: int


def store_place(path: str | Place) -> tuple[Place, bool]:
    """Where the store that a user names to write lies, and whether it is a folder."""
    store = locate(path)
    if isinstance(store, ObjectPath):
        return store, is_folder(store)
    store = store.resolve() if store.is_symlink() else store
    existed = store.exists()  # Asked once, and first: a run that starts with this one may be making the folder.
    folder = store.is_dir() or str(path).endswith(("/", os.sep)) or not (store.suffix or existed)
    if not folder and store.suffix.lower() not in FILE_SUFFIXES and not existed:
        raise UsageError(f"A store is NAME.h5 for one file or NAME/ for a folder, not {path}.")
    return store, folder


def is_folder(store: Place) -> bool:
    return store.is_dir() if isinstance(store, Path) else store.suffix.lower() not in FILE_SUFFIXES


def int8_path(store: Place, folder: bool) -> Place:
    return store / "int8.onnx" if folder else store.with_name(f"{store.name}.int8.onnx")


def parts_folder(store: Place) -> Place:
    """Where new work is committed: the store itself, or a folder beside a single file until the run ends."""
    return store if is_folder(store) else store.with_name(f"{store.name}.parts")


def store_files(store: Place) -> list[Place]:
    listed = files_in(parts_folder(store))
    parts = sorted((path for path in listed if path.suffix == ".h5" and path.name[0] != "."), key=str)
    return [store, *parts] if not is_folder(store) and store.is_file() else parts


def index_checksum(recipe: str, ids: list[str], *columns: NDArray[Any]) -> int:
    """Covers what says whose rows are whose; the rows have checksums of their own."""
    checksum = zlib.crc32("\0".join([recipe, *ids]).encode("utf-8", "surrogateescape"))
    return zlib.crc32(b"".join(column.tobytes() for column in columns), checksum)


def require_same_recipe(stored: Recipe, new: Recipe, *, store: Place, remedy: str) -> None:
    """Refuse to mix features that were made differently. Library versions may differ."""
    stored, new = (recipe_settings(recipe) for recipe in (stored, new))
    differences = [
        f"{key} {_short(stored.get(key))}, not {_short(new.get(key))}"
        for key in {**stored, **new}
        if stored.get(key) != new.get(key)
    ]
    if differences:
        raise StoreError(f"{store} holds features made with {'; '.join(differences)}. {remedy}")


def recipe_settings(recipe: Recipe) -> Recipe:
    """What must be the same in all of a store's files."""
    flat = {**recipe, **recipe.get("clip", {})}
    return {key: value for key, value in flat.items() if key not in ("clip", "versions", "notes") and value is not None}


def _short(value: object) -> str:
    return "unset" if value is None else f"{value:g}" if isinstance(value, float) else str(value)[:16]
