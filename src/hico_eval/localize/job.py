"""Train a localizer and score it, or use a trained one on new videos."""

import logging
from collections.abc import Collection, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from hico_eval.datasets.annotations import AnnotatedVideo, Partition, match_videos, mistimed_videos, oddities
from hico_eval.datasets.names import short_names
from hico_eval.datasets.predictions import Predicted, write_predictions
from hico_eval.errors import LabelError, StoreError, name_some
from hico_eval.evaluate.proposals import Thresholds, score_segments
from hico_eval.localize.lessons import Lessons
from hico_eval.localize.localizer import Localizer
from hico_eval.localize.settings import BmnRecipe
from hico_eval.metrics.result import Result
from hico_eval.models.layers import seeded
from hico_eval.store.layout import require_same_recipe
from hico_eval.store.reader import Store, open_store
from hico_eval.training import Progress, Resources, Watch, unwatched
from hico_eval.training.loop import autocast, mixed_dtype, to_device, train
from hico_eval.training.order import Order
from hico_eval.training.run_folder import digest, open_run
from hico_eval.training.team import Team, join_team

log = logging.getLogger(__name__)

Predictions = dict[str, Predicted]


def localize(
    stores: Sequence[str | Path],
    videos: Collection[AnnotatedVideo],
    recipe: BmnRecipe,
    folder: Path,
    *,
    partition: Partition | None = None,
    thresholds: Thresholds = "auto",
    resources: Resources | None = None,
    watch: Watch = unwatched,
) -> list[Result]:
    """One result for each store, on the same videos. With several stores, each trains in a numbered folder."""
    partition, resources = partition or Partition(), resources or Resources()
    training, tested = partition.divide(videos)
    with ExitStack() as stack:
        opened = [stack.enter_context(open_store(store)) for store in stores]
        matches = [match_videos(training + tested, store, allow_missing=partition.allow_missing) for store in opened]
        shared = set.intersection(*({video.name for video in by_id.values()} for by_id, _ in matches))
        missing = sorted({name for _, names in matches for name in names})
        team, results = stack.enter_context(join_team(resources.device)), []
        for store, (by_id, _), run_folder in zip(opened, matches, run_folders(folder, len(opened)), strict=True):
            ids = {video.name: video_id for video_id, video in by_id.items()}
            parts = [{ids[video.name]: video for video in part if video.name in shared} for part in (training, tested)]
            if not all(any(video.segments for video in part.values()) for part in parts):
                raise LabelError(f"{store.path} has none of the training videos, or none of the test videos.")
            mistimed = mistimed_videos(parts[0] | parts[1], store.durations())
            localizer = _train(store, parts[0], recipe, run_folder, team, resources, watch)
            result = _test(localizer, store, parts[1], thresholds, run_folder, team, resources, watch)
            facts = {
                "train": len(parts[0]),
                "subset": partition.title(training, tested),
                **{f"train_{name}": count for name, count in oddities(parts[0].values()).items()},
                "window_s": localizer.windows.length_s,
                "coverage": 100 * len(shared) / (len(shared) + len(missing)),
                "missing": missing,
                "mistimed": mistimed,
                "store": str(store.path),
                "recipe": store.recipe,
            }
            results.append(replace(result, protocol="localize", details=result.details | facts))
        return results


def run_folders(folder: Path, count: int) -> list[Path]:
    return [folder] if count == 1 else [folder / str(number + 1) for number in range(count)]


def propose(
    run: Path, store: str | Path, *, labelled: bool, resources: Resources | None = None, watch: Watch = unwatched
) -> Predictions:
    """Proposals for every video of `store`, or with `labelled` detections, by the videos' short names."""
    (localizer, recipe), resources = Localizer.load(run), resources or Resources()
    if labelled and not localizer.classes:
        raise LabelError(f"{run} was trained on segments without labels, so it gives only proposals.")
    with open_store(store) as opened, join_team(resources.device) as team:
        remedy = f"{run} was trained on the latter; extract these videos with its model."
        if opened.width != len(localizer.mean):
            raise StoreError(f"{store} holds features {opened.width} wide, not {len(localizer.mean)}. {remedy}")
        models: list[dict[str, Any]] = [
            {key: made.get(key) for key in ("model_sha256", "clip") if key in made} for made in (opened.recipe, recipe)
        ]
        if all(models):
            require_same_recipe(*models, store=opened.path, remedy=remedy)
        names = dict(zip(opened, short_names(list(opened)), strict=True))
        return _predict(localizer, opened, names, team, resources, watch)[labelled]


def _train(
    store: Store,
    videos: dict[str, AnnotatedVideo],
    recipe: BmnRecipe,
    folder: Path,
    team: Team,
    resources: Resources,
    watch: Watch,
) -> Localizer:
    lessons = Lessons(store, videos, recipe)
    with seeded(recipe.seed):
        localizer = Localizer(store.width, lessons.windows, lessons.classes, recipe.proposals)
    entries = [store.entry(video_id) for video_id in videos]
    inputs = {
        "training features": digest(repr([(entry.rows, entry.duration, entry.checksum) for entry in entries]).encode()),
        "training segments": digest(repr([(video.name, video.segments) for video in videos.values()]).encode()),
    }
    examples, overlapping = len(lessons.examples), lessons.windows.length_s is not None
    order = Order(recipe.for_size(examples, team.size, overlapping=overlapping), examples, least_batch=team.size)
    with open_run(folder, recipe, inputs, team) as run:
        run.fields |= {"localizer": localizer.settings, "store_recipe": store.recipe}
        if not run.saved:
            lessons.prepare(localizer)
        batches = partial(lessons.batches, localizer, order, team.share(order.batch))
        train(localizer, batches, order, run, team, resources, watch)
    return localizer


def _test(
    localizer: Localizer,
    store: Store,
    videos: dict[str, AnnotatedVideo],
    thresholds: Thresholds,
    folder: Path,
    team: Team,
    resources: Resources,
    watch: Watch,
) -> Result:
    names = {video_id: video.name for video_id, video in videos.items()}
    proposals, detections = _predict(localizer, store, names, team, resources, watch)
    classes = {segment.label for video in videos.values() for segment in video.segments}
    if localizer.classes and (unseen := sorted(classes - set(localizer.classes))):
        log.warning("These test classes have no training segment, and score 0: %s.", name_some(unseen))
    # The official program refuses a label that the tested videos lack, and such a class has no part in mAP.
    detections = {name: found.with_labels_in(classes) for name, found in detections.items()}
    for kind, found in (("proposals", proposals), ("detections", detections)):
        for suffix in (".json", ".csv") if found and team.leads else ():
            write_predictions(folder / f"{kind}{suffix}", found)
    return score_segments(videos.values(), proposals, detections or None, thresholds)


def _predict(
    localizer: Localizer, store: Store, names: dict[str, str], team: Team, resources: Resources, watch: Watch
) -> tuple[Predictions, Predictions]:
    to_device(localizer, team.device).eval()
    video_ids, mine, found = list(names), team.share(len(names)), []
    for at in mine:
        clips = store[video_ids[at]]
        with autocast(team.device, mixed_dtype(team.device, resources)):
            proposals = localizer.propose(clips)
        found.append((names[video_ids[at]], proposals, localizer.classes and localizer.detect(clips, proposals)))
        watch(Progress("videos searched", len(found), len(mine)))
    found = team.pooled(found)
    return {name: proposals for name, proposals, _ in found}, {name: named for name, _, named in found if named}
