"""Find the videos that files, folders and lists name, and give each its id."""

import logging
import os
import posixpath
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from hico_eval.datasets.lists import has_video_suffix, read_list
from hico_eval.errors import HicoError, UsageError
from hico_eval.objects import ObjectPath, Place, Status, is_url, locate, on_this_machine

log = logging.getLogger(__name__)

LIST_SUFFIXES = (".txt", ".lst", ".list", ".csv", ".tsv")


class VideoFile(NamedTuple):
    video_id: str
    path: str
    """Absolute, or a URL. A string, since making a Path for each of 100,000 videos takes seconds."""
    listed: Status | None = None
    """Its size and time, where a listing gave them."""


def find_videos(named: Iterable[str | Path]) -> list[VideoFile]:
    """Every named video once, by id. A video that a list names is included even if it is missing."""
    places = [locate(path) for path in named]
    found: dict[str, VideoFile] = {}
    for place in places:
        for video in _named_by(place) if isinstance(place, Path) else _named_by_url(place):
            if not video.video_id.isascii():  # An id is stored as UTF-8, which a file name need not be.
                video = video._replace(video_id=os.fsencode(video.video_id).decode("utf-8", "backslashreplace"))
            other = found.setdefault(video.video_id, video).path
            if other != video.path and os.path.realpath(other) != os.path.realpath(video.path):
                raise id_clash(video.video_id, other, video.path)
    if not found:
        raise HicoError(f"There are no videos in {', '.join(map(str, places))}. Name a video, a folder or a list.")
    return [found[video_id] for video_id in sorted(found)]


def find_local_videos(named: Iterable[str | Path]) -> list[VideoFile]:
    """For training, which reads small parts of each video again and again."""
    videos = find_videos(named)
    if remote := next((video.path for video in videos if is_url(video.path)), None):
        raise UsageError(f"Training reads videos from a disk, not {remote}. Copy them, or mount the bucket.")
    return videos


def id_clash(video_id: str, first: str, second: str) -> HicoError:
    return HicoError(
        f"Two different files would get the id {video_id}: {first} and {second}. "
        "Name a folder that holds both, so that their ids differ."
    )


def _named_by(path: Path) -> Iterator[VideoFile]:
    if path.is_dir():
        others: Counter[str] = Counter()
        yield from _walk(str(path.absolute()), "", (), others)
        _mention(others, path)
    elif not os.path.lexists(path):
        raise HicoError(f"There is no video, folder or list {path}. Check its path.")
    elif path.suffix.lower() in LIST_SUFFIXES and path.is_file():
        folder = str(path.absolute().parent)
        for entry in read_list(path):
            if is_url(entry.name):
                yield VideoFile(entry.name.partition("://")[2], str(locate(entry.name)))
            else:
                file = _spelt_as_on_disk(folder, entry.name)
                yield VideoFile(os.path.relpath(file, folder).replace(os.sep, "/"), file)
    else:
        yield VideoFile(path.name, str(path.absolute()))


def _named_by_url(url: ObjectPath) -> Iterator[VideoFile]:
    if not url.is_file():
        others: Counter[str] = Counter()
        for file in url.walk():
            if "/." in file.key.removeprefix(url.key):
                continue
            if has_video_suffix(file.name):
                yield VideoFile(file.key.removeprefix(f"{url.key}/"), str(file), file.listed)
            else:
                others[_kind(file.name)] += 1
        _mention(others, url)
    elif url.suffix.lower() in LIST_SUFFIXES:
        with on_this_machine(url) as copy:
            entries = read_list(copy)
        folder, bucket = url.parent.key, url.key.partition("/")[0]
        for entry in entries:
            name = entry.name.replace("\\", "/")
            key = posixpath.normpath(posixpath.join(f"/{folder}", name.replace(f"{url.protocol}://", "/", 1)))[1:]
            if not key.startswith(f"{bucket}/") or "://" in name.removeprefix(f"{url.protocol}://"):
                raise HicoError(f"{url}, line {entry.line}: a list in a bucket may name only videos in that bucket.")
            yield VideoFile(posixpath.relpath(f"/{key}", f"/{folder}"), str(ObjectPath(url.protocol, key)))
    else:
        yield VideoFile(url.name, str(url))


def _mention(others: Counter[str], folder: Place) -> None:
    if others:
        kinds = ", ".join(f"{count:,} {suffix}" for suffix, count in others.most_common(6))
        log.info("Passed over files in %s that aren't named as videos: %s. A list can name any file.", folder, kinds)


def _kind(name: str) -> str:
    return os.path.splitext(name)[1].lower() or "with no extension"


def _spelt_as_on_disk(folder: str, name: str) -> str:
    """A list may come from a system that writes separators or accents differently."""
    forward = os.path.expanduser(name.replace("\\", "/"))
    spellings = [name, *(unicodedata.normalize(form, forward) for form in ("NFC", "NFD"))]
    files = [os.path.join(folder, spelling) for spelling in spellings]
    return files[0] if len(set(files)) == 1 else next(filter(os.path.lexists, files), files[1])


def _walk(folder: str, prefix: str, above: tuple[str, ...], others: Counter[str]) -> Iterator[VideoFile]:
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
            yield VideoFile(prefix + entry.name, entry.path)
        else:
            others[_kind(entry.name)] += 1
