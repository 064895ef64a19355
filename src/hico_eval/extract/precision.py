"""Reduced precision: make or reuse the int8 weights, and hold a sample of clips against fp32."""

import logging
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hico_eval.errors import ModelError
from hico_eval.files import write_whole
from hico_eval.objects import Place
from hico_eval.runtime import Precision, Runtime
from hico_eval.runtime.model_file import ModelFile, read_model

log = logging.getLogger(__name__)

Sample = Sequence[NDArray[np.uint8]]

CALIBRATION_CLIPS, CHECKED_CLIPS = 16, 8
_LEAST_COSINE = {"half": 0.99, "int8": 0.95}


def kept_int8(model: ModelFile, path: Place | None) -> ModelFile | None:
    from hico_eval.runtime.quantise import ORIGINAL_KEY

    if path is None or not path.exists():
        return None
    if (kept := read_model(path)).metadata.get(ORIGINAL_KEY) != model.sha256:
        raise ModelError(f"{path} holds the int8 weights of another model than {model.name}. Use a new store.")
    return kept


def keep_int8(model: ModelFile, int8: ModelFile, path: Place) -> ModelFile:
    """Of runs that calibrate at once, the first to save wins, and all go on with its weights."""
    try:
        write_whole(path, int8.content, replace=False)
    except FileExistsError:
        return kept_int8(model, path) or int8
    return int8


def require_agreement(exact: Runtime, reduced: Runtime, precision: Precision, clips: Sample) -> dict[str, float]:
    """The cosines between the two runtimes' features, if even the worst is good enough."""
    first, second = (_features(runtime, clips) for runtime in (exact, reduced))
    lengths = np.linalg.norm(first, axis=1) * np.linalg.norm(second, axis=1)
    with np.errstate(invalid="ignore"):
        cosines = np.where((first == second).all(axis=1), 1, np.nan_to_num((first * second).sum(axis=1) / lengths))
    mean, worst = (round(float(cosine), 6) for cosine in (cosines.mean(), cosines.min()))
    found = in_words(precision, agreement := {"clips": len(clips), "mean_cosine": mean, "worst_cosine": worst})
    if cosines.min() < _LEAST_COSINE[precision]:
        better = "half or fp32" if precision == "int8" else "fp32"
        raise ModelError(
            f"For this model, {found}; under {_LEAST_COSINE[precision]} is refused. Use --precision {better}."
        )
    log.info("%s.", found)
    return agreement


def agreement_in(notes: dict[str, Any]) -> dict[str, float]:
    return {key: notes[key] for key in ("clips", "mean_cosine", "worst_cosine") if key in notes}


def in_words(precision: Precision, agreement: dict[str, float]) -> str:
    cosines = f"{agreement['mean_cosine']:.5f} on average and {agreement['worst_cosine']:.5f} at worst"
    return f"{precision} has a cosine to fp32 of {cosines}, on {agreement['clips']} of these videos' clips"


def _features(runtime: Runtime, clips: Sample) -> NDArray[np.float64]:
    with ThreadPoolExecutor(runtime.lanes) as pool:
        return np.concatenate(list(pool.map(runtime.run, (clip[None] for clip in clips))), dtype=np.float64)
