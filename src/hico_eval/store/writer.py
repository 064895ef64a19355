"""Add videos to a store so that no crash can harm it.

Work is committed every few seconds as a new file. A file is never changed: merging writes a new one, and only
then removes the old ones.
"""

import time
import uuid
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from hico_eval.errors import StoreError
from hico_eval.files import DRAFT_SUFFIX, sole_writer
from hico_eval.store.layout import (
    Clips,
    Entry,
    Failure,
    Recipe,
    Source,
    parts_folder,
    require_same_recipe,
    store_files,
    store_place,
)
from hico_eval.store.part import write_part
from hico_eval.store.reader import Store
from hico_eval.store.unfinished import UnfinishedRows

COMMIT_EVERY_S = 2.0
_MERGE_WIDTH = 16  # This many files of one generation become one of the next.
_FULL_PART_BYTES = 64 * 2**20
_STALE_DRAFT_S = 24 * 3600


@contextmanager
def write_store(path: str | Path, recipe: Recipe) -> Iterator[StoreWriter]:
    """Open a store for adding. Whatever was added is committed even if the block raises."""
    store, is_folder = store_place(path)
    with ExitStack() as stack:
        with _explained(store):
            (store if is_folder else store.parent).mkdir(parents=True, exist_ok=True)
            if not is_folder:
                busy = f"Another run is writing {store}. Wait for it, or give both a folder store (-o NAME/) to share."
                stack.enter_context(sole_writer(store.with_name(f".{store.name}.lock"), busy))
            writer = StoreWriter(store, recipe)
        stack.callback(writer.before.close)
        try:
            yield writer
        except BaseException:
            with suppress(StoreError):
                writer.commit()
            raise
        writer.finish()


class StoreWriter:
    def __init__(self, path: Path, recipe: Recipe):
        self.path, self._recipe, self._parts = path, recipe, parts_folder(path)
        if path.exists() and not (path.is_file() or path.is_dir()):
            raise StoreError(f"{path} is not a regular file. Choose another name with -o.")
        self.before = Store(path)
        """The store as it was when this writer opened it."""
        if self.before.parts:
            if not self.before.recipe:
                raise StoreError(f"{path} doesn't say how its features were made, so none can be added. Use a new one.")
            remedy = "Use the same model and settings, or a new store."
            require_same_recipe(self.before.recipe, recipe, store=path if path.exists() else self._parts, remedy=remedy)
            self._recipe = self.before.recipe
        self.unfinished = UnfinishedRows(self._parts / ".unfinished")
        self._width = self.before.width
        self._entries: list[tuple[Entry, Clips]] = []
        self._failures: list[Failure] = []
        self._generations: list[list[Path]] = []
        self._committed_at = 0.0  # The first result is committed at once.
        stamps = [entry.written_ns for part in self.before.parts for entry in part.entries]
        self._clock_ns = max(stamps + [failure.written_ns for failure in self.before.failures.values()], default=0)
        self._opened_at_ns = self._clock_ns
        for draft in self._parts.glob(f".*{DRAFT_SUFFIX}"):
            with suppress(FileNotFoundError):  # In a folder, a fresh draft may be another writer's.
                if not path.is_dir() or time.time() - draft.stat().st_mtime > _STALE_DRAFT_S:
                    draft.unlink()

    def add(self, video_id: str, clips: Clips, source: Source) -> None:
        width = clips.features.shape[1]
        if self._width not in (0, width):
            raise StoreError(f"{self.path} holds features {self._width} wide, but {video_id}'s are {width} wide.")
        self._width = width
        entry = Entry(video_id, len(clips.features), clips.duration, source, self._stamp(), clips.checksum())
        self._entries.append((entry, clips))

    def add_failure(self, video_id: str, reason: str, source: Source) -> None:
        self.unfinished.forget(video_id)
        known = self.before.failures.get(video_id)
        if known is None or (known.reason, known.source) != (reason, source):
            self._failures.append(Failure(video_id, reason, source, self._stamp()))

    def note(self, notes: dict[str, Any]) -> None:
        """Replace the recipe's notes, in the files written from now on."""
        self._recipe = self._recipe | {"notes": notes}

    def commit_if_due(self) -> None:
        if time.monotonic() - self._committed_at >= COMMIT_EVERY_S:
            self.commit()

    def commit(self) -> None:
        with _explained(self.path):
            self.unfinished.save()
            if not self._entries and not self._failures:
                return
            part = self._new_part()
            entries, contents = [entry for entry, _ in self._entries], [clips for _, clips in self._entries]
            write_part(part, self._recipe, self._width, entries, contents, self._failures)
            for entry in entries:
                self.unfinished.forget(entry.video_id)
            self._entries, self._failures = [], []
            self._committed_at = time.monotonic()
            self._file_away(part)

    def finish(self) -> None:
        """Commit, and leave as few files as the form of store allows."""
        self.commit()
        with _explained(self.path):
            if self.path.is_dir():
                if self._clock_ns != self._opened_at_ns or _files_with_rivals(self.before):
                    self._tidy_folder()
                self.unfinished.tidy()
                return
            if (files := store_files(self.path)) and files != [self.path]:
                self._merge(files, self.path)
            self.unfinished.tidy()
            with suppress(OSError):  # It stays while it holds a part of some other video.
                self._parts.rmdir()

    def _tidy_folder(self) -> None:
        """Merge this run's small files, and any that hold a video twice, so that plain readers find it once."""
        files = {file for generation in self._generations for file in generation}
        for _ in range(3):  # Writers that end together can each make a copy.
            with Store(self.path) as store:
                files |= _files_with_rivals(store)
            if len(files) < 2:
                return
            self._merge(sorted(files), self._new_part())
            files = set()

    def _stamp(self) -> int:
        """A time later than any in the store, even if this machine's clock is behind."""
        self._clock_ns = max(time.time_ns(), self._clock_ns + 1)
        return self._clock_ns

    def _new_part(self) -> Path:
        return self._parts / f"part-{time.time_ns():x}-{uuid.uuid4().hex[:8]}.h5"

    def _file_away(self, part: Path, generation: int = 0) -> None:
        """Keep the number of files small, rewriting each row only a few times."""
        if not 0 <= Source.of(part).size < _FULL_PART_BYTES:
            return
        if generation == len(self._generations):
            self._generations.append([])
        self._generations[generation].append(part)
        if len(self._generations[generation]) == _MERGE_WIDTH:
            files, self._generations[generation] = self._generations[generation], []
            if self._merge(files, merged := self._new_part()):
                self._file_away(merged, generation + 1)

    def _merge(self, files: list[Path], target: Path) -> bool:
        """False if another writer merged some of the files first, in which case nothing has changed."""
        with Store(self.path, files=files) as store:
            entries, failures = [store.entry(video_id) for video_id in store], list(store.failures.values())
            contents = map(store.read_without_refresh, store)
            try:
                write_part(target, self._recipe, store.width, entries, contents, failures, drafts=self._parts)
            except FileNotFoundError:
                if all(part.path.exists() for part in store.parts):
                    raise
                return False
        for part in store.parts:
            if part.path != target:
                part.path.unlink(missing_ok=True)
        return True


def _files_with_rivals(store: Store) -> set[Path]:
    """The files that hold an entry that has been replaced, and those that hold what replaced it."""
    counts = Counter(entry.video_id for part in store.parts for entry in part.entries)
    rivals = {video_id for video_id, count in counts.items() if count > 1 or video_id not in store}
    return {
        part.path
        for part in store.parts
        if any(record.video_id in rivals for records in (part.entries, part.failures) for record in records)
    }


@contextmanager
def _explained(store: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise StoreError(
            f"Can't write {store}: {error.strerror or error}. What was stored is safe; fix this and run the same "
            "command to finish."
        ) from None
