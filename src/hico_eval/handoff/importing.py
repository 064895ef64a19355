"""Make a store from a folder with a .npy file for each video."""

import logging
import math
import os
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hico_eval.errors import HicoError, UsageError, VideoError
from hico_eval.store.layout import Clips, Source
from hico_eval.store.writer import write_store

log = logging.getLogger(__name__)

_FILES_COMPARED = 200


@dataclass
class Imported:
    imported: int = 0
    skipped: int = 0
    failed: dict[str, str] = field(default_factory=dict)


def import_features(
    folder: Path,
    store: str | Path,
    stride: float,
    span: float | None = None,
    *,
    transpose: bool = False,
    watch: Callable[[int, int], None] = lambda done, total: None,
) -> Imported:
    """Row i covers `span` seconds from i * `stride`. A video's id is its file's path in `folder`, without .npy."""
    span = stride if span is None else span
    if not (0 < stride < math.inf and 0 < span < math.inf):
        raise UsageError(f"--stride and --span are in seconds and must be above 0, not {stride} and {span}.")
    found = folder.rglob("*.npy", case_sensitive=False, recurse_symlinks=True)
    files = sorted(file for file in found if not file.name.startswith(".") and file.is_file())
    if not files:
        raise HicoError(f"There are no .npy files in {folder}. Name the folder that holds one for each video.")
    width, tally = _usual_width(files, transpose), Imported()
    with write_store(store, {"imported": "npy", "stride": stride, "span": span, "transposed": transpose}) as writer:
        for done, file in enumerate(files, start=1):
            video_id = os.fsencode(file.relative_to(folder).as_posix()[:-4]).decode("utf-8", "backslashreplace")
            source = Source.of(file.absolute())
            if (stored := writer.stored(video_id)) and stored.source.same_version(source):
                tally.skipped += 1
                continue
            try:
                features = _checked(_open(file, transpose), writer.before.width or width)
                starts = np.arange(len(features)) * float(stride)
                writer.add(video_id, Clips(features, np.stack([starts, starts + span], 1), starts[-1] + span), source)
                tally.imported += 1
            except VideoError as error:
                tally.failed[video_id] = str(error)
                writer.add_failure(video_id, str(error), source)
                log.warning("Failed %s: %s.", video_id, error)
            writer.commit_if_due()
            watch(done, len(files))
    return tally


def _open(file: Path, transpose: bool) -> NDArray[Any]:
    """`[rows, D]`, not yet read."""
    try:
        array: NDArray[Any] = np.lib.format.open_memmap(file, mode="r")
    except OSError, ValueError, TokenError:
        raise VideoError("it is cut short, or is not a plain array of numbers; save it again with np.save") from None
    shape = array.shape
    array = np.atleast_2d(array.squeeze() if array.ndim > 2 else array)
    if array.ndim != 2 or not array.size or not shape or array.dtype.kind not in "fiub":
        raise VideoError(f"it holds {array.dtype} {list(shape)}, not numbers [time, features]")
    return array.T if transpose and len(shape) > 1 else array


def _checked(array: NDArray[Any], width: int) -> NDArray[np.float32]:
    if array.shape[1] != width:
        raise VideoError(f"its features are {array.shape[1]} wide, but the others' are {width}")
    with np.errstate(over="ignore"):
        features = np.array(array, np.float32, order="C")
    if not np.isfinite(features).all():
        raise VideoError("its features are not finite")
    return features


def _usual_width(files: list[Path], transpose: bool) -> int:
    shapes = []
    for file in files[:: 1 + len(files) // _FILES_COMPARED]:
        with suppress(VideoError):
            shapes.append(_open(file, transpose).shape)
    widths = Counter(width for _, width in shapes)
    if len(widths) > 1 and len({rows for rows, _ in shapes}) == 1 and 2 * max(widths.values()) <= len(shapes):
        raise UsageError(
            f"Every file has {shapes[0][0]} rows while the widths differ, so time seems to run along the other axis. "
            f"{'Leave out' if transpose else 'Add'} --transpose."
        )
    return max(widths, key=widths.__getitem__, default=0)
