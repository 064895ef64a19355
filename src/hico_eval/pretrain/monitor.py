"""Score a network as it trains, on labelled videos that it never trains on."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import torch

from hico_eval.datasets.matching import LabelledVideos
from hico_eval.evaluate.examples import Examples
from hico_eval.evaluate.knn import evaluate_knn
from hico_eval.evaluate.retrieval import evaluate_retrieval
from hico_eval.pretrain.objectives import Vid
from hico_eval.training import Resources
from hico_eval.training.chances import centre_crops
from hico_eval.training.library import Library, Wish
from hico_eval.training.loader import mean_outputs
from hico_eval.training.loop import autocast, mixed_dtype
from hico_eval.training.order import Draw
from hico_eval.training.video_objective import VideoObjective

_MOST_VIDEOS = 2000
_CLIPS = 3
_JUMPS = 1000


@dataclass(frozen=True)
class Monitor:
    objective: VideoObjective
    library: Library
    train: LabelledVideos
    test: LabelledVideos
    resources: Resources

    def __call__(self) -> dict[str, float]:
        device = self.library.team.device
        with autocast(device, mixed_dtype(device, self.resources)):
            train, test = self._examples(self.train), self._examples(self.test)
            jumps = self._jump_accuracies(test.ids) if isinstance(self.objective, Vid) else {}
        scores = {"knn_top1": evaluate_knn(train, test).scores["top1"]}
        return scores | {"retrieval_map": evaluate_retrieval(train, test).scores["map"]} | jumps

    def _examples(self, videos: LabelledVideos) -> Examples:
        labels = dict(zip(videos.ids[0], videos.labels, strict=True))
        chosen = np.sort(np.random.default_rng(0).permutation(len(labels))[:_MOST_VIDEOS])
        ids = [videos.ids[0][at] for at in chosen]
        means = mean_outputs(self.objective.encode, self.library, ids, self.objective.spec.clip, _CLIPS)
        return Examples.of(list(means.values()), [labels[video_id] for video_id in means], list(means))

    @torch.no_grad()
    def _jump_accuracies(self, video_ids: list[str]) -> dict[str, float]:
        """VID's own tasks, on the same jumps each time."""
        objective, spec, device = self.objective, self.objective.spec.clip, self.library.team.device
        videos = [video for id_ in video_ids if (video := self.library.videos[id_]).duration_s >= objective.shortest_s]
        draw, cut, hits = Draw(0, 1.0, np.random.default_rng(0)), partial(centre_crops, spec.size), []
        wishes, truths = [], []
        for video in videos[: _JUMPS // 2]:
            picks = [objective.pick(video, draw) for _ in range(min(8, max(1, _JUMPS // 2 // len(videos))))]
            wishes.append(Wish(video, np.concatenate([pick.times for pick in picks]), cut))
            truths.append(np.concatenate([pick.labels for pick in picks]))
        for clips, truth in zip(self.library.fetch(wishes, spec.resize), truths, strict=True):
            if clips:
                features = objective.encode(torch.from_numpy(np.stack(clips)).to(device))
                guesses = torch.stack([objective.head[task](features).argmax(1) for task in ("location", "length")], 1)
                hits.append(guesses.cpu().numpy() == truth)
        if not hits:
            return {}
        location, length = 100 * np.concatenate(hits).mean(axis=0)
        return {"unseen_location_accuracy": float(location), "unseen_length_accuracy": float(length)}
