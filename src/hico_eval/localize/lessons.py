"""What a localizer learns from: windows of the training videos, and their true segments."""

import logging
from collections.abc import Iterator, Mapping

import numpy as np
import torch

from hico_eval.datasets.annotations import AnnotatedVideo
from hico_eval.errors import LabelError, StoreError
from hico_eval.evaluate.examples import class_numbers
from hico_eval.evaluate.linear import train_probe
from hico_eval.localize.localizer import Localizer, WindowBatch
from hico_eval.localize.losses import Targets, targets_of
from hico_eval.localize.settings import BmnRecipe
from hico_eval.localize.windows import MOST_STRETCH, Floats, Windows
from hico_eval.store.reader import Store
from hico_eval.store.tracks import cells_of, pool_features
from hico_eval.training.order import Draw, Order

log = logging.getLogger(__name__)

_EMPTY_WINDOWS = 0.25  # For each one with a segment; more would drown those in long, quiet videos.
_MOST_VIDEOS_MEASURED = 1000


class Lessons:
    def __init__(self, store: Store, videos: Mapping[str, AnnotatedVideo], recipe: BmnRecipe):
        self._store = store
        self.segments: dict[str, Floats] = {}
        """Each video's segments, cut to its stored length, without those that leaves empty."""
        self._labels: list[str] = []
        for video_id, video in videos.items():
            times = np.array([segment[:2] for segment in video.segments]).reshape(-1, 2)
            times = times.clip(0, store.entry(video_id).duration)
            self.segments[video_id] = times[kept := times[:, 1] > times[:, 0]]
            self._labels += [segment.label for segment, keeps in zip(video.segments, kept, strict=True) if keeps]
        if not self._labels:
            raise LabelError("No training segment lies inside its video. Check that the times are in seconds.")
        self.classes = sorted(set(self._labels) - {""})
        self.windows = self._choose_windows(recipe)
        self.examples = self._list_examples()

    def prepare(self, localizer: Localizer) -> None:
        """Measure the features' scale, and fit the segment classifier."""
        ids = list(self.segments)[:: 1 + len(self.segments) // _MOST_VIDEOS_MEASURED]
        sample = np.concatenate(
            [pool_features(clips := self._store[id_], cells_of(0, clips.duration, 32)) for id_ in ids]
        )
        if not np.isfinite(sample).all():
            raise StoreError(f"{self._store.path} has features that are not finite. Run hico-store verify.")
        mean, deviation = sample.mean(axis=0, dtype=np.float64), sample.std(axis=0, dtype=np.float64)
        # A feature that hardly varies in the sample must not explode when it does.
        deviation = np.maximum(deviation, max(0.1 * float(np.median(deviation)), 1e-3 * float(deviation.mean())) or 1)
        localizer.mean.copy_(torch.from_numpy(mean))
        localizer.deviation.copy_(torch.from_numpy(deviation))
        if len(self.classes) < 2:
            return
        ids = [video_id for video_id, times in self.segments.items() if len(times)]
        vectors = np.concatenate([pool_features(self._store[id_], self.segments[id_]) for id_ in ids])
        groups = np.repeat(ids, [len(self.segments[video_id]) for video_id in ids])
        labels = class_numbers(self._labels, self.classes)
        probe = train_probe(localizer.standardised(vectors), labels, groups.tolist(), len(self.classes))
        localizer.classifier.copy_(torch.from_numpy(probe.as_matrix()))

    def batches(self, localizer: Localizer, order: Order, places: range, first_step: int) -> Iterator[WindowBatch]:
        for draws in order.draws(first_step, places):
            features, targets, chances = zip(*(self._example(localizer, draw) for draw in draws), strict=True)
            targets = Targets(*map(torch.stack, zip(*targets, strict=True)))
            yield WindowBatch(torch.stack(features), targets, torch.stack(chances, dim=1))

    def _example(self, localizer: Localizer, draw: Draw) -> WindowBatch:
        (video_id, span), cells = self.examples[draw.example], self.windows.cells
        if self.windows.length_s:  # Moving and stretching a window makes a new example of it.
            centre = span.mean() + self.windows.length_s * draw.random.uniform(-0.25, 0.25)
            span = centre + np.array([-0.5, 0.5]) * self.windows.length_s * MOST_STRETCH ** draw.random.uniform(-1, 1)
        shares = (self.segments[video_id] - span[0]) / (span[1] - span[0])
        targets = targets_of(shares[(shares[:, 1] > 0) & (shares[:, 0] < 1)], cells)
        chances = torch.from_numpy(draw.random.random((2, cells, cells), np.float32))
        return WindowBatch(localizer.window_features(self._store[video_id], span), targets, chances)

    def _choose_windows(self, recipe: BmnRecipe) -> Windows:
        lengths = np.concatenate([times[:, 1] - times[:, 0] for times in self.segments.values()])
        counts = [len(times) for times in self.segments.values()]
        durations = np.repeat([self._store.entry(video_id).duration for video_id in self.segments], counts)
        if recipe.window_s == "auto":
            windows = Windows.for_segments(recipe.cells, lengths, durations)
        else:
            windows = Windows(recipe.cells, None if recipe.window_s == "whole" else recipe.window_s)
        typical = (
            f"The median segment lasts {np.median(lengths):.3g} s, {np.median(lengths / durations):.1%} of its video"
        )
        if windows.length_s is None:
            log.info("%s. Each video is resampled whole to %s cells, as in the paper.", typical, windows.cells)
        else:
            log.info("%s. Using overlapping windows of %g s; --set window_s changes that.", typical, windows.length_s)
            if too_long := int((lengths > windows.length_s).sum()):
                log.warning("%s of %s training segments are longer than a window.", too_long, len(lengths))
        return windows

    def _list_examples(self) -> list[tuple[str, Floats]]:
        full: list[tuple[str, Floats]] = []
        empty: list[tuple[str, Floats]] = []
        for video_id, times in self.segments.items():
            for span in self.windows.spans(self._store.entry(video_id).duration):
                (full if ((times[:, 1] > span[0]) & (times[:, 0] < span[1])).any() else empty).append((video_id, span))
        chosen = np.random.default_rng(0).permutation(len(empty))[: round(_EMPTY_WINDOWS * len(full))]
        return full + [empty[at] for at in chosen]
