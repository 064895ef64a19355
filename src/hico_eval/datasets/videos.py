"""Find the videos that files, folders and lists name, and give each its id."""

import logging
import os
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from hico_eval.datasets.lists import has_video_suffix, read_list
from hico_eval.errors import HicoError

log = logging.getLogger(__name__)

LIST_SUFFIXES = (".txt", ".lst", ".list", ".csv", ".tsv")


class VideoFile(NamedTuple):
    video_id: str
    path: str
    """Absolute. A string, since making a Path for each of 100,000 videos takes seconds."""


def find_videos(paths: Iterable[str | Path]) -> list[VideoFile]:
    """Every named video once, by id. A video that a list names is included even if it is missing."""
    paths = [Path(path) for path in paths]
    found: dict[str, str] = {}
    for path in paths:
        for video_id, file in _named_by(path):
            # An id is stored as UTF-8, which a file name need not be.
            video_id = os.fsencode(video_id).decode("utf-8", "backslashreplace")
            other = found.setdefault(video_id, file)
            if other != file and os.path.realpath(other) != os.path.realpath(file):
                raise id_clash(video_id, other, file)
    if not found:
        raise HicoError(f"There are no videos in {', '.join(map(str, paths))}. Name a video, a folder or a list.")
    return [VideoFile(*item) for item in sorted(found.items())]


def id_clash(video_id: str, first: str, second: str) -> HicoError:
    return HicoError(
        f"Two different files would get the id {video_id}: {first} and {second}. "
        "Name a folder that holds both, so that their ids differ."
    )


def _named_by(path: Path) -> Iterator[tuple[str, str]]:
    if path.is_dir():
        others: Counter[str] = Counter()
        yield from _walk(str(path.absolute()), "", (), others)
        if others:
            kinds = ", ".join(f"{count:,} {suffix}" for suffix, count in others.most_common(6))
            log.info("Passed over files in %s that aren't named as videos: %s. A list can name any file.", path, kinds)
    elif not os.path.lexists(path):
        raise HicoError(f"There is no video, folder or list {path}. Check its path.")
    elif path.suffix.lower() in LIST_SUFFIXES and path.is_file():
        folder = str(path.absolute().parent)
        for entry in read_list(path):
            file = _spelt_as_on_disk(folder, entry.name)
            yield os.path.relpath(file, folder).replace(os.sep, "/"), file
    else:
        yield path.name, str(path.absolute())


def _spelt_as_on_disk(folder: str, name: str) -> str:
    """A list may come from a system that writes separators or accents differently."""
    forward = os.path.expanduser(name.replace("\\", "/"))
    spellings = [name, *(unicodedata.normalize(form, forward) for form in ("NFC", "NFD"))]
    files = [os.path.join(folder, spelling) for spelling in spellings]
    return files[0] if len(set(files)) == 1 else next(filter(os.path.lexists, files), files[1])


def _walk(folder: str, prefix: str, above: tuple[str, ...], others: Counter[str]) -> Iterator[tuple[str, str]]:
    real = os.path.realpath(folder)
    if real in above:  # A link back up the tree.
        return
    try:
        with os.scandir(folder) as listing:
            entries = [entry for entry in listing if not entry.name.startswith(".")]
    except OSError as error:
        raise HicoError(f"Can't list {folder}: {error.strerror}. Check its permissions.") from None
    for entry in entries:
        if entry.is_dir():
            yield from _walk(entry.path, f"{prefix}{entry.name}/", (*above, real), others)
        elif has_video_suffix(entry.name):
            yield prefix + entry.name, entry.path
        else:
            others[os.path.splitext(entry.name)[1].lower() or "with no extension"] += 1
