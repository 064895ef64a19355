"""Put the server together, and run it."""

import logging
import socket
from contextlib import ExitStack, closing
from pathlib import Path

import uvicorn
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from hico_eval import __version__
from hico_eval.errors import HicoError, UnknownVideo, UsageError, name_some
from hico_eval.extract.matching import extractor_for
from hico_eval.objects import locate
from hico_eval.server import Limits, schemas
from hico_eval.server.embedding import Embedder
from hico_eval.server.guard import COOKIE, Guard, Keys, is_loopback, problem
from hico_eval.server.live import LiveStore
from hico_eval.server.media import Media
from hico_eval.server.metrics import Measured, store_registry
from hico_eval.server.routes import api_routes

log = logging.getLogger(__name__)

_PAGE = Path(__file__).with_name("page")
_GRACE_S = 10


def serve(
    store: str,
    *,
    model: str | None,
    videos: str | None,
    host: str,
    port: int,
    token: str | None,
    device: str,
    limits: Limits,
) -> None:
    """Answer until SIGTERM or Ctrl-C, and then finish the requests that are under way."""
    if not token and not is_loopback(host):
        raise UsageError(f"Serving on {host} would show the store to the network. Set HICO_TOKEN to a secret first.")
    if token and not (token.isascii() and token.isprintable() and token == token.strip()):
        raise UsageError("HICO_TOKEN must be plain ASCII with no spaces around it, to fit in a header.")
    folder = locate(videos).resolve() if videos else None
    if isinstance(folder, Path) and not folder.is_dir():
        raise HicoError(f"There is no folder {videos}. Give the one that the store was extracted from.")
    with ExitStack() as stack:
        try:
            listener = socket.create_server(
                (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET, backlog=2048
            )
        except (OSError, OverflowError) as error:
            raise HicoError(f"Can't listen on {host}, port {port}: {error}. Choose another with --port.") from None
        stack.enter_context(listener)
        live = stack.enter_context(closing(LiveStore(locate(store))))
        extractor = stack.enter_context(extractor_for(live.now.store, model, device)) if model else None
        media = stack.enter_context(closing(Media(live, folder)))
        if folder and not any((folder / video_id).exists() for video_id in live.now.ids[:100]):
            log.warning("%s holds none of %s, so there will be no pictures.", videos, name_some(live.now.ids, 2))
        app = build_app(live, media, Embedder(extractor, limits), Keys(token), limits)
        address = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
        log.info("Serving %s videos at %s", f"{len(live.now.store):,}", address)
        settings = uvicorn.Config(
            app,
            log_level="warning",
            access_log=False,
            server_header=False,
            ws="none",
            timeout_graceful_shutdown=_GRACE_S,
        )
        uvicorn.Server(settings).run([listener])


def build_app(live: LiveStore, media: Media, embedder: Embedder, keys: Keys, limits: Limits) -> FastAPI:
    # FastAPI's own pages for the schema load scripts from other sites.
    app = FastAPI(title="hico-serve", version=__version__, docs_url=None, redoc_url=None, redirect_slashes=False)
    app.include_router(api_routes(live, media, embedder, limits))
    app.mount("/page", StaticFiles(directory=_PAGE))
    app.add_middleware(Guard, keys=keys, most_upload_bytes=limits.max_upload_mb * 10**6)
    app.add_middleware(Measured, registry=(registry := store_registry(live)))

    @app.get("/", include_in_schema=False)
    async def page() -> Response:
        return FileResponse(_PAGE / "index.html")

    @app.get("/healthz")
    async def healthz() -> dict[str, str]:
        return {"status": "ok"}

    @app.get("/metrics", include_in_schema=False)
    def metrics() -> Response:
        return Response(generate_latest(registry), media_type=CONTENT_TYPE_LATEST)

    @app.post("/login", include_in_schema=False)
    async def login(request: Request, given: schemas.Login) -> Response:
        if not keys.is_token(given.token):
            return problem(401, "That is not this server's token.")
        response = Response(status_code=204)
        response.set_cookie(COOKIE, keys.cookie, httponly=True, samesite="strict", secure=request.url.scheme == "https")
        return response

    @app.exception_handler(HicoError)
    async def explain(request: Request, error: HicoError) -> Response:
        if isinstance(error, UsageError):
            return problem(404 if isinstance(error, UnknownVideo) else 422, str(error))
        log.error("%s", error)  # It names the server's own files.
        return problem(503, "The store or the model failed; the server's log says why.")

    @app.exception_handler(RequestValidationError)
    async def explain_shape(request: Request, error: RequestValidationError) -> Response:
        faults = [f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}" for fault in error.errors()]
        return problem(422, name_some(faults, 3))

    return app
