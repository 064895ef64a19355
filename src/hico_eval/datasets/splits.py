"""Train and test lists: the user's own, or the official files of UCF101, HMDB51 and Kinetics."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from hico_eval.datasets.lists import UNKNOWN_LABEL, ListEntry, read_list, read_rows
from hico_eval.datasets.text import comparable
from hico_eval.errors import LabelError, UsageError

_UCF_LIST = re.compile(r"(train|test)list0*(\d+)\.txt")
_HMDB_LIST = re.compile(r"(.+)_test_split(\d+)\.txt", re.IGNORECASE)
_KINETICS_LIST = re.compile(r"(?:(kinetics.*?)[_-])?(train|val|validate|validation|test)\.csv")


@dataclass(frozen=True)
class Split:
    """Entries whose label is None take their video's folder. With no `test`, each video is held against the rest."""

    name: str
    train: list[ListEntry]
    test: list[ListEntry] | None


@dataclass(frozen=True, kw_only=True)
class Labels:
    """Where the labels come from. With nothing given, each video's folder is its label."""

    train: Path | None = None
    """A list of training videos: one a line, with an optional label, as plain text, CSV or TSV."""
    test: Path | None = None
    """A list of test videos, in the same form."""
    splits: Path | None = None
    """The folder of UCF101's, HMDB51's or Kinetics' official split files."""
    split: str = "1"
    """Which official split: 1, 2, 3, or all for each and their mean."""
    allow_missing: bool = False
    """Score the videos that are there, and report the coverage, when some labelled ones are not."""

    def read(self) -> list[Split]:
        """Empty when folders are the labels."""
        if self.splits and (self.train or self.test):
            raise UsageError("Give either --splits, or --train and --test.")
        if not re.fullmatch(r"all|\d+", str(self.split)) or (str(self.split) != "1" and not self.splits):
            raise UsageError(f"--split takes a number or all, and goes with --splits; it was {self.split}.")
        if self.splits:
            return read_official(Path(self.splits), str(self.split))
        if self.train and self.test:
            return [Split("", read_labelled(Path(self.train)), read_labelled(Path(self.test)))]
        if self.train or self.test:
            raise UsageError("--train and --test go together.")
        return []


def read_labelled(path: Path) -> list[ListEntry]:
    entries = read_list(path)
    if unclear := next((entry for entry in entries if entry.label == UNKNOWN_LABEL), None):
        raise LabelError(
            f"{path}, line {unclear.line}: it isn't clear which column is the label. "
            "Give the file a header that names the columns video and label."
        )
    return entries


def read_official(path: Path, which: str) -> list[Split]:
    if not path.exists():
        raise LabelError(f"There is no folder {path}. Check its path.")
    folder = path if path.is_dir() else path.parent
    for pattern in ("*", "*/*"):  # The official archives unpack into a folder of their own.
        files = sorted(file for file in folder.glob(pattern) if not file.name.startswith(".") and file.is_file())
        if readers := _ucf101(files) or _hmdb51(files) or _kinetics(files):
            break
    else:
        raise LabelError(
            f"{folder} holds no official split files: UCF101's trainlist01.txt and testlist01.txt, HMDB51's "
            "*_test_split1.txt, or Kinetics' train and val CSV files. For other lists use --train and --test."
        )
    numbers = sorted(readers) if which == "all" else [int(which)]
    if numbers[0] not in readers:
        raise LabelError(f"{folder} has no split {which}, only {', '.join(map(str, sorted(readers)))}.")
    return [Split(str(number), *readers[number]()) for number in numbers]


Readers = dict[int, Callable[[], tuple[list[ListEntry], list[ListEntry]]]]


def _ucf101(files: list[Path]) -> Readers:
    lists = {(m[1], int(m[2])): file for file in files if (m := _UCF_LIST.fullmatch(file.name.lower()))}

    def reader(number: int) -> tuple[list[ListEntry], list[ListEntry]]:
        for part in ("train", "test"):
            if (part, number) not in lists:
                raise LabelError(f"{part}list{number:02}.txt is missing from {files[0].parent}.")
        train, test = read_labelled(lists["train", number]), read_labelled(lists["test", number])
        index = next((file for file in files if file.name.lower() == "classind.txt"), None)
        rows = [" ".join(row.cells).split(None, 1) for row in read_rows(index)] if index else []
        names = {row[0]: row[-1] for row in rows}
        # The test list has no labels, so classes go by their folders' names.
        return [
            e if "/" in comparable(e.name) else e._replace(label=names.get(e.label or "", e.label)) for e in train
        ], test

    return {number: partial(reader, number) for _, number in lists}


def _hmdb51(files: list[Path]) -> Readers:
    lists = [(m[1], int(m[2]), file) for file in files if (m := _HMDB_LIST.fullmatch(file.name))]

    def reader(number: int) -> tuple[list[ListEntry], list[ListEntry]]:
        parts: dict[str | None, list[ListEntry]] = {"0": [], "1": [], "2": []}
        for label, file in ((label, file) for label, split, file in lists if split == number):
            for entry in read_list(file):
                if entry.label not in parts:
                    raise LabelError(f"{file}, line {entry.line} must end in 0 (unused), 1 (train) or 2 (test).")
                parts[entry.label].append(ListEntry(f"{label}/{entry.name}", label, entry.line))
        return parts["1"], parts["2"]

    return {number: partial(reader, number) for _, number, _ in lists}


def _kinetics(files: list[Path]) -> Readers:
    lists = [(m[1], m[2][:3], file) for file in files if (m := _KINETICS_LIST.fullmatch(file.name.lower()))]

    def reader() -> tuple[list[ListEntry], list[ListEntry]]:
        found = {part: [file for _, name, file in lists if name == part] for part in ("tra", "val", "tes")}
        train, test = found["tra"], found["val"] or found["tes"]  # Kinetics' own test list has no labels.
        if len(train) != 1 or len(test) != 1:
            raise LabelError(
                f"{files[0].parent} needs one train and one val file, but has "
                f"{', '.join(file.name for *_, file in lists)}. Name the two with --train and --test."
            )
        return read_labelled(train[0]), read_labelled(test[0])

    return {1: reader} if lists else {}
