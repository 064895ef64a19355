"""A small note for each file that says which videos it holds, so that they can be named if it is lost.

A receipt is written after its file and removed before it, so a crash never leaves one alone.
"""

import json
from collections.abc import Iterable
from contextlib import suppress

from hico_eval.files import write_whole
from hico_eval.objects import Place, files_in

FOLDER = ".receipts"


def write_receipt(file: Place, videos: dict[str, int]) -> None:
    write_whole(_receipt(file), json.dumps(videos).encode())


def read_receipt(file: Place) -> dict[str, int] | None:
    """When each of the file's videos was written."""
    with suppress(FileNotFoundError, ValueError, TypeError, AttributeError):
        return {video_id: int(written) for video_id, written in json.loads(_receipt(file).read_bytes()).items()}
    return None


def receipted_files(folder: Place) -> set[Place]:
    names = (receipt.name for receipt in files_in(folder / FOLDER))
    return {folder / name.removesuffix(".json") for name in names if name.endswith(".h5.json")}


def retire(files: Iterable[Place]) -> None:
    for file in files:
        _receipt(file).unlink(missing_ok=True)
        file.unlink(missing_ok=True)


def _receipt(file: Place) -> Place:
    return file.parent / FOLDER / f"{file.name}.json"
