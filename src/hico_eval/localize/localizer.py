"""BMN with all that turns a video's stored features into proposals and detections."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from hico_eval.datasets.predictions import Predicted
from hico_eval.errors import ModelError
from hico_eval.localize.losses import Targets, bmn_loss
from hico_eval.localize.suppression import candidates, soft_nms
from hico_eval.localize.windows import Floats, Windows
from hico_eval.models.bmn import Bmn
from hico_eval.models.checkpoint import load_weights, read_tensors
from hico_eval.store.layout import Clips
from hico_eval.store.tracks import pool_features
from hico_eval.training.loop import Objective
from hico_eval.training.run_folder import CHECKPOINT

_PROPOSALS_A_WINDOW = 10
_CLASSES_A_PROPOSAL = 2


class WindowBatch(NamedTuple):
    features: Tensor
    """`[windows, D, cells]`, standardised."""
    targets: Targets
    chances: Tensor


class Localizer(Objective):
    unit = "windows"

    def __init__(self, width: int, windows: Windows, classes: Sequence[str], count: int):
        super().__init__()
        self.windows, self.classes, self.count = windows, list(classes), count
        self.bmn = Bmn(width, windows.cells)
        self.mean, self.deviation = nn.Buffer(torch.zeros(width)), nn.Buffer(torch.ones(width))
        # The segment classifier, on standardised features; the last column is its bias.
        self.classifier = nn.Buffer(torch.zeros(len(classes), width + 1))

    @classmethod
    def load(cls, path: Path) -> tuple[Localizer, dict[str, Any]]:
        """A finished run's localizer, and the recipe of the store that it was trained on."""
        path = path / CHECKPOINT if path.is_dir() else path
        saved = read_tensors(path)
        if "localizer" not in saved:
            raise ModelError(f"{path} is not from hico-eval localize. Name the folder that its -o wrote.")
        if "optimizer_state" in saved:
            raise ModelError(f"{path} is from a run that has not ended. Run its hico-eval localize again to finish it.")
        settings = saved["localizer"]
        localizer = cls(**settings | {"windows": Windows(**settings["windows"])})
        load_weights(localizer, saved["model_state"], "", path)
        return localizer, saved["store_recipe"]

    @property
    def settings(self) -> dict[str, Any]:
        return {"width": len(self.mean), "windows": asdict(self.windows), "classes": self.classes, "count": self.count}

    def forward(self, batch: WindowBatch) -> dict[str, Tensor]:
        device = self.mean.device
        targets = Targets(*(part.to(device) for part in batch.targets))
        return bmn_loss(self.bmn(batch.features.to(device)), targets, batch.chances.to(device))

    def compile_network(self) -> None:
        self.bmn.compile()

    def standardised(self, features: NDArray[np.float32]) -> NDArray[np.float32]:
        return np.asarray((features - self.mean.cpu().numpy()) / self.deviation.cpu().numpy())

    def window_features(self, clips: Clips, span: Floats) -> Tensor:
        """`[D, cells]`, with zeros outside the video."""
        features = self.standardised(self.windows.features(clips, span))
        return torch.from_numpy(features * self.windows.inside(clips.duration, span)[:, None]).T

    def propose(self, clips: Clips) -> Predicted:
        spans = self.windows.spans(clips.duration)
        length_s = spans[0, 1]
        parts = [
            part
            for windows in self.windows.stretched()
            for part in self._by_window(clips, windows.spans(clips.duration))
        ]
        times, scores = (np.concatenate(column) for column in zip(*(part[:2] for part in parts), strict=True))
        rows, scores = soft_nms(times / length_s, scores, max(self.count, _PROPOSALS_A_WINDOW * len(spans)))
        return Predicted(times[rows].round(6), scores)

    def detect(self, clips: Clips, proposals: Predicted) -> Predicted:
        """Each proposal under its likeliest classes, with the two scores multiplied; as many as there were."""
        if not len(proposals.scores):
            return proposals._replace(labels=[])
        features, weights = self.standardised(pool_features(clips, proposals.times)), self.classifier.cpu()
        chances = torch.softmax(torch.from_numpy(features) @ weights[:, :-1].T + weights[:, -1], dim=1)
        best, classes = (part.numpy() for part in chances.topk(min(_CLASSES_A_PROPOSAL, len(self.classes))))
        scores = (proposals.scores[:, None] * best).ravel()
        kept = np.argsort(-scores, kind="stable")[: len(proposals.scores)]
        labels = [self.classes[number] for number in classes.ravel()[kept]]
        return Predicted(proposals.times[kept // best.shape[1]], scores[kept], labels)

    @torch.no_grad()
    def _by_window(self, clips: Clips, spans: Floats) -> Iterator[Predicted]:
        """Each window's candidates, in seconds. Where there are windows, each gives only its own short list."""
        cells = self.windows.cells
        for number, span in enumerate(spans):
            confidence = self.bmn(self.window_features(clips, span)[None].to(self.mean.device))
            shares, scores, _ = candidates(*(part[0].cpu().numpy() for part in confidence))
            times = span[0] + shares * (span[1] - span[0])
            # What touches the cut between two windows is seen whole by the other one.
            sound = (times[:, 0] < clips.duration) & (times[:, 1] < clips.duration + (span[1] - span[0]) / cells)
            sound &= (shares[:, 0] > 0) | (number == 0)
            sound &= (shares[:, 1] < 1 - 1.5 / cells) | (number == len(spans) - 1)
            rows = np.flatnonzero(sound)
            if self.windows.length_s:
                rows = rows[soft_nms(shares[rows], scores[rows], self.count)[0]]
            yield Predicted(np.minimum(times[rows], clips.duration), scores[rows])
