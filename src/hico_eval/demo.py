"""A small labelled set of videos, drawn on the spot: `python -m hico_eval.demo FOLDER`."""

import sys
from pathlib import Path

import av
import numpy as np
from numpy.typing import NDArray

PATTERNS = ("ball", "stripes", "checks", "rings")
_CONTAINERS = (("mp4", "libx264", 30), ("mkv", "libx264", 24), ("avi", "mpeg4", 25))
_HEIGHT, _WIDTH = 144, 192


def draw(pattern: str, seconds: float, fps: int, random: np.random.Generator) -> NDArray[np.uint8]:
    """`[frames, height, width, 3]`: a moving pattern in colours, a size and a direction of its own."""
    time, row, column = np.ogrid[: round(seconds * fps), :_HEIGHT, :_WIDTH]
    angle, speed, size = random.uniform(0, 2 * np.pi), random.uniform(30, 60) / fps, random.uniform(0.8, 1.25)
    # Going there and back keeps the pattern in view.
    x = (column - _WIDTH / 2 - 40 * np.sin(time * speed * np.cos(angle) / 40)).astype(np.float32) / size
    y = (row - _HEIGHT / 2 - 30 * np.sin(time * speed * np.sin(angle) / 30)).astype(np.float32) / size
    match pattern:
        case "ball":
            mask = np.hypot(x, y) < 24
        case "stripes":
            mask = np.sin(x / 4) + 0 * y > 0
        case "checks":
            mask = np.sin(x / 6) * np.sin(y / 6) > 0
        case _:
            mask = np.sin(np.hypot(x, y) / 2) > 0
    colours = np.stack([random.integers(0, 90, 3), random.integers(160, 256, 3)]).astype(np.uint8)
    frames: NDArray[np.uint8] = colours[mask.astype(np.uint8)]
    return frames


def write_video(path: Path, frames: NDArray[np.uint8], fps: int, codec: str = "libx264") -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(path, "w") as container:
        stream = container.add_stream(codec, rate=fps, options={"preset": "veryfast"} if codec == "libx264" else {})
        assert isinstance(stream, av.VideoStream)
        stream.codec_context.height, stream.codec_context.width = frames.shape[1:3]
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, format="rgb24")))
        container.mux(stream.encode())


def make_videos(folder: Path, each: int = 12) -> None:
    """A folder for each pattern, and train and test lists. Videos that are there already are kept."""
    lists: dict[str, list[str]] = {"train": [], "test": []}
    for kind, pattern in enumerate(PATTERNS):
        for number in range(each):
            suffix, codec, fps = _CONTAINERS[number % len(_CONTAINERS)]
            name = f"{pattern}/{pattern}_{number:02}.{suffix}"
            lists["train" if number < 2 * each // 3 else "test"].append(name)
            if not (path := folder / "videos" / name).exists():
                random = np.random.default_rng([kind, number])
                write_video(
                    draft := path.with_stem(".draft"), draw(pattern, random.uniform(3, 5), fps, random), fps, codec
                )
                draft.replace(path)
    for part, names in lists.items():
        (folder / f"{part}.txt").write_text("".join(f"videos/{name}\n" for name in names))


if __name__ == "__main__":
    make_videos(Path(sys.argv[1]))
