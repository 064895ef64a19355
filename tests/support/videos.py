"""Videos whose frames carry their own numbers, as bars of black and white."""

import shutil
import subprocess
from fractions import Fraction

import av
import numpy as np
import pytest

from hico_eval.demo import write_video

BITS = 16


def numbered_frame(number, side=64):
    bits = (number >> np.arange(BITS)) & 1
    cells = np.kron(bits.reshape(4, 4), np.ones((side // 4, side // 4)))
    return np.repeat((40 + 170 * cells)[..., None], 3, axis=2).astype(np.uint8)


def numbers_in(pictures):
    """The number in each square picture or thumbnail."""
    pictures = np.asarray(pictures, float)
    cell = pictures.shape[-2] // 4
    cells = pictures.reshape(*pictures.shape[:-3], 4, cell, 4, cell, 3).mean(axis=(-4, -2, -1))
    return (cells.reshape(*cells.shape[:-2], BITS) > 125) @ (1 << np.arange(BITS))


def numbered_video(
    path, count=None, *, times=None, fps=25, codec="libx264", options=None, side=64, first=0, muxer=None
):
    """Write `count` frames at `fps`, or frames at `times`, and return the times."""
    path.parent.mkdir(parents=True, exist_ok=True)
    tick = Fraction(1, fps if times is None else 1000)
    times = np.arange(count) / fps if times is None else np.asarray(times)
    with av.open(path, "w", options=muxer or {}) as container:
        stream = container.add_stream(codec, rate=fps, options=options or {}, width=side, height=side, time_base=tick)
        for number, time in enumerate(times, start=first):
            frame = av.VideoFrame.from_ndarray(numbered_frame(number, side), format="rgb24")
            frame.pts, frame.time_base = round(time / tick), tick
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return times


def tinted_videos(folder, each=4, frames=30):
    """Two classes that any network can learn: reddish and bluish noise."""
    random = np.random.default_rng(0)
    for label, tint in (("red", (170, 60, 60)), ("blue", (60, 60, 170))):
        for number in range(each):
            texture = np.kron(random.integers(-40, 40, (12, 16, 3)), np.ones((4, 4, 1))) + tint
            pictures = np.stack([np.roll(texture, at, axis=1) for at in range(frames)]).astype(np.uint8)
            write_video(folder / label / f"{label}{number}.mp4", pictures, 25)
    return folder


def on_screen(frame_times, times):
    """The clip rule, spelt out."""
    return np.vectorize(lambda t: max(i for i, shown in enumerate(frame_times) if shown <= t + 1e-3 + 1e-9))(times)


def ffmpeg(*arguments):
    if not shutil.which("ffmpeg"):
        pytest.skip("the ffmpeg program is not installed")
    subprocess.run(["ffmpeg", "-v", "error", "-y", *map(str, arguments)], check=True)
