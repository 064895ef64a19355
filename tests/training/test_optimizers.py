import json

import numpy as np
import pytest
import torch
from support.golden import assert_close
from torch import nn

from hico_eval.training.optimizers import build_optimizer, peak_rate, rate_at
from hico_eval.training.settings import OptimizerSettings


def test_lars_equals_the_official_code(reference):
    golden = np.load(reference / "golden/lars.npz")
    model = nn.ModuleDict({"conv": nn.Conv1d(3, 4, 3, bias=False), "fc": nn.Linear(1, 4), "bn": nn.BatchNorm1d(4)})
    model.double().fc.weight.requires_grad_(False)
    weights = {name: weight for name, weight in model.named_parameters() if weight.requires_grad}
    for name, weight in weights.items():
        weight.data = torch.tensor(golden[f"init/{name}"])
    optimizer = build_optimizer(model, OptimizerSettings(name="lars", lr=1, weight_decay=0.01))
    for step, rate in enumerate(golden["lrs"]):
        for group in optimizer.param_groups:
            group["lr"] = rate
        for name, weight in weights.items():
            weight.grad = torch.tensor(golden[f"grads/{name}"][step])
        optimizer.step()
        for name, weight in weights.items():
            assert_close(weight, golden[f"excluded/{name}"][step], 1e-9)


def test_schedules_equal_the_official_code(reference):
    for case in json.loads((reference / "golden/lr_schedule.json").read_text()):
        warmup = {"warmup_epochs": case["warmup_epochs"], "start_lr": case["warmup_start_lr"]}
        settings = OptimizerSettings(name="lars", lr=case["peak_lr"], **warmup)
        rates = [rate_at(settings, settings.lr, epoch, case["total_epochs"]) for epoch in case["epochs"]]
        assert_close(rates, case["lr"], 1e-9)


def test_the_rate_scales_with_clips_and_falls_in_steps():
    assert peak_rate(OptimizerSettings(name="lars", lr=0.3, lr_per_clips=256), 3 * 256) == pytest.approx(0.9)
    steps = OptimizerSettings(name="sgd", lr=1, schedule="steps")
    assert [rate_at(steps, 1, epoch, 18) for epoch in (0, 5.9, 6, 17)] == pytest.approx([1, 1, 0.1, 0.01])
