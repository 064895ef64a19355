"""Features of a video that is sent to the server."""

import asyncio
import errno
import tempfile
from pathlib import Path

from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request

from hico_eval.errors import VideoError
from hico_eval.extract.extractor import Extractor
from hico_eval.server import Limits
from hico_eval.store.layout import Clips

STALLED_S = 30.0


class Embedder:
    def __init__(self, extractor: Extractor | None, limits: Limits):
        self.extractor, self._limits, self._underway = extractor, limits, 0

    async def embed(self, request: Request) -> Clips:
        if not self.extractor:
            raise HTTPException(404, "This server takes no videos. Start it with --model.")
        if self._underway >= self._limits.max_embeds:
            raise HTTPException(
                429, f"{self._underway} videos are under way, which is the limit.", {"Retry-After": "2"}
            )
        self._underway += 1
        try:
            with tempfile.TemporaryDirectory() as folder:
                await _receive(request, path := Path(folder, "upload"))
                try:
                    return await run_in_threadpool(self.extractor.extract, path, 60 * self._limits.max_minutes)
                except VideoError as error:
                    raise HTTPException(422, f"The video can't be used{str(error).removeprefix(str(path))}.") from None
        finally:
            self._underway -= 1


async def _receive(request: Request, path: Path) -> None:
    try:
        with path.open("wb") as file:
            async with asyncio.timeout(STALLED_S) as deadline:
                async for chunk in request.stream():
                    file.write(chunk)
                    deadline.reschedule(asyncio.get_running_loop().time() + STALLED_S)
    except TimeoutError, ClientDisconnect:
        raise HTTPException(408, f"The upload broke off, or stood still for {STALLED_S:g} s.") from None
    except OSError as error:
        if error.errno != errno.ENOSPC:
            raise
        raise HTTPException(413, "The server has no room for this video.") from None
