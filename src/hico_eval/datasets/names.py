"""Find the video that a name in a list means."""

import re
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property

from hico_eval.datasets.lists import VIDEO_SUFFIXES
from hico_eval.datasets.text import comparable
from hico_eval.errors import LabelError, name_some

# Kinetics' downloaders differ on adding the clip's times, and ActivityNet's on the v_ in front.
_DECORATION = re.compile(r"^v_|_\d{6}_\d{6}$")
# What UCF101's and HMDB51's names share when clips were cut from one recording.
_RECORDING = re.compile(r"(v_.+_g\d+)_c\d+|(.+)_[a-z]_(?:nm|cm)_np\d_[a-z]{2}_[a-z]{3}_\d+")


def without_extension(name: str) -> str:
    rest, _, suffix = name.rpartition(".")
    return rest if rest and suffix.lower() in VIDEO_SUFFIXES else name


def stem_of(name: str) -> str:
    return without_extension(comparable(name).rpartition("/")[2])


def short_names(video_ids: list[str]) -> list[str]:
    """File names without extensions, as annotations have them, if those tell all the videos apart; else the ids."""
    stems = [stem_of(video_id) for video_id in video_ids]
    return stems if len(set(stems)) == len(stems) else video_ids


def folder_of(name: str) -> str:
    return comparable(name).rpartition("/")[0].rpartition("/")[2]


def group_of(video_id: str) -> str:
    """Clips with one group are too alike to count as independent, or to be split between training and choosing."""
    match = _RECORDING.fullmatch(stem_of(video_id))
    return match[1] or match[2] if match else video_id


class NameMatcher:
    """A name matches an id exactly, else by a file name without its extension that only one id has."""

    def __init__(self, video_ids: Iterable[str]):
        self._ids = dict.fromkeys(video_ids)

    def match_all(self, names: list[str]) -> list[str | None]:
        ids = [name if name in self._ids else self._by_stem(name) for name in names]
        # With cats/1.mp4 missing, dogs/1.mp4 is the only 1.mp4, but it is no match when it has a line of its own.
        loose = [
            at for at, (name, id_) in enumerate(zip(names, ids, strict=True)) if id_ and _folders_differ(name, id_)
        ]
        if loose:
            taken = {id_ for name, id_ in zip(names, ids, strict=True) if id_ and folder_of(name) == folder_of(id_)}
            for at in loose:
                if ids[at] in taken:
                    ids[at] = None
        return ids

    def _by_stem(self, name: str) -> str | None:
        stem = stem_of(name)
        found = self._stems.get(stem) or self._loose_match(stem)
        if len(found) > 1:
            path = "/" + without_extension(comparable(name))
            ends = [(id_, "/" + without_extension(comparable(id_))) for id_ in found]
            alike = [id_ for id_, end in ends if end.endswith(path) or path.endswith(end)]
            alike = [id_ for id_ in alike if comparable(id_) == comparable(name)] or alike
            if not alike and folder_of(name):
                alike = [id_ for id_ in found if not _folders_differ(name, id_)]
                if not alike:
                    return None
            if len(alike) != 1:
                raise LabelError(f"The name {name} matches {len(found)} videos: {name_some(found)}. Give its full id.")
            found = alike
        return found[0] if found else None

    def _loose_match(self, stem: str) -> list[str]:
        bare = _DECORATION.sub("", stem)
        # Only one side may be decorated: two clips of one Kinetics video differ by their times alone.
        found = self._stems.get(bare) or self._stems.get(stem.removeprefix("v_")) or self._bare_stems.get(stem)
        return found or self._folded_stems.get(stem.casefold(), [])

    @cached_property
    def _stems(self) -> dict[str, list[str]]:
        stems = defaultdict(list)
        for video_id in self._ids:
            stems[stem_of(video_id)].append(video_id)
        return stems

    @cached_property
    def _bare_stems(self) -> dict[str, list[str]]:
        return _regrouped(self._stems, (_DECORATION.sub("", stem) for stem in self._stems))

    @cached_property
    def _folded_stems(self) -> dict[str, list[str]]:
        return _regrouped(self._stems, map(str.casefold, self._stems))


def _regrouped(stems: dict[str, list[str]], keys: Iterable[str]) -> dict[str, list[str]]:
    groups: dict[str, list[str]] = defaultdict(list)
    for key, video_ids in zip(keys, stems.values(), strict=True):
        groups[key] += video_ids
    return groups


def _folders_differ(name: str, video_id: str) -> bool:
    if name == video_id or "/" not in video_id:
        return False
    return folder_of(name).casefold() not in ("", folder_of(video_id).casefold())
