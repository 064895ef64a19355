"""The decoding process. It reads requests from stdin and writes plans and clips to stdout."""

import ctypes
import os
import pickle
import signal
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from hico_eval.clips.cutting import cut_clips
from hico_eval.errors import VideoError
from hico_eval.extract.messages import Beat, End, Plan, Request
from hico_eval.objects import locate, on_this_machine
from hico_eval.store.layout import Source
from hico_eval.video.index import IndexMismatch
from hico_eval.video.reader import VideoReader
from hico_eval.workers import attempt

_BEAT_EVERY_S = 0.5
_PR_SET_PDEATHSIG = 1


class _Parent:
    def __init__(self) -> None:
        self._output = os.fdopen(os.dup(1), "wb")
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # Native libraries print, which would garble the messages.
        self._sent_at = 0.0

    def receive(self) -> Any:
        return pickle.load(sys.stdin.buffer)

    def send(self, message: object) -> None:
        pickle.dump(message, self._output, protocol=5)
        self._output.flush()
        self._sent_at = time.monotonic()

    def beat(self) -> None:
        if time.monotonic() - self._sent_at > _BEAT_EVERY_S:
            self.send(Beat())


def _open(file: Path, request: Request, beat: Callable[[], None]) -> VideoReader:
    if request.decoder == "decord":
        from hico_eval.video.decord_reader import DecordReader

        return DecordReader(file, threads=request.threads, beat=beat)
    return VideoReader(file, threads=request.threads, beat=beat)


def _decode(request: Request, parent: _Parent) -> None:
    source = Source.of(request.path)
    with on_this_machine(locate(request.path), parent.beat) as file, _open(file, request, parent.beat) as reader:
        while True:
            index = reader.index
            if index.duration_s > request.longest_s:
                raise VideoError(f"it lasts {index.duration_s:,.0f} s, over the limit of {request.longest_s:,.0f} s")
            spec, pictures = request.spec, None
            starts = request.sampling.starts(spec, index.duration_s)
            times = spec.intervals(starts, index.duration_s)
            if request.by_picture:
                # Rounding joins times that differ only in how they were added up.
                shown = np.minimum(spec.picture_times(starts), index.duration_s).round(9)
                (starts, pictures), spec = np.unique(shown, return_inverse=True), spec.changed(frames=1)
            parent.send(Plan(source, times, index.duration_s, index.measured, pictures, len(starts)))
            try:
                for clip in cut_clips(reader, spec, starts[parent.receive() :]):
                    parent.send(clip)
                break
            except IndexMismatch:
                continue
    if Source.of(request.path) != source:
        raise VideoError("the file changed while it was read; run again once it is complete")


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle.
    if sys.platform == "linux":  # A decoder stuck in native code never sees its pipes close.
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        if os.getppid() != int(sys.argv[1]):
            return
    parent = _Parent()
    while True:
        request = parent.receive()
        began = time.process_time()
        failure = attempt(partial(_decode, request, parent))
        parent.send(End(time.process_time() - began, str(failure) if failure else None))


if __name__ == "__main__":
    main()
