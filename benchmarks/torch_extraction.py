"""Extraction as it is done without this tool: decord and torch. Prints clips a second, start-up left out.

usage: torch_extraction.py usual|tuned CLIPS VIDEO...
"""

import os
import sys
import time

os.environ["TORCHINDUCTOR_FREEZING"] = "1"

import numpy as np
import torch
from torch.nn import functional

from hico_eval.models.encoder import build_backbone


class Videos(torch.utils.data.Dataset):
    def __init__(self, paths, clips, tuned):
        self.paths, self.clips, self.tuned = paths, clips, tuned

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, number):
        import decord

        path = self.paths[number]
        # Tuned, decord scales as it decodes, to a size that a user with one kind of video knows beforehand.
        reader = decord.VideoReader(path, num_threads=1, **({"width": 171, "height": 128} if self.tuned else {}))
        span = 16 / 7.5 * reader.get_avg_fps()
        starts = np.linspace(0, max(len(reader) - span, 0), self.clips)
        frames = np.minimum(starts[:, None] + np.arange(16) * span / 16, len(reader) - 1).astype(int)
        wanted, places = np.unique(frames, return_inverse=True)  # Both decode each frame once.
        pictures = torch.from_numpy(reader.get_batch(wanted).asnumpy()).permute(0, 3, 1, 2)
        if not self.tuned:
            pictures = functional.interpolate(pictures.float(), (128, 171), mode="bilinear")
        pictures = (pictures[:, :, 8:120, 29:141] / 255 - 0.45) / 0.225
        return pictures[torch.from_numpy(places.reshape(frames.shape))].transpose(1, 2)


@torch.inference_mode()
def main(style, clips, *paths):
    tuned = style == "tuned"
    layout = torch.channels_last_3d if tuned else torch.contiguous_format
    network = build_backbone("s3dg").eval().to(memory_format=layout)
    network = torch.compile(network, dynamic=False) if tuned else network
    videos = Videos(paths, int(clips), tuned)
    # On two cores, both styles are fastest with this batch (of 1, 2, 5 and 10), and slower with a loader process.
    batch = 2
    for _ in range(3):
        network(videos[0][:batch].contiguous(memory_format=layout))
    began = time.perf_counter()
    for video in torch.utils.data.DataLoader(videos, batch_size=None):
        for part in video.split(batch):
            network(part.contiguous(memory_format=layout))
    print(len(paths) * int(clips) / (time.perf_counter() - began))


if __name__ == "__main__":
    main(*sys.argv[1:])
