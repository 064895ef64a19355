"""hico-store's commands that look after a store."""

import time
from collections import Counter
from dataclasses import asdict
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from hico_eval.cli.shell import FAILED, JsonFlag, print_json, printable, progress, results
from hico_eval.errors import UsageError, name_some

_MOST_LINES = 20


def info(store: str, /, *, as_json: JsonFlag = False) -> None:
    """Show what a store holds, how it was made, how far its runs have got and which videos failed.

    Example: hico-store info features.h5
    """
    from rich.filesize import decimal

    from hico_eval.store.inspection import describe_store

    facts = describe_store(store)
    if as_json:
        return print_json(facts)
    lines = [
        f"{store}: {facts['videos']:,} videos ({facts['seconds'] / 3600:,.2f} hours), {facts['clips']:,} clips, "
        f"{facts['width']} wide, {decimal(facts['bytes'])}"
    ]
    if facts["damaged_files"]:
        lines.append(f"Files that are damaged or missing: {len(facts['damaged_files']):,}. Run hico-store verify.")
    if facts["runs"]:
        lines += _progress(facts["runs"], facts["shards_not_started"])
    elif facts["unfinished"]:
        lines.append("A run is writing it, or was stopped; the same hico-extract command finishes it.")
    for key, value in facts["recipe"].items():
        if value is not None:
            text = ", ".join(f"{name} {part}" for name, part in value.items()) if isinstance(value, dict) else value
            lines.append(f"  {key:<13}{text}")
    lines.append(f"{len(facts['failed']):,} videos failed" + ("; --json names each:" if facts["failed"] else "."))
    lines += [f"  {count:>6,}  {reason}" for reason, count in facts["reasons"].items()]
    return results.print(printable("\n".join(lines)))


def _progress(runs: list[dict[str, Any]], not_started: list[int]) -> list[str]:
    states = ", ".join(f"{count:,} {state}" for state, count in Counter(run["state"] for run in runs).items())
    done, videos = (sum(run[key] for run in runs) for key in ("done", "videos"))
    lines = [f"Runs: {states}; {done:,} of their {videos:,} videos are done."]
    if not_started:
        lines.append(f"  Shards that have not started: {name_some(list(map(str, not_started)), _MOST_LINES)}")
    for run in [run for run in runs if run["state"] != "finished"][:_MOST_LINES]:
        if run["state"] == "stopped":
            then = f"stopped {timedelta(seconds=round(time.time() - run['noted_at']))} ago; run it again"
        elif rate := run["videos_per_s"]:
            then = f"{timedelta(seconds=round((run['videos'] - run['done']) / rate))} left"
        else:
            then = "starting"
        lines.append(f"  {run['shard']}/{run['shards']} on {run['host']}: {run['done']:,} of {run['videos']:,}, {then}")
    return lines


def verify(store: str, /, *, as_json: JsonFlag = False) -> int:
    """Check every file and row, and name the videos to redo. The exit status is 1 if anything is damaged.

    Example: hico-store verify features.h5
    """
    from hico_eval.store.damage import verify_store

    with progress() as update:
        verdict = verify_store(store, partial(update, "videos"))
    faults = [*verdict.damaged_files.values(), *(f"{video}: {why}" for video, why in verdict.damaged_videos.items())]
    if as_json:
        print_json({"ok": not faults, **asdict(verdict)})
        return FAILED if faults else 0
    lines = [*faults, f"{store}: {verdict.sound_videos:,} videos are sound; {len(verdict.damaged_videos):,} to redo."]
    if faults and not verdict.noted:
        lines.append("Make the store writable, move away any file whose videos aren't named, and verify it again.")
    elif faults:
        lines.append("The same hico-extract command redoes just those. hico-store remove drops any that are gone.")
    results.print(printable("\n".join(lines)))
    return FAILED if faults else 0


def merge(*stores: str, output: Annotated[str, Parameter(name=["--output", "-o"])], as_json: JsonFlag = False) -> None:
    """Copy stores that were made alike into one. Of a video that was extracted twice, the later counts.

    Example: hico-store merge monday.h5 shards/ -o features.h5

    Parameters
    ----------
    stores
        They are left as they are.
    output
        NAME.h5 or NAME/. What it holds already stays.
    """
    from hico_eval.store.upkeep import merge_stores

    if not stores:
        raise UsageError("Name the stores to merge. See hico-store merge --help.")
    with progress() as update:
        done = merge_stores(stores, output, partial(update, "videos"))
    if as_json:
        return print_json(asdict(done))
    return results.print(
        f"{output}: {done.videos:,} videos, {done.twice:,} of them found twice; {done.failed:,} failed."
    )


def compact(store: str, /, *, as_json: JsonFlag = False) -> None:
    """Join a store's small files into a few. Others may read and add to a folder store meanwhile.

    Example: hico-store compact shards/
    """
    from hico_eval.store.upkeep import compact_store

    with progress() as update:
        before, after = compact_store(store, partial(update, "videos"))
    if as_json:
        return print_json({"files_before": before, "files": after})
    return results.print(f"{store}: {before:,} files are now {after:,}.")


def remove(
    store: str, /, *ids: str, listed: Annotated[Path | None, Parameter(name="--list")] = None, as_json: JsonFlag = False
) -> None:
    """Take videos out of a store for good. Others may read it meanwhile.

    Example: hico-store remove features.h5 Archery/a.avi

    Parameters
    ----------
    store
        The store to change.
    ids
        Whole ids, with their folders and extensions.
    listed
        A text list of more ids.
    """
    from hico_eval.datasets.lists import read_list
    from hico_eval.store.upkeep import remove_videos

    if not (named := [*ids, *(entry.name.replace("\\", "/") for entry in (read_list(listed) if listed else ()))]):
        raise UsageError("Name the videos to remove, or give --list. See hico-store remove --help.")
    with progress() as update:
        count = remove_videos(store, named, partial(update, "videos"))
    return print_json({"removed": count}) if as_json else results.print(f"{store}: {count:,} videos removed.")
