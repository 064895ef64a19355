"""Extraction and pretraining on one GPU, beside torch on the same card at the same precision. Start-up is left out."""

import shutil
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch
from extraction import model, ucf101
from harness import WORK, made, main, report, seconds_of, timed
from pretraining import our_training, usual_training_rate
from torch_extraction import load, normalised, read_clips

import hico_eval
from hico_eval.machine import usable_cores
from hico_eval.pretrain.settings import PretrainRecipe
from hico_eval.runtime.choice import choose_targets, load_runtime
from hico_eval.runtime.model_file import read_model
from hico_eval.training.recipes import read_recipe

VIDEOS_A_BATCH = 6


def many_videos():
    """UCF101's sample ten times over."""

    def link(folder):
        folder.mkdir()
        for number, path in enumerate(10 * sorted(ucf101().glob("*/*.avi"))):
            (folder / f"{number}.avi").symlink_to(path)

    return made("many", link)


def torch_rates(precision, tuned):
    """End to end, with a decord process for each core, and for the network alone."""
    torch.backends.cudnn.benchmark, torch.backends.cudnn.allow_tf32 = tuned, False
    network, spec = load("s3dg", tuned, "cuda")
    paths = sorted(map(str, many_videos().iterdir()))[:: 1 if tuned else 3]
    loader = torch.utils.data.DataLoader(
        paths,
        VIDEOS_A_BATCH,
        collate_fn=lambda batch: torch.cat([read_clips(path, spec, 10, tuned) for path in batch]),
        num_workers=usable_cores(),
        pin_memory=True,
        drop_last=True,
        multiprocessing_context="fork",
    )

    def run(batches):
        return len(torch.cat([network(normalised(clips.cuda(non_blocking=True))) for clips in batches]).cpu())

    with torch.inference_mode(), torch.autocast("cuda", torch.float16, enabled=precision == "half"):
        first = next(iter(loader))
        run([first] * 3)
        alone = 20 * len(first) / seconds_of(lambda: run([first] * 20))
        batches, began = iter(loader), time.perf_counter()
        return run(batches) / (time.perf_counter() - began), alone


def our_rates(precision):
    shutil.rmtree(folder := WORK / f"gpu-{precision}", ignore_errors=True)
    options = ("--clips", 10, "--device", "cuda:0", "--precision", precision, "-o", f"{folder}/")
    run = timed("hico-extract", "--model", model(), "--videos", many_videos(), *options)
    runtime = load_runtime(read_model(model()), choose_targets("auto", "cuda:0"), precision=precision)
    clips = np.random.default_rng(0).integers(0, 256, (runtime.batch_size, 16, 112, 112, 3), np.uint8)
    with ThreadPoolExecutor(runtime.lanes) as pool:
        alone = 60 * len(clips) / seconds_of(lambda: list(pool.map(runtime.run, [clips] * 60)))
    return hico_eval.open_store(folder).recipe["notes"]["clips_per_s"], alone, run.seconds


def extraction():
    for precision in ("fp32", "half"):
        ours, alone, seconds = our_rates(precision)
        report(
            f"S3D-G in {precision}: hico-extract (model alone {alone:.0f}; command {seconds:.1f} s)", ours, "clips/s"
        )
        for title, tuned in (("eager", False), ("channels-last and compiled", True)):
            theirs, alone = torch_rates(precision, tuned)
            what = f"  against decord + torch {title}, at {theirs:.0f} clips/s (alone {alone:.0f})"
            report(what, ours / theirs, "x", at_least=2)


def training():
    changes = ["epochs=1", "batch=32"]
    baseline = usual_training_rate(read_recipe(PretrainRecipe, "pretrain", "hico-s3dg", changes), 32, usable_cores())
    report("hico-s3dg at 32 videos a step, the usual way", baseline, "clips/s")
    rate, waiting = our_training("hico-s3dg", ["epochs=8", "batch=32"], "--videos", ucf101())
    report(
        f"  ours, at {rate:.0f} clips/s, waiting for data {waiting:.0f}% of the time", rate / baseline, "x", at_least=2
    )


if __name__ == "__main__":
    main(__doc__, extraction, training)
