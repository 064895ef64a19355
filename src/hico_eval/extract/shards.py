"""Split videos among the tasks of an array job by their ids alone, so that adding videos moves none."""

import hashlib
import re
from typing import NamedTuple

from hico_eval.errors import UsageError

MOST_SHARDS = 100_000


class Shard(NamedTuple):
    number: int = 0
    total: int = 1

    @classmethod
    def parse(cls, text: str) -> Shard:
        match = re.fullmatch(r"\s*(\d{1,9})\s*/\s*(\d{1,9})\s*", text)
        if not match or not int(match[1]) < int(match[2]) <= MOST_SHARDS:
            raise UsageError(f"--shard is I/N with I from 0 to N - 1 and N up to {MOST_SHARDS:,}, not {text!r}.")
        return cls(int(match[1]), int(match[2]))

    def holds(self, video_id: str) -> bool:
        if self.total == 1:
            return True
        return int.from_bytes(hashlib.sha256(video_id.encode()).digest()[:8]) % self.total == self.number
