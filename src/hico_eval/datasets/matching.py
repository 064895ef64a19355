"""Join a split's entries to the videos that exist, and refuse whatever would bend a score."""

import logging
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from hico_eval.datasets.lists import ListEntry
from hico_eval.datasets.names import NameMatcher, folder_of
from hico_eval.datasets.splits import Labels, Split
from hico_eval.errors import LabelError, name_some

log = logging.getLogger(__name__)

_WHOLE_NUMBER = re.compile(r"\+?(\d+)(?:[.,]0*)?")


@dataclass(frozen=True)
class LabelledVideos:
    ids: list[list[str]]
    """For each store, the ids of the same videos in the same order."""
    labels: list[str]


@dataclass(frozen=True)
class MatchedSplit:
    name: str
    train: LabelledVideos
    test: LabelledVideos | None
    missing: list[str]

    @property
    def coverage(self) -> float:
        found = len(self.train.labels) + (len(self.test.labels) if self.test else 0)
        return 100 * found / (found + len(self.missing))


def match_labels(labels: Labels, stores: Sequence[Collection[str]], remedy: str = "Extract them") -> list[MatchedSplit]:
    """Only videos that are in all of `stores` are kept, so that their scores can be paired."""
    splits = labels.read() or [Split("", [ListEntry(name, None, 0) for name in max(stores, key=len)], None)]
    matchers = [NameMatcher(store) for store in stores]
    return [_match(split, matchers, labels.allow_missing, remedy) for split in splits]


def _match(split: Split, matchers: list[NameMatcher], allow_missing: bool, remedy: str) -> MatchedSplit:
    entries = split.train + (split.test or [])
    names = [entry.name for entry in entries]
    matches = list(zip(*(matcher.match_all(names) for matcher in matchers), strict=True))
    missing = list(dict.fromkeys(name for name, ids in zip(names, matches, strict=True) if None in ids))
    require_present(missing, len(names), remedy, allow_missing)
    pairs = list(zip(entries, matches, strict=True))
    train = _labelled("training", pairs[: len(split.train)])
    if split.test is None:
        return MatchedSplit(split.name, train, None, missing)
    test = _labelled("test", pairs[len(split.train) :])
    if both := sorted(set(train.ids[0]) & set(test.ids[0])):
        raise LabelError(f"{len(both):,} videos are in both train and test: {name_some(both)}. Take them out of one.")
    train, test = _in_one_vocabulary(train, test)
    if problem := unseen_classes(train.labels, test.labels):
        if not allow_missing:
            raise LabelError(
                f"{problem} Check that both lists spell and number their labels alike, or pass --allow-missing to "
                "count those videos as misses."
            )
        log.warning("%s Their videos count as misses.", problem)
    return MatchedSplit(split.name, train, test, missing)


def require_present(missing: list[str], total: int, remedy: str, allow_missing: bool) -> None:
    if missing:
        problem = f"{len(missing):,} of {total:,} labelled videos are missing: {name_some(missing)}."
        if not allow_missing:
            raise LabelError(f"{problem} {remedy}, or pass --allow-missing to go on with the rest.")
        log.warning("%s Going on with the rest.", problem)


def unseen_classes(train: list[str], test: list[str]) -> str | None:
    """The problem, if some test labels are not among the training labels."""
    unseen = sorted(set(test) - set(train))
    return f"{len(unseen):,} test classes have no training video: {name_some(unseen)}." if unseen else None


def _labelled(part: str, pairs: list[tuple[ListEntry, tuple[str | None, ...]]]) -> LabelledVideos:
    found = [(entry, ids) for entry, ids in pairs if None not in ids]
    if not found:
        raise LabelError(f"None of the {part} videos is there. Check that the labels belong to these videos.")
    given = {label: _as_number(label) for label in {entry.label for entry, _ in found} if label is not None}
    chosen: dict[tuple[str | None, ...], str] = {}
    for entry, ids in found:
        label = given[entry.label] if entry.label is not None else folder_of(entry.name) or folder_of(ids[0] or "")
        if not label or (entry.label is None and given and label not in given):
            where = f"Line {entry.line} of the {part} list, {entry.name}," if entry.line else entry.name
            raise LabelError(
                f"{where} has no label, and no folder that names a class. "
                "Keep each class in a folder of its own, or give labelled lists with --train and --test."
            )
        if chosen.setdefault(ids, label) != label:
            raise LabelError(
                f"{ids[0]} has two labels in the {part} list, {chosen[ids]} and {label} (line {entry.line}). Keep one."
            )
    if len(chosen) < len(found):
        log.warning("%s lines of the %s list repeat a video; each video counts once.", len(found) - len(chosen), part)
    rows = sorted(chosen.items())  # A list's order never changes a score.
    ids_by_store = [[str(ids[store]) for ids, _ in rows] for store in range(len(rows[0][0]))]
    return LabelledVideos(ids_by_store, [label for _, label in rows])


def _as_number(label: str) -> str:
    """Spreadsheets write 7 as 07 or 7.0."""
    return str(int(match[1])) if (match := _WHOLE_NUMBER.fullmatch(label)) else label


def _in_one_vocabulary(train: LabelledVideos, test: LabelledVideos) -> tuple[LabelledVideos, LabelledVideos]:
    """Let the lists agree where one has numbers and the other folders, or they count or capitalise differently."""
    by_folder = [_folders_for_numbers(part) for part in (train, test)]
    if by_folder[0] and by_folder[1] and set(by_folder[1].labels) <= set(by_folder[0].labels):
        train, test = by_folder[0], by_folder[1]
    usual = usual_spellings(train.labels + test.labels)
    train, test = (LabelledVideos(part.ids, [usual[label] for label in part.labels]) for part in (train, test))
    return train, test


def usual_spellings(labels: Iterable[str]) -> dict[str, str]:
    """Labels that differ only in case, spaces or underscores are one class, under its commonest spelling."""
    by_folding: dict[str, str] = {}
    usual = {label: by_folding.setdefault(_folded(label), label) for label, _ in Counter(labels).most_common()}
    if merged := [f"{label} as {other}" for label, other in usual.items() if label != other]:
        log.info("Reading these labels as one class: %s.", name_some(merged))
    return usual


def _folders_for_numbers(part: LabelledVideos) -> LabelledVideos | None:
    """The same videos labelled by folder, if that is what their labels amount to."""
    if not all(label.isdigit() for label in set(part.labels)):
        return part
    folders = [folder_of(video_id) for video_id in part.ids[0]]
    pairs = set(zip(folders, part.labels, strict=True))
    one_to_one = "" not in folders and len(pairs) == len(set(folders)) == len(set(part.labels))
    return LabelledVideos(part.ids, folders) if one_to_one else None


def _folded(label: str) -> str:
    """Lone letters keep their case, and numbers their spaces: A is not a, nor 1_11 11_1."""
    text = unicodedata.normalize("NFKC", label)
    return label if len(text) == 1 else re.sub(r"(?<!\d)[\s_]+|[\s_]+(?!\d)", "", text.casefold())
