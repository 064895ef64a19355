"""The errors that a user can act on. The commands print them as one message, with no traceback."""

import importlib.util


class HicoError(Exception):
    """Something is wrong with the input or the machine; the message says what to do."""


class UsageError(HicoError):
    """The arguments contradict each other or are out of range."""


class UnknownVideo(UsageError):
    def __init__(self, video_id: str):
        super().__init__(f"The store has no video {video_id[:300]}. An id is a path with its extension.")


class VideoError(HicoError):
    """One video can't be used. The message is the reason, without the file's name."""


class ModelError(HicoError):
    """A checkpoint or model file can't be used."""


class StoreError(HicoError):
    """A feature store can't be read or written."""


class StorageError(HicoError):
    """Object storage refuses, or doesn't answer."""


class LabelError(HicoError):
    """A list or annotation file can't be read, or doesn't fit the videos."""


def require_extra(extra: str, *modules: str) -> None:
    """Name the extra to install when one of its modules is missing."""
    for module in modules:
        if importlib.util.find_spec(module) is None:
            raise HicoError(
                f"This needs {module}, from the '{extra}' extra: run pip install '.[{extra}]' in hico-eval's folder."
            )


def name_some(names: list[str], most: int = 5) -> str:
    """The first few names for a message, and how many more there are."""
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest
