"""Write one HDF5 file of a store."""

import json
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import h5py
import numpy as np

from hico_eval.files import atomic_output
from hico_eval.objects import Place
from hico_eval.store.layout import FORMAT_VERSION, NO_CHECKSUM, Clips, Entry, Failure, Recipe, index_checksum

_WRITE_BYTES = 4 * 2**20


def write_part(
    path: Place,
    recipe: Recipe,
    width: int,
    entries: Sequence[Entry],
    contents: Iterable[Clips],
    failures: Sequence[Failure],
    *,
    drafts: Place | None = None,
) -> None:
    """Write a whole file under a draft name, streaming `contents` (one for each entry), and then give it its name."""
    offsets = np.cumsum([0, *(entry.rows for entry in entries)], dtype=np.int64)
    durations, checksums = np.array([entry.duration for entry in entries], np.float64), list[int]()

    def blocks() -> Iterator[tuple[slice, list[Clips]]]:
        waiting: list[Clips] = []
        start = stop = 0
        for entry, clips in zip(entries, contents, strict=True):
            checksums.append(clips.checksum() if entry.checksum == NO_CHECKSUM else entry.checksum)
            waiting.append(clips)
            stop += entry.rows
            if (stop - start) * width * 4 >= _WRITE_BYTES or len(checksums) == len(entries):
                yield slice(start, stop), waiting
                start, waiting = stop, []

    with atomic_output(path, drafts=drafts) as draft, _Sink(draft) as sink, h5py.File(sink, "w") as file:
        file.attrs["format_version"] = FORMAT_VERSION
        file.attrs["recipe"] = described = json.dumps(recipe)
        file["offsets"], file["duration"] = offsets, durations
        _write_records(file, entries)
        group = file.create_group("failures")
        _write_records(group, failures)
        _write_strings(group, "reason", [failure.reason for failure in failures])
        features = file.create_dataset("features", (offsets[-1], width), np.float32)
        times = file.create_dataset("times", (offsets[-1], 2), np.float64)
        with ThreadPoolExecutor(1) as reading:  # The next block is read and checked while this one is written.
            coming = reading.submit(next, stream := blocks(), None)
            while (block := coming.result()) and not sink.error:
                coming = reading.submit(next, stream, None)
                features[block[0]] = np.concatenate([clips.features for clips in block[1]])
                times[block[0]] = np.concatenate([clips.times for clips in block[1]])
        file["checksum"] = column = np.array(checksums, np.int64)
        ids = [entry.video_id for entry in entries]
        file.attrs["index_checksum"] = index_checksum(described, ids, offsets, durations, column)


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


def _write_strings(group: h5py.Group, name: str, values: list[str]) -> None:
    encoded = np.array([value.encode("utf-8", "surrogateescape") for value in values], dtype=object)
    group.create_dataset(name, data=encoded, dtype=h5py.string_dtype())
