"""Tell a file that was cut short from one whose header is merely off."""

import os
from pathlib import Path
from typing import BinaryIO

import av

from hico_eval.errors import VideoError

_MATROSKA_SEGMENT = b"\x18\x53\x80\x67"
_ASF_FILE_PROPERTIES = bytes.fromhex("a1dcab8c47a9cf118ee400c00c205365")
_TAIL_BYTES = 4096


def require_complete(path: Path, stream: av.VideoStream, *, held_s: float, gap_s: float, torn_packet: bool) -> None:
    """Refuse a file whose container shows that its end is missing.

    Headers often claim more time than there is, so a shortfall counts only when bytes are missing too.
    """
    container = stream.container
    assert isinstance(container, av.container.InputContainer) and stream.time_base
    kind = container.format.name.split(",")[0]
    claimed_s = float(stream.frames * stream.time_base) if kind == "avi" else (container.duration or 0) / av.time_base
    with path.open("rb") as file:
        size = os.fstat(file.fileno()).st_size
        if kind == "mov":
            last = stream.index_entries[len(stream.index_entries) - 1] if len(stream.index_entries) else None
            cut = torn_packet or (last is not None and last.pos + last.size > size)
        elif kind in ("avi", "matroska"):
            declared = _riff_end(file, size) if kind == "avi" else _matroska_end(file)
            cut = torn_packet or (claimed_s - held_s > gap_s / 2 and (declared > size or _ends_in_zeros(file, size)))
        elif kind in ("flv", "gif", "asf"):
            cut = torn_packet or _lacks_its_end(kind, file, size, short=claimed_s - held_s > gap_s)
        else:
            cut = torn_packet and kind not in ("mpegts", "mpeg")  # Streams are recorded and cut at any byte.
    if cut:
        of = f" of {claimed_s:.1f} s" if claimed_s > held_s else ""
        raise VideoError(f"the file is cut short: it ends after {held_s:.1f} s{of}; copy or download it again")


def _lacks_its_end(kind: str, file: BinaryIO, size: int, *, short: bool) -> bool:
    if kind == "asf":
        properties = file.read(2**16).partition(_ASF_FILE_PROPERTIES)[2]
        return int.from_bytes(properties[24:32], "little") > size
    file.seek(max(0, size - _TAIL_BYTES))
    tail = file.read()
    if kind == "gif":
        return b"\0;" not in tail[-16:] and not tail.endswith(b"\0")  # Some writers leave out the closing mark.
    length = int.from_bytes(tail[-4:])  # Each FLV tag is followed by its own length.
    file.seek(max(0, size - 4 - length))
    return short and int.from_bytes(file.read(4)[1:]) + 11 != length


def _riff_end(file: BinaryIO, size: int) -> int:
    """Where the last RIFF chunk says that it ends; large AVI files have several."""
    end = 0
    while end < size:
        file.seek(end)
        header = file.read(8)
        length = int.from_bytes(header[4:], "little")
        if header[:4] != b"RIFF" or length == 0xFFFFFFFF:
            break
        end += 8 + length + length % 2
    return end


def _matroska_end(file: BinaryIO) -> int:
    """Where the segment says that it ends; 0 for a live recording, which doesn't say."""
    before, found, rest = file.read(256).partition(_MATROSKA_SEGMENT)
    if not rest or not rest[0]:
        return 0
    digits = 9 - rest[0].bit_length()
    unknown = (1 << 7 * digits) - 1
    length = int.from_bytes(rest[:digits]) & unknown
    return 0 if length == unknown else len(before) + len(found) + digits + length


def _ends_in_zeros(file: BinaryIO, size: int) -> bool:
    """Downloaders reserve the whole file first, so an unfinished one ends in zeros."""
    file.seek(max(0, size - _TAIL_BYTES))
    return not any(file.read())
