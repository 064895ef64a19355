"""100,000 tiny videos, Ray beside a local run, merging beside copying, and the largest videos that users bring."""

import json
import os
import subprocess
from dataclasses import asdict

import numpy as np
import onnx.parser
from evaluation import generated_store
from extraction import model, ucf101
from harness import copies, footage, fresh, made, main, report, seconds_of, timed

import hico_eval
from hico_eval.clips import ClipSpec
from hico_eval.machine import usable_cores

_MOST_LINKS = 50_000  # File systems limit them.
_TINY_CLIP = ClipSpec(frames=1, fps=1, resize=16, size=16)


def tiny_model(clip):
    """It costs almost nothing, so that all else shows. Its features are 1,024 wide."""

    def make(path):
        graph = onnx.parser.parse_model(f"""
            <ir_version: 8, opset_import: ["": 17]>
            tiny (uint8[N, {clip.frames}, {clip.size}, {clip.size}, 3] clips) => (float[N, 1024] features)
            <int64[4] first = {{0, 0, 0, 0}}, int64[4] last = {{1000, 1, 16, 16}}> {{
                corner = Slice(clips, first, last)
                real = Cast <to = 1> (corner)
                flat = Flatten(real)
                features = MatMul(flat, weights)
            }}""")
        weights = np.random.default_rng(0).standard_normal((768, 1024), np.float32)
        graph.graph.initializer.append(onnx.numpy_helper.from_array(weights, "weights"))
        onnx.helper.set_model_props(graph, {"hico.clip": json.dumps(asdict(clip))})
        onnx.save(graph, path)

    return made(f"tiny-{clip.frames}-{clip.size}.onnx", make)


def tiny_videos(count):
    def make(folder):
        for number in range(count):
            (path := folder / f"class {number % 400}/video_{number:06}.mp4").parent.mkdir(parents=True, exist_ok=True)
            os.link(footage(f"tiny-{count}-{number // _MOST_LINKS}.mp4", 0.1, "32:24"), path)

    return made(f"tiny-{count}", make)


def extract(store, *videos):
    return timed("hico-extract", "--model", tiny_model(_TINY_CLIP), "--videos", *videos, "-o", store, "--json")


def hundred_thousand():
    few, many = tiny_videos(10_000), tiny_videos(100_000)
    small, large = extract(fresh("few"), few), extract(folder := fresh("many"), many)
    report("10,000 tiny videos", small.seconds / 10, "ms each")
    report("100,000", large.seconds / 100, "ms each")
    report("  more time a video", 100 * (large.seconds / 10 / small.seconds - 1), "%", at_most=20)
    report(f"  more memory than {small.peak_gb:.2f} GB", 1000 * (large.peak_gb - small.peak_gb), "MB", at_most=300)
    timed("hico-store", "merge", folder, "-o", file := fresh("many.h5"))
    for store in (folder, file):
        report(f"{store.name}: a rerun with nothing to do", extract(store, many).seconds, "s", at_most=10)
        added = extract(store, many, *tiny_videos(10).iterdir())
        assert json.loads(added.stdout)["extracted"] == 10
        report(f"  adding 10 videos, in {added.peak_gb:.2f} GB", added.seconds, "s", at_most=15)
        reading = "import sys, hico_eval; hico_eval.open_store(sys.argv[1])['class 7/video_050007.mp4']"
        seconds = timed("python", "-c", reading, store).seconds
        report("  starting Python, opening it and reading one video", seconds, "s", at_most=1)


def decoding():
    """What one core can feed to a model: ten of S3D-G's clips from each ten-second H.264 video."""
    for size, count in (("320:240", 200), ("1280:720", 40), ("1920:1080", 20)):
        folder = copies(footage(f"10s-{size[-3:]}.mp4", 10, size), count)
        options = ("--videos", folder, "--clips", 10, "-o", store := fresh("decoded.h5"))
        timed("hico-extract", "--model", tiny_model(ClipSpec()), *options)
        rate = hico_eval.open_store(store).recipe["notes"]["clips_per_s"] / usable_cores()
        report(f"decoding {size}, for each core", rate, "clips/s")
    report("the store", store.stat().st_size / count / 1000, "kB a video")


def ray():
    """From the first actor's being ready to the last video."""
    rates = {}
    for name, options in 2 * (("local", ()), ("ray", ("--ray", "local"))):
        arguments = ("--model", model(), "--videos", ucf101(), "--clips", 5, "-o", store := fresh("ray.h5"), *options)
        seconds = timed("hico-extract", *arguments).seconds
        rate = hico_eval.open_store(store).recipe["notes"]["clips_per_s"]
        rates[name] = max(rates.get(name, 0), rate)
        report(f"{name}, with {seconds - 1125 / rate:.1f} s more to start and stop", rate, "clips/s")
    report("Ray against a local run, the better of two each", 100 * rates["ray"] / rates["local"], "%", at_least=90)


def merge():
    """Four shards of 100,000 videos in all, 10 clips x 1024 each: 4.1 GB."""
    ids = [f"class {number % 400}/video_{number:06}.mp4" for number in range(100_000)]
    shards = [made(f"shard-{n}.h5", lambda path, n=n: generated_store(path, ids[n::4], 10)) for n in range(4)]

    def copy():
        """Synced, as a merge is."""
        with fresh("merged.h5").open("wb") as file:
            subprocess.run(["cat", *shards], stdout=file, check=True)
            os.fsync(file.fileno())

    report("copying 4.1 GB", copying := seconds_of(copy, 2), "s")
    for name in ("merged.h5", "merged"):
        run = timed("hico-store", "merge", *shards, "-o", fresh(name))
        report(f"merging into {name}, in {run.seconds:.1f} s", 100 * copying / run.seconds, "%", at_least=50)
        report("  peak memory", 1000 * run.peak_gb, "MB", at_most=500)
        fresh(name)


def largest():
    for title, video in (
        ("8K, 2 seconds", footage("8k.mp4", 2, "7680:4320", "-preset", "ultrafast")),
        ("10 hours", footage("10h.mp4", 36_000, "64:48")),
    ):
        run = extract(fresh("largest.h5"), video)
        report(
            f"{title}: {json.loads(run.stdout)['clips']:,} clips in {run.seconds:.1f} s", run.peak_gb, "GB", at_most=1.5
        )


if __name__ == "__main__":
    main(__doc__, hundred_thousand, decoding, ray, merge, largest)
