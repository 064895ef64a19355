"""HiCo (Qing et al., CVPR 2022) with its baseline SimCLR, and VID (Cao et al., 2021)."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, normalize, relu

from hico_eval.models.encoder import EncoderSpec
from hico_eval.models.heads import EMBEDDING, Projection, TopicHead
from hico_eval.pretrain.losses import contrastive_loss, topic_loss
from hico_eval.pretrain.sampling import frames_in, hico_starts, incoherent_clip
from hico_eval.pretrain.settings import SIMCLR, HicoSettings, PretrainRecipe, VidSettings
from hico_eval.training.footage import Video
from hico_eval.training.loader import Picks
from hico_eval.training.order import Draw
from hico_eval.training.team import gathered
from hico_eval.training.video_objective import VideoObjective


def build_objective(recipe: PretrainRecipe) -> VideoObjective:
    spec = EncoderSpec(backbone=recipe.backbone, clip=recipe.clip, bn_eps=recipe.bn_eps)
    match recipe.method:
        case "hico":
            return Hico(spec, recipe.hico, "mlp_vcl")
        case "simclr":
            return Hico(spec, recipe.hico.model_copy(update=SIMCLR), "mlp")
        case "vid":
            return Vid(spec, recipe.vid)


class Hico(VideoObjective):
    """Clips that are near in time should look alike; clips of one video, however far apart, share a topic."""

    def __init__(self, spec: EncoderSpec, settings: HicoSettings, projection_name: str):
        super().__init__(spec)
        self.settings, self._projection_name = settings, projection_name
        self.clips_a_video, self.shortest_s = 2 + bool(settings.far_losses), spec.clip.span_s / 2
        if "contrast" in settings.near_losses:
            self.head[projection_name] = Projection(self.backbone.width, settings.head_width)
        if "topic" in settings.near_losses + settings.far_losses:
            self.head["mlp_tcl"] = TopicHead(self.backbone.width, settings.head_width)
        near, far = ("topic" in losses for losses in (settings.near_losses, settings.far_losses))
        pairs = torch.tensor([[False, near, far], [near, False, far], [far, far, False]])
        self._topic_pairs = pairs[: self.clips_a_video, : self.clips_a_video].contiguous()

    def pick(self, video: Video, draw: Draw) -> Picks:
        clip, chances = self.spec.clip, draw.random.random(3).tolist()
        starts = hico_starts(self.settings, clip.span_s, video.duration_s, draw.progress, chances)
        return Picks(clip.picture_times(np.array(starts)), np.empty((len(starts), 0), np.int64))

    def losses(self, features: Tensor, labels: Tensor) -> dict[str, Tensor]:
        settings, losses = self.settings, {}
        if self._projection_name in self.head:
            embeddings = gathered(self.head[self._projection_name](features)).unflatten(0, (-1, self.clips_a_video))
            positives = 2 + ("contrast" in settings.far_losses)
            embeddings = embeddings if settings.far_negatives else embeddings[:, :positives]
            losses["contrast_loss"] = contrastive_loss(embeddings, positives, settings.temperature)
        if "mlp_tcl" in self.head:
            head = self.head["mlp_tcl"]
            assert isinstance(head, TopicHead)
            topics = head.mlp(features)
            logits = head.pair_logits(gathered(topics) if settings.topic_pairs == "batch" else topics)
            losses["topic_loss"] = topic_loss(
                logits, self._topic_pairs, settings.gamma, both_orders=settings.both_orders
            )
        return {"loss": torch.stack(list(losses.values())).sum(), **losses}


class Vid(VideoObjective):
    """Each clip skips some frames. The network says where and how many, and tells the video's other clip."""

    clips_a_video = 2

    def __init__(self, spec: EncoderSpec, settings: VidSettings):
        super().__init__(spec)
        self.settings = settings
        self.shortest_s = (spec.clip.frames + settings.least_gap - 0.5) / spec.clip.fps
        self.head["location"] = nn.Linear(self.backbone.width, spec.clip.frames - 1)
        self.head["length"] = nn.Linear(self.backbone.width, settings.most_gap - settings.least_gap + 1)
        self.head["contrast"] = nn.Linear(self.backbone.width, EMBEDDING)
        if settings.motion_start:
            _start_from_motion(self.backbone)

    def pick(self, video: Video, draw: Draw) -> Picks:
        spec, total = self.spec.clip, frames_in(video.duration_s, self.spec.clip)
        clips = [incoherent_clip(self.settings, spec.frames, total, draw.random) for _ in range(2)]
        return Picks(np.array([clip[0] for clip in clips]) / spec.fps, np.array([clip[1:] for clip in clips]))

    def losses(self, features: Tensor, labels: Tensor) -> dict[str, Tensor]:
        features, labels, dtype = gathered(features.to(self.scale.dtype)), gathered(labels), self.scale.dtype
        embeddings = normalize(relu(self.head["contrast"](features).to(dtype)), dim=1, eps=1e-6)
        results = {"contrast_loss": contrastive_loss(embeddings.unflatten(0, (-1, 2)), 2, temperature=1)}
        for task, truth in zip(("location", "length"), labels.T, strict=True):
            logits = self.head[task](features).to(dtype)
            results[f"{task}_loss"] = cross_entropy(logits, truth)
            results[f"{task}_accuracy"] = 100 * (logits.argmax(1) == truth).float().mean()
        total = self.settings.location_weight * results["location_loss"]
        total = total + self.settings.length_weight * results["length_loss"]
        return {"loss": total + self.settings.contrast_weight * results["contrast_loss"], **results}


@torch.no_grad()
def _start_from_motion(backbone: nn.Module) -> None:
    """Make each filter of the first convolution in time sum to 0 over its taps.

    From the usual start, what stands still drowns the jump, and a short run never leaves chance. The batch norm that
    follows undoes the scaling, which only keeps the first steps from erasing this.
    """
    first = next(layer for layer in backbone.modules() if isinstance(layer, nn.Conv3d) and layer.kernel_size[0] > 1)
    first.weight.sub_(first.weight.mean(2, keepdim=True)).mul_(10)
