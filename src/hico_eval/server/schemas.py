"""The bodies of requests and answers, as OpenAPI shows them."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from hico_eval.search import MOST_HITS

Seconds = Annotated[float, Field(ge=0, le=1e9)]
K = Annotated[int, Field(ge=1, le=MOST_HITS)]


class Query(BaseModel):
    """Either `vector`, or `video` with an optional range."""

    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)

    vector: list[float] | None = None
    video: str | None = None
    start: Seconds | None = None
    end: Seconds | None = None
    k: K = 10
    one_per_video: bool = False
    exclude_self: bool = False
    """Leave out the clips of `video` itself."""
    exact: bool = False
    """Don't use the index, even where there is one."""


class Hit(BaseModel):
    video: str
    start: float
    end: float
    score: float


class Hits(BaseModel):
    hits: list[Hit]


class Features(BaseModel):
    times: list[list[float]]
    features: list[list[float]]
    duration: float


class Videos(BaseModel):
    videos: list[str]
    durations: list[float]
    total: int
    next: str | None = Field(description="Pass it as `after` for the next page.")


class SearchFacts(BaseModel):
    method: Literal["exact", "index"]
    recall_at_10: float
    indexing: bool


class Info(BaseModel):
    videos: int
    clips: int
    width: int
    failed: int
    recipe: dict[str, Any]
    search: SearchFacts
    embeds: bool
    shows_videos: bool
    limits: dict[str, float]


class Login(BaseModel):
    token: str


class Problem(BaseModel):
    detail: str
