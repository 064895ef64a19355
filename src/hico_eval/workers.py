"""Processes for work on videos. One that hangs or crashes costs one task, and none outlives its parent."""

import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, CancelledError, Future, ProcessPoolExecutor
from contextlib import suppress
from itertools import islice
from multiprocessing.process import BaseProcess
from typing import Any

from hico_eval.errors import HicoError, VideoError


class Workers:
    """The processes start on first use, and never import torch."""

    def __init__(self, count: int, patience_s: float = 600.0):
        self._count, self._patience_s = count, patience_s
        self._pool: ProcessPoolExecutor | None = None

    def close(self) -> None:
        if self._pool:
            self._pool.kill_workers()
            self._pool = None

    def run[T](self, tasks: Iterable[Callable[[], T]], ahead: int = 0) -> Iterator[T | VideoError]:
        """Each task's result or its error, in order, with a bounded number under way."""
        tasks = iter(tasks)
        underway: deque[tuple[Callable[[], T], Future[T | VideoError]]] = deque()
        while True:
            room = max(ahead, 4 * self._count) - len(underway)
            underway.extend((task, self._submit(task)) for task in islice(tasks, room))
            if not underway:
                return
            task, future = underway.popleft()
            try:
                result = future.result(self._patience_s)
            except BrokenExecutor, CancelledError, TimeoutError:
                result = self._alone(task)
                underway = deque((task, self._submit(task)) for task, _ in underway)
            yield result

    def _alone[T](self, task: Callable[[], T]) -> T | VideoError:
        """Any task under way may have been at fault, so the first is tried with no other."""
        self.close()
        try:
            self._submit(os.getpid).result()
        except BrokenExecutor:
            raise HicoError(
                "Decoding processes can't start. In a script, train under `if __name__ == '__main__':`."
            ) from None
        try:
            return self._submit(task).result(self._patience_s)
        except (BrokenExecutor, TimeoutError) as error:
            self.close()
            return VideoError(f"the decoder {'hung' if isinstance(error, TimeoutError) else 'crashed'}; re-encode it")

    def _submit(self, task: Callable[[], Any]) -> Future[Any]:
        self._pool = self._pool or ProcessPoolExecutor(self._count, multiprocessing.get_context("spawn"), _settle_in)
        with suppress(BrokenExecutor):
            return self._pool.submit(attempt, task)
        (failed := Future[Any]()).cancel()
        return failed


def background(work: Callable[[], None]) -> BaseProcess:
    """Start long work in a process that gives way to others."""
    process = multiprocessing.get_context("spawn").Process(target=_give_way, args=(work,))
    process.start()
    return process


def _give_way(work: Callable[[], None]) -> None:
    _settle_in()
    if hasattr(os, "nice"):
        os.nice(10)
    work()


def attempt[T](task: Callable[[], T]) -> T | VideoError:
    try:
        return task()
    except VideoError as error:
        return error


def _settle_in() -> None:
    for number in (signal.SIGINT, signal.SIGTERM):  # The parent stops its workers when it is ready to.
        signal.signal(number, signal.SIG_IGN)

    def follow_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
        os._exit(1)

    threading.Thread(target=follow_parent, daemon=True).start()
