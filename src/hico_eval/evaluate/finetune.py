"""Train a network to classify labelled videos, and test it on the mean of its clips' predictions."""

import logging
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from hico_eval.datasets.matching import match_labels
from hico_eval.datasets.splits import Labels
from hico_eval.datasets.videos import find_local_videos
from hico_eval.errors import LabelError, UsageError, name_some
from hico_eval.evaluate.classification import classes_of, score_classifier
from hico_eval.evaluate.examples import Examples
from hico_eval.evaluate.finetune_settings import FinetuneRecipe
from hico_eval.evaluate.linear import assign_folds
from hico_eval.metrics.result import Result
from hico_eval.models.checkpoint import encoder_fields, load_encoder
from hico_eval.models.encoder import Encoder
from hico_eval.models.layers import seeded
from hico_eval.training import Resources, Watch, unwatched
from hico_eval.training.footage import Video
from hico_eval.training.library import Library, open_library
from hico_eval.training.loader import ClipLoader, Picks, mean_outputs, training_videos
from hico_eval.training.loop import train
from hico_eval.training.order import Draw, Order
from hico_eval.training.run_folder import CHECKPOINT, digest, open_run
from hico_eval.training.team import join_team
from hico_eval.training.video_objective import VideoObjective

log = logging.getLogger(__name__)


class Classifier(VideoObjective):
    def __init__(self, encoder: Encoder, recipe: FinetuneRecipe, class_of: dict[str, int]):
        super().__init__(encoder.spec)
        if not recipe.scratch:
            self.backbone = encoder.backbone
        self.backbone.requires_grad_(not recipe.freeze)
        self.head["out"] = nn.Linear(self.backbone.width, max(class_of.values()) + 1)
        self._class_of, self._holds_norms = class_of, recipe.freeze and not recipe.adapt_norms

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        self.backbone.train(mode and not self._holds_norms)
        return self

    def pick(self, video: Video, draw: Draw) -> Picks:
        start = draw.random.uniform(0, max(video.duration_s - self.spec.clip.span_s, 0), 1)
        return Picks(self.spec.clip.picture_times(start), np.array([[self._class_of[video.video_id]]]))

    def losses(self, features: Tensor, labels: Tensor) -> dict[str, Tensor]:
        logits, truth = self.head["out"](features).float(), labels[:, 0]
        return {"loss": cross_entropy(logits, truth), "accuracy": 100 * (logits.argmax(1) == truth).float().mean()}

    def predict(self, clips: Tensor) -> Tensor:
        return torch.softmax(self.head["out"](self.encode(clips)), dim=1)


def finetune(
    checkpoint: str | Path,
    recipe: FinetuneRecipe,
    videos: Iterable[str | Path],
    labels: Labels,
    folder: str | Path,
    *,
    resources: Resources | None = None,
    watch: Watch = unwatched,
) -> Result:
    """`checkpoint` is anything that holds one of the five backbones, or `random:NAME`."""
    files, folder, resources = find_local_videos(videos), Path(folder), resources or Resources()
    split, *others = match_labels(labels, [[file.video_id for file in files]], remedy="Add them to --videos")
    if others:
        raise UsageError("Fine-tuning trains one network on one split. Run each --split into a folder of its own.")
    training = _unfeatured(split.train.ids[0], split.train.labels)
    if split.test:
        test = _unfeatured(split.test.ids[0], split.test.labels)
    else:
        training, test = _hold_out(training)
    classes = classes_of(training)
    class_of = dict(zip(training.ids, training.numbers(classes).tolist(), strict=True))
    encoder = load_encoder(str(checkpoint), recipe.clip.model_dump(exclude_none=True), recipe.seed)
    inputs = {
        "starting weights": digest(*(tensor.numpy().tobytes() for tensor in encoder.state_dict().values())),
        "training labels": digest(repr((classes, class_of)).encode()),
    }
    with seeded(recipe.seed):
        classifier = Classifier(encoder, recipe, class_of)
    clip, labelled = encoder.spec.clip, {*training.ids, *test.ids}
    files, short_side = [file for file in files if file.video_id in labelled], recipe.augment.source_size or clip.resize
    with (
        join_team(resources.device) as team,
        open_run(folder, recipe, inputs, team) as run,
        open_library(files, short_side, folder, team, resources, watch) as library,
    ):
        if recipe.epochs and not run.finished:
            library.cache_if_small(resources.cache_gb)
        _require_readable(library, labelled, labels)
        video_ids = training_videos(run, training.ids, library)
        order = Order(recipe, len(video_ids), least_batch=2 * team.size)
        run.fields |= encoder_fields(classifier.spec) | {"classes": classes}
        loader = ClipLoader(library, video_ids, order, classifier.pick, clip.size, recipe.augment)
        train(classifier, loader, order, run, team, resources, watch)
        chances = mean_outputs(classifier.eval().predict, library, test.ids, clip, recipe.test_clips, watch)
        left_out = _require_readable(library, test.ids, labels)
    if not chances:
        raise LabelError("None of the test videos can be read.")
    tested = test.pick(np.flatnonzero([video_id in chances for video_id in test.ids]))
    result = score_classifier("finetune", np.stack(list(chances.values())), classes, tested, {"train": len(video_ids)})
    missing = [*split.missing, *sorted(left_out.keys() - {*video_ids, *chances})]
    found = len(video_ids) + len(tested)
    facts = {"coverage": 100 * found / (found + len(missing)), "missing": missing, "left_out": left_out}
    facts |= {"checkpoint": str(folder / CHECKPOINT), "recipe": run.recipe}
    return replace(result, details=result.details | facts)


def _unfeatured(video_ids: list[str], labels: list[str]) -> Examples:
    return Examples(np.empty((len(video_ids), 0), np.float32), labels, video_ids)


def _hold_out(videos: Examples) -> tuple[Examples, Examples]:
    held = assign_folds(videos.numbers(classes_of(videos)), videos.groups) == 0
    if not held.any():
        raise LabelError("No class has two videos, so none can be kept for testing. Give --train and --test.")
    log.info("With no test list, a fifth of each class is kept for testing: %s videos.", f"{held.sum():,}")
    return videos.pick(np.flatnonzero(~held)), videos.pick(np.flatnonzero(held))


def _require_readable(library: Library, needed: Iterable[str], labels: Labels) -> dict[str, str]:
    left_out = library.all_left_out()
    if (lost := sorted(left_out.keys() & needed)) and not labels.allow_missing:
        raise LabelError(
            f"{len(lost):,} labelled videos can't be read: {name_some(lost)}. Replace them, or run the same command "
            "with --allow-missing to go on with the rest."
        )
    return left_out
