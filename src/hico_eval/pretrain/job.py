"""Pretrain a backbone on videos, into a run folder."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from hico_eval.datasets.matching import match_labels
from hico_eval.datasets.splits import Labels
from hico_eval.datasets.videos import find_local_videos
from hico_eval.errors import UsageError
from hico_eval.models.checkpoint import encoder_fields
from hico_eval.models.layers import seeded
from hico_eval.pretrain.monitor import Monitor
from hico_eval.pretrain.objectives import build_objective
from hico_eval.pretrain.settings import PretrainRecipe
from hico_eval.training import Resources, Watch, unwatched
from hico_eval.training.library import open_library
from hico_eval.training.loader import ClipLoader, training_videos
from hico_eval.training.loop import train
from hico_eval.training.order import Order
from hico_eval.training.run_folder import CHECKPOINT, open_run
from hico_eval.training.team import join_team

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Pretrained:
    checkpoint: Path
    steps: int
    videos: int
    left_out: dict[str, str]
    """Each video that could not be used, and why."""
    scores: dict[str, float]
    """The losses over the last steps, and the last scores on labelled videos."""


def pretrain(
    recipe: PretrainRecipe,
    videos: Iterable[str | Path],
    folder: str | Path,
    *,
    labels: Labels | None = None,
    resources: Resources | None = None,
    watch: Watch = unwatched,
) -> Pretrained:
    """With `labels`, their test videos are kept out of training and scored as it goes."""
    files, folder, resources = find_local_videos(videos), Path(folder), resources or Resources()
    named = [file.video_id for file in files]
    split = None
    if labels and labels != Labels():
        split, *others = match_labels(labels, [named], remedy="Add them to --videos")
        if others or not split.test:
            raise UsageError("Pretraining is scored on one split: give --train and --test, or one --split.")
        held_out = set(split.test.ids[0])
        named = [video_id for video_id in named if video_id not in held_out]
        log.info("The %s test videos are scored, and not trained on.", f"{len(held_out):,}")
    with seeded(recipe.seed):
        objective = build_objective(recipe)
    with (
        join_team(resources.device) as team,
        open_run(folder, recipe, {}, team) as run,
        open_library(
            files, recipe.augment.source_size or recipe.clip.resize, folder, team, resources, watch
        ) as library,
    ):
        if recipe.epochs and not run.finished:
            library.cache_if_small(resources.cache_gb)
        for video_id in named:
            if (video := library.videos.get(video_id)) and video.duration_s < objective.shortest_s:
                library.leave_out(video_id, f"it lasts {video.duration_s:.2f} s, under {objective.shortest_s:.2f} s")
        video_ids = training_videos(run, named, library)
        order = Order(recipe, len(video_ids), least_batch=2 * team.size)
        run.fields |= encoder_fields(objective.spec)
        loader = ClipLoader(library, video_ids, order, objective.pick, recipe.clip.size, recipe.augment)
        monitor = Monitor(objective, library, split.train, split.test, resources) if split and split.test else None
        scores = train(objective, loader, order, run, team, resources, watch, monitor)
        left_out = library.all_left_out()
    return Pretrained(folder / CHECKPOINT, order.steps, len(video_ids), left_out, scores)
