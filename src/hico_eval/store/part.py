"""Read one HDF5 file of a store."""

import json
import mmap
import os
from contextlib import closing
from errno import EINVAL, EIO
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np

from hico_eval.errors import StoreError
from hico_eval.files import atomic_output, cache_folder, digest
from hico_eval.objects import ObjectPath, Place
from hico_eval.store.layout import (
    FORMAT_VERSION,
    NO_CHECKSUM,
    Clips,
    Entry,
    Failure,
    Recipe,
    Source,
    index_checksum,
)

_UNREADABLE = (OSError, KeyError, ValueError, TypeError, RuntimeError, AttributeError, OverflowError)


class Damaged(StoreError):
    """A file, or a video's rows in it, are not what was written."""


class _Table(NamedTuple):
    name: str
    dtype: type[np.floating[Any]]
    shape: tuple[int, int]
    start: int | None
    """Where its rows lie plainly in the file. Reading them from there is ten times faster than through h5py."""

    @classmethod
    def of(cls, file: h5py.File, name: str, dtype: type[np.floating[Any]]) -> _Table:
        dataset = _dataset(file, name)
        plain = dataset.dtype == dtype and not file.userblock_size
        return cls(name, dtype, dataset.shape, dataset.id.get_offset() if plain else None)


class Part:
    """A file's index, in memory. Its rows are read on demand, and it can be closed between reads."""

    def __init__(self, path: Place):
        self.path = path
        self.identity: tuple[int, int, int] | None = None
        self._bytes: Any = None
        self._file: h5py.File | None = None
        try:
            with h5py.File(self._open(), "r") as file:
                self._read_index(file)
        except BaseException as error:
            self.close()
            if _is_damage(error) and not self._was_replaced():
                raise Damaged(f"{path} is damaged or is not a feature store: {error}") from None
            raise FileNotFoundError(path) if _is_damage(error) else error from None

    def __del__(self) -> None:
        self.close()

    def close(self) -> None:
        for handle in filter(None, (self._file, self._bytes)):
            handle.close()
        self._file = self._bytes = None

    def read(self, position: int) -> Clips:
        """Raises FileNotFoundError if a writer has replaced the file since its index was read."""
        entry, first = self.entries[position], self._offsets[position]
        try:
            features, times = self._rows(self._features, first, entry.rows), self._rows(self._times, first, entry.rows)
            clips = Clips(features, times, entry.duration)
            if entry.checksum == NO_CHECKSUM or entry.checksum == clips.checksum():
                return clips
        except _UNREADABLE as error:
            if not _is_damage(error):
                raise
        if self._was_replaced():
            raise FileNotFoundError(self.path)
        raise Damaged(f"The features of {entry.video_id} in {self.path} are damaged. Run hico-store verify.")

    def tables(self) -> tuple[Any, Any]:
        """All features and all times, to index like arrays. They are read as needed, and outlast the file's name."""
        if isinstance(self.path, ObjectPath):
            with closing(Part(self._cached(self.path))) as copy:
                return copy.tables()
        with self._open_again() as file:
            if self._features.start is None or self._times.start is None:
                return (own := self._through_library())["features"], own["times"]
            mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ, trackfd=False)
        features, times = (np.ndarray(t.shape, t.dtype, mapped, t.start or 0) for t in (self._features, self._times))
        return features, times

    def is_current(self, file: Place) -> bool:
        return self.identity == _identity(file.stat())

    @property
    def cached_copy(self) -> Path:
        return cache_for(self.path.parent) / f"{digest(f'{self.path.name}{self.identity}')}.h5"

    def _cached(self, path: ObjectPath) -> Path:
        if not (copy := self.cached_copy).exists():
            with atomic_output(copy) as draft:
                path.download(draft)
                if self._was_replaced():
                    raise FileNotFoundError(path)
        return copy

    def _rows(self, table: _Table, first: int, count: int) -> Any:
        file = self._bytes or self._open()
        if table.start is None:
            self._file = self._file or self._through_library()
            return self._file[table.name][first : first + count].astype(table.dtype, copy=False)
        rows = np.empty((count, table.shape[1]), table.dtype)
        file.seek(table.start + first * rows.strides[0])
        rest = rows.data.cast("B")
        while (read := file.readinto(rest)) < len(rest):
            if not read:
                raise ValueError("it is cut short")
            rest = rest[read:]
        return rows

    def _through_library(self) -> h5py.File:
        # HDF5's locks fail on some network file systems, and a finished file never changes.
        return h5py.File(self.path if isinstance(self.path, Path) else self._cached(self.path), "r", locking=False)

    def _open(self) -> Any:
        self._bytes = self._open_again()
        return self._bytes

    def _open_again(self) -> Any:
        if isinstance(self.path, ObjectPath):
            self.path = ObjectPath(self.path.protocol, self.path.key, self.path.stat())
        file = self.path.open("rb", buffering=0)
        identity = _identity(os.fstat(file.fileno()) if isinstance(self.path, Path) else self.path.stat())
        if self.identity not in (None, identity):
            file.close()
            raise FileNotFoundError(self.path)
        self.identity, self.size = identity, identity[1]
        return file

    def _was_replaced(self) -> bool:
        return self.identity is not None and not self.is_current(self.path.resolve())

    def _read_index(self, file: h5py.File) -> None:
        version = file.attrs.get("format_version")
        if version is None:
            raise ValueError("it has no format_version")
        if int(version) != FORMAT_VERSION:
            raise StoreError(f"{self.path} has format {version}; this release reads {FORMAT_VERSION}. Upgrade it.")
        self._features, self._times = _Table.of(file, "features", np.float32), _Table.of(file, "times", np.float64)
        self.recipe: Recipe = dict(json.loads(described := file.attrs.get("recipe", "{}")))
        rows, self.width = self._features.shape
        ids, offsets, durations = _strings(file, "video_id"), *(_dataset(file, n)[:] for n in ("offsets", "duration"))
        counts, checksums = np.diff(offsets), _numbers(file, "checksum", len(ids))
        if self._times.shape != (rows, 2) or offsets[:1].tolist() != [0] or offsets[-1] != rows or (counts < 1).any():
            raise ValueError("its offsets, times and features don't fit together")
        if len(set(ids)) < len(ids):
            raise ValueError("it holds a video id twice")
        expected = file.attrs.get("index_checksum")
        if expected is not None and expected != index_checksum(described, ids, offsets, durations, checksums):
            raise ValueError("its index doesn't match its checksum")
        self._offsets = offsets.tolist()
        columns = (ids, counts.tolist(), durations.tolist(), *_read_origins(file, len(ids)), checksums.tolist())
        self.entries = list(map(Entry._make, zip(*columns, strict=True)))
        self.failures: list[Failure] = []
        if "failures" in file:
            ids, reasons = _strings(file["failures"], "video_id"), _strings(file["failures"], "reason")
            origins = _read_origins(file["failures"], len(ids))
            self.failures = [Failure(*row) for row in zip(ids, reasons, *origins, strict=True)]


def cache_for(folder: Place) -> Path:
    """Where copies of a folder's files in object storage are kept."""
    return cache_folder("stores") / digest(str(folder))


def _identity(status: Any) -> tuple[int, int, int]:
    return status.st_ino, status.st_size, status.st_mtime_ns


def _is_damage(error: BaseException) -> bool:
    """As against a file that is gone, forbidden or out of reach."""
    system = isinstance(error, FileNotFoundError) or getattr(error, "errno", None) not in (None, EINVAL, EIO)
    return isinstance(error, _UNREADABLE) and not system


def _read_origins(group: h5py.Group, count: int) -> tuple[list[Source], list[int]]:
    paths = _strings(group, "source") if "written_ns" in group else [""] * count
    names = ("source_size", "source_mtime_ns", "written_ns")
    sizes, mtimes, written = (_numbers(group, name, count).tolist() for name in names)
    return list(map(Source._make, zip(paths, sizes, mtimes, strict=True))), written


def _dataset(group: h5py.Group, name: str) -> Any:
    """A dataset whose data lies in this file: HDF5 reads zeros where another file's is missing."""
    link = group.get(name, getlink=True)
    if link is None:
        raise ValueError(f"it has no /{name}")
    if not isinstance(link, h5py.HardLink) or (dataset := group[name]).is_virtual or dataset.external:
        raise ValueError(f"its /{name} points to other files")
    return dataset


def _numbers(group: h5py.Group, name: str, count: int) -> Any:
    return _dataset(group, name)[:] if name in group else np.full(count, -1)


def _strings(group: h5py.Group, name: str) -> list[str]:
    dataset = _dataset(group, name)
    return [text.decode("utf-8", "surrogateescape") for text in dataset[:].tolist()] if len(dataset) else []
