"""hico-eval's commands that show features and networks to people."""

from contextlib import ExitStack
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from hico_eval.cli.scores import FOLDERS, LabelOptions
from hico_eval.cli.shell import SOME_VIDEOS_FAILED, JsonFlag, failures_json, print_json, printable, progress, results
from hico_eval.cli.training import Changes, require_training
from hico_eval.datasets.annotations import Partition
from hico_eval.errors import UsageError

if TYPE_CHECKING:
    from hico_eval.report.findings import Findings

MOST_STORES = 10


def report(
    *,
    feats: list[str],
    output: Annotated[Path, Parameter(name=["--output", "-o"])] = Path("report.html"),
    videos: list[str] | None = None,
    annotations: list[Path] | None = None,
    subset: str | None = None,
    fold: str | None = None,
    changes: Changes = None,
    labels: LabelOptions = FOLDERS,
    as_json: JsonFlag = False,
) -> None:
    """Write one HTML file that says which store to pick, whether its lead is real, and why.

    Example: hico-eval report --feats ours.h5 theirs.h5 --splits ucfTrainTestlist/ --videos videos/ -o report.html

    Parameters
    ----------
    feats
        The stores to compare, or one alone.
    output
        It opens offline, and can be mailed.
    videos
        For thumbnails.
    annotations
        Also train and score BMN on each store, as hico-eval localize does; --set changes its recipe.
    subset
        The annotations' subset to test on.
    fold
        Or their fold.
    """
    from hico_eval.datasets.annotation_files import read_annotations
    from hico_eval.datasets.videos import find_videos
    from hico_eval.files import write_whole
    from hico_eval.report.findings import examine
    from hico_eval.report.page import render, require_report_output
    from hico_eval.report.verdicts import headline, judge
    from hico_eval.store.reader import open_store

    if len(feats) > MOST_STORES:
        raise UsageError(f"A report compares up to {MOST_STORES} stores, not {len(feats)}.")
    if annotations:
        require_training()
    require_report_output(output)
    files, annotated = find_videos(videos) if videos else [], read_annotations(annotations) if annotations else []
    with ExitStack() as stack:
        update = stack.enter_context(progress())
        findings = examine(
            [stack.enter_context(open_store(store)) for store in feats], labels, partial(update, "stores")
        )
        if annotated:
            from hico_eval.localize.comparing import localize_stores

            partition = Partition(subset=subset, fold=fold, allow_missing=labels.allow_missing)
            found = localize_stores(feats, annotated, partition, changes or [], lambda news: update(*news))
            findings.add_localization(annotated, found)
        write_whole(output, render(findings, files))
        title = headline(findings, judge(findings))
    if as_json:
        return print_json({"output": str(output), "verdict": title, "stores": _stores_json(findings)})
    return results.print(printable(f"{output}: {title}."))


def _stores_json(findings: Findings) -> list[dict[str, object]]:
    return [
        {"store": str(entrant.store.path), "checks": asdict(entrant.checks)}
        | {protocol: result.to_json() for protocol, result in entrant.results.items()}
        for entrant in findings.entrants
    ]


def explain(
    *,
    checkpoint: Path,
    videos: list[str],
    output: Annotated[Path, Parameter(name=["--output", "-o"])],
    target: str | None = None,
    start: float | None = None,
    as_json: JsonFlag = False,
) -> int:
    """Draw where a network looks in a clip of each video, and for HiCo which moments share a topic.

    Example: hico-eval explain --checkpoint run --videos match.mp4 -o explained

    Parameters
    ----------
    checkpoint
        A checkpoint or run folder, or an official HiCo .pyth.
    videos
        Videos, folders (searched recursively) or text lists of paths.
    output
        The folder for the pictures and their arrays.
    target
        A class's name, or a pretraining task: topic, contrast, location or length. The default is the predicted
        class, or the checkpoint's main task.
    start
        Where the clip starts, in seconds. The default is the middle clip.
    """
    require_training()
    from hico_eval.explain.job import explain_videos

    with progress() as update:
        done = explain_videos(checkpoint, videos, output, target=target, start_s=start, watch=partial(update, "videos"))
    if as_json:
        print_json(done | {"failed": failures_json(done["failed"])})
    else:
        counts = f"{len(done['explained']):,} videos explained for {done['target']}, {len(done['failed']):,} failed"
        results.print(printable(f"{output}: {counts}."))
    return SOME_VIDEOS_FAILED if done["failed"] else 0
