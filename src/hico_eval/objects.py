"""Files in object storage, through fsspec, with the few methods of `Path` that stores and videos need.

A key is always taken literally: never as a pattern, a query or a chain of file systems.
"""

import io
import os
import re
import sys
import tempfile
import zlib
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import datetime
from functools import cache
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from hico_eval.errors import HicoError, StorageError, UsageError, require_extra

_LIBRARIES = {"s3": "s3fs", "gs": "gcsfs", "gcs": "gcsfs", "az": "adlfs", "abfs": "adlfs"}
_URL = re.compile(r"([A-Za-z][\w+:-]+)://(.*)", re.DOTALL)
_LEAST_FETCH, _MOST_FETCH, _COPY_BYTES = 2**16, 2**21, 2**23


class Status(NamedTuple):
    st_size: int
    st_mtime_ns: int
    """Storage keeps whole seconds, so the digits after them come from the object's tag."""
    st_ino: int = 0


@dataclass(frozen=True, order=True)
class ObjectPath:
    protocol: str
    key: str
    """With its bucket."""
    listed: Status | None = field(default=None, compare=False)
    """What the listing that found it said, which saves a request."""

    def __str__(self) -> str:
        return f"{self.protocol}://{self.key}"

    def __truediv__(self, name: str) -> ObjectPath:
        return ObjectPath(self.protocol, f"{self.key}/{name}")

    @property
    def name(self) -> str:
        return self.key.rpartition("/")[2]

    @property
    def suffix(self) -> str:
        return PurePosixPath(self.name).suffix

    @property
    def parent(self) -> ObjectPath:
        return ObjectPath(self.protocol, self.key.rpartition("/")[0])

    def with_name(self, name: str) -> ObjectPath:
        return self.parent / name

    def resolve(self) -> ObjectPath:
        return ObjectPath(self.protocol, self.key)

    def stat(self) -> Status:
        if self.listed:
            return self.listed
        with self._storage() as storage:
            if (info := storage.info(self.key))["type"] != "file":
                raise FileNotFoundError
            return _status(info)

    def exists(self) -> bool:
        with suppress(FileNotFoundError), self._storage() as storage:
            return bool(storage.info(self.key))
        return False

    def is_file(self) -> bool:
        with suppress(FileNotFoundError):
            return bool(self.stat())
        return False

    def iterdir(self) -> list[ObjectPath]:
        with self._storage() as storage:
            return self._files_among(storage.ls(self.key, detail=True))

    def walk(self) -> list[ObjectPath]:
        with self._storage() as storage:
            return self._files_among(storage.find(self.key, detail=True).values())

    def read_bytes(self, start: int | None = None, stop: int | None = None) -> bytes:
        with self._storage() as storage:
            return storage.cat_file(self.key, start=start, end=stop)

    def open(self, mode: str = "rb", buffering: int = 0) -> io.RawIOBase:
        return _Ranges(self)

    def upload(self, file: Path, *, replace: bool) -> None:
        """The object appears whole or not at all."""
        with self._storage() as storage:
            storage.put_file(str(file), self.key, mode="overwrite" if replace else "create")

    def download(self, file: Path, beat: Callable[[], None] = lambda: None) -> None:
        size = self.stat().st_size
        with file.open("wb") as copy:
            for start in range(0, size, _COPY_BYTES):
                copy.write(self.read_bytes(start, min(start + _COPY_BYTES, size)))
                beat()

    def unlink(self, missing_ok: bool = True) -> None:
        with suppress(FileNotFoundError), self._storage() as storage:
            storage.rm_file(self.key)

    def mkdir(self, parents: bool = True, exist_ok: bool = True) -> None:
        """Object storage has no folders to make."""

    def rmdir(self) -> None:
        """Nor any to remove."""

    def _files_among(self, infos: Any) -> list[ObjectPath]:
        files = (i for i in infos if i["type"] == "file" and i["name"].startswith(f"{self.key}/"))
        return [ObjectPath(self.protocol, i["name"], _status(i)) for i in files if not i["name"].endswith("/")]

    @contextmanager
    def _storage(self) -> Iterator[Any]:
        try:
            yield _file_system(self.protocol)
        except (FileNotFoundError, FileExistsError) as error:
            raise type(error)(error.errno, str(error) or "There is no such object", str(self)) from None
        except HicoError:
            raise
        except Exception as error:  # Each storage's library has errors of its own.
            raise StorageError(
                f"{self} can't be reached: {str(error).rstrip('.')}. Check the credentials and the network, and run "
                "the same command again."
            ) from None


type Place = Path | ObjectPath


def is_url(text: str) -> bool:
    return "://" in text and _URL.match(text) is not None


def locate(where: str | Place) -> Place:
    """A path on this machine, or a URL in object storage."""
    if not isinstance(where, str):
        return where
    if not (url := _URL.match(where)):
        return Path(where)
    if url[1].lower() not in _LIBRARIES or not url[2].strip("/"):
        raise UsageError(f"Only s3://, gs:// and az:// URLs with a bucket are read, not {where[:300]}. Download it.")
    return ObjectPath(url[1].lower(), url[2].strip("/"))


def inside(folder: Place, name: str) -> Place | None:
    """The file that `name` leads to, unless that is outside `folder`."""
    if isinstance(folder, ObjectPath):
        return None if ".." in name.split("/") else folder / name
    return path if (path := Path(os.path.normpath(folder / name))).is_relative_to(folder) else None


def files_in(folder: Place) -> list[Place]:
    """Nothing, where there is no such folder."""
    try:
        return list(folder.iterdir())
    except FileNotFoundError, NotADirectoryError:
        return []


@contextmanager
def on_this_machine(place: Place, beat: Callable[[], None] = lambda: None) -> Iterator[Path]:
    """The file itself, or a copy that lasts as long as the block."""
    if isinstance(place, Path):
        yield place
        return
    # On Linux the copy has no name, so that not even kill -9 leaves it behind.
    with (tempfile.TemporaryFile if sys.platform == "linux" else tempfile.NamedTemporaryFile)() as file:
        copy = Path(f"/proc/{os.getpid()}/fd/{file.fileno()}" if sys.platform == "linux" else file.name)
        place.download(copy, beat)
        yield copy


@cache
def _file_system(protocol: str) -> Any:
    if protocol == "s3":
        require_extra("s3", "s3fs")
    try:
        import fsspec

        return fsspec.filesystem(protocol, use_listings_cache=False)  # Others write while this reads.
    except ImportError:
        raise HicoError(f"{protocol}:// needs a library: run pip install {_LIBRARIES[protocol]}.") from None


def _status(info: dict[str, Any]) -> Status:
    changed = next((info[key] for key in ("LastModified", "last_modified", "mtime") if info.get(key)), None)
    seconds = int(changed.timestamp()) if isinstance(changed, datetime) else 0
    tag = str(info.get("ETag") or info.get("etag")).strip('"')
    return Status(info["size"], seconds * 10**9 + zlib.crc32(tag.encode()) % 10**9)


class _Ranges(io.RawIOBase):
    """Reads an object by ranges, which grow wherever reading runs forward."""

    def __init__(self, path: ObjectPath):
        self._path, self._size, self._at = path, path.stat().st_size, 0
        self._windows: deque[tuple[int, bytes]] = deque(maxlen=3)

    def tell(self) -> int:
        return self._at

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._at = offset + (0, self._at, self._size)[whence]
        return self._at

    def readinto(self, buffer: Any) -> int:
        view = memoryview(buffer).cast("B")
        if (stop := min(self._at + len(view), self._size)) <= self._at:
            return 0
        first, data = self._window(self._at, stop)
        found = memoryview(data)[self._at - first : stop - first]
        view[: len(found)] = found
        self._at += len(found)
        return len(found)

    def _window(self, start: int, stop: int) -> tuple[int, bytes]:
        length = _LEAST_FETCH
        for window in self._windows:
            first, data = window
            if first <= start <= first + 2 * len(data):
                self._windows.remove(window)
                length = min(2 * len(data), _MOST_FETCH)
                if stop <= first + len(data):
                    self._windows.append(window)
                    return window
                break
        self._windows.append((start, self._path.read_bytes(start, min(max(stop, start + length), self._size))))
        return self._windows[-1]
