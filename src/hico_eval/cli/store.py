"""hico-store."""

from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from hico_eval.cli.search import duplicates, search
from hico_eval.cli.shell import (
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
from hico_eval.cli.upkeep import compact, info, merge, remove, verify
from hico_eval.handoff import Format

app = new_app("hico-store", "Look after feature stores.\n\nExample: hico-store info features.h5")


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
    store: str,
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


for command in (info, verify, merge, compact, remove, search, duplicates):
    app.command(command)


def main() -> None:
    run(app)
