"""What runs on each GPU or group of cores: an ordinary extractor, which sends its news in bundles."""

import os
import time
from collections.abc import Iterator
from contextlib import closing
from typing import Any, NamedTuple

from hico_eval import __version__
from hico_eval.errors import HicoError
from hico_eval.extract.extractor import Extractor
from hico_eval.extract.messages import Plan
from hico_eval.extract.pipeline import Attempt, Effort, Job, Outcome, Rows
from hico_eval.runtime.model_file import ModelFile

_SEND_EVERY_S = 0.5


class NewRows(NamedTuple):
    """More of a video that is not finished. A plan starts it afresh."""

    video_id: str
    plan: Plan | None
    resumed: int
    rows: Rows


class Bundle(NamedTuple):
    outcomes: list[Outcome]
    progress: list[NewRows]
    notes: dict[str, Any]
    effort: Effort | None = None
    """Only in a batch's last bundle."""


class ExtractingActor:
    def load(
        self, version: str, model: ModelFile, int8: ModelFile | None, options: dict[str, Any], home: str | None
    ) -> dict[str, Any]:
        if version != __version__:
            raise HicoError(f"A node has hico-eval {__version__}, not {version}. Install the same on all.")
        if home:  # Credentials for object storage lie there.
            os.environ["HOME"] = home
        self._extractor = Extractor(model, **options)
        if int8:
            self._extractor.use_int8(int8)
        self._extractor.load()
        return self._extractor.notes

    def extract(self, jobs: list[Job], saved: dict[str, dict[str, Rows]]) -> Iterator[Bundle]:
        outcomes: list[Outcome] = []
        attempts: dict[Attempt, int] = {}
        """How many rows of each have been sent."""
        sent_at, effort = time.monotonic(), Effort()
        with closing(self._extractor.run(jobs, lambda video_id: saved.get(video_id, {}), effort)) as run:
            for news in run:
                if isinstance(news, Outcome):
                    outcomes.append(news)
                elif news:
                    attempts.setdefault(news, 0)
                if time.monotonic() - sent_at > _SEND_EVERY_S:
                    attempts = {attempt: sent for attempt, sent in attempts.items() if not attempt.void}
                    yield Bundle(outcomes, list(_new_rows(attempts)), self._extractor.notes)
                    outcomes, sent_at = [], time.monotonic()
        yield Bundle(outcomes, [], self._extractor.notes, effort)


def _new_rows(attempts: dict[Attempt, int]) -> Iterator[NewRows]:
    for attempt, sent in attempts.items():
        if attempt.features is not None and attempt.done > sent:
            attempts[attempt] = attempt.done
            rows = attempt.features[sent : attempt.done]
            yield NewRows(attempt.video_id, None if sent else attempt.plan, attempt.resumed, rows)
