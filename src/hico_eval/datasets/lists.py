"""Read a list of videos with optional labels: plain lines, `path label` lines, or CSV and TSV."""

import csv
import io
import re
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from hico_eval.datasets.text import read_text
from hico_eval.errors import LabelError

VIDEO_SUFFIXES = (
    "3g2", "3gp", "asf", "avi", "divx", "dv", "f4v", "flv", "gif", "m2t", "m2ts", "m4v", "mkv", "mov", "mp4", "mpeg",
    "mpg", "mts", "mxf", "ogv", "qt", "rm", "rmvb", "ts", "vob", "webm", "wmv",
)  # fmt: skip
VIDEO_COLUMNS = (
    "video_path", "path", "filepath", "file_path", "video", "videos", "filename", "file_name", "file", "video_file",
    "video_name", "video_id", "videoid", "youtube_id", "clip_path", "clip", "clip_name", "name", "id",
)  # fmt: skip
LABEL_COLUMNS = (
    "label", "labels", "class", "class_name", "classname", "label_name", "category", "action", "activity", "tag",
    "target", "class_id", "label_id", "class_index",
)  # fmt: skip

_VIDEO_END = rf"\.(?:{'|'.join(VIDEO_SUFFIXES)})"
_VIDEO_NAME = re.compile(rf"{_VIDEO_END}$", re.IGNORECASE)
_NAME_THEN_LABEL = re.compile(rf"[\"']?(.+{_VIDEO_END})[\"']?(?:\s+(.*))?", re.IGNORECASE)
_SEPARATORS = "\t,;|"
_HEAD_LINES = 200


class Row(NamedTuple):
    line: int
    cells: list[str]


class ListEntry(NamedTuple):
    name: str
    label: str | None
    line: int


def has_video_suffix(name: str) -> bool:
    return name.rpartition(".")[2].lower() in VIDEO_SUFFIXES and "." in name


def column_name(cell: str) -> str:
    return re.sub(r"[\s_-]+", "_", re.sub(r"\(.*\)|\[.*\]", "", cell).strip(" #\t").casefold())


def find_column(header: list[str], names: tuple[str, ...]) -> int | None:
    return next((header.index(name) for name in names if name in header), None)


def read_rows(path: Path) -> list[Row]:
    """The rows that aren't blank. Without a separator, each line is one cell."""
    text = re.sub(r"\Asep=.\s*?(?=[\r\n])", "", read_text(path))
    lines = io.StringIO(text, newline=None).readlines()
    separator = _separator([line for line in lines[:_HEAD_LINES] if line.strip() and not line.startswith("# ")])
    if separator is None:
        rows = [Row(number, [line.strip()]) for number, line in enumerate(lines, start=1)]
    else:
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        try:
            rows = [Row(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
        except csv.Error as error:
            raise LabelError(f"{path}, line {reader.line_num}: {error}. Check for a quote that is left open.") from None
    return [row for row in rows if any(row.cells) and not row.cells[0].startswith("```")]


def _separator(lines: list[str]) -> str | None:
    """The separator that most lines have. One that is followed by a video's extension is a part of a name."""
    counts = {}
    for separator in _SEPARATORS:
        split = [next(csv.reader([line.strip("\n ")], delimiter=separator), []) for line in lines if separator in line]
        named = [cells for cells in split if any(_VIDEO_NAME.search(cell.strip()) for cell in cells[:-1])]
        bare = [cells for cells in split if len(cells) > 1 and not re.search(_VIDEO_END, "".join(cells), re.IGNORECASE)]
        # A name in the last column looks like one that holds the separator, unless a header, a tab
        # or its being in every line shows otherwise.
        headed = separator == "\t" or any(find_column([*map(column_name, c)], VIDEO_COLUMNS) is not None for c in bare)
        everywhere = len(split) == len(lines) > 1 and not any(
            f"{separator} " in line for line in lines if '"' not in line
        )
        counts[separator] = len(split) if headed or everywhere else len(named) + len(bare)
    best = max(counts, key=counts.__getitem__)
    return best if 2 * counts[best] >= len(lines) > 0 else None


def read_list(path: Path) -> list[ListEntry]:
    rows = [row for row in read_rows(path) if not _is_comment(row.cells[0])]
    if all(len(row.cells) == 1 for row in rows):
        rows = [Row(row.line, _split_at_spaces(row.cells[0])) for row in rows]
    entries = _entries_under_header(path, rows)
    if entries is None:
        entries = _entries_without_header(path, rows)
    if not entries:
        raise LabelError(f"{path} lists no videos. Give one video a line, with an optional label after it.")
    return entries


def _is_comment(cell: str) -> bool:
    return cell.startswith("#") and (cell[1:2] in ("", " ") or not re.search(_VIDEO_END, cell, re.IGNORECASE))


def _split_at_spaces(line: str) -> list[str]:
    if match := _NAME_THEN_LABEL.fullmatch(line):
        return [match[1], (match[2] or "").strip("\"'")]
    words = line.split()
    if all(column_name(word) in VIDEO_COLUMNS + LABEL_COLUMNS for word in words):
        return words
    if len(words) == 3 and words[1].isdigit() and words[2].isdigit():  # MMAction2's: folder, frame count, label.
        return [words[0], words[2]]
    name, *label = line.rsplit(None, 1)
    return [name.strip('"'), *label]


def _entries_under_header(path: Path, rows: list[Row]) -> list[ListEntry] | None:
    for place, row in enumerate(rows[:20]):
        if any(map(has_video_suffix, row.cells)):
            return None
        header = [column_name(cell) for cell in row.cells]
        video, label = find_column(header, VIDEO_COLUMNS), find_column(header, LABEL_COLUMNS)
        if video is None:
            continue
        start, end = (find_column(header, (name,)) for name in ("time_start", "time_end"))
        entries = []
        for line, cells in rows[place + 1 :]:
            if cells == row.cells:  # Joined files repeat their header.
                continue
            if any(cells[len(header) :]):
                raise LabelError(f"{path}, line {line} has more cells than the header. Put quotes around each name.")
            cells = cells + [""] * (len(header) - len(cells))
            if not cells[video] or (label is not None and not cells[label]):
                raise LabelError(f"{path}, line {line} has no {'label' if cells[video] else 'video'}. Fill it in.")
            name = cells[video]
            if header[video] == "youtube_id" and start is not None and end is not None:
                name = f"{name}_{cells[start]:0>6}_{cells[end]:0>6}"  # As Kinetics' files are named.
            entries.append(ListEntry(name, None if label is None else cells[label], line))
        if label is None and any(name and name not in _UNLABELLED_COLUMNS for name in header if name != header[video]):
            return [entry._replace(label=UNKNOWN_LABEL) for entry in entries]
        return entries
    return None


UNKNOWN_LABEL = "\0"
"""Stands for the label in a table that has other columns, none of which is named as labels are."""
_UNLABELLED_COLUMNS = (*VIDEO_COLUMNS, "time_start", "time_end", "split", "subset", "is_cc", "duration")


def _entries_without_header(path: Path, rows: list[Row]) -> list[ListEntry]:
    columns = Counter(at for row in rows[:_HEAD_LINES] for at, cell in enumerate(row.cells) if has_video_suffix(cell))
    video = columns.most_common(1)[0][0] if columns else 0
    if 2 * columns.total() >= min(len(rows), _HEAD_LINES):  # Where names have extensions, a title has none.
        first = next((at for at, row in enumerate(rows) if any(map(has_video_suffix, row.cells))), 0)
        rows = [row for row in rows[:first] if re.fullmatch(r"\S*[/\\]\S*", row.cells[0])] + rows[first:]
    entries = []
    for line, cells in rows:
        others = [cell for at, cell in enumerate(cells) if at != video and cell]
        if video >= len(cells) or not cells[video]:
            raise LabelError(f"{path}, line {line} has no video in column {video + 1}. Fill it in or remove the line.")
        entries.append(ListEntry(cells[video], UNKNOWN_LABEL if others[1:] else others[0] if others else None, line))
    return entries
