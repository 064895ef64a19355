"""The random choices of augmentation, and the cropping, which decoding processes do. No torch here."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hico_eval.training.footage import Clip
from hico_eval.video.picture import Picture, centre_of

if TYPE_CHECKING:
    from hico_eval.training.settings import AugmentSettings

BRIGHTNESS, CONTRAST, SATURATION, HUE, NOTHING = range(5)
_TRIES = 10


class Colours(NamedTuple):
    """One row for each clip, or for each of its frames."""

    operations: NDArray[np.int64]
    """`[rows, 4]`, in the order that they are done in."""
    amounts: NDArray[np.float32]
    """`[rows, 4]`, by operation."""
    gray: NDArray[np.bool_]


def draw_colours(settings: AugmentSettings, clips: int, frames: int, random: np.random.Generator) -> Colours:
    each = frames if settings.jitter_each_frame else 1
    jitters, gray = (np.repeat(random.random(clips) < p, each) for p in (settings.jitter_chance, settings.gray_chance))
    operations = np.where(jitters[:, None], np.argsort(random.random((clips * each, 4))), NOTHING)
    amounts = [1, 1, 1, 0] + random.uniform(-1, 1, (clips * each, 4)) * [*[settings.jitter] * 3, settings.hue]
    return Colours(operations, amounts.astype(np.float32), gray)


@dataclass(frozen=True)
class RandomCrop:
    """A `Cut` that takes one random box from all pictures of a clip. Without `area`, a square of `size`."""

    size: int
    area: tuple[float, float] | None
    aspect: float
    seed: int

    def __call__(self, clips: list[list[Picture]]) -> list[Clip]:
        random, crops = np.random.default_rng(self.seed), []
        for pictures in clips:
            shapes = {picture.shape for picture in pictures}
            rows, columns, _ = map(min, zip(*shapes, strict=True))
            if len(shapes) > 1:  # A video can change its shape in the middle of a clip.
                pictures = [centre_of(picture, rows, columns) for picture in pictures]
            top, left, height, width = self.box(rows, columns, random)
            crops.append(np.stack([picture[top : top + height, left : left + width] for picture in pictures]))
        return crops

    def box(self, rows: int, columns: int, random: np.random.Generator) -> tuple[int, int, int, int]:
        """Top, left, height and width. After ten boxes that don't fit, the largest in the centre."""
        for _ in range(_TRIES):
            height = width = self.size
            if self.area:
                pixels, aspect = rows * columns * random.uniform(*self.area), self.aspect ** random.uniform(-1, 1)
                height, width = round(math.sqrt(pixels / aspect)), round(math.sqrt(pixels * aspect))
            if 0 < height <= rows and 0 < width <= columns:
                return int(random.integers(rows - height + 1)), int(random.integers(columns - width + 1)), height, width
        height, width = min(rows, round(columns * self.aspect)), min(columns, round(rows * self.aspect))
        return (rows - height) // 2, (columns - width) // 2, height, width


def centre_crops(size: int, clips: list[list[Picture]]) -> list[Clip]:
    """The `Cut` that extraction makes."""
    return [np.stack([centre_of(picture, size, size) for picture in pictures]) for pictures in clips]
