"""Keep an actor on each GPU or group of cores, and hand out videos as they come free."""

import logging
import time
from collections import Counter
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from hico_eval.cluster.actor import Bundle, ExtractingActor
from hico_eval.cluster.backlog import MOST_DEATHS, Backlog
from hico_eval.errors import HicoError
from hico_eval.extract.pipeline import Attempt, Effort, Job, Outcome, SavedRows

log = logging.getLogger(__name__)

_BATCHES_AT_ONCE = 2  # The second fills an actor while the first drains.
_MOST_CORES_AN_ACTOR = 8
_POLL_S, _SURVEY_EVERY_S = 0.1, 2.0
_SILENCE_S = 600.0


class Slot(NamedTuple):
    node: str
    number: int
    cores: int
    gpus: int


def slots_of(nodes: list[dict[str, Any]], gpus: bool, cores: int | None) -> Iterator[Slot]:
    for node in (node for node in nodes if node["Alive"]):
        has_cores, has_gpus = (int(node["Resources"].get(kind, 0)) for kind in ("CPU", "GPU"))
        count = has_gpus if gpus else -(-has_cores // (cores or _MOST_CORES_AN_ACTOR))
        for number in range(count if has_cores else 0):
            share = (has_cores + number) // count
            yield Slot(node["NodeID"], number, min(share, cores or share), int(gpus))


@dataclass(eq=False)
class _Worker:
    slot: Slot
    actor: Any
    loading: Any
    """None once the model is loaded."""
    batches: dict[Any, dict[str, Job]] = field(default_factory=dict)
    """Each stream of bundles, and its videos that have no outcome yet."""
    alone: bool = False
    heard_at: float = 0.0


class Dispatcher:
    """One pass over some videos. `load` asks an actor to load the model on a slot."""

    def __init__(
        self, ray: Any, slots: Callable[[], list[Slot]], load: Callable[[Any, Slot], Any], notes: dict[str, Any]
    ):
        self._ray, self._slots, self._load, self._notes = ray, slots, load, notes
        self._workers: dict[Slot, _Worker] = {}
        self._failed_starts: Counter[Slot] = Counter()
        self._attempts: dict[str, Attempt] = {}

    def run(self, jobs: Sequence[Job], saved: SavedRows, effort: Effort) -> Generator[Outcome | Attempt | None]:
        """As `Pipeline.run`, from when the first actor is ready."""
        self._backlog, self._saved, self._effort = Backlog(jobs), saved, effort
        left, started, surveyed_at, worked_at = len(jobs), False, 0.0, time.monotonic()
        try:
            while left or any(worker.batches for worker in self._workers.values()):
                news: list[Outcome | Attempt] = []
                if (now := time.monotonic()) - surveyed_at > _SURVEY_EVERY_S:
                    news, surveyed_at = list(self._survey()), now
                if self._hand_out():
                    started, worked_at = True, now
                elif now - worked_at > _SILENCE_S:
                    raise HicoError("Ray has had no free node for ten minutes. See ray status, then run this again.")
                news += self._listen()
                left -= sum(isinstance(item, Outcome) for item in news)
                if started:
                    yield None
                    yield from news
        finally:
            for worker in self._workers.values():
                self._ray.kill(worker.actor)

    def _survey(self) -> Iterator[Outcome]:
        """Follow nodes as they come and go."""
        from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

        slots = self._slots()
        for worker in list(self._workers.values()):
            if worker.slot not in slots or (worker.batches and time.monotonic() - worker.heard_at > _SILENCE_S):
                yield from self._bury(worker)
        for slot in (slot for slot in slots if slot not in self._workers):
            actor = (
                self._ray.remote(ExtractingActor)
                .options(
                    num_cpus=slot.cores,
                    num_gpus=slot.gpus,
                    max_concurrency=_BATCHES_AT_ONCE,
                    max_restarts=0,
                    scheduling_strategy=NodeAffinitySchedulingStrategy(slot.node, soft=False),
                )
                .remote()
            )
            self._workers[slot] = _Worker(slot, actor, self._load(actor, slot))

    def _hand_out(self) -> bool:
        """Whether any actor is ready."""
        ready = [worker for worker in self._workers.values() if worker.loading is None]
        all_cores, backlog = sum(max(slot.cores, 1) for slot in self._workers), self._backlog
        for worker in ready:
            while len(worker.batches) < (1 if worker.alone or backlog.suspects else _BATCHES_AT_ONCE):
                worker.alone = bool(backlog.suspects)
                jobs = [backlog.suspects.pop()] if worker.alone else backlog.batch(max(worker.slot.cores, 1), all_cores)
                if not jobs:
                    break
                named = {job.video.video_id: job for job in jobs}
                saved = {video_id: rows for video_id in named if (rows := self._saved(video_id))}
                worker.batches[worker.actor.extract.remote(jobs, saved)] = named
                worker.heard_at = time.monotonic()
        return bool(ready)

    def _listen(self) -> Iterator[Outcome | Attempt]:
        errors = self._ray.exceptions
        awaited = {call: w for w in self._workers.values() for call in ([w.loading] if w.loading else w.batches)}
        if not awaited:
            time.sleep(_POLL_S)
        elif self._ray.wait(list(awaited), timeout=_POLL_S)[0]:
            for call in self._ray.wait(list(awaited), num_returns=len(awaited), timeout=0)[0]:
                if self._workers.get((worker := awaited[call]).slot) is not worker:
                    continue
                try:
                    yield from self._hear(worker, call)
                except errors.RayTaskError as error:
                    raise HicoError(f"On a Ray node: {error.cause}") from None
                except errors.RayError as error:
                    if worker.loading and worker.slot in self._slots():
                        self._failed_starts[worker.slot] += 1
                        if self._failed_starts[worker.slot] >= MOST_DEATHS:
                            last = str(error).strip().rpartition("\n")[2]
                            raise HicoError(f"Ray's workers can't start. Is hico-eval on each node? {last}") from None
                    yield from self._bury(worker)

    def _hear(self, worker: _Worker, call: Any) -> Iterator[Outcome | Attempt]:
        worker.heard_at = time.monotonic()
        if call is worker.loading:
            self._notes.update(self._ray.get(call))
            worker.loading, self._failed_starts[worker.slot] = None, 0
            return
        bundle: Bundle = self._ray.get(next(call))
        self._notes.update(bundle.notes)
        for video_id, plan, resumed, rows in bundle.progress:
            if plan:
                self._attempts[video_id] = Attempt(video_id, plan, resumed)
            (attempt := self._attempts[video_id]).put(attempt.done, rows)
            yield attempt
        for outcome in bundle.outcomes:
            del worker.batches[call][outcome.video_id]
            self._attempts.pop(outcome.video_id, None)
            yield outcome
        if bundle.effort:
            self._effort.add(bundle.effort)
            del worker.batches[call]

    def _bury(self, worker: _Worker) -> list[Outcome]:
        self._ray.kill(self._workers.pop(worker.slot).actor)
        jobs, node_lives = [job for b in worker.batches.values() for job in b.values()], worker.slot in self._slots()
        log.warning("A Ray %s was lost; its %s videos go to others.", "worker" if node_lives else "node", len(jobs))
        return self._backlog.take_back(jobs, blame=node_lives)
