"""Open a store by its path or by a server's URL, as the same mapping with the same search."""

import io
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self
from urllib.parse import quote

import numpy as np
import urllib3
from numpy.typing import ArrayLike

from hico_eval.errors import HicoError, StoreError, UnknownVideo, UsageError, VideoError
from hico_eval.search import Hit
from hico_eval.store import NPZ
from hico_eval.store.layout import Clips, Recipe
from hico_eval.store.reader import Store, require_store

if TYPE_CHECKING:
    from hico_eval.search.searcher import Searcher

_PAGE = 10_000
_EMBEDDING_S = 3600.0


def open_store(
    where: str | Path, *, token: str | None = None, timeout: float = 30.0, retries: int = 4
) -> LocalStore | RemoteStore:
    """`store[video_id].features`. The other arguments are for a URL; the token defaults to $HICO_TOKEN."""
    if str(where).startswith(("http://", "https://")):
        return RemoteStore(str(where), token or os.environ.get("HICO_TOKEN"), timeout, retries)
    return require_store(where, LocalStore)


class LocalStore(Store):
    _searcher: Searcher | None = None

    def search(self, vector: ArrayLike | None = None, **options: Any) -> list[Hit]:
        """Takes `video`, `start`, `end`, `k`, `one_per_video`, `exclude_self` and `exact`."""
        from hico_eval.search.searcher import Searcher

        self._searcher = self._searcher or Searcher.of(self.path)
        return self._searcher.search(vector, **options)

    def refresh(self) -> None:
        self._searcher = None
        super().refresh()


class RemoteStore(Mapping[str, Clips]):
    """What `hico-serve` has at each moment. Failed connections and busy answers are tried again."""

    def __init__(self, url: str, token: str | None, timeout_s: float, retries: int):
        self.url, self._timeout_s = url.rstrip("/"), timeout_s
        self._headers = {"Authorization": f"Bearer {token}"} if token else {}
        # Every route may be repeated safely, the POST ones too.
        again = urllib3.Retry(
            retries,
            allowed_methods=None,
            status_forcelist=(429, 502, 503, 504),
            backoff_factor=0.25,
            raise_on_status=False,
        )
        self._http = urllib3.PoolManager(retries=again, maxsize=8)
        info = self._json("GET", "info")
        self.width: int = info["width"]
        self.recipe: Recipe = info["recipe"]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._http.clear()

    def __repr__(self) -> str:
        return f"<Store {self.url}: {self.width} wide>"

    def __len__(self) -> int:
        return int(self._json("GET", "info")["videos"])

    def __iter__(self) -> Iterator[str]:
        after: dict[str, str] = {}
        while True:
            page = self._json("GET", "videos", fields={"limit": _PAGE, **after})
            yield from page["videos"]
            if page["next"] is None:
                return
            after = {"after": page["next"]}

    def __getitem__(self, video_id: str) -> Clips:
        if not isinstance(video_id, str):
            raise KeyError(video_id)
        response = self._request("GET", f"features/{quote(video_id, safe='')}", accept=NPZ)
        if response.status == 404:
            raise KeyError(video_id)
        return _clips(self._checked(response))

    def search(self, vector: ArrayLike | None = None, **options: Any) -> list[Hit]:
        """As a local store's."""
        body = options | ({} if vector is None else {"vector": np.asarray(vector, np.float64).tolist()})
        response = self._request("POST", "search", json=body)
        if response.status == 404:
            raise UnknownVideo(options.get("video", ""))
        return [Hit(**hit) for hit in self._checked(response).json()["hits"]]

    def embed(self, video: str | Path) -> Clips:
        """The features that the store's own extraction would give this file."""
        with Path(video).open("rb") as file:
            size = {"Content-Length": str(os.fstat(file.fileno()).st_size)}
            response = self._request("POST", "embed", accept=NPZ, body=file, headers=size, read_s=_EMBEDDING_S)
        return _clips(self._checked(response, VideoError))

    def _json(self, method: str, route: str, **options: Any) -> Any:
        try:
            return self._checked(self._request(method, route, **options)).json()
        except ValueError:
            raise StoreError(f"{self.url} answers, but not as hico-serve does. Check the URL.") from None

    def _request(
        self,
        method: str,
        route: str,
        *,
        accept: str = "application/json",
        headers: dict[str, str] | None = None,
        read_s: float = 0,
        **options: Any,
    ) -> urllib3.BaseHTTPResponse:
        headers = {"Accept": accept, **self._headers, **(headers or {})}
        timeout = urllib3.Timeout(connect=self._timeout_s, read=max(read_s, self._timeout_s))
        try:
            return self._http.request(method, f"{self.url}/v1/{route}", headers=headers, timeout=timeout, **options)
        except urllib3.exceptions.HTTPError as error:
            why = getattr(error, "reason", None) or error
            raise StoreError(f"{self.url} can't be reached ({why}). Check that hico-serve runs there.") from None

    def _checked(
        self, response: urllib3.BaseHTTPResponse, refusal: type[HicoError] = UsageError
    ) -> urllib3.BaseHTTPResponse:
        if response.status == 200:
            return response
        is_json = response.headers.get("Content-Type", "").startswith("application/json")
        detail = response.json().get("detail") if is_json else response.reason
        raise (refusal if response.status in (413, 422) else StoreError)(f"{self.url} says {response.status}: {detail}")


def _clips(response: urllib3.BaseHTTPResponse) -> Clips:
    with np.load(io.BytesIO(response.data)) as arrays:
        return Clips(arrays["features"], arrays["times"], float(response.headers["X-Duration"]))
