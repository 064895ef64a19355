"""The routes under /v1."""

import io
from bisect import bisect_right
from dataclasses import asdict
from typing import Annotated, Any

import numpy as np
from fastapi import APIRouter, Query, Request, Response
from pydantic_core import to_json
from starlette.concurrency import run_in_threadpool
from starlette.convertors import PathConvertor, register_url_convertor

from hico_eval.errors import UnknownVideo
from hico_eval.search import MOST_HITS, Hit
from hico_eval.server import Limits, schemas
from hico_eval.server.embedding import Embedder
from hico_eval.server.live import LiveStore
from hico_eval.server.media import Media
from hico_eval.server.schemas import K, Seconds
from hico_eval.store import NPZ
from hico_eval.store.layout import Clips
from hico_eval.video import previews

_QUICK_VALUES = 2**16  # For fewer, handing over to a thread takes longer than the work.
_BYTES = {"schema": {"type": "string", "format": "binary"}}
_FEATURES: dict[int | str, dict[str, Any]] = {200: {"model": schemas.Features, "content": {NPZ: _BYTES}}}
_UPLOAD = {"requestBody": {"required": True, "content": {"application/octet-stream": _BYTES}}}
_CACHED = {"Cache-Control": "private, max-age=600"}


class _AnyText(PathConvertor):
    regex = r"[\s\S]*"


register_url_convertor("any", _AnyText())


def api_routes(live: LiveStore, media: Media, embedder: Embedder, limits: Limits) -> APIRouter:
    router = APIRouter(prefix="/v1", responses={"4XX": {"model": schemas.Problem}})

    @router.get("/features/{video_id:any}", responses=_FEATURES)
    async def features(
        request: Request, video_id: str, start: Seconds | None = None, end: Seconds | None = None
    ) -> Response:
        """The clips that overlap the range, as JSON or, with `Accept: application/x-npz`, as NumPy arrays."""
        store = live.now.store
        if video_id not in store:
            raise UnknownVideo(video_id)

        def answer() -> Response:
            return _features(store[video_id].between(start, end), request)

        quick = store.entry(video_id).rows * store.width < _QUICK_VALUES
        return answer() if quick else await run_in_threadpool(answer)

    @router.post("/search")
    def search(query: schemas.Query) -> schemas.Hits:
        """The clips nearest by cosine."""
        return _hits(live.now.search(**query.model_dump()))

    @router.get("/info")
    def info() -> schemas.Info:
        now = live.now
        return schemas.Info(
            videos=len(now.store),
            clips=int(np.diff(now.corpus.firsts)[now.corpus.alive].sum()),
            width=now.store.width,
            failed=len(now.store.failures),
            recipe=now.store.recipe,
            search=schemas.SearchFacts(**live.search_facts),
            embeds=embedder.extractor is not None,
            shows_videos=media.folder is not None,
            limits=asdict(limits) | {"max_k": MOST_HITS},
        )

    @router.get("/videos")
    def videos(
        limit: Annotated[int, Query(ge=1, le=10_000)] = 1000,
        after: str = "",
        offset: Annotated[int, Query(ge=0)] = 0,
        contains: str = "",
    ) -> schemas.Videos:
        """Ids in order. Paging by `after` skips and repeats none while the store grows."""
        now, words = live.now, contains.casefold().split()
        ids = [name for name in now.ids if all(map(name.casefold().__contains__, words))] if words else now.ids
        first = offset + (bisect_right(ids, after) if after else 0)
        page = ids[first : first + limit]
        durations = [now.store.entry(video_id).duration for video_id in page]
        return schemas.Videos(
            videos=page, durations=durations, total=len(ids), next=page[-1] if first + limit < len(ids) else None
        )

    @router.post("/embed", responses=_FEATURES, openapi_extra=_UPLOAD)
    async def embed(request: Request) -> Response:
        """The features that extraction would write for the video that is the body."""
        return await run_in_threadpool(_features, await embedder.embed(request), request)

    @router.post("/search/upload", openapi_extra=_UPLOAD)
    async def search_by_upload(request: Request, k: K = 10, one_per_video: bool = False) -> schemas.Hits:
        """The clips nearest to the mean features of the video that is the body."""
        vector = (await embedder.embed(request)).features.mean(axis=0)
        return _hits(await run_in_threadpool(live.now.search, vector, k=k, one_per_video=one_per_video))

    @router.get(
        "/thumbnail/{video_id:any}", response_class=Response, responses={200: {"content": {"image/jpeg": _BYTES}}}
    )
    async def thumbnail(video_id: str, time: Seconds = 0) -> Response:
        return Response(await media.make(video_id, previews.thumbnail, time), headers=_CACHED, media_type="image/jpeg")

    @router.get("/excerpt/{video_id:any}", response_class=Response, responses={200: {"content": {"video/mp4": _BYTES}}})
    async def excerpt(video_id: str, start: Seconds = 0, seconds: Annotated[float, Query(gt=0, le=20)] = 8) -> Response:
        """A silent MP4 from exactly `start`, whatever the video's own format."""
        return Response(
            await media.make(video_id, previews.excerpt, start, seconds), headers=_CACHED, media_type="video/mp4"
        )

    return router


def _features(clips: Clips, request: Request) -> Response:
    if NPZ in request.headers.get("accept", ""):
        np.savez(packed := io.BytesIO(), times=clips.times, features=clips.features)
        return Response(packed.getvalue(), headers={"X-Duration": repr(float(clips.duration))}, media_type=NPZ)
    content = {"times": clips.times.tolist(), "features": clips.features.tolist(), "duration": float(clips.duration)}
    return Response(to_json(content, inf_nan_mode="null"), media_type="application/json")


def _hits(hits: list[Hit]) -> schemas.Hits:
    return schemas.Hits(hits=[schemas.Hit(**hit._asdict()) for hit in hits])
