"""The one training loop, and the loader that feeds it clips. Importing the room itself needs no torch."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple

from hico_eval.errors import UsageError


@dataclass(frozen=True, kw_only=True)
class Resources:
    """How a run uses the machine. Unlike the recipe, these may change when it resumes."""

    device: str = "auto"
    """auto, cpu, cuda or cuda:N. Under torchrun, each process takes a GPU of its own."""
    precision: Literal["auto", "fp32"] = "auto"
    """auto mixes in 16-bit arithmetic where the hardware has it."""
    compile: bool = False
    """Use torch.compile: a slow start, then faster steps."""
    workers: int | None = None
    """Decoding processes for each training process. The default is one a core."""
    cache_gb: float = 4.0
    """Keep every decoded frame in memory if the videos fit in this much, for each training process."""

    def __post_init__(self) -> None:
        if (self.workers is not None and self.workers < 1) or not self.cache_gb >= 0:
            raise UsageError(f"--workers must be above 0 and --cache-gb at least 0: {self.workers}, {self.cache_gb}.")


class Progress(NamedTuple):
    unit: str
    done: int
    total: int
    detail: str = ""


Watch = Callable[[Progress], None]


def unwatched(progress: Progress) -> None:
    """The `Watch` of a caller who shows no progress."""
