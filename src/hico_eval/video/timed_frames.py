"""Decode just the wanted frames of a container that says when each frame is shown."""

from collections.abc import Iterator

import av
import numpy as np
from av.video.frame import PictureType

from hico_eval.errors import VideoError
from hico_eval.video.index import FrameIndex, IndexMismatch, Numbers, Seconds
from hico_eval.video.packets import PacketFeed

# Only for these is skipping unreferenced frames known to leave the others bit-exact.
_SKIPS_EXACTLY = ("h264", "hevc", "mpeg2video")


def damaged(time_s: float) -> VideoError:
    return VideoError(f"it is damaged near {max(time_s, 0):.1f} s; copy it again, or re-encode it to accept the damage")


def timed_frames(feed: PacketFeed, times: Seconds) -> Iterator[tuple[int, av.VideoFrame]]:
    """The video's first frame, then the frame on screen at each of the rising `times`, with its ordinal."""
    index = feed.index
    ordinals = np.append(0, index.frames_at(times))
    wanted = index.display_order[ordinals]
    frames = _decode(feed, wanted)
    number, time_s = -1, -np.inf
    for ordinal, target in zip(ordinals.tolist(), wanted.tolist(), strict=True):
        while number != target:
            frame = next(frames, None)
            if frame is None or frame.pts is None or not index.shown[frame.pts] or index.times[frame.pts] < time_s:
                raise IndexMismatch
            number, time_s = frame.pts, index.times[frame.pts]
        assert frame is not None
        yield ordinal, frame


def _decode(feed: PacketFeed, wanted: Numbers) -> Iterator[av.VideoFrame]:
    index, decoder = feed.index, feed.decoder
    # An interlaced frame's second field can be a packet of its own, which must not be skipped.
    fields = index.measured or decoder.field_order > 1
    may_skip = decoder.name in _SKIPS_EXACTLY and not fields
    # Packets just after the first keyframe that the index expects nothing of are decoded, to be sure of time 0.
    first = int(index.display_order[0])
    doubtful = first + int(np.argmax(np.append(index.shown[first + 1 :], True)))
    needed = np.union1d(wanted, [doubtful])
    keep = set(needed.tolist())
    for start, stop in _runs(index, needed, extra=int(fields)):
        # Frames shown before the keyframe that a run starts at lean on packets that were left out.
        sound_from = index.times[start] if start else 0.0
        feed.restart_decoder()
        for number in range(start, stop + 1):
            packet = None
            if number < stop:
                packet = feed.fetch(number)
                packet.pts = number  # Each frame then says which packet it came from.
                if may_skip:
                    decoder.skip_frame = "DEFAULT" if number in keep or number < doubtful else "NONREF"
            try:
                frames = decoder.decode(packet)
            except av.FFmpegError:
                if packet is None or (index.shown[number] and index.times[number] >= sound_from):
                    raise IndexMismatch from None
                continue
            for frame in frames:
                if frame.pts is None or not start or index.times[frame.pts] >= sound_from:
                    if not frame.is_corrupt:
                        yield frame
                    elif frame.pts is None or index.shown[frame.pts]:
                        raise IndexMismatch


def _runs(index: FrameIndex, needed: Numbers, extra: int) -> list[tuple[int, int]]:
    """The ranges of packets to decode, each from a keyframe, for these rising packet numbers."""
    key = np.searchsorted(index.keys, needed, side="right") - 1
    key -= (index.times[needed] < index.times[index.keys[key]]) & (key > 0)  # An open GOP leans on the one before.
    starts = np.minimum.accumulate(index.keys[key][::-1])[::-1]
    starts[0] = 0  # The first packets can hold headers that the decoder needs later.
    stops = np.minimum(needed + 1 + extra, len(index.sizes))
    breaks = np.flatnonzero(starts[1:] > stops[:-1])
    return list(zip(starts[np.append(0, breaks + 1)].tolist(), stops[np.append(breaks, -1)].tolist(), strict=True))


def measure(feed: PacketFeed) -> FrameIndex:
    """Decode everything to learn which packets really give frames, and refuse damage."""
    index, decoder = feed.index, feed.decoder
    count = len(index.sizes)
    torn_from = count - 1 if feed.is_broadcast else count + 1  # A recording may stop in the middle of a frame.
    numbers: list[int] = []
    keys: list[int] = []
    feed.restart_decoder()
    decoder.skip_frame = "DEFAULT"
    for number in range(count + 1):
        packet = feed.fetch(number) if number < count else None
        if packet is not None:
            packet.pts = number
        try:
            frames = decoder.decode(packet)
        except av.FFmpegError:
            if number < torn_from and index.shown[min(number, count - 1)]:
                raise damaged(index.times[min(number, count - 1)]) from None
            continue
        for frame in frames:
            if frame.pts is None:
                raise VideoError("its frames have no timestamps; convert it to MP4")
            if not frame.is_corrupt:
                numbers.append(frame.pts)
                if frame.key_frame and frame.pict_type == PictureType.I:
                    keys.append(frame.pts)
            elif frame.pts < torn_from and index.shown[frame.pts]:
                raise damaged(index.times[frame.pts])
    if not numbers:
        raise VideoError("none of its frames can be decoded; it is damaged or encrypted")
    return index.corrected(numbers, keys)
