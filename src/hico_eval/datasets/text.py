"""Read a user's text file, however their editor or spreadsheet saved it."""

import gc
import json
import unicodedata
from pathlib import Path
from typing import Any

import charset_normalizer

from hico_eval.errors import LabelError

MOST_TEXT_BYTES = 2**30


def read_text(path: Path) -> str:
    if not path.exists() or path.is_dir():
        raise LabelError(f"There is no file {path}. Check its path.")
    if path.stat().st_size > MOST_TEXT_BYTES:
        raise LabelError(f"{path} is over the limit of 1 GB for a list. Split it.")
    match = charset_normalizer.from_bytes(path.read_bytes(), cp_isolation=["utf_8", "utf_16", "cp1252"]).best()
    if match is None or "\0" in (text := str(match)):
        raise LabelError(f"{path} is not a text file. Save it as plain text or CSV.")
    return text.lstrip("\ufeff")


def read_json(path: Path) -> dict[str, Any]:
    collecting = gc.isenabled()
    gc.disable()  # Else half the time goes on searching a million new objects for cycles.
    try:
        content = json.loads(read_text(path))
    except (ValueError, RecursionError) as error:
        raise LabelError(f"{path} is not valid JSON: {error}.") from None
    finally:
        if collecting:
            gc.enable()
    if not isinstance(content, dict):
        raise LabelError(f"{path} must hold one JSON object, in ActivityNet's form.")
    return content


def comparable(name: str) -> str:
    """A path as it is compared: with forward slashes, and accents composed as all systems but macOS write them."""
    return unicodedata.normalize("NFC", name).replace("\\", "/").removeprefix("./")
