"""HiCo's training step, loader and losses, beside the usual way at equal settings."""

import json
import shutil
import time
from itertools import islice

import numpy as np
import torch
import usual_pretraining as usual
from harness import WORK, footage, main, peak_gb_of, reference_data, report, seconds_of, timed

from hico_eval.datasets.videos import VideoFile
from hico_eval.pretrain.objectives import build_objective
from hico_eval.pretrain.settings import PretrainRecipe
from hico_eval.training import Resources, unwatched
from hico_eval.training.augment import augment
from hico_eval.training.library import open_library
from hico_eval.training.loader import ClipLoader
from hico_eval.training.order import Order
from hico_eval.training.recipes import read_recipe
from hico_eval.training.team import join_team


def ucf101():
    return sorted((reference_data() / "ucf101/videos").glob("*/*.avi"))


def usual_training_rate(recipe, steps, workers):
    objective = build_objective(recipe).to(device := "cuda" if torch.cuda.is_available() else "cpu")
    optimizer, times = torch.optim.AdamW(objective.parameters()), []
    untimed = max(workers, 1)  # The workers fill their first batches while the first step warms up.
    for clips in islice(usual.batches(20 * ucf101(), recipe, workers), untimed + steps):
        (loss := usual.losses(objective.head, objective.backbone(clips.to(device).contiguous()))).backward()
        optimizer.step()
        optimizer.zero_grad()
        loss.item()
        times.append(time.perf_counter())
    return 3 * recipe.batch * steps / (times[-1] - times[untimed - 1])


def our_training(name, changes, *options):
    """Clips a second after the first steps, and the share of that time spent waiting for data."""
    shutil.rmtree(run := WORK / "run", ignore_errors=True)
    timed("hico-pretrain", "--recipe", name, "-o", run, "--set", *changes, *options)
    steps = [json.loads(line) for line in (run / "log.jsonl").read_text().splitlines()][2:]
    seconds = [1 / step["clips_per_s"] for step in steps]
    return 1 / np.mean(seconds), 100 * np.average([step["data_wait"] for step in steps], weights=seconds)


def training():
    """The small recipe on all videos, and the paper's network and clip at a batch that two cores can take."""
    videos = reference_data() / "ucf101/videos"
    cases = (("hico-small", ["epochs=3"], videos, 12), ("hico-s3dg", ["epochs=1", "batch=4"], videos / "Archery", 2))
    for name, changes, folder, steps in cases:
        recipe = read_recipe(PretrainRecipe, "pretrain", name, changes)
        baseline = max(usual_training_rate(recipe, steps, workers) for workers in (0, 1))
        report(f"{name}, the usual way", baseline, "clips/s")
        for title, options in (("ours", ()), ("ours, with no frame cache", ("--cache-gb", 0))):
            rate, waiting = our_training(name, changes, "--videos", folder, *options)
            report(f"  {title}", rate, "clips/s")
            report("    against the usual way", rate / baseline, "x", at_least=2)
            report("    waiting for data", waiting, "%", at_most=10)


def our_loader_rate(paths, recipe, cache_gb):
    files, resources = [VideoFile(str(n), str(path)) for n, path in enumerate(paths)], Resources()
    short_side = recipe.augment.source_size or recipe.clip.resize
    with join_team("cpu") as team, open_library(files, short_side, WORK, team, resources, unwatched) as library:
        library.cache_if_small(cache_gb)
        order, pick = Order(recipe, len(files), least_batch=2), build_objective(recipe).pick
        loader = ClipLoader(library, list(library.videos), order, pick, recipe.clip.size, recipe.augment)
        # From half way, where the near clip is as far from the first as in the usual loader here.
        batches = islice(loader(order.steps // 2), len(files) // recipe.batch)
        return len(files) * 3 / seconds_of(lambda: [augment(batch.crops, team.device).shape for batch in batches])


def loader():
    long = footage("10min.mp4", 600, "320:240")
    for name in ("hico-small", "hico-s3dg"):
        recipe = read_recipe(PretrainRecipe, "pretrain", name, ["batch=8"])
        for title, paths in (("UCF101's clips", ucf101()[:192:2]), ("10-minute videos", [long] * 48)):
            seconds = seconds_of(lambda: [batch.shape for batch in usual.batches(paths, recipe, 2)])  # noqa: B023
            report(f"{name}'s loader on {title}, the usual way", baseline := len(paths) * 3 / seconds, "clips/s")
            for way, budget in [("ours", 4), ("ours, with no frame cache", 0)][: 1 if long in paths else 2]:
                report(f"  {way}", rate := our_loader_rate(paths, recipe, budget), "clips/s")
                report("    against the usual way", rate / baseline, "x", at_least=3)


def loss_step(ours):
    torch.manual_seed(0)
    objective, features = build_objective(read_recipe(PretrainRecipe, "pretrain", "hico-s3dg")), torch.randn(768, 1024)

    def step():
        loss = objective.losses(features, None)["loss"] if ours else usual.losses(objective.head, features)
        loss.backward()
        return loss.item()

    return step


def losses():
    steps = [loss_step(ours) for ours in (False, True)]
    np.testing.assert_allclose(steps[0](), steps[1](), rtol=1e-4)
    (slow, fast), (large, small) = (seconds_of(step, 3) for step in steps), (peak_gb_of(loss_step, o) for o in (0, 1))
    report("heads and losses at 256 videos, forward and backward, the usual way", slow, "s")
    report("  ours", fast, "s")
    report("  against the usual way", slow / fast, "x", at_least=3)
    report(f"  memory, against the usual way's {large:.2f} GB", 100 * small / large, "%", at_most=50)


if __name__ == "__main__":
    main(__doc__, losses, training, loader)
