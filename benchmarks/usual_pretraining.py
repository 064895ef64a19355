"""HiCo as research code has it: a decord reader a sample, CPU transforms a clip, fp32 eager, and losses by pairs."""

import random

import numpy as np
import torch
from torch.nn import functional

from hico_eval.pretrain.sampling import hico_starts
from hico_eval.training.augment import grayscale, recolour
from hico_eval.training.chances import HUE, RandomCrop


class Samples(torch.utils.data.Dataset):
    def __init__(self, paths, recipe):
        self.paths, self.recipe = paths, recipe

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, number):
        import decord

        reader, clip = decord.VideoReader(str(self.paths[number]), num_threads=1), self.recipe.clip
        fps, chances = reader.get_avg_fps(), [random.random() for _ in range(3)]
        starts = hico_starts(self.recipe.hico, clip.span_s, len(reader) / fps, 0.5, chances)
        frames = np.minimum(clip.picture_times(np.array(starts)) * fps, len(reader) - 1).astype(int)
        return torch.stack([self.transform(torch.from_numpy(reader.get_batch(row).asnumpy())) for row in frames])

    def transform(self, frames):
        settings, size = self.recipe.augment, self.recipe.clip.size
        crop = RandomCrop(size, settings.area, settings.aspect, 0)
        top, left, height, width = crop.box(*frames.shape[1:3], np.random.default_rng(random.getrandbits(32)))
        frames = frames[:, top : top + height, left : left + width].permute(0, 3, 1, 2) / 255
        frames = functional.interpolate(frames, (size, size), mode="bilinear").contiguous()[None]
        for operation in random.sample(range(4), 4) if random.random() < settings.jitter_chance else ():
            swing = random.uniform(-1, 1)
            amount = swing * settings.hue if operation == HUE else 1 + swing * settings.jitter
            frames = recolour(frames, operation, torch.tensor(amount))
        if random.random() < settings.gray_chance:
            frames = grayscale(frames).expand_as(frames)
        frames = frames.flip(-1) if random.random() < settings.flip_chance else frames
        return (frames[0].transpose(0, 1) - 0.45) / 0.225


def batches(paths, recipe, workers):
    loader = torch.utils.data.DataLoader(
        Samples(paths, recipe),
        recipe.batch,
        shuffle=True,
        drop_last=True,
        num_workers=workers,
        multiprocessing_context="fork" if workers else None,
    )
    return (batch.flatten(0, 1) for batch in loader)


def losses(head, features):
    """Every pair is built, once; the official code builds each a second time, swapped."""
    embeddings, topics, count = head["mlp_vcl"](features), head["mlp_tcl"].mlp(features), len(features)
    clip = torch.arange(count, device=features.device)
    other, anchors = clip[:, None] // 3 != clip // 3, clip[clip % 3 < 2]
    likeness = torch.exp(embeddings @ embeddings.T / 0.1)
    positive = likeness[anchors, anchors + 1 - 2 * (anchors % 3)]
    visual = -torch.log(positive / (positive + (likeness * other).sum(1)[anchors])).mean()
    pairs = torch.cat([topics[:, None].expand(-1, count, -1), topics[None].expand(count, -1, -1)], dim=2)
    chances = head["mlp_tcl"].topical_predictor(pairs)[..., 0].sigmoid()
    same, different = chances[~other & (clip[:, None] != clip)], chances[other]
    topical = (
        -((1 - same).sqrt() * (same + 1e-5).log()).mean() - (different.sqrt() * (1 - different + 1e-5).log()).mean()
    )
    return visual + topical
