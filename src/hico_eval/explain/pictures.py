"""Draw heat maps over a clip's frames, and the topic scores of a video's moments."""

import io
from math import ceil

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from numpy.typing import NDArray

_COLUMNS = 8


def heat_picture(clip: NDArray[np.uint8], heat: NDArray[np.float32], times: NDArray[np.float64], title: str) -> bytes:
    """Each frame above itself with its heat."""
    tinted = (0.5 * clip + 0.5 * 255 * colormaps["turbo"](heat)[..., :3]).astype(np.uint8)
    columns, rows = min(len(clip), _COLUMNS), ceil(len(clip) / _COLUMNS)
    figure = Figure((width := max(1.3 * columns, 6), 2.2 * rows * width / max(columns, 2) + 0.4))
    figure.subplots_adjust(0.005, 0.005, 0.995, 1 - 0.55 / figure.get_figheight(), 0.03, 0.12)
    for at, pair in enumerate(np.concatenate([clip, tinted], axis=1)):
        axes = figure.add_subplot(rows, columns, at + 1)
        axes.imshow(pair, interpolation="bilinear")
        axes.set_axis_off()
        axes.set_title(f"{times[at]:.2f} s", fontsize=9, pad=2, y=1)
    return _png(figure, title)


def topic_picture(scores: NDArray[np.float32], middles: NDArray[np.float64], title: str) -> bytes:
    figure = Figure((6, 5.2), layout="constrained")
    axes = figure.subplots()
    half = max(float(middles[1] - middles[0]), 0.01) / 2
    first, last = middles[0] - half, middles[-1] + half
    image = axes.imshow(100 * scores, vmin=0, vmax=100, extent=(first, last, last, first))
    axes.set(xlabel="Seconds", ylabel="Seconds")
    figure.colorbar(image, label="Same topic (%)")
    return _png(figure, title)


def _png(figure: Figure, title: str) -> bytes:
    figure.suptitle(title, fontsize=10, parse_math=False)
    figure.savefig(content := io.BytesIO(), format="png", dpi=100, pil_kwargs={"compress_level": 3})
    return content.getvalue()
