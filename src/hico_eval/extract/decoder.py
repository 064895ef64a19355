"""A decoding process, seen from outside: it can hang or crash, and is then replaced."""

import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np
from numpy.typing import NDArray

from hico_eval.errors import VideoError
from hico_eval.extract.messages import Beat, End, Plan, Request

_TICK_S = 0.25
_PIPE_BYTES = 2**20

# Linux ends a worker when the *thread* that started it ends, so one that lives as long as the process starts all.
_starter = ThreadPoolExecutor(1, "hico-starter")


class Decoder:
    """Starts its process at once, so that it warms up while the model loads. One thread at a time may decode."""

    def __init__(self, patience_s: float):
        self._patience_s = patience_s
        self._waiting = self._stuck = False
        self._ticks = 0
        self.processor_s = 0.0
        self._process = self._start()

    def decode(self, request: Request) -> Iterator[Plan | NDArray[np.uint8]]:
        """Plans and their clips. The caller answers each plan with `skip`."""
        if self._process.poll() is not None:
            self.close()
            self._process = self._start()
        self._send(request)
        while not isinstance(message := self._receive(), End):
            if not isinstance(message, Beat):
                yield message
        self.processor_s += message.processor_s
        if message.failure:
            raise VideoError(message.failure)

    def clips(self, request: Request) -> list[NDArray[np.uint8]]:
        clips: list[NDArray[np.uint8]] = []
        try:
            for message in self.decode(request):
                if isinstance(message, Plan):
                    clips.clear()
                    self.skip(0)
                else:
                    clips.append(message)
        except KeyboardInterrupt:
            self.close()  # It is in the middle of a video, so its next use starts a new process.
            raise
        return clips

    def skip(self, clips: int) -> None:
        self._send(clips)

    def kill(self) -> None:
        self._process.kill()

    def close(self) -> None:
        self._process.kill()
        with suppress(OSError), self._process:  # Closes the pipes and reaps it.
            pass

    def _start(self) -> subprocess.Popen[bytes]:
        process = _starter.submit(
            subprocess.Popen[bytes],
            [sys.executable, "-P", "-m", "hico_eval.extract.decode_worker", str(os.getpid())],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env={**os.environ, "OPENBLAS_NUM_THREADS": "1"},
        ).result()
        if sys.platform == "linux" and process.stdout:
            import fcntl

            with suppress(OSError):  # A whole clip in one write; past the user's allowance, the usual size serves.
                fcntl.fcntl(process.stdout, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
        self._stuck = False
        threading.Thread(target=self._watch, args=(process,), daemon=True).start()
        return process

    def _watch(self, process: subprocess.Popen[bytes]) -> None:
        """Count ticks, not the clock: a job that was suspended as a whole is not stuck."""
        pause = threading.Event()
        while not pause.wait(_TICK_S) and process.returncode is None:
            self._ticks += self._waiting
            if self._ticks * _TICK_S > self._patience_s:
                self._stuck = True
                process.kill()
                return

    def _send(self, message: object) -> None:
        assert self._process.stdin
        with suppress(OSError):  # A dead process shows at the next read.
            pickle.dump(message, self._process.stdin)
            self._process.stdin.flush()

    def _receive(self) -> Plan | Beat | End | NDArray[np.uint8]:
        assert self._process.stdout
        self._ticks, self._waiting = 0, True
        try:
            message: Plan | Beat | End | NDArray[np.uint8] = pickle.load(self._process.stdout)
            return message
        except EOFError, pickle.UnpicklingError:
            status = self._process.wait()
            if self._stuck:
                why = f"hung for {self._patience_s:g} s and was stopped"
            else:
                why = f"crashed ({f'signal {-status}' if status < 0 else f'exit status {status}'})"
            raise VideoError(f"the decoder {why}; run again, and re-encode the file if it repeats") from None
        finally:
            self._ticks, self._waiting = 0, False
