"""Batches of clips from untrimmed videos: augmented ones to train on, and extraction's own to test on."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import batched, tee
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from hico_eval.clips import ClipSpec, Sampling
from hico_eval.errors import HicoError, name_some
from hico_eval.training import Progress, Watch, unwatched
from hico_eval.training.augment import Crops
from hico_eval.training.chances import Colours, RandomCrop, centre_crops, draw_colours
from hico_eval.training.footage import Clip, Video
from hico_eval.training.library import Library, Wish
from hico_eval.training.order import Draw, Order
from hico_eval.training.run_folder import Run
from hico_eval.training.settings import AugmentSettings
from hico_eval.video.index import Seconds

_TEST_BATCH_BYTES = 4 * 2**20


class Picks(NamedTuple):
    """The clips that an objective wants of one video."""

    times: Seconds
    """`[clips, frames]`."""
    labels: NDArray[np.int64]
    """`[clips, tasks]`."""


class ClipBatch(NamedTuple):
    """Video by video, each with its clips in a row."""

    crops: Crops
    labels: Tensor


class _Example(NamedTuple):
    wish: Wish
    labels: NDArray[np.int64]
    flips: NDArray[np.bool_]
    colours: Colours


@dataclass(frozen=True)
class ClipLoader:
    library: Library
    video_ids: Sequence[str]
    order: Order
    pick: Callable[[Video, Draw], Picks]
    size: int
    augment: AugmentSettings

    def __call__(self, first_step: int) -> Iterator[ClipBatch]:
        """A video that can't be read leaves its batch smaller; nothing stands in for it."""
        places = self.library.team.share(self.order.batch)
        asked, answered = tee(self._examples(draws) for draws in self.order.draws(first_step, places))
        fetched = self.library.fetch((example.wish for step in asked for example in step), ahead=2 * len(places))
        for step in answered:
            read = [(example, clips) for example in step if (clips := next(fetched))]
            if len(read) < min(2, len(places)):
                raise HicoError(
                    f"Too few videos of a batch can be read: {name_some(list(self.library.left_out)[::-1])} failed. "
                    "Make them readable and run the same command to go on."
                )
            yield self._batch([example for example, _ in read], [clip for _, clips in read for clip in clips])

    def _examples(self, draws: list[Draw]) -> list[_Example]:
        settings, examples = self.augment, []
        area = settings.area if settings.crop == "resized" else None
        for draw in draws:
            if video := self.library.videos.get(self.video_ids[draw.example]):
                times, labels = self.pick(video, draw)
                crop = RandomCrop(self.size, area, settings.aspect, int(draw.random.integers(2**63)))
                flips = draw.random.random(len(times)) < settings.flip_chance
                colours = draw_colours(settings, len(times), times.shape[1], draw.random)
                examples.append(_Example(Wish(video, times, crop), labels, flips, colours))
        return examples

    def _batch(self, examples: list[_Example], clips: list[Clip]) -> ClipBatch:
        tensors = [torch.from_numpy(clip) for clip in clips]
        if self.library.team.device.type == "cuda":
            tensors = [tensor.pin_memory() for tensor in tensors]
        _, labels, flips, colours = zip(*examples, strict=True)
        colours = Colours(*map(np.concatenate, zip(*colours, strict=True)))
        crops = Crops(tensors, np.concatenate(flips), colours, self.size, self.augment.gray_first)
        return ClipBatch(crops, torch.from_numpy(np.concatenate(labels)))


def training_videos(run: Run, named: Sequence[str], library: Library) -> list[str]:
    """The videos that `run` draws from: those usable when it began, so that its order never shifts."""
    videos = run.saved.get("videos") or {video_id: video_id not in library.left_out for video_id in named}
    if added := [video_id for video_id in named if video_id not in videos]:
        raise HicoError(
            f"{run.path} holds a run on other videos: {name_some(added)} were not among them. Name the same "
            "videos to resume it, or choose a new folder with -o."
        )
    for video_id, used in videos.items():
        if not (used and video_id in library.videos):
            library.leave_out(video_id, "it is gone" if used else "it could not be used when the run began")
    run.fields["videos"] = videos
    return [video_id for video_id, used in videos.items() if used]


@torch.no_grad()
def mean_outputs(
    network: Callable[[Tensor], Tensor],
    library: Library,
    video_ids: Sequence[str],
    spec: ClipSpec,
    clips: int,
    watch: Watch = unwatched,
) -> dict[str, NDArray[np.float32]]:
    """For each video that can be read, the mean of `network` over the clips that `--clips` would extract."""
    team, sampling, cut = library.team, Sampling(clips=clips), partial(centre_crops, spec.size)
    videos = [video for at in team.share(len(video_ids)) if (video := library.videos.get(video_ids[at]))]
    wishes = (Wish(video, spec.picture_times(sampling.starts(spec, video.duration_s)), cut) for video in videos)
    read = (pair for pair in zip(videos, library.fetch(wishes, spec.resize), strict=True) if pair[1])
    means = []
    for batch in batched(read, max(1, _TEST_BATCH_BYTES // (clips * int(np.prod(spec.shape)))), strict=False):
        pictures = torch.from_numpy(np.stack([clip for _, its_clips in batch for clip in its_clips]))
        outputs = network(pictures.to(team.device)).float().unflatten(0, (-1, clips)).mean(1).cpu().numpy()
        means += [(video.video_id, mean) for (video, _), mean in zip(batch, outputs, strict=True)]
        watch(Progress("videos tested", len(means), len(videos)))
    return dict(team.pooled(means))
