"""Decode AVI, which has no display times: a frame belongs to the slot of the packet that brings it out."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import av
import numpy as np

from hico_eval.errors import VideoError
from hico_eval.video import TIME_TOLERANCE_S
from hico_eval.video.index import IndexMismatch, Seconds, duration_of
from hico_eval.video.packets import PacketFeed
from hico_eval.video.timed_frames import damaged


class _Slotted(NamedTuple):
    slot: int
    frame: av.VideoFrame


def avi_frames(feed: PacketFeed, times: Seconds, *, whole: bool) -> Iterator[tuple[int, av.VideoFrame]]:
    """The video's first frame, then the frame on screen at each of the rising `times`, with its ordinal.

    With `whole`, every packet is decoded, the ordinals are true and the duration is confirmed. Without it,
    long stretches are jumped over.
    """
    index, tick_s = feed.index, float(feed.stream.time_base or 0)
    frames = _decode_from(feed, 0)
    held, ahead = next(frames, None), next(frames, None)
    if held is None:
        raise VideoError("none of its frames can be decoded; it is damaged or encrypted")
    slots = [held.slot]
    yield 0, held.frame
    for slot in (slots[0] + (times + TIME_TOLERANCE_S + 1e-9) / tick_s).tolist():
        if not whole and ahead is not None and ahead.slot <= slot:
            key = int(np.searchsorted(index.stamps[index.keys], slot - feed.decoder.reorder_depth, side="right")) - 1
            if key > 0 and index.keys[key] > feed.next_number:
                frames, held = _jump(feed, key, slot)
                ahead = next(frames, None)
        while ahead is not None and ahead.slot <= slot:
            held, ahead = ahead, next(frames, None)
            slots.append(held.slot)
        yield len(slots) - 1, held.frame
    if whole:
        slots += [ahead.slot, *(item.slot for item in frames)] if ahead else []
        duration_s = duration_of(np.array(slots) * tick_s, index.duration_s / len(index.display_order))
        if abs(duration_s - index.duration_s) > 1e-6:
            feed.index = replace(index, duration_s=duration_s, measured=True)
            raise IndexMismatch


def _jump(feed: PacketFeed, key: int, slot: float) -> tuple[Iterator[_Slotted], _Slotted]:
    """Start at the latest keyframe that really is one and comes out by `slot`."""
    while True:
        frames = _decode_from(feed, int(feed.index.keys[key]))
        first = next((item for item in frames if key == 0 or item.frame.key_frame), None)
        if first is not None and (first.slot <= slot or key == 0):
            return frames, first
        key -= 1


def _decode_from(feed: PacketFeed, start: int) -> Iterator[_Slotted]:
    index, decoder = feed.index, feed.decoder
    count, sound = len(index.sizes), False
    feed.restart_decoder()
    slot = int(index.stamps[-1])
    for number in range(start, count + 1):
        packet = feed.fetch(number) if number < count else None
        if packet is not None:
            packet.dts = int(index.stamps[number])
        try:
            frames = decoder.decode(packet)
        except av.FFmpegError:
            if sound:
                raise damaged(index.times[min(number, count - 1)]) from None
            continue
        for frame in frames:
            slot = slot + 1 if frame.dts is None else frame.dts
            sound = sound or frame.key_frame
            if frame.is_corrupt and sound:
                raise damaged(index.times[min(number, count - 1)])
            if not frame.is_corrupt:
                yield _Slotted(slot, frame)
