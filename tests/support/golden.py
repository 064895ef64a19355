"""The inputs and weights that the reference numbers were made with."""

import zlib

import numpy as np
import torch


def noise(name, shape):
    return np.random.RandomState(zlib.crc32(name.encode())).uniform(-1, 1, shape)


def reference_weights(shapes):
    weights = {}
    for name, shape in shapes.items():
        if name.endswith("num_batches_tracked"):
            weights[name] = torch.tensor(0)
            continue
        if len(shape) > 1:
            centre, spread = 0, np.sqrt(6 / np.prod(shape[1:]))
        elif name.endswith(("weight", "running_var")):
            centre, spread = 1, 0.25
        else:
            centre, spread = (1, 1) if "gating" in name else (0, 0.1)
        weights[name] = torch.tensor(centre + spread * noise(name, shape), dtype=torch.float32)
    return weights


def reference_clips(frames, size):
    clip, channel, time, row, column = np.indices((2, 3, frames, size, size), sparse=True)
    phase = 0.05 * (1 + 7 * clip) * column + 0.11 * (channel - clip) * row + 0.6 * (1 + clip) * time + channel
    return torch.tensor(1.5 * np.sin(phase) + 0.5 * noise("clips", phase.shape), dtype=torch.float32)


def assert_close(got, want, tolerance):
    """Within a share of the largest wanted value."""
    got, want = (np.asarray(x.detach() if isinstance(x, torch.Tensor) else x, np.float64) for x in (got, want))
    assert got.shape == want.shape
    assert np.abs(got - want).max() <= tolerance * np.abs(want).max()
