"""Training runs that take seconds."""

import json

import torch

from hico_eval.pretrain.settings import PretrainRecipe
from hico_eval.training.recipes import read_recipe

TINY = ["clip.frames=3", "clip.fps=10", "clip.size=24", "clip.resize=32", "augment.source_size=32", "batch=4"]


def tiny_recipe(name="hico-small", *changes):
    return read_recipe(PretrainRecipe, "pretrain", name, [*TINY, "epochs=1", "passes=1", *changes])


def weights_of(run):
    return torch.load(run / "checkpoint.pt", weights_only=True)["model_state"]


def log_of(run):
    path = run / "log.jsonl"
    return [json.loads(line) for line in path.read_text().split("\n")[:-1]] if path.exists() else []
