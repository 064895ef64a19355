"""Turn a decoded frame into an upright RGB picture with square pixels."""

import av
import numpy as np
from av.video.reformatter import Interpolation, VideoReformatter
from numpy.typing import NDArray

from hico_eval.errors import VideoError
from hico_eval.video import Crop

Picture = NDArray[np.uint8]

MOST_ASPECT = 100
# FFmpeg widens its bilinear filter when it shrinks, which is the antialiasing.
_SCALING = Interpolation.BILINEAR | Interpolation.ACCURATE_RND | Interpolation.FULL_CHR_H_INT


def centre_of(picture: Picture, height: int | None, width: int | None) -> Picture:
    """A side of None is kept whole."""
    rows, columns = picture.shape[:2]
    height, width = min(height or rows, rows), min(width or columns, columns)
    top, left = (rows - height) // 2, (columns - width) // 2
    return picture[top : top + height, left : left + width]


class PictureMaker:
    """Scales, converts and turns the frames of one video."""

    def __init__(self, first_frame: av.VideoFrame, pixel_aspect: float):
        matrix = first_frame.side_data.get("DISPLAYMATRIX")
        a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist() if matrix else (1, 0, 0, 0, 1)
        self._transposes = abs(b) > abs(a)
        self._row_step, self._column_step = (-1 if sign < 0 else 1 for sign in ((b, c) if self._transposes else (d, a)))
        self._pixel_aspect = pixel_aspect
        self._scaler = VideoReformatter()

    def make(self, frame: av.VideoFrame, crop: Crop, pixels: Picture | None = None) -> Picture:
        """`[height, width, 3]`. `pixels` is an upright, unscaled stand-in for the frame's own."""
        width, height = frame.width * self._pixel_aspect, frame.height
        if max(width, height) > MOST_ASPECT * min(width, height):
            raise VideoError(f"its pictures are {width:.0f}x{height}, over the limit of {MOST_ASPECT} to 1")
        scale = crop.resize / min(width, height)
        # An even margin on the long side puts the centre square exactly in the middle.
        width, height = (crop.resize + 2 * round((side * scale - crop.resize) / 2) for side in (width, height))
        if pixels is None:
            picture = self.upright(self._scaled(frame, width, height))
        else:
            source = av.VideoFrame.from_ndarray(pixels, format="rgb24")
            picture = self._scaled(source, *((height, width) if self._transposes else (width, height)))
        return np.ascontiguousarray(centre_of(picture, crop.height, crop.width))

    def upright(self, picture: Picture) -> Picture:
        return (picture.swapaxes(0, 1) if self._transposes else picture)[:: self._row_step, :: self._column_step]

    def _scaled(self, frame: av.VideoFrame, width: int, height: int) -> Picture:
        try:
            # FFmpeg makes planes twice as fast as packed RGB, and PyAV's array is packed RGB either way.
            scaled = self._scaler.reformat(frame, width, height, "gbrp", interpolation=_SCALING, threads=1)
        except av.FFmpegError as error:
            raise VideoError(f"its colours can't be converted to RGB ({error.strerror}); re-encode it") from None
        return scaled.to_ndarray().view(np.uint8)
