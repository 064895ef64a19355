"""Keep decoders and the model busy at once.

    decoding processes -> a thread each -> clips (bounded) -> a thread for each lane -> events (bounded) -> caller

Only the caller's thread touches a video's rows, so nothing here needs a lock but the hand-out of videos.
"""

import math
import queue
import threading
import time
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hico_eval.datasets.videos import VideoFile
from hico_eval.errors import ModelError, VideoError
from hico_eval.extract.decoder import Decoder
from hico_eval.extract.messages import Plan, Request
from hico_eval.runtime import Runtime
from hico_eval.store.layout import Clips, Source

Rows = NDArray[np.float32]
SavedRows = Callable[[str], Mapping[str, Rows]]
"""A video's first rows from earlier runs, by the key of their plan."""

_POLL_S = 0.1
_GATHER_S = 0.02
_THREADED_FROM_BYTES = 2**20  # For less, starting a decoder's threads costs more than they save.
_MOST_DECODER_THREADS = 16


class Job(NamedTuple):
    video: VideoFile
    source: Source
    longest_s: float = math.inf


class Outcome(NamedTuple):
    """A video's clips, or why it has none."""

    video_id: str
    source: Source
    clips: Clips | None
    failure: str | None = None


@dataclass(eq=False)
class Attempt:
    """A video whose rows are coming in."""

    video_id: str
    plan: Plan
    resumed: int = 0
    features: Rows | None = None
    done: int = 0
    """How many rows from the first on are there."""
    early: set[int] = field(default_factory=set)
    decoded: bool = False
    void: bool = False

    def put(self, row: int, features: Rows) -> None:
        if self.features is None:
            self.features = np.empty((self.plan.to_send, features.shape[1]), np.float32)
        self.features[row : row + len(features)] = features
        self.early.update(range(row, row + len(features)))
        while self.done in self.early:
            self.early.remove(self.done)
            self.done += 1

    def outcome(self) -> Outcome | None:
        if self.void or not self.decoded or self.done < self.plan.to_send or self.features is None:
            return None
        self.void = True
        features, pictures = self.features, self.plan.pictures
        if pictures is not None:
            features = np.asarray(sum(features[column] for column in pictures.T) / np.float32(pictures.shape[1]))
        finite = np.isfinite(features).all(axis=1)
        if finite.all():
            return Outcome(self.video_id, self.plan.source, Clips(features, self.plan.times, self.plan.duration_s))
        at_s = self.plan.times[finite.argmin(), 0]
        why = f"the model gave features that are not finite for the clip at {at_s:.1f} s; check its weights"
        return Outcome(self.video_id, self.plan.source, None, why)


@dataclass
class Effort:
    """Where a run's time went."""

    on_gpu: bool = False
    decoding_s: float = 0.0
    """Processor time."""
    model_s: float = 0.0
    """On a CPU, processor time; on a GPU, the time that its lanes were busy."""
    lane_s: float = 0.0
    """All the time that lanes had."""

    def add(self, other: Effort) -> None:
        self.on_gpu = other.on_gpu
        self.decoding_s += other.decoding_s
        self.model_s += other.model_s
        self.lane_s += other.lane_s

    @property
    def model_share(self) -> float:
        """On a CPU, where both share the cores, of the work; on a GPU, of its time."""
        return self.model_s / max(self.lane_s if self.on_gpu else self.model_s + self.decoding_s, 1e-9)

    @property
    def limit(self) -> Literal["model", "decoding"]:
        return "model" if self.model_share > (0.8 if self.on_gpu else 0.5) else "decoding"


class _Stopped(Exception):
    pass


class Pipeline:
    """One pass over some videos. `request` is the pattern for each video's own."""

    def __init__(
        self, runtime: Runtime, decoders: list[Decoder], request: Request, cores: int, saved: SavedRows, effort: Effort
    ):
        self._runtime, self._decoders, self._request, self._cores = runtime, decoders, request, cores
        self._saved, self._effort = saved, effort
        self._busy_s: list[float] = []
        self._clips: queue.Queue[Any] = queue.Queue(2 * runtime.lanes * runtime.batch_size + len(decoders))
        self._events: queue.Queue[Any] = queue.Queue(4096)
        self._stop = threading.Event()
        self._handing_out = threading.Lock()

    def run(self, jobs: Sequence[Job]) -> Generator[Outcome | Attempt | None]:
        """Yield each video's outcome, each attempt that has got further, and None now and then in between."""
        self._jobs, self._bytes_left = iter(jobs), sum(max(job.source.size, 0) for job in jobs)
        began, processor_s, decoded_s = time.monotonic(), time.process_time(), self._decoding_s()
        threads = [self._start(self._feed, decoder) for decoder in self._decoders]
        threads += [self._start(self._infer) for _ in range(self._runtime.lanes)]
        left = len(jobs)
        try:
            while left:
                try:
                    event = self._events.get(timeout=_POLL_S)
                except queue.Empty:
                    event = None
                for news in self._digest(event):
                    left -= isinstance(news, Outcome)
                    yield news
        finally:
            self._stop.set()
            if left:
                for decoder in self._decoders:
                    decoder.kill()
            with suppress(queue.Full):  # Wakes the lanes that wait for clips.
                for _ in range(self._runtime.lanes):
                    self._clips.put_nowait(None)
            for thread in threads:
                thread.join()
            effort = self._effort
            effort.on_gpu, effort.decoding_s = self._runtime.device != "cpu", self._decoding_s() - decoded_s
            effort.model_s = sum(self._busy_s) if effort.on_gpu else time.process_time() - processor_s
            effort.lane_s = self._runtime.lanes * (time.monotonic() - began)

    def _decoding_s(self) -> float:
        return sum(decoder.processor_s for decoder in self._decoders)

    def _digest(self, event: Any) -> Iterator[Outcome | Attempt | None]:
        match event:
            case BaseException():
                raise event
            case Outcome() | None:
                yield event
            case Attempt():
                event.decoded = True
                yield event.outcome()
            case (places, features):
                for (attempt, row), vector in zip(places, features, strict=True):
                    attempt.put(row, vector[None])
                    yield None if attempt.void else attempt.outcome() or attempt

    def _start(self, work: Callable[..., None], *arguments: object) -> threading.Thread:
        def guarded() -> None:
            with suppress(_Stopped):
                try:
                    work(*arguments)
                except Exception as error:
                    self._put(self._events, error)

        thread = threading.Thread(target=guarded, daemon=True)
        thread.start()
        return thread

    def _put(self, destination: queue.Queue[Any], item: object) -> None:
        while not self._stop.is_set():
            try:
                return destination.put(item, timeout=_POLL_S)
            except queue.Full:
                continue
        raise _Stopped

    def _feed(self, decoder: Decoder) -> None:
        while not self._stop.is_set():
            with self._handing_out:
                if (job := next(self._jobs, None)) is None:
                    return
                size = max(job.source.size, 0)
                # A video that is much of what is left gets that share of the cores, or the rest would idle.
                share = size / self._bytes_left if size >= _THREADED_FROM_BYTES else 0
            threads = min(math.ceil(share * self._cores) or 1, _MOST_DECODER_THREADS)
            self._decode(decoder, job, threads)
            with self._handing_out:
                self._bytes_left -= size

    def _decode(self, decoder: Decoder, job: Job, threads: int) -> None:
        video_id, attempt, row = job.video.video_id, None, 0
        try:
            for message in decoder.decode(
                self._request._replace(path=job.video.path, threads=threads, longest_s=job.longest_s)
            ):
                if isinstance(message, Plan):
                    if attempt:
                        attempt.void = True
                    attempt = Attempt(video_id, message)
                    # The last clip is always decoded again, which confirms the plan.
                    if (saved := self._saved(video_id).get(message.key)) is not None:
                        attempt.put(0, saved[: message.to_send - 1])
                    row = attempt.resumed = attempt.done
                    decoder.skip(row)
                else:
                    self._put(self._clips, (attempt, row, message))
                    row += 1
            self._put(self._events, attempt)
        except VideoError as error:
            if attempt:
                attempt.void = True
            self._put(self._events, Outcome(video_id, job.source, None, str(error)))

    def _infer(self) -> None:
        busy_s = 0.0
        while batch := self._gather():
            began = time.monotonic()
            clips = batch[0][2][None] if len(batch) == 1 else np.stack([clip for _, _, clip in batch])
            features = self._runtime.run(clips)
            if features.ndim != 2 or len(features) != len(clips) or not features.size:
                raise ModelError(f"The model gave features {features.shape} for {len(clips)} clips, not [N, D].")
            busy_s += time.monotonic() - began
            self._put(self._events, ([item[:2] for item in batch], features))
        self._busy_s.append(busy_s)

    def _gather(self) -> list[Any]:
        """A batch from any videos: full, unless the decoders can't fill it soon."""
        batch: list[Any] = []
        deadline = math.inf
        while len(batch) < self._runtime.batch_size and (wait := deadline - time.monotonic()) > 0:
            if self._stop.is_set():
                return []
            try:
                item = self._clips.get(timeout=min(wait, _POLL_S))
            except queue.Empty:
                continue
            if item is not None and not item[0].void:
                batch.append(item)
                deadline = min(deadline, time.monotonic() + _GATHER_S)
        return batch
