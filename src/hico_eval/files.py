"""Outputs that appear whole or not at all."""

import hashlib
import os
import re
import tempfile
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from hico_eval.errors import HicoError
from hico_eval.objects import ObjectPath, Place

DRAFT_SUFFIX = ".draft"


@contextmanager
def atomic_output(path: Place, *, drafts: Place | None = None, replace: bool = True) -> Iterator[Path]:
    """Yield a draft path to write; it is synced and takes `path`'s place only if the block ends well.

    The draft lies beside `path`, or in `drafts` on the same file system. Without `replace`, a file that is there
    first wins, and FileExistsError says so.
    """
    if isinstance(path, ObjectPath):
        with tempfile.TemporaryDirectory() as folder:
            yield (draft := Path(folder, "draft"))
            path.upload(draft, replace=replace)
        return
    if path.is_symlink():
        path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = (drafts if isinstance(drafts, Path) else path.parent) / f".{uuid.uuid4().hex}{DRAFT_SUFFIX}"
    try:
        yield draft
        _sync(draft, os.O_RDWR)
        if replace:
            draft.replace(path)
        else:
            path.hardlink_to(draft)
        if os.name == "posix":
            _sync(path.parent, os.O_RDONLY)
    finally:
        draft.unlink(missing_ok=True)


def write_whole(path: Place, content: bytes, *, replace: bool = True) -> None:
    with atomic_output(path, replace=replace) as draft:
        draft.write_bytes(content)


def digest(text: str) -> str:
    """A file name for any text."""
    return hashlib.sha256(text.encode("utf-8", "surrogateescape")).hexdigest()[:32]


def refuse_foreign(path: Path, kind: str, is_ours: Callable[[Path], bool]) -> None:
    """Stop before any work if writing `path` would destroy something that is not a `kind`."""
    if path.exists() and not (path.is_file() and (path.stat().st_size == 0 or is_ours(path))):
        raise HicoError(f"{path} exists and is not {kind}, so it was left alone. Choose another name with -o.")


@contextmanager
def sole_writer(lock_path: Path, busy: str) -> Iterator[None]:
    """Hold a lock that ends with the process, or fail with the message `busy`."""
    import filelock

    lock = filelock.FileLock(lock_path, blocking=False)
    try:
        lock.acquire()
    except filelock.Timeout:
        raise HicoError(busy) from None
    try:
        yield
    finally:
        with suppress(OSError):
            lock_path.unlink()
        lock.release()


def cache_folder(name: str) -> Path:
    """Under $HICO_CACHE, or else the user's usual cache."""
    import platformdirs

    folder = Path(os.environ.get("HICO_CACHE") or platformdirs.user_cache_dir("hico-eval")) / name
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def file_safe(name: str) -> str:
    """A user's text as one file name, on any system, that leads nowhere else."""
    return re.sub(r'[\x00-\x1f/\\:*?"<>|]|^\.|^$', "_", name)


def _sync(path: Path, flags: int) -> None:
    descriptor = os.open(path, flags)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
