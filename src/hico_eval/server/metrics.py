"""Prometheus metrics."""

import time

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from hico_eval.server.live import LiveStore


def store_registry(live: LiveStore) -> CollectorRegistry:
    registry = CollectorRegistry()
    ProcessCollector(registry=registry)
    Gauge("hico_videos", "Videos in the store", registry=registry).set_function(lambda: len(live.now.store))
    indexed = Gauge("hico_search_indexed", "1 while searches use an index", registry=registry)
    indexed.set_function(lambda: live.now.index is not None)
    return registry


class Measured:
    """Counts and times requests by their route's pattern, so that no id becomes a label."""

    def __init__(self, app: ASGIApp, registry: CollectorRegistry):
        self._app = app
        self._requests = Counter("hico_requests", "Requests answered", ("route", "status"), registry=registry)
        self._seconds = Histogram("hico_request_seconds", "Time to answer", ("route",), registry=registry)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        began = time.perf_counter()

        async def noted(message: Message) -> None:
            if message["type"] == "http.response.start":
                route = getattr(scope.get("route"), "path_format", "other")
                self._requests.labels(route, message["status"]).inc()
                self._seconds.labels(route).observe(time.perf_counter() - began)
            await send(message)

        await self._app(scope, receive, noted)
