"""Open one video file, and nothing that it points to."""

import stat
from pathlib import Path

import av
from av.container import InputContainer
from av.stream import Disposition

from hico_eval.errors import VideoError

MOST_PIXELS = 2**27  # Four times 8K.

# Without the format list, FFmpeg follows playlists to other files and renders text files as video.
_OPTIONS = {
    "format_whitelist": "mov,matroska,avi,mpegts,mpeg,flv,gif,asf,ogg,mxf,dv,rm",
    "protocol_whitelist": "file",
    "fflags": "+genpts",
}


def open_container(path: Path) -> tuple[InputContainer, av.VideoStream]:
    """The open file and its main video stream. The caller closes the file."""
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            raise VideoError("it is a pipe, device or folder, not a regular file; save the video as a file")
        if status.st_size == 0:
            raise VideoError("the file is empty; copy or download it again")
        container = av.open(path.absolute(), container_options=_OPTIONS)
    except FileNotFoundError:
        raise VideoError("the file does not exist; check its path") from None
    except PermissionError:
        raise VideoError("the file can't be read; check its permissions") from None
    except (OSError, av.FFmpegError) as error:
        raise VideoError(_why_unopened(path, error)) from None
    try:
        return container, _main_stream(container)
    except VideoError:
        container.close()
        raise


def _main_stream(container: InputContainer) -> av.VideoStream:
    streams = [stream for stream in container.streams.video if Disposition.attached_pic not in stream.disposition]
    if not streams:
        raise VideoError("it holds audio only, no video" if container.streams.audio else "it holds no video stream")
    streams = [stream for stream in streams if stream.codec_context is not None]
    if not streams:
        raise VideoError("its video codec is unknown or encrypted; convert it to H.264")
    stream = max(streams, key=lambda stream: (Disposition.default in stream.disposition, _pixels(stream)))
    if _pixels(stream) > MOST_PIXELS:
        raise VideoError(f"its pictures have {_pixels(stream):,} pixels, over the limit of {MOST_PIXELS:,}; shrink it")
    return stream


def _pixels(stream: av.VideoStream) -> int:
    return stream.codec_context.width * stream.codec_context.height


def _why_unopened(path: Path, error: OSError | av.FFmpegError) -> str:
    try:
        with path.open("rb") as file:
            head = file.read(512)
    except OSError as unreadable:
        return f"the file can't be read ({unreadable.strerror})"
    text = head.lstrip(b"\xef\xbb\xbf \t\r\n").lower()
    if text.startswith(b"<"):
        return "it is a web page (HTML), not a video; the download probably failed"
    if text.startswith((b"#extm3u", b"ffconcat", b"[playlist]")):
        return "it is a playlist, not a video; name the video files themselves"
    if text.startswith(b"version https://git-lfs"):
        return "it is a Git LFS pointer, not a video; run git lfs pull"
    if head[4:8] == b"ftyp" or head.startswith(b"\x1a\x45\xdf\xa3") or head[8:12] == b"AVI ":
        return "the file is cut short or damaged: its index is missing; copy or download it again"
    if head.startswith((b"ID3", b"fLaC", b"\xff\xfb", b"\xff\xf1")) or head[8:12] == b"WAVE":
        return "it holds audio only, no video"
    return f"it is not a video in a supported container ({error.strerror}); convert it to MP4 or leave it out"
