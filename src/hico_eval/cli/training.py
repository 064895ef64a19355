"""What the commands that train share."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

from cyclopts import Parameter

from hico_eval.cli.shell import progress
from hico_eval.errors import require_extra
from hico_eval.training import Resources, Watch, unwatched

Changes = Annotated[
    list[str] | None, Parameter(name="--set", help="Change a setting of the recipe: key=value. Repeat it for more.")
]
Seed = Annotated[int | None, Parameter(help="Decides the first weights and every random choice.")]
ResourceOptions = Annotated[Resources, Parameter(name="*", group="Machine")]
WHOLE_MACHINE = Resources()


def require_training() -> None:
    require_extra("train", "torch", "pydantic", "tensorboard", "tomli_w")


def all_changes(changes: list[str] | None, seed: int | None) -> list[str]:
    return [*(changes or []), *([] if seed is None else [f"seed={seed}"])]


def speaks() -> bool:
    """Under torchrun, the first process speaks for all."""
    return os.environ.get("RANK", "0") == "0"


@contextmanager
def training_progress() -> Iterator[Watch]:
    if not speaks():
        logging.getLogger("hico_eval").setLevel(logging.ERROR)
        yield unwatched
        return
    with progress() as update:
        yield lambda news: update(*news)
