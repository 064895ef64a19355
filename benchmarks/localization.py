"""BMN beside the same network in the usual order, and ActivityNet's metrics as whole commands."""

import json

import numpy as np
import torch
from harness import WORK, main, peak_gb_of, reference_data, report, seconds_of, timed

from hico_eval.datasets.annotation_files import read_annotations
from hico_eval.datasets.annotations import Partition
from hico_eval.localize.losses import Targets, bmn_loss, targets_of
from hico_eval.localize.suppression import candidates, soft_nms
from hico_eval.machine import keep_freed_memory
from hico_eval.models.bmn import Bmn, Confidence, sampling_weights
from hico_eval.training import Resources
from hico_eval.training.loop import autocast, mixed_dtype, to_device

BATCH, WIDTH, CELLS, CPU = 4, 400, 100, torch.device("cpu")


class UsualBmn(Bmn):
    """Samples every cell's features with one dense product, and then convolves them."""

    def __init__(self, width, steps):
        super().__init__(width, steps)
        self.mask = sampling_weights(steps).to_dense().T.reshape(steps, -1)

    def forward(self, features):
        base = self.x_1d_b(features)
        sampled = (self.x_1d_p(base) @ self.mask).view(len(base), 256, 32, self.steps, self.steps)
        cells = self.x_2d_p(self.x_3d_p(sampled).relu_()[:, :, 0])
        return Confidence(cells.sigmoid(), self.x_1d_s(base)[:, 0].sigmoid(), self.x_1d_e(base)[:, 0].sigmoid())


def network(ours):
    torch.manual_seed(0)
    return to_device(Bmn(WIDTH, CELLS), CPU) if ours else UsualBmn(WIDTH, CELLS), torch.randn(BATCH, WIDTH, CELLS)


def training_step(ours, dtype=None):
    bmn, features = network(ours)
    optimizer, chances = torch.optim.AdamW(bmn.parameters(), fused=True), torch.rand(2, BATCH, CELLS, CELLS)
    targets = Targets(*(torch.stack([part] * BATCH) for part in targets_of(np.array([[0.2, 0.6]]), CELLS)))

    def step():
        with autocast(CPU, dtype):
            loss = bmn_loss(bmn(features), targets, chances)["loss"]
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()

    return step


def inference(ours, dtype=None):
    bmn, features = network(ours)

    @torch.no_grad()
    def propose():
        with autocast(CPU, dtype):
            found = bmn(features[:1])
        return soft_nms(*candidates(*(part[0].numpy() for part in found))[:2], 100)[1]

    return propose


def bmn():
    np.testing.assert_allclose(inference(False)(), inference(True)(), atol=1e-6)
    large, small = (peak_gb_of(training_step, ours) for ours in (False, True))
    keep_freed_memory()  # For both.
    seconds = {}
    for title, work, count, target in (("training", training_step, BATCH, 15), ("inference", inference, 1, 8)):
        slow, fast = seconds_of(work(False), 2) / count, seconds_of(work(True), 6) / count
        seconds[title] = seconds_of(work(True, mixed_dtype(CPU, Resources())), 6) / count
        report(f"{title}, a video, in the usual order", 1000 * slow, "ms")
        report("  ours, in fp32 with equal outputs", 1000 * fast, "ms")
        report("  against the usual order", slow / fast, "x", at_least=target)
        report("  ours, in the default mixed precision", 1000 * seconds[title], "ms")
    report(f"a training step's memory, against the usual {large:.1f} GB", 100 * small / large, "%", at_most=25)
    total = 10 * 9649 * seconds["training"] + 4728 * seconds["inference"]
    report("ActivityNet's 10 epochs of 9,649 videos and 4,728 tested, at these rates", total / 3600, "hours")


def metrics():
    """100 jittered guesses for each of 5,000 of ActivityNet's videos."""
    random, results, database = np.random.default_rng(0), {}, {}
    videos = Partition().divide(read_annotations([reference_data() / "annotations/activitynet/bmn"]))[0][:5000]
    classes = sorted({segment.label for video in videos for segment in video.segments})
    for video in videos:
        truth = [{"segment": segment[:2], "label": segment.label} for segment in video.segments]
        database[video.name] = {"subset": "validation", "duration": video.duration, "annotations": truth}
        results[video.name] = [
            {
                "segment": sorted(np.abs(segment[:2] + random.normal(0, video.duration / 8, 2)).tolist()),
                "score": random.random(),
                "label": segment.label if random.random() < 0.5 else classes[random.integers(len(classes))],
            }
            for segment in (video.segments * 100)[:100]
        ]
    (WORK / "truth.json").write_text(json.dumps({"database": database}))
    unlabelled = {name: [item | {"label": None} for item in items] for name, items in results.items()}
    for title, content, target in (("AR and AUC", unlabelled, 3), ("AR, AUC and detection mAP", results, 5)):
        (WORK / "results.json").write_text(json.dumps({"results": content}).replace(', "label": null', ""))
        run = timed("hico-eval", "proposals", "--results", WORK / "results.json", "--annotations", WORK / "truth.json")
        report(f"{title}, 5,000 videos x 100", run.seconds, "s", at_most=target)


if __name__ == "__main__":
    main(__doc__, bmn, metrics)
