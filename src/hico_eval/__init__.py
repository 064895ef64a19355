"""Turn videos into features and measure how good they are."""

import importlib
import os
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"
__all__ = ["Clips", "Extractor", "HicoError", "Result", "knn", "linear_probe", "open_store", "retrieval"]

# These libraries read this when they are imported, so it is set before anything of ours can import them.
os.environ.update(ORT_DISABLE_TELEMETRY="1", HF_HUB_DISABLE_TELEMETRY="1")

if TYPE_CHECKING:
    from hico_eval.client import open_store
    from hico_eval.errors import HicoError
    from hico_eval.evaluate.api import knn, linear_probe, retrieval
    from hico_eval.extract.extractor import Extractor
    from hico_eval.metrics.result import Result
    from hico_eval.store.layout import Clips

_HOMES = {
    "Clips": "store.layout",
    "Extractor": "extract.extractor",
    "HicoError": "errors",
    "Result": "metrics.result",
    "knn": "evaluate.api",
    "linear_probe": "evaluate.api",
    "open_store": "client",
    "retrieval": "evaluate.api",
}


def __getattr__(name: str) -> Any:
    """Import on first use, so that commands and worker processes start fast."""
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
