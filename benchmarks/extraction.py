"""Extraction with S3D-G at 16 x 112 x 112 in fp32, beside torch, on UCF101's videos and on harder ones."""

import json
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from harness import WORK, command, copies, footage, fresh, made, main, reference_data, report, seconds_of, timed

import hico_eval
from hico_eval.runtime.choice import choose_targets, load_runtime
from hico_eval.runtime.model_file import read_model
from hico_eval.store.layout import store_files

STORE = WORK / "features.h5"


def model():
    return made("s3dg.onnx", lambda path: timed("hico-export", "random:s3dg", "-o", path))


def ucf101():
    return reference_data() / "ucf101/videos"


def fresh_arguments(videos, *options):
    return "--model", model(), "--videos", videos, "-o", fresh(STORE.name), "--json", *options


def extract(videos, *options):
    """Clips a second over the whole command, start-up included, and the run."""
    run = timed("hico-extract", *fresh_arguments(videos, *options))
    return json.loads(run.stdout)["clips"] / run.seconds, run


def model_alone():
    runtime = load_runtime(read_model(model()), choose_targets("auto", "auto"))
    clips = np.random.default_rng(0).integers(0, 256, (runtime.batch_size, 16, 112, 112, 3), np.uint8)
    with ThreadPoolExecutor(runtime.lanes) as pool:
        return 150 * len(clips) / seconds_of(lambda: list(pool.map(runtime.run, [clips] * 150)), repeats=2)


def torch_rate(network, style, clips):
    """On every ninth video."""
    sample, script = sorted(ucf101().glob("*/*.avi"))[::9], Path(__file__).with_name("torch_extraction.py")
    return float(timed("python", script, network, style, clips, *sample).stdout)


def headline():
    usual, tuned = (torch_rate("s3dg", style, 10) for style in ("usual", "tuned"))
    (ours, run), alone = extract(ucf101(), "--clips", 10), model_alone()
    report("decord + torch eager (start-up left out)", usual, "clips/s")
    report("decord + torch channels-last, compiled, frozen (start-up left out)", tuned, "clips/s")
    report("hico-extract, 225 videos, whole command", ours, "clips/s")
    report("our model alone", alone, "clips/s")
    report("against the usual recipe", ours / usual, "x", at_least=5)
    report("against the best-tuned torch", ours / tuned, "x", at_least=2)
    report("against our model alone", 100 * ours / alone, "%", at_least=85)
    report("peak memory", run.peak_gb, "GB", at_most=1.5)
    rerun = timed("hico-extract", "--model", model(), "--videos", ucf101(), "-o", STORE, "--clips", 10)
    report("a rerun with nothing to do", rerun.seconds, "s", at_most=1.5)


def first_feature():
    arguments = command("hico-extract", *fresh_arguments(ucf101(), "--clips", 10))
    began = time.perf_counter()
    with subprocess.Popen(arguments, stderr=subprocess.DEVNULL) as process:
        while not store_files(STORE) and process.poll() is None:
            time.sleep(0.01)
        report("first video's features on disk, from the command's start", time.perf_counter() - began, "s", at_most=3)
        process.terminate()


def memory():
    for minutes in (1, 60):
        rate, run = extract(footage(f"{minutes}min.mp4", 60 * minutes, "320:240"))
        report(f"one {minutes}-minute video, 320 x 240", rate, "clips/s")
        report("  peak memory", run.peak_gb, "GB", at_most=1.5)


def harder():
    full_hd = footage("1080p.mp4", 240, "1920:1080")
    report("one 4-minute 1080p H.264 video", extract(full_hd)[0], "clips/s")
    print(f"  ffmpeg's own decoding of it would allow {112 / decoding_seconds(full_hd):.1f} clips/s with no model")
    report("the same, a clip every 0.5 s", extract(full_hd, "--stride", 0.5)[0], "clips/s")
    report("320 x 240, a clip every 0.1 s", extract(footage("1min.mp4", 60, "320:240"), "--stride", 0.1)[0], "clips/s")
    report("600 one-second videos", extract(copies(footage("1s.mp4", 1, "320:240"), 600))[0], "clips/s")
    with hico_eval.Extractor(model(), clips=10) as extractor:
        sample = sorted(ucf101().glob("*/*.avi"))[::9]
        extractor.extract(sample[0])
        rate = 10 * len(sample) / seconds_of(lambda: list(map(extractor.extract, sample)))
    report("Extractor.extract, one UCF101 video at a time", rate, "clips/s")


def decoding_seconds(path):
    return seconds_of(lambda: subprocess.run(["ffmpeg", "-v", "error", "-i", path, "-f", "null", "-"], check=True))


if __name__ == "__main__":
    main(__doc__, headline, first_feature, memory, harder)
