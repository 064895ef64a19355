"""Describe a store and check it for damage."""

import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from hico_eval.errors import StoreError
from hico_eval.store.layout import Clips, store_files
from hico_eval.store.reader import Store, open_store


def describe_store(path: Path) -> dict[str, Any]:
    with open_store(path) as store:
        entries = [store.entry(video_id) for video_id in store]
        return {
            "videos": len(entries),
            "clips": sum(entry.rows for entry in entries),
            "width": store.width,
            "seconds": sum(entry.duration for entry in entries),
            "files": len(store.parts),
            "bytes": sum(part.size for part in store.parts),
            "unfinished": not path.is_dir() and [part.path for part in store.parts] != [path],
            "recipe": store.recipe,
            "failed": [{"video": failure.video_id, "reason": failure.reason} for failure in store.failures.values()],
            "reasons": dict(
                Counter(re.sub(r"\b\d[\d.,]*\b", "N", f.reason) for f in store.failures.values()).most_common()
            ),
        }


@dataclass(frozen=True)
class Verdict:
    sound_videos: int
    damaged_videos: dict[str, str]
    """What is wrong with each."""
    damaged_files: dict[str, str]


def verify_store(path: Path) -> Verdict:
    """Read every row and hold it against its checksum and the format's rules."""
    if not store_files(path):
        open_store(path)  # Says why there is nothing to check.
    with Store(path, lenient=True) as store:
        damaged = {}
        for video_id in store:
            try:
                fault = _fault(store[video_id])
            except StoreError:
                fault = "its rows don't match their checksum"
            if fault:
                damaged[video_id] = fault
        return Verdict(len(store) - len(damaged), damaged, {str(file): why for file, why in store.unreadable.items()})


def _fault(clips: Clips) -> str | None:
    starts, ends = clips.times.T
    if not np.isfinite(clips.features).all():
        return "its features are not finite"
    if not (
        (np.diff(starts) >= 0).all() and ((starts >= 0) & (starts <= ends) & (ends <= clips.duration + 1e-3)).all()
    ):
        return "its times are out of order or outside the video"
    return None
