"""Describe a store, and the runs that are filling it."""

import re
from collections import Counter
from dataclasses import asdict
from typing import Any

from hico_eval.objects import Place, locate
from hico_eval.store.layout import is_folder
from hico_eval.store.reader import Store, require_store
from hico_eval.store.runs import read_notes


def describe_store(where: str | Place) -> dict[str, Any]:
    notes = read_notes(path := locate(where))
    with Store(path, lenient=True) if notes else require_store(path, Store, lenient=True) as store:
        if not store.parts and not notes:
            store.require_whole()
        entries = [store.entry(video_id) for video_id in store]
        started, shards = {(note.job, note.shard) for note in notes}, {note.job: note.shards for note in notes}
        return {
            "videos": len(entries),
            "clips": sum(entry.rows for entry in entries),
            "width": store.width,
            "seconds": sum(entry.duration for entry in entries),
            "files": len(store.parts),
            "bytes": sum(part.size for part in store.parts),
            "unfinished": not is_folder(path) and [part.path for part in store.parts] != [path],
            "runs": [asdict(note) | {"state": note.state} for note in notes],
            "shards_not_started": [at for job in shards for at in range(shards[job]) if (job, at) not in started],
            "damaged_files": [str(file) for file, loss in store.losses.items() if loss.videos != {}],
            "recipe": store.recipe,
            "failed": [{"video": failure.video_id, "reason": failure.reason} for failure in store.failures.values()],
            "reasons": failure_reasons(store),
        }


def failure_reasons(store: Store) -> dict[str, int]:
    """Reasons that differ only in their numbers count as one."""
    return dict(Counter(re.sub(r"\b\d[\d.,]*\b", "N", f.reason) for f in store.failures.values()).most_common())
