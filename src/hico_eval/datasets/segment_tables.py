"""Tables of time segments, read as people type them and written so that a spreadsheet leaves them alone."""

import csv
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from hico_eval.datasets.lists import LABEL_COLUMNS, VIDEO_COLUMNS, Row, column_name, find_column, read_rows
from hico_eval.errors import LabelError


def _spellings(*words: str) -> tuple[str, ...]:
    forms = ("{}", "{}_time", "{}time", "time_{}", "t_{}", "{}_s", "{}_sec", "{}_seconds", "{}_timestamp")
    return tuple(form.format(word) for word in words for form in forms)


_COLUMNS = {
    "video": VIDEO_COLUMNS,
    "label": LABEL_COLUMNS,
    "start": _spellings("start", "begin", "from", "onset"),
    "end": _spellings("end", "stop", "to", "offset"),
    "subset": ("subset", "split", "set"),
    "duration": ("video_duration", "video_length"),
    "fold": ("fold",),
    "score": ("score", "confidence"),
}
_OTHER_UNIT = re.compile(r"[(\[]\s*(ms|msec|milli\w*|frames?|min\w*)\s*[)\]]", re.IGNORECASE)
_CLOCK = re.compile(r"(?:(\d+):)?(\d+):([0-5]?\d(?:\.\d*)?)")
_FORMULA = re.compile(r"'*[=+\-@\t\r]")


class SegmentRow(NamedTuple):
    where: str
    cells: dict[str, str]
    """By our name for each column that the table has."""
    times: tuple[float, float] | None
    """None for a video that is listed with no segment."""


def read_segment_rows(path: Path) -> Iterator[SegmentRow]:
    rows = read_rows(path)
    columns, header = _find_columns(path, rows)
    for line, cells in rows[rows.index(header) + 1 :] if header else rows:
        if (header and cells == header.cells) or cells[0].startswith("# "):
            continue
        where = f"{path}, line {line}"
        if header and any(cells[len(header.cells) :]):
            raise LabelError(
                f"{where} has more cells than the header. Write 1.5, not 1,5, and put quotes around names."
            )
        named = {name: _as_typed(cells[at]) if at < len(cells) else "" for name, at in columns.items()}
        if not named["video"]:
            raise LabelError(f"{where} has no video. Fill it in on every line.")
        times = None
        if named["start"] or named["end"]:
            times = seconds(named["start"], where), seconds(named["end"], where)
            if times[1] < times[0]:
                raise LabelError(f"{where} ends at {named['end']}, before its start at {named['start']}.")
        yield SegmentRow(where, named, times)


def seconds(text: str, where: str) -> float:
    if (value := _parsed(text)) is None:
        raise LabelError(f"{where}: {text!r} is not a time. Give seconds (83.5), mm:ss (1:23.5) or hh:mm:ss.")
    return value


def write_table(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(header)
        for row in rows:
            writer.writerow([f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell for cell in row])


def _as_typed(cell: str) -> str:
    """An apostrophe in front keeps a spreadsheet from running the cell, and is no part of it."""
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def _parsed(text: str) -> float | None:
    text = text.replace(",", ".").removesuffix("s").strip()
    if clock := _CLOCK.fullmatch(text):
        return 3600 * int(clock[1] or 0) + 60 * int(clock[2]) + float(clock[3])
    try:
        value = float(text)
    except ValueError:
        return None
    return value if math.isfinite(value) and "_" not in text else None


def _find_columns(path: Path, rows: list[Row]) -> tuple[dict[str, int], Row | None]:
    for row in rows[:20]:
        header = [column_name(cell) for cell in row.cells]
        columns = {name: at for name, names in _COLUMNS.items() if (at := find_column(header, names)) is not None}
        if columns.keys() >= {"video", "start", "end"}:
            if unit := _OTHER_UNIT.search(row.cells[columns["start"]]):
                raise LabelError(f"{path} gives its times in {unit[1]}. Give seconds, or mm:ss.")
            if "label" not in columns and "score" not in columns and len(columns) < sum(map(bool, header)):
                others = [cell for at, cell in enumerate(row.cells) if cell and at not in columns.values()]
                raise LabelError(f"{path} has no column named label. Rename or remove: {', '.join(others)}.")
            return columns, row
    first = rows[0].cells if rows else []
    if [_parsed(cell) is not None for cell in first[1:]] in ([False, True, True], [False, True, True, False]):
        return {name: at for at, name in enumerate(("video", "label", "start", "end", "subset"))}, None
    raise LabelError(f"{path} needs a header that names its columns, such as: video,label,start,end,subset")
