"""hico-extract."""

import time
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from hico_eval.cli.shell import (
    SOME_VIDEOS_FAILED,
    JsonFlag,
    failures_json,
    messages,
    new_app,
    print_json,
    progress,
    results,
    run,
)
from hico_eval.errors import UsageError
from hico_eval.runtime import Precision, RuntimeName
from hico_eval.video import DecoderName

if TYPE_CHECKING:
    from hico_eval.extract.pipeline import Effort

app = new_app("hico-extract")


@app.default
def extract(
    *,
    model: str | None = None,
    videos: list[str] | None = None,
    output: Annotated[str, Parameter(name=["--output", "-o"])] = "features.h5",
    stride: float | None = None,
    clips: int | None = None,
    device: str = "auto",
    precision: Precision = "fp32",
    runtime: RuntimeName = "auto",
    decoder: DecoderName = "pyav",
    shard: str = "0/1",
    ray: str | None = None,
    cores: int | None = None,
    patience: float = 30.0,
    doctor: bool = False,
    as_json: JsonFlag = False,
) -> int:
    """Turn videos into features. Run it again to do only what is new, changed or failed.

    Example: hico-extract --model s3dg.onnx --videos my_videos/ -o features.h5

    Parameters
    ----------
    model
        An ONNX file from hico-export, or timm:NAME or hf:OWNER/NAME, which is exported once into a cache.
    videos
        Videos, folders (searched recursively) or text lists of paths, on a disk or at s3://, gs:// or az://.
    output
        NAME.h5 for one file, or NAME/ for a folder that several runs can fill at once; also in object storage.
    stride
        Seconds from one clip's start to the next. The default is the clip's own length.
    clips
        Take this many clips from each video, evenly spread, instead of using a stride.
    device
        auto, cpu, cuda (every GPU) or cuda:N.
    precision
        half and int8 are faster; each run first checks them against fp32.
    runtime
        auto takes the fastest that is present.
    decoder
        decord is only for matching older features; it is slower and fails on many files.
    shard
        I/N: do only part I of N, counted from 0. Give all N runs the same videos and one folder store.
    ray
        Run on the Ray cluster at HOST:PORT, the one that this machine is in (auto), or a new one here (local).
    cores
        How many cores to use; with --ray, for each actor. The default is all that this process may.
    patience
        Seconds that a decoder may go without progress before its video fails.
    doctor
        Only say what this machine can use, what it lacks, and how to get that.
    """
    if doctor:
        return _examine(as_json)
    if not model or not videos:
        raise UsageError("Give --model and --videos. See hico-extract --help.")
    from hico_eval.extract.extractor import Extractor
    from hico_eval.extract.job import Tally, extract_videos
    from hico_eval.extract.shards import Shard

    part = Shard.parse(shard)
    make: Callable[..., Extractor] = Extractor
    if ray:
        from hico_eval.cluster.extractor import RayExtractor

        make = partial(RayExtractor, ray)
    with (
        make(
            model,
            stride=stride,
            clips=clips,
            device=device,
            precision=precision,
            runtime=runtime,
            decoder=decoder,
            cores=cores,
            patience=patience,
        ) as extractor,
        progress() as update,
    ):
        began = shown_at = 0.0

        def watch(tally: Tally) -> None:
            nonlocal began, shown_at
            began, now = began or time.monotonic(), time.monotonic()
            if now - max(shown_at, began) > 0.2:
                shown_at = now
                update("videos", tally.videos_done, tally.to_do, f"{tally.clips_done / (now - began):,.1f} clips/s")

        tally = extract_videos(extractor, videos, output, watch, part)
    if tally.clips:
        messages.print(_diagnosis(tally.effort))
    if as_json:
        print_json(
            {
                "extracted": tally.extracted,
                "skipped": tally.skipped,
                "failed": failures_json(tally.failed),
                "clips": tally.clips,
                "seconds": round(tally.seconds, 3),
                "runtime": extractor.target.runtime,
                "device": extractor.target.device,
                "precision": precision,
                "limit": tally.effort.limit if tally.clips else None,
                "agreement": extractor.agreement or None,
            }
        )
    else:
        results.print(
            f"{output}: {tally.extracted:,} videos extracted ({tally.clips:,} clips in {tally.seconds:.1f} s), "
            f"{tally.skipped:,} already there, {len(tally.failed):,} failed."
        )
    return SOME_VIDEOS_FAILED if tally.failed else 0


def _diagnosis(effort: Effort) -> str:
    share = f"{effort.model_share:.0%}"
    measure = f"the GPU was busy {share} of the time" if effort.on_gpu else f"the model took {share} of the cores' work"
    if effort.limit == "model":
        return f"The model was the limit: {measure}. Fewer bits, fewer clips or more GPUs would help."
    return f"Decoding was the limit: {measure}. More cores, smaller videos or a faster disk would help."


def _examine(as_json: bool) -> int:
    from hico_eval.runtime.doctor import examine

    findings = list(examine())
    if as_json:
        print_json({"findings": [finding._asdict() for finding in findings]})
        return 0
    for what, usable, detail, fix in findings:
        results.print(f"{'yes' if usable else 'no':<4}{what:<22}{detail}" + (f"\n{'':<26}Fix: {fix}" if fix else ""))
    return 0


def main() -> None:
    run(app)
