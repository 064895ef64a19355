"""Thumbnails and excerpts of stored videos, made in processes that may hang or crash."""

import asyncio
import os
from collections.abc import Callable
from functools import partial
from pathlib import Path

from starlette.exceptions import HTTPException

from hico_eval.errors import UnknownVideo, VideoError
from hico_eval.machine import usable_cores
from hico_eval.objects import Place, inside
from hico_eval.server.live import LiveStore
from hico_eval.workers import Workers

_PATIENCE_S = 20.0
_MOST_WAITING = 256


class Media:
    def __init__(self, live: LiveStore, folder: Place | None):
        self._live, self.folder = live, folder
        self._workers, self._waiting = Workers(min(usable_cores(), 8), _PATIENCE_S), 0

    def close(self) -> None:
        self._workers.close()

    async def make(self, video_id: str, render: Callable[..., bytes], *arguments: float) -> bytes:
        task = partial(render, self._path(video_id), *arguments)
        if self._waiting >= _MOST_WAITING:
            raise HTTPException(429, "Too many pictures are being made. Try again.", {"Retry-After": "1"})
        self._waiting += 1
        try:
            result = await asyncio.wrap_future(self._workers.submit(task))
        finally:
            self._waiting -= 1
        if isinstance(result, VideoError):
            raise HTTPException(422, f"{video_id} can't be shown: {result}.")
        return result

    def _path(self, video_id: str) -> Place:
        """Not even an id in the store leads outside the folder."""
        if video_id not in self._live.now.store:
            raise UnknownVideo(video_id)
        if self.folder is None:
            raise HTTPException(404, "This server has no videos to show. Start it with --videos FOLDER.")
        if (path := inside(self.folder, video_id)) is None or (isinstance(path, Path) and not os.path.isfile(path)):
            raise HTTPException(404, f"{video_id} is not in the server's folder of videos.")
        return path
