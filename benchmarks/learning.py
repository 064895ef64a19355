"""What the small recipes learn from the sample of UCF101, on its test list, and BMN from 50 Salads. Takes an hour."""

import json

import numpy as np
from harness import WORK, made, main, reference_data, report, timed

from hico_eval.demo import write_video


def ucf101():
    folder = reference_data() / "ucf101"
    return ("--videos", folder / "videos"), ("--splits", folder / "splits")


def scored(*arguments):
    run = timed(*arguments, "--json")
    return json.loads(run.stdout) | {"minutes": run.seconds / 60}


def pretrained(recipe, name, *changes):
    """Pretrain, export, extract ten clips a video and score them, as a user would."""
    videos, splits = ucf101()
    run = scored("hico-pretrain", "--recipe", recipe, *videos, *splits, "-o", WORK / name, "--seed", 0, *changes)
    timed("hico-export", WORK / name, "-o", model := WORK / f"{name}.onnx")
    timed("hico-extract", "--model", model, *videos, "--clips", 10, "-o", store := WORK / f"{name}.h5")
    found, probe = (scored("hico-eval", protocol, "--feats", store, *splits) for protocol in ("retrieval", "linear"))
    report(f"{name}: pretraining", run["minutes"], "minutes", at_most=20)
    report(f"  mAP, interval {np.round(found['intervals']['map'], 1)}", found["map"], "%")
    report("  R@1", found["recall"]["1"], "%")
    report("  linear probe", probe["top1"], "%")
    report_jumps(run["scores"])
    return found["map"]


def report_jumps(scores):
    for task in ("location", "length"):
        if f"unseen_{task}_accuracy" in scores:
            report(f"  {task} detection on unseen videos", scores[f"unseen_{task}_accuracy"], "%")


def hico():
    before = pretrained("hico-small", "untrained", "--set", "epochs=0")
    report("hico-small's gain in mAP", pretrained("hico-small", "hico-small") - before, "points", at_least=15)


def simclr():
    pretrained("simclr-small", "simclr-small")


def vid():
    pretrained("vid-small", "vid-untrained", "--set", "epochs=0")
    pretrained("vid-small", "vid-small")


def draw_shapes(folder):
    """Three discs or squares a video, gliding at one speed in their own directions and wrapping round."""
    time, row, column = np.ogrid[:50, :64, :64]
    for number in range(300):
        random, kind = np.random.default_rng(number), ("discs", "squares")[number % 2]
        frames = np.zeros((50, 64, 64, 3), np.uint8) + random.integers(0, 80, 3).astype(np.uint8)
        for _ in range(3):
            angle, (top, left) = random.uniform(0, 2 * np.pi), random.uniform(0, 64, 2)
            y = np.abs((row - top - 2 * time * np.sin(angle)) % 64 - 32)
            x = np.abs((column - left - 2 * time * np.cos(angle)) % 64 - 32)
            frames[(np.hypot(x, y) if kind == "discs" else np.maximum(x, y)) < 9] = random.integers(130, 256, 3)
        write_video(folder / kind / f"{number}.mp4", frames, 25)
    names = [f"{number}.mp4" for number in range(300)]
    (folder / "train.txt").write_text("\n".join(names[:240]))
    (folder / "test.txt").write_text("\n".join(names[240:]))


def vid_on_shapes():
    folder = made("shapes", draw_shapes)
    arguments = ("--videos", folder, "--train", folder / "train.txt", "--test", folder / "test.txt")
    changes = ("--set", "epochs=20", "clip.fps=25", "vid.length_weight=1")
    run = scored("hico-pretrain", "--recipe", "vid-small", *arguments, "-o", WORK / "vid-shapes", *changes)
    report("vid-small on moving shapes", run["minutes"], "minutes")
    report_jumps(run["scores"])


def finetuning():
    """Needs `hico` to have run."""
    videos, splits = ucf101()
    for name, options in (("pretrained", ()), ("scratch", ("--scratch",)), ("frozen", ("--freeze",))):
        arguments = ("--checkpoint", WORK / "hico-small", *videos, *splits, "-o", WORK / f"tuned-{name}", *options)
        run = scored("hico-eval", "finetune", *arguments)
        report(f"fine-tuning, {name}", run["minutes"], "minutes", at_most=20)
        report(f"  top-1, interval {np.round(run['intervals']['top1'], 1)}", run["top1"], "%")


def localized(title, store, annotations, *options, target=None):
    run = scored("hico-eval", "localize", "--feats", store, "--annotations", annotations, *options)
    facts = f"AR@100 {run['ar']['100']:.1f}, mAP {run['map']['average']:.1f}, {run['minutes']:.1f} minutes"
    report(f"{title} ({facts}): AUC", run["auc"], "%", at_least=target)


def salads():
    folder = reference_data() / "salads50"
    timed("hico-store", "import", folder / "features", "-o", store := WORK / "salads.h5", "--stride", 1)
    for fold in range(1, 6):
        options = ("--fold", fold, "-o", WORK / f"salads-{fold}")
        localized(f"50 Salads, fold {fold}", store, folder / "annotations.json", *options, target=50)


def from_pixels():
    store = WORK / "dense.h5"
    timed("hico-extract", "--model", "timm:resnet18.a1_in1k", *ucf101()[0], "--stride", 0.25, "-o", store)
    localized(
        "UCF101's segments, on ResNet-18", store, reference_data() / "ucf101/segments.csv", "-o", WORK / "bmn-ucf101"
    )


if __name__ == "__main__":
    main(__doc__, hico, simclr, vid_on_shapes, vid, finetuning, salads, from_pixels)
