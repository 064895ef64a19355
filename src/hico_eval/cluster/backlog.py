"""Which videos to hand out next, and what becomes of those that were on a worker when it died."""

from collections import Counter, deque
from collections.abc import Iterable, Sequence

from hico_eval.extract.pipeline import Job, Outcome

MOST_DEATHS = 3
"""Once among others, then twice alone."""
_MOST_VIDEOS_A_CORE, _MOST_BYTES_A_CORE = 128, 2**24


class Backlog:
    def __init__(self, jobs: Sequence[Job]):
        self._fresh, self.suspects = deque(jobs), deque[Job]()
        self._deaths: Counter[str] = Counter()

    def batch(self, cores: int, all_cores: int) -> list[Job]:
        """Batches shrink toward the end, so that all workers end together."""
        most = min(_MOST_VIDEOS_A_CORE * cores, max(len(self._fresh) * cores // (4 * all_cores), 1))
        jobs: list[Job] = []
        size = 0
        while self._fresh and len(jobs) < most and (size < _MOST_BYTES_A_CORE * cores or len(jobs) < cores):
            jobs.append(self._fresh.popleft())
            size += jobs[-1].source.size
        return jobs

    def take_back(self, jobs: Iterable[Job], *, blame: bool) -> list[Outcome]:
        """The videos that have now failed. Without `blame`, as when a node is lost, they are simply done again."""
        failed = []
        for job in jobs:
            video_id = job.video.video_id
            self._deaths[video_id] += blame
            if self._deaths[video_id] < MOST_DEATHS:
                (self.suspects if self._deaths[video_id] else self._fresh).appendleft(job)
            else:
                why = f"it killed or hung its worker {MOST_DEATHS} times; check the node's memory, or re-encode it"
                failed.append(Outcome(video_id, job.source, None, why))
        return failed
