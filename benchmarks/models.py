"""Each model and precision on the sample of UCF101: its speed beside torch, its scores, and what fewer bits cost."""

import json
import shutil

import numpy as np
from extraction import torch_rate, ucf101
from harness import WORK, made, main, reference_data, report, timed

import hico_eval

LEAST_COSINE, MOST_LOST = {"half": 0.999, "int8": 0.98}, {"half": 0.3, "int8": 1}


def measure(name, source, clips, precisions=("fp32", "half", "int8")):
    """Clips a second for each precision, from the first video to the last, as torch is timed."""
    model = made(f"{name}.onnx", lambda path: timed("hico-export", *source.split(), "-o", path))
    rates, splits = {}, reference_data() / "ucf101/splits"
    for precision in precisions:
        shutil.rmtree(folder := WORK / f"{name}-{precision}", ignore_errors=True)
        options = ("--videos", ucf101(), "--clips", clips, "--precision", precision, "-o", f"{folder}/", "--json")
        try:
            run = timed("hico-extract", "--model", model, *options)
        except SystemExit as failure:
            if "is refused" not in str(failure) and "This CPU has no" not in str(failure):
                raise
            print(failure)
            report(f"{name}, {precision}: runs that passed their check", 0, at_least=1)
            continue
        store = hico_eval.open_store(folder)
        rates[precision] = store.recipe["notes"]["clips_per_s"]
        found, probe = (score(store, splits=splits).scores for score in (hico_eval.retrieval, hico_eval.linear_probe))
        scores = f"R@1 {found['recall/1']:.1f}, mAP {found['map']:.1f}, probe {probe['top1']:.1f}"
        report(f"{name} x {clips}, {precision}: {scores}", rates[precision], "clips/s")
        report("  with start-up, calibration and the check", json.loads(run.stdout)["clips"] / run.seconds, "clips/s")
        vectors = store.mean_features(store).astype(np.float64)
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
        if precision == "fp32":
            exact, exact_map = vectors, found["map"]
            continue
        cosine = (vectors * exact).sum(axis=1).min()
        report("  cosine to fp32, worst video", 100 * cosine, "%", at_least=100 * LEAST_COSINE[precision])
        report("  mAP lost", exact_map - found["map"], "points", at_most=MOST_LOST[precision])
    return rates


def s3dg():
    if not (half := measure("s3dg", "random:s3dg", 10).get("half")):
        return  # Already reported as missed.
    for style, target in (("usual", 9), ("tuned-bf16", 2)):
        rate = torch_rate("s3dg", style, 10)
        report(f"S3D-G half against torch, {style}, at {rate:.1f} clips/s", half / rate, "x", at_least=target)


def r3d18():
    rates = measure("r3d18", "random:r3d18 --frames 8", 2)
    report("R3D-18 int8 against our fp32", rates["int8"] / rates["fp32"], "x", at_least=2.5)


def hub():
    for name, source, clips in (("resnet18", "timm:resnet18.a1_in1k", 2), ("dinov2", "hf:facebook/dinov2-small", 1)):
        ours, rate = measure(name, source, clips)["fp32"], torch_rate(source, "usual", clips)
        report(f"{name} in fp32 against decord + torch eager, at {rate:.1f} clips/s", ours / rate, "x", at_least=2)


def small():
    """The networks that learning.py pretrains."""
    for name in ("hico-small", "simclr-small", "vid-small"):
        measure(name, str(WORK / name), 10, ("fp32",))


if __name__ == "__main__":
    main(__doc__, s3dg, r3d18, hub, small)
