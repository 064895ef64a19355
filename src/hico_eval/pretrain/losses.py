"""The pretraining losses. Rows are videos, each with its clips in a row: first, near, and then far."""

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid, softplus


def contrastive_loss(embeddings: Tensor, positives: int, temperature: float) -> Tensor:
    """InfoNCE on unit vectors `[videos, clips, D]`: HiCo's visual consistency loss, SimCLR's, and VID's contrast.

    The first `positives` clips of a video are each other's positives, a pair at a time. All clips of other
    videos are negatives.
    """
    videos, anchors = len(embeddings), embeddings[:, :positives]
    with torch.autocast(embeddings.device.type, enabled=False):
        scores = torch.einsum("vad,wbd->vawb", anchors / temperature, embeddings)
        own = torch.eye(videos, dtype=torch.bool, device=scores.device)[:, None, :, None]
        negatives = scores.masked_fill(own, -torch.inf).logsumexp((2, 3))
        losses = softplus(negatives[..., None] - anchors @ anchors.mT / temperature)
        others = 1 - torch.eye(positives, device=scores.device)
        return (losses * others).sum() / (videos * positives * (positives - 1))


def topic_loss(logits: Tensor, positive_pairs: Tensor, gamma: float, *, both_orders: bool = True) -> Tensor:
    """HiCo's topical consistency loss (Qing et al., 2022): a focal loss on whether two clips share a video.

    `logits` is `[videos * clips, videos * clips]`, and `positive_pairs` `[clips, clips]` marks the pairs of one video
    that count. The logarithms come from logsigmoid, whose gradient stays finite when a probability rounds to 1.
    """
    videos = len(logits) // len(positive_pairs)
    own = torch.eye(videos, device=logits.device)
    positive = torch.kron(own, positive_pairs.to(own))
    negative = torch.kron(1 - own, torch.ones_like(positive_pairs).to(own))
    if not both_orders:
        positive, negative = positive.triu(), negative.triu()
    log_same, log_other = logsigmoid(logits), logsigmoid(-logits)
    missed = (positive * torch.exp(gamma * log_other) * log_same).sum() / positive.sum()
    mistaken = (negative * torch.exp(gamma * log_same) * log_other).sum() / negative.sum()
    return -missed - mistaken
