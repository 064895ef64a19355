"""hico-store."""

from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from hico_eval.cli.search import duplicates, search
from hico_eval.cli.shell import (
    FAILED,
    SOME_VIDEOS_FAILED,
    JsonFlag,
    failures_json,
    new_app,
    print_json,
    printable,
    progress,
    results,
    run,
    spelt_counts,
)
from hico_eval.handoff import Format

app = new_app("hico-store", "Look after feature stores.\n\nExample: hico-store info features.h5")


@app.command
def info(store: Path, /, *, as_json: JsonFlag = False) -> None:
    """Show what a store holds, how it was made and which videos failed.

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
    if facts["unfinished"]:
        lines.append("A run is writing it, or was stopped; the same hico-extract command finishes it.")
    for key, value in facts["recipe"].items():
        if value is not None:
            text = ", ".join(f"{name} {part}" for name, part in value.items()) if isinstance(value, dict) else value
            lines.append(f"  {key:<13}{text}")
    lines.append(f"{len(facts['failed']):,} videos failed" + ("; --json names each:" if facts["failed"] else "."))
    lines += [f"  {count:>6,}  {reason}" for reason, count in facts["reasons"].items()]
    return results.print(printable("\n".join(lines)))


@app.command
def verify(store: Path, /, *, as_json: JsonFlag = False) -> int:
    """Read every row and check it against its checksum. The exit status is 1 if anything is damaged.

    Example: hico-store verify features.h5
    """
    from hico_eval.store.inspection import verify_store

    verdict = verify_store(store)
    faults = [*verdict.damaged_files.values(), *(f"{video}: {why}" for video, why in verdict.damaged_videos.items())]
    if as_json:
        print_json({"ok": not faults, **asdict(verdict)})
    else:
        summary = f"{store}: {verdict.sound_videos:,} videos are sound; {len(faults):,} faults."
        results.print(printable("\n".join([*faults, summary])))
    return FAILED if faults else 0


@app.command(name="import")
def import_folder(
    folder: Path,
    /,
    *,
    output: Annotated[str, Parameter(name=["--output", "-o"])],
    stride: float,
    span: float | None = None,
    transpose: bool = False,
    as_json: JsonFlag = False,
) -> int:
    """Make a store from a .npy file for each video.

    Example: hico-store import i3d_features/ -o features.h5 --stride 0.1333 --span 0.5333

    Parameters
    ----------
    folder
        Holds arrays of [time, features], at any depth.
    output
        NAME.h5 for one file, or NAME/ for a folder.
    stride
        Seconds from one row's start to the next.
    span
        Seconds that a row covers. The default is the stride.
    transpose
        The arrays are [features, time].
    """
    from hico_eval.handoff.importing import import_features

    with progress() as update:
        done = import_features(folder, output, stride, span, transpose=transpose, watch=partial(update, "videos"))
    if as_json:
        print_json({**asdict(done), "failed": failures_json(done.failed)})
    else:
        counts = f"{done.imported:,} videos imported, {done.skipped:,} already there, {len(done.failed):,} failed"
        results.print(f"{output}: {counts}.")
    return SOME_VIDEOS_FAILED if done.failed else 0


@app.command
def export(
    store: Path,
    /,
    *,
    format: Format,
    output: Annotated[Path, Parameter(name=["--output", "-o"])],
    annotations: list[Path] | None = None,
    allow_missing: bool = False,
    as_json: JsonFlag = False,
) -> None:
    """Write features, annotations and time settings for another localizer, or plain arrays.

    Example: hico-store export features.h5 --format actionformer --annotations segments.csv -o for_actionformer

    Parameters
    ----------
    store
        The store to read.
    format
        Whose files to write; bmn is MMAction2's.
    output
        The folder to write.
    annotations
        Any that hico-eval localize reads.
    allow_missing
        Leave out annotated videos that the store lacks.
    """
    from hico_eval.datasets.annotation_files import read_annotations
    from hico_eval.handoff.exporting import export_features

    videos = read_annotations(annotations) if annotations else []
    with progress() as update:
        watch = partial(update, "videos")
        done = export_features(store, format, output, videos, allow_missing=allow_missing, watch=watch)
    if as_json:
        return print_json({"output": str(output), **asdict(done)})
    counts = {"videos": done.videos, "failed_in_store": done.failed_in_store, **done.annotations}
    written = ", ".join(sorted(path.name for path in output.iterdir()))
    return results.print(printable(f"{output}: {written}.\nCounts: {', '.join(spelt_counts(counts))}."))


for command in (search, duplicates):
    app.command(command)


def main() -> None:
    run(app)
