"""Processes for work on videos. One that hangs or crashes costs one task, and none outlives its parent.

Each has a pipe of its own. The standard process pool shares one, and waits for ever if a worker dies while writing.
"""

import multiprocessing
import os
import queue
import signal
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from itertools import islice
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess

from hico_eval.errors import HicoError, StorageError, VideoError

_SPAWN = multiprocessing.get_context("spawn")


class Worker:
    """One process, which starts on first use and is replaced when it fails. One thread at a time may call it."""

    def __init__(self, patience_s: float):
        self._patience_s, self._closed, self._lock = patience_s, False, threading.Lock()
        self._process: BaseProcess | None = None

    def call[T](self, task: Callable[[], T]) -> T | VideoError:
        if not (self._process and self._process.is_alive()):
            self._start()
        fault = "hung"
        try:
            self._pipe.send(task)
            if self._pipe.poll(self._patience_s):
                return self._pipe.recv()
        except EOFError, OSError:
            fault = "crashed"
        self._kill()
        return VideoError(f"the decoder {fault}; re-encode it")

    def close(self) -> None:
        self._closed = True
        self._kill()

    def _start(self) -> None:
        with self._lock:
            if self._closed:
                raise HicoError("The decoding processes have been stopped.")
            self._pipe, theirs = _SPAWN.Pipe()
            with theirs:
                (process := _SPAWN.Process(target=_serve, args=(theirs,))).start()
            self._process = process
        try:
            self._pipe.recv()
        except EOFError, OSError:
            raise HicoError("Decoding processes can't start. A script needs `if __name__ == '__main__':`.") from None

    def _kill(self) -> None:
        with self._lock:
            if self._process:
                self._process.kill()
                self._process.join()


class Workers:
    def __init__(self, count: int, patience_s: float = 600.0):
        self._all = [Worker(patience_s) for _ in range(count)]
        self._idle: queue.LifoQueue[Worker] = queue.LifoQueue()
        for worker in self._all:
            self._idle.put(worker)
        self._threads = ThreadPoolExecutor(count)

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        for worker in self._all:
            worker.close()
        self._threads.shutdown()

    def submit[T](self, task: Callable[[], T]) -> Future[T | VideoError]:
        def call() -> T | VideoError:
            worker = self._idle.get()
            try:
                return worker.call(task)
            finally:
                self._idle.put(worker)

        return self._threads.submit(call)

    def run[T](self, tasks: Iterable[Callable[[], T]], ahead: int = 0) -> Iterator[T | VideoError]:
        """Each task's result or its error, in order, with a bounded number under way."""
        futures = map(self.submit, tasks)
        underway = deque(islice(futures, max(ahead, 4 * len(self._all))))
        while underway:
            yield underway.popleft().result()
            underway.extend(islice(futures, 1))


def background(work: Callable[[], None]) -> BaseProcess:
    """Start long work in a process that gives way to others."""
    (process := _SPAWN.Process(target=_give_way, args=(work,))).start()
    return process


def _give_way(work: Callable[[], None]) -> None:
    _settle_in()
    if hasattr(os, "nice"):
        os.nice(10)
    work()


def _serve(pipe: Connection) -> None:
    _settle_in()
    with suppress(EOFError, OSError):
        pipe.send("ready")
        while True:
            pipe.send(attempt(pipe.recv()))


def attempt[T](task: Callable[[], T]) -> T | VideoError:
    """Whatever one odd file provokes must cost only that file."""
    try:
        return task()
    except VideoError as error:
        return error
    except FileNotFoundError:
        return VideoError("the file does not exist; check its path")
    except StorageError as error:
        return VideoError(f"it could not be fetched: {error}".rstrip("."))
    except Exception as error:
        return VideoError(f"the decoder failed ({type(error).__name__}: {error}); try re-encoding it")


def _settle_in() -> None:
    for number in (signal.SIGINT, signal.SIGTERM):  # The parent stops its workers when it is ready to.
        signal.signal(number, signal.SIG_IGN)

    def follow_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
        os._exit(1)

    threading.Thread(target=follow_parent, daemon=True).start()
