"""Read and write one HDF5 file of a store."""

import json
import mmap
import os
from collections.abc import Iterable, Sequence
from copy import copy
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from hico_eval.errors import StoreError
from hico_eval.files import atomic_output
from hico_eval.store.layout import FORMAT_VERSION, NO_CHECKSUM, Clips, Entry, Failure, Recipe, Source

_WRITE_BYTES = 16 * 2**20
_UNREADABLE = (OSError, KeyError, ValueError, TypeError, RuntimeError, AttributeError)


class Part:
    """A file's index, in memory. Its rows are read on demand, and it can be closed between reads."""

    def __init__(self, path: Path):
        self.path = path
        self.identity: tuple[int, int, int] | None = None
        self._file: h5py.File | None = None
        try:
            self._read_index(self._open())
        except BaseException as error:
            self.close()
            if isinstance(error, _UNREADABLE) and not isinstance(error, FileNotFoundError | PermissionError):
                raise StoreError(f"{path} is damaged or is not a feature store: {error}") from None
            raise

    def close(self) -> None:
        if self._file is not None:
            self._file.close()
            self._file = None

    def read(self, position: int) -> Clips:
        """Raises FileNotFoundError if a writer has replaced the file since its index was read."""
        if self._file is None:
            self._open()
        entry, rows = self.entries[position], self._offsets[position : position + 2]
        try:
            clips = Clips(self._features.read(*rows), self._times.read(*rows), entry.duration)
        except _UNREADABLE:
            clips = None
        if clips is None or entry.checksum not in (NO_CHECKSUM, clips.checksum()):
            raise StoreError(f"The features of {entry.video_id} in {self.path} are damaged. Run hico-store verify.")
        return clips

    def tables(self) -> tuple[Any, Any]:
        """All features and all times, to index like arrays. They are read as needed, and outlast the file's name."""
        twin = copy(self)  # With a handle of its own, which lasts as long as a table that isn't mapped needs it.
        twin._open()
        return twin._features.whole(), twin._times.whole()

    def _open(self) -> h5py.File:
        # HDF5's locks fail on some network file systems, and a finished file never changes.
        file = self._file = h5py.File(self.path, "r", locking=False)
        status = os.fstat(file.id.get_vfd_handle()) if os.name == "posix" else self.path.stat()
        identity = (status.st_ino, status.st_size, status.st_mtime_ns)
        if self.identity not in (None, identity):
            self.close()
            raise FileNotFoundError(self.path)
        self.identity, self.size = identity, status.st_size
        version = file.attrs.get("format_version")
        if version is None:
            raise ValueError("it has no format_version")
        if int(version) != FORMAT_VERSION:
            raise StoreError(f"{self.path} has format {version}; this release reads {FORMAT_VERSION}. Upgrade it.")
        self._features, self._times = _Rows(file, "features", np.float32), _Rows(file, "times", np.float64)
        return file

    def _read_index(self, file: h5py.File) -> None:
        self.recipe: Recipe = dict(json.loads(file.attrs.get("recipe", "{}")))
        rows, self.width = self._features.shape
        ids, offsets = _strings(file, "video_id"), _dataset(file, "offsets")[:]
        counts = np.diff(offsets)
        if self._times.shape != (rows, 2) or offsets[:1].tolist() != [0] or offsets[-1] != rows or (counts < 1).any():
            raise ValueError("its offsets, times and features don't fit together")
        if len(set(ids)) < len(ids):
            raise ValueError("it holds a video id twice")
        self._offsets = offsets.tolist()
        durations, checksums = _dataset(file, "duration")[:].tolist(), _numbers(file, "checksum", len(ids))
        columns = (ids, counts.tolist(), durations, *_read_origins(file, len(ids)), checksums)
        self.entries = [Entry(*row) for row in zip(*columns, strict=True)]
        self.failures: list[Failure] = []
        if "failures" in file:
            ids, reasons = _strings(file["failures"], "video_id"), _strings(file["failures"], "reason")
            origins = _read_origins(file["failures"], len(ids))
            self.failures = [Failure(*row) for row in zip(ids, reasons, *origins, strict=True)]


class _Rows:
    """A table's rows. Where they lie plainly in the file, reading them directly is ten times faster than h5py."""

    def __init__(self, file: h5py.File, name: str, dtype: type[np.floating[Any]]):
        self._dataset, self._dtype = _dataset(file, name), dtype
        self.shape = self._dataset.shape
        plain = self._dataset.dtype == dtype and hasattr(os, "preadv") and not file.userblock_size
        self._start, self._descriptor = self._dataset.id.get_offset() if plain else None, file.id.get_vfd_handle()

    def whole(self) -> Any:
        if self._start is None:
            return self._dataset
        mapped = mmap.mmap(self._descriptor, 0, access=mmap.ACCESS_READ, trackfd=False)
        return np.ndarray(self.shape, self._dtype, mapped, self._start)

    def read(self, first: int, stop: int) -> Any:
        if self._start is not None:
            rows = np.empty((stop - first, self.shape[1]), self._dtype)
            if os.preadv(self._descriptor, [rows.data], self._start + first * rows.strides[0]) == rows.nbytes:
                return rows
        return self._dataset[first:stop].astype(self._dtype, copy=False)


def write_part(
    path: Path,
    recipe: Recipe,
    width: int,
    entries: Sequence[Entry],
    contents: Iterable[Clips],
    failures: Sequence[Failure],
    *,
    drafts: Path | None = None,
) -> None:
    """Write a whole file under a draft name, streaming `contents` (one for each entry), and then give it its name."""
    offsets = np.cumsum([0, *(entry.rows for entry in entries)], dtype=np.int64)
    with atomic_output(path, drafts=drafts) as draft, _Sink(draft) as sink, h5py.File(sink, "w") as file:
        file.attrs["format_version"] = FORMAT_VERSION
        file.attrs["recipe"] = json.dumps(recipe)
        file["offsets"] = offsets
        file["duration"] = np.array([entry.duration for entry in entries], np.float64)
        _write_records(file, entries)
        group = file.create_group("failures")
        _write_records(group, failures)
        _write_strings(group, "reason", [failure.reason for failure in failures])
        features = file.create_dataset("features", (offsets[-1], width), np.float32)
        times = file.create_dataset("times", (offsets[-1], 2), np.float64)
        checksums: list[int] = []
        waiting: list[Clips] = []
        for done, (entry, clips) in enumerate(zip(entries, contents, strict=True), start=1):
            checksums.append(clips.checksum() if entry.checksum == NO_CHECKSUM else entry.checksum)
            waiting.append(clips)
            start, stop = offsets[done - len(waiting)], offsets[done]
            if (stop - start) * width * 4 >= _WRITE_BYTES or done == len(entries):
                features[start:stop] = np.concatenate([clips.features for clips in waiting])
                times[start:stop] = np.concatenate([clips.times for clips in waiting])
                waiting.clear()
                if sink.error:
                    break
        file["checksum"] = np.array(checksums, np.int64)


class _Sink:
    """A file that holds back its write errors until it is closed, since HDF5 can crash after a failed write."""

    def __init__(self, path: Path):
        self._file = path.open("w+b", buffering=0)
        self.error: OSError | None = None
        self.seek, self.tell, self.flush = self._file.seek, self._file.tell, self._file.flush
        self.read, self.readinto = self._file.read, self._file.readinto

    def __enter__(self) -> _Sink:
        return self

    def __exit__(self, *exception: object) -> None:
        self._file.close()
        if self.error:
            raise self.error

    def write(self, data: bytes) -> int:
        rest = memoryview(data)
        try:
            while rest and not self.error:
                rest = rest[self._file.write(rest) :]
        except OSError as error:
            self.error = error
        return len(data)

    def truncate(self, size: int) -> None:
        try:
            self._file.truncate(size)
        except OSError as error:
            self.error = self.error or error


def _write_records(group: h5py.Group, records: Sequence[Entry] | Sequence[Failure]) -> None:
    _write_strings(group, "video_id", [record.video_id for record in records])
    _write_strings(group, "source", [record.source.path for record in records])
    group["source_size"] = np.array([record.source.size for record in records], np.int64)
    group["source_mtime_ns"] = np.array([record.source.mtime_ns for record in records], np.int64)
    group["written_ns"] = np.array([record.written_ns for record in records], np.int64)


def _read_origins(group: h5py.Group, count: int) -> tuple[list[Source], list[int]]:
    paths = _strings(group, "source") if "written_ns" in group else [""] * count
    sizes, mtimes, written = (_numbers(group, name, count) for name in ("source_size", "source_mtime_ns", "written_ns"))
    return [Source(*row) for row in zip(paths, sizes, mtimes, strict=True)], written


def _dataset(group: h5py.Group, name: str) -> Any:
    """A dataset whose data lies in this file: HDF5 reads zeros where another file's is missing."""
    link = group.get(name, getlink=True)
    if link is None:
        raise ValueError(f"it has no /{name}")
    if not isinstance(link, h5py.HardLink) or (dataset := group[name]).is_virtual or dataset.external:
        raise ValueError(f"its /{name} points to other files")
    return dataset


def _numbers(group: h5py.Group, name: str, count: int) -> list[int]:
    return list(_dataset(group, name)[:].tolist()) if name in group else [-1] * count


def _strings(group: h5py.Group, name: str) -> list[str]:
    dataset = _dataset(group, name)
    return list(dataset.asstr("utf-8", "surrogateescape")[:]) if len(dataset) else []


def _write_strings(group: h5py.Group, name: str, values: list[str]) -> None:
    encoded = np.array([value.encode("utf-8", "surrogateescape") for value in values], dtype=object)
    group.create_dataset(name, data=encoded, dtype=h5py.string_dtype())
