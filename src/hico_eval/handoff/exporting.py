"""Write a store as a folder that another tool reads."""

import json
import shutil
import uuid
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from hico_eval.datasets.annotations import TEST, TRAINING, AnnotatedVideo, match_videos, mistimed_videos, oddities
from hico_eval.datasets.names import short_names, without_extension
from hico_eval.datasets.segment_tables import write_table
from hico_eval.errors import HicoError, StoreError
from hico_eval.files import DRAFT_SUFFIX, file_safe
from hico_eval.handoff import Format
from hico_eval.handoff.consumers import BMN_CELLS, Delivery, actionformer_files, bmn_files, opentad_files
from hico_eval.handoff.grid import grid_of
from hico_eval.store.reader import Store, open_store
from hico_eval.store.tracks import cells_of, pool_features

_MANIFEST = "export.json"


@dataclass(frozen=True)
class Exported:
    videos: int
    failed_in_store: int
    missing: list[str]
    mistimed: list[str]
    annotations: dict[str, int]


def export_features(
    path: str | Path,
    kind: Format,
    folder: Path,
    annotations: Collection[AnnotatedVideo] = (),
    *,
    allow_missing: bool = False,
    watch: Callable[[int, int], None] = lambda done, total: None,
) -> Exported:
    folder = folder.resolve()
    _refuse_foreign(folder)
    with open_store(path) as store:
        store.require_features()
        annotated, missing = match_videos(annotations, store, allow_missing=allow_missing)
        mistimed = mistimed_videos(annotated, store.durations())
        names = _file_names(store, annotated, kind)
        videos = [_as_delivered(name, store.entry(id_).duration, annotated.get(id_)) for id_, name in names.items()]
        if annotations:  # A video that nobody annotated is not one in which nothing happens.
            videos = [video for video, video_id in zip(videos, names, strict=True) if video_id in annotated]
        files = _consumer_files(kind, Delivery(folder, videos, store.width), store)
        with _whole_folder(folder) as draft:
            for done, (video_id, name) in enumerate(names.items(), start=1):
                clips, file = store[video_id], draft / "features" / f"{name}.{'csv' if kind == 'bmn' else 'npy'}"
                file.parent.mkdir(parents=True, exist_ok=True)
                if kind == "bmn":
                    header = ",".join(f"f{column}" for column in range(store.width))
                    rows = pool_features(clips, cells_of(0, clips.duration, BMN_CELLS))
                    np.savetxt(file, rows, "%.7g", ",", header=header, comments="")
                else:
                    np.save(file, clips.features)
                watch(done, len(names))
            if kind == "npy":
                _write_tables(draft, store, names, videos if annotations else [])
            for name, text in files.items():
                (draft / name).write_text(text, encoding="utf-8")
            facts = {"format": kind, "recipe": store.recipe, "videos": names, "files": _files_in(draft)}
            (draft / _MANIFEST).write_text(json.dumps(facts, indent=1), encoding="utf-8")
        return Exported(len(names), len(store.failures), missing, mistimed, oddities(annotated.values()))


def _consumer_files(kind: Format, delivery: Delivery, store: Store) -> dict[str, str]:
    match kind:
        case "actionformer":
            return actionformer_files(delivery, grid_of(store, "ActionFormer"))
        case "opentad":
            return opentad_files(delivery, grid_of(store, "OpenTAD"))
        case "bmn":
            return bmn_files(delivery)
        case "npy":
            return {}


def _file_names(store: Store, annotated: dict[str, AnnotatedVideo], kind: Format) -> dict[str, str]:
    """Plain arrays keep their folders; the others read one flat folder, by the annotations' names."""
    if kind == "npy":
        names = ["/".join(map(file_safe, without_extension(video_id).split("/"))) for video_id in store]
    else:
        given = [annotated[video_id].name if video_id in annotated else video_id for video_id in store]
        names = [file_safe(without_extension(name).replace("/", "__")) for name in short_names(given)]
    if kind == "bmn":  # MMAction2 cuts two letters off each name when it writes results.
        names = [name if name.startswith("v_") else f"v_{name}" for name in names]
    owners: dict[str, str] = {}
    for video_id, name in zip(store, names, strict=True):
        if (other := owners.setdefault(name.casefold(), video_id)) != video_id:
            raise StoreError(f"{other} and {video_id} would both be written as {name}. Rename one of the videos.")
    return dict(zip(store, names, strict=True))


def _as_delivered(name: str, duration_s: float, video: AnnotatedVideo | None) -> AnnotatedVideo:
    """Segments of no length are left out, since localizers divide by it."""
    segments = [
        segment._replace(label=" ".join(segment.label.splitlines()) or "action")
        for segment in (video.segments if video else [])
        if segment.end > segment.start
    ]
    return AnnotatedVideo(name, (video.subset or TRAINING) if video else TEST, duration_s, segments=segments)


def _write_tables(folder: Path, store: Store, names: dict[str, str], videos: list[AnnotatedVideo]) -> None:
    times = ((name, row, *span) for id_, name in names.items() for row, span in enumerate(store[id_].times.tolist()))
    write_table(folder / "times.csv", ("video", "row", "start", "end"), times)
    if videos:
        rows = ((video.name, label, *span, video.subset) for video in videos for *span, label in video.segments)
        write_table(folder / "annotations.csv", ("video", "label", "start", "end", "subset"), rows)


def _files_in(folder: Path) -> dict[str, int]:
    files = (file for file in folder.rglob("*") if not file.is_dir() and file != folder / _MANIFEST)
    return {file.relative_to(folder).as_posix(): file.lstat().st_size for file in files}


def _refuse_foreign(folder: Path) -> None:
    """Only an earlier export is replaced, and only if nobody has added to it or edited it."""
    try:
        written = json.loads((folder / _MANIFEST).read_bytes())["files"].items()
    except OSError, ValueError, KeyError, TypeError, AttributeError:
        written = None
    if folder.is_file() or (
        folder.exists() and any(folder.iterdir()) and not (written and _files_in(folder).items() <= written)
    ):
        raise HicoError(f"{folder} holds files that no export wrote, so it was left alone. Choose another with -o.")


@contextmanager
def _whole_folder(folder: Path) -> Iterator[Path]:
    draft, old = (folder.with_name(f".{uuid.uuid4().hex}{DRAFT_SUFFIX}") for _ in range(2))
    draft.mkdir(parents=True)
    try:
        yield draft
        _refuse_foreign(folder)
        if folder.exists():
            folder.rename(old)
        draft.rename(folder)
    finally:
        for leftover in (draft, old):
            shutil.rmtree(leftover, ignore_errors=True)
