"""Put what some files hold into fewer. The old ones go only when the new ones are whole, so readers lose nothing."""

import math
import random
import time
import uuid
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path

from hico_eval.files import write_whole
from hico_eval.objects import Place, files_in
from hico_eval.store.layout import Clips, Entry, Failure, Recipe, parts_folder
from hico_eval.store.part import Part
from hico_eval.store.part_writing import write_part
from hico_eval.store.reader import Store
from hico_eval.store.receipts import retire, write_receipt

LARGEST_PART_BYTES = 2**30
ABANDONED_AFTER_S = 24 * 3600
_MOST_SETTLING = 20
_CLAIM = ".merging-"

Watch = Callable[[int, int], None]


def unwatched(done: int, total: int) -> None:
    pass


def add_part(
    folder: Place,
    recipe: Recipe,
    width: int,
    entries: Sequence[Entry],
    contents: Iterable[Clips],
    failures: Sequence[Failure],
) -> Place:
    path = folder / f"part-{time.time_ns():x}-{uuid.uuid4().hex[:8]}.h5"
    write_part(path, recipe, width, entries, contents, failures)
    write_receipt(path, {entry.video_id: entry.written_ns for entry in entries})
    return path


def copy_to_parts(
    source: Store, ids: Sequence[str], failures: Sequence[Failure], folder: Place, recipe: Recipe, watch: Watch
) -> list[Place]:
    groups: list[list[Entry]] = [[]] if ids or failures else []
    size, ids = 0, source.in_file_order(ids)
    for entry in map(source.entry, ids):
        if size >= LARGEST_PART_BYTES:
            groups.append([])
            size = 0
        groups[-1].append(entry)
        size += entry.rows * (4 * source.width + 16)
    rows = map(source.read_without_refresh, watched(ids, watch))
    return [
        add_part(folder, recipe, source.width, group, islice(rows, len(group)), () if number else failures)
        for number, group in enumerate(groups)
    ]


def rewrite(
    store: Store,
    files: Iterable[Place],
    recipe: Recipe | None = None,
    *,
    whole: bool = False,
    without: Collection[str] = (),
    watch: Watch = unwatched,
) -> list[Place] | None:
    """Replace `files` by new parts, or with `whole` by the store's one file, and return those.

    Files of other stores stay. None says that another writer merged some of them first, which loses nothing either.
    """
    path, folder = store.path, parts_folder(store.path)
    with (
        _claimed(path if whole else None) as is_alone,
        Store(path, files=dict.fromkeys([path] * whole + sorted(files, key=str)), known=store.parts) as source,
    ):
        ids, recipe = [video_id for video_id in source if video_id not in without], recipe or source.recipe
        entries, failures = list(map(source.entry, ids)), [f for i, f in source.failures.items() if i not in without]
        try:
            if whole:
                rows, made = map(source.read_without_refresh, watched(ids, watch)), [path]
                folder.mkdir(exist_ok=True)  # A draft that a kill leaves there is removed by the next writer.
                write_part(path, recipe, source.width, entries, rows, failures, drafts=folder)
            else:
                made = copy_to_parts(source, ids, failures, folder, recipe, watch)
        except FileNotFoundError:
            if all(part.path.exists() and part.is_current(part.path.resolve()) for part in source.parts):
                raise
            return None
        if is_alone(entries):
            retire(part.path for part in source.parts if part.path.parent == folder)
        return made


def settle(store: Store, files: Collection[Place] = (), recipe: Recipe | None = None) -> None:
    """Join `files`, and leave each of a folder store's videos in it once. Later entries are their writers' to settle.

    Writers that do this together each make a copy, so they try again after random and growing pauses.
    """
    until_ns = max((entry.written_ns for part in store.parts for entry in part.entries), default=0)
    for attempt in range(1, _MOST_SETTLING):
        rivals, began = files_with_rivals(store, until_ns), time.monotonic()
        if len(files) < 2 and not rivals:
            return
        rewrite(store, {*files, *rivals}, recipe)
        files = ()
        store.refresh()
        if files_with_rivals(store, until_ns):
            time.sleep(random.SystemRandom().uniform(0, (time.monotonic() - began) * min(2**attempt, 16)))
            store.refresh()


def files_with_rivals(store: Store, until_ns: float = math.inf) -> set[Place]:
    """The files that hold an entry that has been replaced, and those that hold what replaced it."""
    if sum(len(part.entries) for part in store.parts) == len(store):
        return set()
    counts = Counter(entry.video_id for part in store.parts for entry in part.entries if entry.written_ns <= until_ns)
    return files_with(store, {video_id for video_id, count in counts.items() if count > 1 or video_id not in store})


def files_with(store: Store, ids: Collection[str]) -> set[Place]:
    return {
        part.path
        for part in store.parts
        if any(record.video_id in ids for records in (part.entries, part.failures) for record in records)
    }


def watched(ids: Sequence[str], watch: Watch) -> Iterator[str]:
    for done, video_id in enumerate(ids):
        if not done % 256:
            watch(done, len(ids))
        yield video_id


@contextmanager
def _claimed(file: Place | None) -> Iterator[Callable[[list[Entry]], bool]]:
    """Object storage has no locks, so two runs may replace one file at once. Then neither may retire its parts."""
    if file is None or isinstance(file, Path):
        yield lambda entries: True
        return

    def is_alone(entries: list[Entry]) -> bool:
        for other in files_in(claim.parent):
            if other.name.startswith(_CLAIM) and other != claim:
                if time.time() - other.stat().st_mtime_ns / 1e9 < ABANDONED_AFTER_S:
                    return False
                other.unlink()
        with suppress(FileNotFoundError):
            return [e.written_ns for e in Part(file).entries] == [e.written_ns for e in entries]
        return False

    write_whole(claim := parts_folder(file) / f"{_CLAIM}{uuid.uuid4().hex}", b"")
    try:
        yield is_alone
    finally:
        claim.unlink()
