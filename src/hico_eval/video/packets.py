"""Fetch packets by number, seeking where that is faster and checking where each seek lands."""

from collections.abc import Callable
from pathlib import Path

import av
import numpy as np

from hico_eval.errors import VideoError
from hico_eval.video.container import MOST_PIXELS, open_container
from hico_eval.video.index import FrameIndex, build_index

_WORTH_A_SEEK = 64  # Packets; reading and dropping fewer is as fast.
_MOST_STRAYS = 256  # Packets after a seek that may be fragments or have no place, before the seek counts as lost.


class PacketFeed:
    """An open video's packets and its decoder.

    Containers' own seeking often lands on another frame than it reports. So a landing is recognised by the
    packet's place and size in the file, and timestamps always come from the index.
    """

    def __init__(self, path: Path, index: FrameIndex | None, threads: int, beat: Callable[[], None]):
        self._path, self._beat = path, beat
        self._container, self.stream = open_container(path)
        self._reader, self._reader_stream = self._container, self.stream
        self.is_avi = self._container.format.name == "avi"
        self.is_broadcast = self._container.format.name in ("mpegts", "mpeg")
        self.decoder = self.stream.codec_context
        self.decoder.thread_count = threads
        self.decoder.thread_type = "AUTO"
        self.decoder.options = {"max_pixels": str(MOST_PIXELS)}
        try:
            self.index = index or build_index(path, self._container, self.stream, beat)
        except BaseException:
            self.close()
            raise
        self.next_number = 0 if index else len(self.index.sizes)
        self._packets = self._container.demux(self.stream)

    def close(self) -> None:
        self._reader.close()
        self._container.close()

    def restart_decoder(self) -> None:
        if self.decoder.is_open:
            self.decoder.flush_buffers()

    def fetch(self, number: int) -> av.Packet[av.VideoStream]:
        if not 0 <= number - self.next_number <= _WORTH_A_SEEK and (landed := self._seek(number)) is not None:
            packet = landed
        while self.next_number <= number:
            read = self._read()
            if read is None or read.size != self.index.sizes[self.next_number]:
                raise VideoError("the file changed while it was read; run again once it is complete")
            packet = read
            self.next_number += 1
        return packet

    def _read(self) -> av.Packet[av.VideoStream] | None:
        self._beat()
        try:
            return next((packet for packet in self._packets if packet.size), None)
        except av.FFmpegError:
            return None

    def _seek(self, number: int) -> av.Packet[av.VideoStream] | None:
        """Move to `number` or before it, and return the packet just read."""
        index = self.index
        key = int(np.searchsorted(index.keys, number, side="right")) - 1
        for back in (0, 1, 2, 4, 8, 16):
            if key < back:
                break
            try:
                self._reader.seek(int(index.stamps[index.keys[key - back]]), stream=self._reader_stream)
            except av.FFmpegError:
                continue
            self._packets = self._reader.demux(self._reader_stream)
            for _ in range(_MOST_STRAYS):
                if (packet := self._read()) is None:
                    break
                landed = self._number_of(packet)
                if landed is not None and landed <= number:
                    self.next_number = landed + 1
                    return packet
                if landed is not None:
                    break
        if self._reader is not self._container:  # The first container owns the decoder, so it stays open.
            self._reader.close()
        self._reader, self._reader_stream = open_container(self._path)
        self._packets, self.next_number = self._reader.demux(self._reader_stream), 0
        return None

    def _number_of(self, packet: av.Packet[av.VideoStream]) -> int | None:
        if packet.pos is None:
            return None
        matches = np.flatnonzero(self.index.positions == packet.pos)
        return int(matches[0]) if len(matches) == 1 and self.index.sizes[matches[0]] == packet.size else None
