"""What a checkpoint's heads can be asked, and Grad-CAM (Selvaraju et al., 2017) for each question."""

from collections.abc import Callable
from difflib import get_close_matches
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.functional import interpolate, normalize

from hico_eval.clips import Sampling
from hico_eval.errors import ModelError, UsageError, VideoError, name_some
from hico_eval.models.checkpoint import Checkpoint, load_weights
from hico_eval.models.heads import Projection, TopicHead
from hico_eval.models.layers import mean_over_places
from hico_eval.pretrain.sampling import frames_in, incoherent_clip
from hico_eval.pretrain.settings import VidSettings
from hico_eval.video.index import Seconds

MOST_MOMENTS = 64
_TASKS = {"out": "class", "mlp_tcl": "topic", "mlp_vcl": "contrast", "mlp": "contrast"}
_TASKS |= {name: name for name in ("location", "length", "contrast")}
_CLIPS_AT_ONCE = 8


class Question(NamedTuple):
    times: Seconds
    """`[clips, frames]`: the clip to explain, and for a task on pairs its partner."""
    score: Callable[[Tensor], tuple[Tensor, str]]
    """From the clips' features to the number to explain, and its meaning in words."""


class Explainer:
    """`target` is a task, or a class's name. By default it is the checkpoint's main task."""

    def __init__(self, checkpoint: Checkpoint, target: str | None):
        self._encoder, self.clip = checkpoint.encoder().eval().requires_grad_(False), checkpoint.spec.clip
        self._heads = {task: head for name, task in _TASKS.items() if (head := _load_head(checkpoint, name))}
        if not self._heads:
            raise ModelError(f"{checkpoint.path} has no head, so it answers nothing. Pretrain or fine-tune it first.")
        count = len(checkpoint.weights.get("head.out.weight", ()))
        self._classes: list[str] = checkpoint.classes or [str(number) for number in range(count)]
        self._jumps = VidSettings(**checkpoint.recipe.get("vid", {}))
        choices = {name.casefold(): name for name in (*self._heads, *self._classes)}
        if target is not None and target.casefold() not in choices:
            near = get_close_matches(target, choices.values(), 1)
            hint = f"Did you mean {near[0]}?" if near else f"Choose from {name_some(list(choices.values()), 12)}."
            raise UsageError(f"{checkpoint.path} has no task or class {target!r}. {hint}")
        self.target = choices[target.casefold()] if target is not None else next(iter(self._heads))

    @property
    def has_topics(self) -> bool:
        return "topic" in self._heads

    def question(self, duration_s: float, start_s: float | None) -> Question:
        room = max(duration_s - self.clip.span_s, 0)
        if start_s is not None and start_s >= duration_s:
            raise VideoError(f"it lasts {duration_s:.2f} s, so it has no clip at {start_s:g} s")
        start = room / 2 if start_s is None else start_s
        if self.target in self._classes or self.target == "class":
            return Question(self.clip.picture_times(np.array([start])), self._class_score)
        if self.target in ("location", "length"):
            return self._jump_question(duration_s, start)
        farthest = 0 if start > room / 2 else room
        partner = farthest if self.target == "topic" else start + np.clip(farthest - start, -0.5, 0.5)

        def score(features: Tensor) -> tuple[Tensor, str]:
            if self.target == "topic":
                value = self._topic_logits(features)[0, 1]
                return value, f"same topic as at {partner:.1f} s: {value.sigmoid().item():.0%}"
            embeddings = self._heads["contrast"](features)
            embeddings = normalize(embeddings.relu()) if "location" in self._heads else embeddings
            value = embeddings[0] @ embeddings[1]
            return value, f"cosine to the clip at {partner:.1f} s: {value.item():.2f}"

        return Question(self.clip.picture_times(np.array([start, partner])), score)

    def heat(self, question: Question, clips: NDArray[np.uint8]) -> tuple[NDArray[np.float32], str]:
        """`[frames, size, size]`, from 0 to 1: where the first clip raises the score."""
        maps = self._encoder.last_map(torch.from_numpy(clips)).requires_grad_()
        value, meaning = question.score(mean_over_places(maps))
        (gradient,) = torch.autograd.grad(value, maps)
        weighed = (gradient[:1].mean((2, 3, 4), keepdim=True) * maps[:1].detach()).sum(1, keepdim=True)
        # A score of two unit vectors has no natural 0, so there the least helpful place takes its part.
        weighed = weighed.relu() if len(clips) == 1 else weighed - weighed.min()
        heat = interpolate(weighed, clips.shape[1:4], mode="trilinear")[0, 0]
        return (heat / heat.max().clamp_min(1e-30)).numpy(), meaning

    def moments(self, duration_s: float) -> Seconds:
        """The starts of clips that overlap by at most half."""
        count = int(np.clip(2 * duration_s / self.clip.span_s - 1, 2, MOST_MOMENTS))
        return Sampling(clips=count).starts(self.clip, duration_s)

    def topic_scores(self, clips: NDArray[np.uint8]) -> NDArray[np.float32]:
        """`[moments, moments]`: the chance that two clips are of one video."""
        features = torch.cat([self._encoder(part) for part in torch.from_numpy(clips).split(_CLIPS_AT_ONCE)])
        return self._topic_logits(features).sigmoid().numpy()

    def _topic_logits(self, features: Tensor) -> Tensor:
        head = self._heads["topic"]
        assert isinstance(head, TopicHead)
        return head.pair_logits(head.mlp(features))

    def _class_score(self, features: Tensor) -> tuple[Tensor, str]:
        logits = self._heads["class"](features)[0]
        at = self._classes.index(self.target) if self.target in self._classes else int(logits.argmax())
        return logits[at] - logits.mean(), f"{self._classes[at]}: {logits.softmax(0)[at].item():.0%}"

    def _jump_question(self, duration_s: float, start_s: float) -> Question:
        clip, jumps = self.clip, self._jumps
        total = min(frames_in(duration_s, clip), clip.frames + jumps.most_gap)
        if total < clip.frames + jumps.least_gap:
            raise VideoError(f"it lasts {duration_s:.2f} s, too short for a clip with a jump")
        frames, location, length = incoherent_clip(jumps, clip.frames, total, np.random.default_rng(0))
        truth = location if self.target == "location" else length

        def score(features: Tensor) -> tuple[Tensor, str]:
            logits = self._heads[self.target](features)[0]
            jump = f"{length + jumps.least_gap} frames skipped after frame {location + 1}"
            return logits[
                truth
            ] - logits.mean(), f"{jump}; the true {self.target}: {logits.softmax(0)[truth].item():.0%}"

        return Question(np.array([frames]) / clip.fps + np.clip(duration_s - total / clip.fps, 0, start_s), score)


def _load_head(checkpoint: Checkpoint, name: str) -> nn.Module | None:
    """Its kind and size show in its tensors, in official files too."""
    weights, prefix = checkpoint.weights, f"head.{name}."
    head: nn.Module
    if (weight := weights.get(f"{prefix}weight")) is not None:
        head = nn.Linear(weight.shape[1], len(weight))
    elif (weight := weights.get(f"{prefix}linear_a.weight")) is not None:
        head = Projection(weight.shape[1], len(weight))
    elif (weight := weights.get(f"{prefix}mlp.linear_a.weight")) is not None:
        head = TopicHead(weight.shape[1], len(weight))
    else:
        return None
    load_weights(head, weights, prefix, checkpoint.path)
    return head.eval().requires_grad_(False)
