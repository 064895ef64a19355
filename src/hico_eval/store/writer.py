"""Add videos to a store so that no crash can harm it.

Work is committed every few seconds as a new file, which is never changed. Writers share a folder with no lock.
"""

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from hico_eval.errors import HicoError, StoreError
from hico_eval.files import DRAFT_SUFFIX, sole_writer
from hico_eval.objects import Place, files_in
from hico_eval.store import damage, receipts, runs, unfinished
from hico_eval.store.layout import (
    Clips,
    Entry,
    Failure,
    Recipe,
    Source,
    is_folder,
    parts_folder,
    recipe_settings,
    require_same_recipe,
    store_files,
    store_place,
)
from hico_eval.store.part import Damaged, Part
from hico_eval.store.reader import Store
from hico_eval.store.rewriting import ABANDONED_AFTER_S, add_part, rewrite, settle

COMMIT_EVERY_S = 2.0
OTHER_RECIPE = "Use the same model and settings, or a new store."
_MERGE_WIDTH = 16  # This many files of one generation become one of the next.
_FULL_PART_BYTES = 64 * 2**20


@contextmanager
def changing(path: str | Place) -> Iterator[Place]:
    """Make ready to change a store. A single file on disk has one writer at a time."""
    store, folder = store_place(path)
    parts = store if folder else parts_folder(store)
    hidden = [parts / room.FOLDER for room in (receipts, runs, unfinished)]
    with ExitStack() as stack:
        with explained(store):
            (store if folder else store.parent).mkdir(parents=True, exist_ok=True)
            if isinstance(store, Path):
                if store.exists() and not (store.is_file() or store.is_dir()):
                    raise StoreError(f"{store} is not a regular file. Choose another name with -o.")
                if not folder:
                    busy = f"Another run is writing {store}. Wait for it, or give both a folder store (-o NAME/)."
                    stack.enter_context(sole_writer(store.with_name(f".{store.name}.lock"), busy))
                for draft in (file for place in (parts, *hidden) for file in files_in(place)):
                    if draft.name.startswith(".") and draft.name.endswith(DRAFT_SUFFIX):
                        with suppress(OSError):  # In a folder, a fresh draft may be another writer's.
                            if not folder or time.time() - draft.stat().st_mtime_ns / 1e9 > ABANDONED_AFTER_S:
                                draft.unlink()
        try:
            yield store
        finally:
            for empty in () if folder else (*hidden, parts):
                with suppress(OSError):  # It stays while it holds any work.
                    empty.rmdir()


@contextmanager
def write_store(path: str | Place, recipe: Recipe) -> Iterator[StoreWriter]:
    """Open a store for adding. Whatever was added is committed even if the block raises."""
    with changing(path) as store:
        with explained(store):
            writer = StoreWriter(store, recipe)
        with writer.before:
            try:
                yield writer
            except BaseException:
                with suppress(HicoError):
                    writer.commit()
                raise
            writer.finish()


class StoreWriter:
    def __init__(self, path: Place, recipe: Recipe):
        self.path, self._recipe, self._parts = path, recipe, parts_folder(path)
        self.before = Store(path, lenient=True)
        """The store as it was when this writer opened it, until `finish`."""
        self._lost = damage.lost_videos(self.before)
        if self.before.parts:
            if not self.before.recipe:
                raise StoreError(f"{path} doesn't say how its features were made, so none can be added. Use a new one.")
            named = path if path.exists() else self._parts
            require_same_recipe(self.before.recipe, recipe, store=named, remedy=OTHER_RECIPE)
            self._recipe = self.before.recipe
        self.unfinished = unfinished.UnfinishedRows(self._parts, repr(sorted(recipe_settings(recipe).items())))
        self._width, self._is_first = self.before.width, not self.before.parts
        self._entries: list[tuple[Entry, Clips]] = []
        self._failures: list[Failure] = []
        self._generations: list[list[Place]] = []
        self._committed_at = 0.0  # The first result is committed at once.
        stamps = [entry.written_ns for part in self.before.parts for entry in part.entries]
        stamps += [failure.written_ns for part in self.before.parts for failure in part.failures]
        self._clock_ns = self._opened_at_ns = max([*stamps, *self._lost.values()], default=0)

    @property
    def waiting(self) -> int:
        """How many videos have been added but not yet committed."""
        return len(self._entries) + len(self._failures)

    def stored(self, video_id: str) -> Entry | None:
        """What the store had of a video, unless that is damaged."""
        return self.before.entry(video_id) if video_id in self.before and video_id not in self._lost else None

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
        with explained(self.path):
            self.unfinished.save()
            if self._entries or self._failures:
                entries, contents = [entry for entry, _ in self._entries], [clips for _, clips in self._entries]
                part = add_part(self._parts, self._recipe, self._width, entries, contents, self._failures)
                self._entries, self._failures = [], []
                if self._is_first:
                    self._yield_to_other_recipe(part)
                for entry in entries:
                    self.unfinished.forget(entry.video_id)
                self._file_away(part)
                self._committed_at = time.monotonic()

    def finish(self) -> None:
        """Commit, and leave as few files as the form of store allows, with each video in them once."""
        self.commit()
        with explained(self.path):
            store = self.before
            if self._clock_ns != self._opened_at_ns:
                store.refresh()
            damage.clear_repaired(store)
            if not is_folder(self.path):
                if (files := [part.path for part in store.parts]) and files != [self.path]:
                    rewrite(store, files, self._recipe, whole=True)
                return
            damage.add_missing_receipts(store)
            settle(store, {file for generation in self._generations for file in generation}, self._recipe)

    def _yield_to_other_recipe(self, own: Place) -> None:
        """Runs that began together in an empty folder could not check each other's settings then."""
        for file in (file for file in store_files(self.path) if file != own):
            try:
                theirs = Part(file).recipe
            except FileNotFoundError, Damaged:
                continue
            if recipe_settings(theirs) != recipe_settings(self._recipe):
                receipts.retire([own])
                require_same_recipe(theirs, self._recipe, store=self.path, remedy=OTHER_RECIPE)
            break
        self._is_first = False

    def _stamp(self) -> int:
        """A time later than any in the store, even if this machine's clock is behind."""
        self._clock_ns = max(time.time_ns(), self._clock_ns + 1)
        return self._clock_ns

    def _file_away(self, part: Place, generation: int = 0) -> None:
        """Keep the number of files small, rewriting each row only a few times."""
        if not 0 <= Source.of(part).size < _FULL_PART_BYTES:
            return
        if generation == len(self._generations):
            self._generations.append([])
        self._generations[generation].append(part)
        if len(self._generations[generation]) == _MERGE_WIDTH:
            files, self._generations[generation] = self._generations[generation], []
            for merged in rewrite(self.before, files, self._recipe) or ():
                self._file_away(merged, generation + 1)


@contextmanager
def explained(store: Place) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise StoreError(
            f"Can't write {store}: {error.strerror or error}. What was stored is safe; fix this and run the same "
            "command to finish."
        ) from None
