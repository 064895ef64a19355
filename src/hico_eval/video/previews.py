"""Pictures and excerpts of any video that a browser can show, at exactly the times that features have."""

import io
from fractions import Fraction

import av
import numpy as np

from hico_eval.objects import Place, on_this_machine
from hico_eval.video import Crop
from hico_eval.video.index import Seconds
from hico_eval.video.picture import Picture, centre_of
from hico_eval.video.reader import VideoReader

_EXCERPT_FPS = 25


def duration_of(path: Place) -> float:
    with on_this_machine(path) as file, VideoReader(file) as reader:
        return reader.index.duration_s


def pictures_at(path: Place, times: Seconds, crop: Crop) -> Picture:
    """The shape of `times`, and then a picture's."""
    with on_this_machine(path) as file, VideoReader(file) as reader:
        pictures = np.stack(reader.read(times.ravel(), crop))
    return pictures.reshape(*times.shape, *pictures.shape[1:])


def thumbnail(path: Place, time_s: float, height: int = 144) -> bytes:
    """A JPEG of the picture's centre, at most 4:3."""
    picture = pictures_at(path, np.array(time_s), Crop(height, height, height * 4 // 3))
    encoder = av.CodecContext.create("mjpeg", "w")
    assert isinstance(encoder, av.VideoCodecContext)
    encoder.height, encoder.width = picture.shape[:2]
    encoder.pix_fmt, encoder.time_base, encoder.qmin, encoder.qmax = "yuvj420p", Fraction(1), 4, 4
    return b"".join(map(bytes, [*encoder.encode(av.VideoFrame.from_ndarray(picture, "rgb24")), *encoder.encode()]))


def excerpt(path: Place, start_s: float, seconds: float) -> bytes:
    """A silent H.264 MP4."""
    with on_this_machine(path) as file, VideoReader(file) as reader:
        count = max(1, round(min(seconds, reader.index.duration_s - start_s) * _EXCERPT_FPS))
        pictures = reader.read(start_s + np.arange(count) / _EXCERPT_FPS, Crop(288, 640, 640))
    with av.open(output := io.BytesIO(), "w", "mp4") as container:
        stream = container.add_stream("libx264", _EXCERPT_FPS, {"preset": "ultrafast", "crf": "24"})
        height, width = (min(picture.shape[axis] for picture in pictures) for axis in (0, 1))
        stream.height, stream.width = height, width
        for picture in pictures:
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(centre_of(picture, height, width)), "rgb24")
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return output.getvalue()
