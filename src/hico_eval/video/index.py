"""A table of a video's packets, made without decoding, that says which frame is on screen when."""

from array import array
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer
from numpy.typing import NDArray

from hico_eval.errors import VideoError
from hico_eval.video import TIME_TOLERANCE_S
from hico_eval.video.truncation import require_complete

MOST_HOURS = 100
MOST_FRAMES = 20_000_000
_CLOCK_RESET_S = 1.0
_PLACEHOLDER_BYTES = 1  # DivX and Xvid stand in for a delayed frame with one byte, and flag it as a keyframe.

Numbers = NDArray[np.int64]
Seconds = NDArray[np.float64]


class IndexMismatch(Exception):
    """Decoding gave other frames than the index promised."""


@dataclass(frozen=True)
class FrameIndex:
    """One row for each packet that isn't empty, in decoding order. A packet's number is its row."""

    positions: Numbers
    sizes: Numbers
    stamps: Numbers
    """Decoding timestamps, in the stream's own ticks."""
    times: Seconds
    """When the packet's frame appears. In AVI, which has no such times, when the packet is due."""
    shown: NDArray[np.bool_]
    keys: Numbers
    """The packets at which decoding can start; the first packet is always one."""
    duration_s: float
    measured: bool = False
    """Whether a full decode has confirmed or corrected this table."""

    @cached_property
    def display_order(self) -> Numbers:
        """The numbers of the packets that are shown, by time."""
        numbers = np.flatnonzero(self.shown)
        return numbers[np.argsort(self.times[numbers], kind="stable")]

    @property
    def has_colliding_times(self) -> bool:
        return bool((np.diff(self.times[self.display_order]) == 0).any())

    def frames_at(self, times: Seconds) -> Numbers:
        """The place in `display_order` of the frame on screen at each time."""
        return places_at(self.times[self.display_order], times)

    def corrected(self, numbers: list[int], keys: list[int]) -> FrameIndex:
        """This table after a full decode gave the frames of these packets, in this order."""
        times, shown = self.times.copy(), np.zeros_like(self.shown)
        ordered = np.sort(times[numbers])  # The decoder's order is right even where the timestamps' is not.
        gaps = np.diff(ordered)
        if (gaps == 0).any() and abs(gaps.mean() - np.median(gaps)) < 0.01 * np.median(gaps):
            # MPEG program streams stamp only some frames, and the guesses in between can collide.
            ordered = ordered[0] + np.arange(len(ordered)) * np.median(gaps)
        times[numbers] = ordered
        shown[numbers] = True
        duration_s = duration_of(ordered, self.duration_s / len(self.display_order))
        return replace(
            self,
            times=times - ordered[0],
            shown=shown,
            keys=np.unique([0, *keys]),
            duration_s=duration_s,
            measured=True,
        )


def places_at(frame_times: Seconds, times: Seconds) -> Numbers:
    """Which of the frames that appear at the rising `frame_times` is on screen at each time."""
    return np.maximum(np.searchsorted(frame_times, times + TIME_TOLERANCE_S + 1e-9, side="right") - 1, 0)


def duration_of(ordered_times: Seconds, lone_frame_s: float) -> float:
    """From the first frame to the end of the last, which stays up for the median gap."""
    gaps = np.diff(ordered_times)
    gaps = gaps[gaps > 0]
    return float(ordered_times[-1] - ordered_times[0] + (np.median(gaps) if len(gaps) else lone_frame_s))


def build_index(path: Path, container: InputContainer, stream: av.VideoStream, beat: Callable[[], None]) -> FrameIndex:
    """Read every packet once, and refuse a file that is cut short or over the limits."""
    kind = container.format.name
    table, torn_packet = _read_packets(container, stream, beat)
    positions, sizes, pts, dts, is_key, is_discard = table.T
    if not len(table):
        raise VideoError("it holds no frames; the file is probably cut short, so copy or download it again")
    assert stream.time_base
    tick_s, frame_s = float(stream.time_base), 1 / float(stream.average_rate or stream.guessed_rate or 25)
    stamps = _filled(np.where(np.isnan(dts), pts, dts), frame_s / tick_s)
    keys = np.flatnonzero((is_key > 0) & (sizes > _PLACEHOLDER_BYTES))
    if kind == "avi":
        times, shown = stamps * tick_s, np.ones(len(table), bool)
        shown[: np.argmax(np.append(sizes[1:] > _PLACEHOLDER_BYTES, True))] = False
    else:
        times, shown = np.where(np.isnan(pts), stamps, pts) * tick_s, is_discard == 0
        if kind in ("mpegts", "mpeg"):
            times += _clock_resets(stamps * tick_s, frame_s)
        if len(keys):  # A recording that starts mid-stream has nothing to decode its first packets from.
            shown &= (np.arange(len(table)) >= keys[0]) & (times >= times[keys[0]])
    if not shown.any():
        raise VideoError("its edit list hides every frame")
    ordered = np.sort(times[shown])
    duration_s = duration_of(ordered, frame_s)
    require_complete(path, stream, held_s=duration_s, gap_s=duration_s / len(ordered), torn_packet=torn_packet)
    if duration_s > MOST_HOURS * 3600:
        raise VideoError(f"it lasts {duration_s / 3600:,.0f} hours, over the limit of {MOST_HOURS}; split it")
    whole = np.array([positions, sizes, stamps], np.int64)
    return FrameIndex(whole[0], whole[1], whole[2], times - ordered[0], shown, np.union1d([0], keys), duration_s)


def _read_packets(container: InputContainer, stream: av.VideoStream, beat: Callable[[], None]) -> tuple[Seconds, bool]:
    rows, torn, unknown = array("d"), False, float("nan")
    # FLV shows a cut only in the packet that it tears, which may be sound.
    packets = container.demux() if container.format.name == "flv" else container.demux(stream)
    try:
        for packet in packets:
            beat()
            torn = torn or packet.is_corrupt
            if packet.size and packet.stream_index == stream.index:
                pos, pts, dts = packet.pos, packet.pts, packet.dts
                rows.extend((-1 if pos is None else pos, packet.size))
                rows.extend((unknown if pts is None else pts, unknown if dts is None else dts))
                rows.extend((packet.is_keyframe, packet.is_discard))
                if len(rows) > 6 * MOST_FRAMES:
                    raise VideoError(f"it has over {MOST_FRAMES:,} frames, which is the limit; split it")
    except av.FFmpegError as error:
        raise VideoError(f"the file is cut short or damaged ({error.strerror}); copy or download it again") from None
    return np.frombuffer(rows).reshape(-1, 6), torn


def _filled(stamps: Seconds, frame_ticks: float) -> Seconds:
    """Put each missing timestamp one frame after the one before it."""
    numbers = np.arange(len(stamps))
    known = np.flatnonzero(~np.isnan(stamps))
    if not len(known):
        return numbers.astype(np.float64) * frame_ticks
    nearest = known[np.maximum(np.searchsorted(known, numbers, side="right") - 1, 0)]
    return np.asarray(stamps[nearest] + (numbers - nearest) * frame_ticks, np.float64)


def _clock_resets(due_s: Seconds, frame_s: float) -> Seconds:
    """What to add to each time so that joined recordings, whose clock starts again, play one after another."""
    steps = np.diff(due_s, prepend=due_s[0])
    return np.cumsum(np.where(steps < -min(_CLOCK_RESET_S, 8 * frame_s), frame_s - steps, 0), dtype=np.float64)
