"""Extraction as it is done without this tool: decord and torch. Prints clips a second, start-up left out.

usage: torch_extraction.py MODEL usual|tuned|tuned-bf16 CLIPS VIDEO...
"""

import os
import sys
import time

os.environ["TORCHINDUCTOR_FREEZING"] = "1"

import numpy as np
import torch
from torch.nn import functional

from hico_eval.clips import ClipSpec
from hico_eval.models.encoder import build_backbone


def read_clips(path, spec, clips, tuned):
    """`[clips, frames, 3, size, size]`, for 4:3 video."""
    import decord

    height, width = spec.resize, round(spec.resize * 4 / 3)
    # Tuned, decord scales as it decodes, to a size that a user with one kind of video knows beforehand.
    reader = decord.VideoReader(path, num_threads=1, **({"width": width, "height": height} if tuned else {}))
    span = spec.span_s * reader.get_avg_fps()
    starts = np.linspace(0, max(len(reader) - span, 0), clips)
    frames = np.minimum(starts[:, None] + np.arange(spec.frames) * span / spec.frames, len(reader) - 1).astype(int)
    wanted, places = np.unique(frames, return_inverse=True)  # Both decode each frame once.
    pictures = torch.from_numpy(reader.get_batch(wanted).asnumpy()).permute(0, 3, 1, 2)
    if not tuned:
        pictures = functional.interpolate(pictures.float(), (height, width), mode="bilinear")
    top, left = (height - spec.size) // 2, (width - spec.size) // 2
    pictures = pictures[:, :, top : top + spec.size, left : left + spec.size]
    return pictures[torch.from_numpy(places.reshape(frames.shape))]


def normalised(clips):
    return (clips / 255 - 0.45) / 0.225


def load(model, tuned, device="cpu"):
    """A function of some clips, and the clip that it takes."""
    if model == "s3dg":
        layout = torch.channels_last_3d if tuned else torch.contiguous_format
        network = build_backbone("s3dg").eval().to(device, memory_format=layout)
        network = torch.compile(network, dynamic=False) if tuned else network
        return lambda clips: network(clips.transpose(1, 2).contiguous(memory_format=layout)), ClipSpec()
    from hico_eval.models.hub import load_hub_network

    network = load_hub_network(model).eval()
    if hasattr(network.inner, "set_attn_implementation"):
        network.inner.set_attn_implementation("sdpa")  # The library's default.
    return lambda clips: network(clips.flatten(0, 1).contiguous()).unflatten(0, clips.shape[:2]).mean(1), network.clip


def main(model, style, clips, *paths):
    tuned, clips = style != "usual", int(clips)
    network, spec = load(model, tuned)
    # On two cores, S3D-G is fastest with this batch (of 1, 2, 5 and 10), and slower with a loader process.
    batch = 2
    with torch.inference_mode(), torch.autocast("cpu", enabled=style == "tuned-bf16"):
        for _ in range(3):
            network(normalised(read_clips(paths[0], spec, clips, tuned)[:batch]))
        began = time.perf_counter()
        for path in paths:
            for part in read_clips(path, spec, clips, tuned).split(batch):
                network(normalised(part))
    print(len(paths) * clips / (time.perf_counter() - began))


if __name__ == "__main__":
    main(*sys.argv[1:])
