"""A store that is followed as it grows, and indexed in the background once it is large."""

import logging
import threading
import time
from functools import cached_property, partial
from multiprocessing.process import BaseProcess
from typing import Any

from hico_eval.errors import HicoError
from hico_eval.objects import Place
from hico_eval.search.approximate import build_index
from hico_eval.search.searcher import Searcher
from hico_eval.store.layout import Source, require_same_recipe, store_files
from hico_eval.workers import background

log = logging.getLogger(__name__)

LOOK_EVERY_S = 1.0
_PAUSE_AFTER_FAILURE_S = 600.0


class Snapshot(Searcher):
    @cached_property
    def ids(self) -> list[str]:
        return list(self.store)


class LiveStore:
    """`now` is replaced whole, so a request that has taken it sees one state throughout."""

    def __init__(self, path: Place):
        self._path = path
        self._seen = self._look()
        self.now = Snapshot.of(path)
        self._builder: BaseProcess | None = None
        self._build_from = 0.0
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._follow, daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._stop.set()
        self._thread.join()
        if self._builder:
            self._builder.kill()
            self._builder.join()

    @property
    def search_facts(self) -> dict[str, Any]:
        index = self.now.index
        recall = index.kept.facts["recall_at_10"] if index else 1.0
        return {"method": "index" if index else "exact", "recall_at_10": recall, "indexing": self._builder is not None}

    def _look(self) -> list[Source]:
        return [Source.of(file) for file in store_files(self._path)]

    def _follow(self) -> None:
        pause_s = 0.0
        while not self._stop.wait(pause_s):
            began = time.monotonic()
            try:
                self._catch_up()
            except (HicoError, OSError) as error:
                log.warning("Still serving the store as it was. %s", error)
            pause_s = max(LOOK_EVERY_S, 10 * (time.monotonic() - began))

    def _catch_up(self) -> None:
        built = self._builder is not None and self._builder.exitcode is not None
        if (seen := self._look()) != self._seen or built:
            self._seen, builder = seen, self._builder
            try:
                now = Snapshot.of(self._path, None if built else self.now.kept)
                require_same_recipe(now.store.recipe, self.now.store.recipe, store=self._path, remedy="Restart for it.")
                self.now = now
            finally:
                if builder and built:
                    self._builder = None
                    self._build_from = time.monotonic() + _PAUSE_AFTER_FAILURE_S * bool(builder.exitcode)
                    log.info("Indexing %s.", "failed, so searches stay exact" if builder.exitcode else "is done")
        if self.now.wants_index and not self._builder and time.monotonic() >= self._build_from:
            log.info(
                "Indexing %s clips in the background. Searches are answered meanwhile.", f"{len(self.now.corpus):,}"
            )
            self._builder = background(partial(build_index, self._path))
