"""Let a model file appear only if every runtime agrees with the network that it came from."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import onnx
from numpy.typing import NDArray

from hico_eval.clips import ClipSpec
from hico_eval.errors import ModelError
from hico_eval.files import atomic_output, refuse_foreign
from hico_eval.runtime.choice import choose_targets, load_runtime
from hico_eval.runtime.model_file import CLIP_KEY, SOURCE_KEY, parse_model, read_model

TOLERANCE = 1e-4


@dataclass(frozen=True)
class Export:
    clip: ClipSpec
    width: int
    sha256: str
    reference: str
    differences: dict[str, float]
    """For each runtime, its largest difference from the reference as a share of the largest feature."""


def require_model_output(path: Path) -> None:
    def is_model(path: Path) -> bool:
        try:
            return bool(read_model(path))
        except ModelError:
            return False

    refuse_foreign(path, "a model file from hico-export", is_model)


def probe_clips(clip: ClipSpec) -> NDArray[np.uint8]:
    """Three clips: noise, and moving waves of two sizes, which show a swapped axis where noise may not."""
    time, row, column, channel = np.ogrid[: clip.frames, : clip.size, : clip.size, :3]
    waves = [127.5 + 127 * np.sin(rate * (column + 0.4 * row) + 0.5 * time + channel) for rate in (0.05, 0.4)]
    return np.stack([np.random.default_rng(0).integers(0, 256, clip.shape), *waves]).astype(np.uint8)


def save_checked(
    graph: onnx.ModelProto, clip: ClipSpec, expected: NDArray[np.float32], path: Path, source: str, reference: str
) -> Export:
    """`expected` is what `reference` gives for the probe clips. `source` names the network in stores, if not empty."""
    require_model_output(path)
    if not np.isfinite(expected).all():
        raise ModelError(f"The network's features are not finite, so {path} was not written. Its training diverged.")
    graph.metadata_props.add(key=CLIP_KEY, value=json.dumps(asdict(clip)))
    if source:
        graph.metadata_props.add(key=SOURCE_KEY, value=source)
    model, clips = parse_model(graph.SerializeToString(), str(path)), probe_clips(clip)
    differences: dict[str, float] = {}
    for target in choose_targets("auto", "cpu"):
        runtime = load_runtime(model, [target], cores=1)
        # onnxruntime takes any batch, which proves that the batch axis is free.
        batches = [clips] if target.runtime == "onnxruntime" else np.split(clips, len(clips))
        features = np.concatenate([runtime.run(batch) for batch in batches])
        if features.shape != expected.shape:
            raise ModelError(
                f"{target.runtime} gives {features.shape}, not {expected.shape}, so {path} was not written."
            )
        difference = float(np.abs(features - expected).max() / max(np.abs(expected).max(), 1e-30))
        if not difference <= TOLERANCE:
            raise ModelError(
                f"{target.runtime} differs from {reference} by {difference:.1e} of the largest feature, over the "
                f"limit of {TOLERANCE:.0e}, so {path} was not written."
            )
        differences[target.runtime] = difference
    with atomic_output(path) as draft:
        draft.write_bytes(model.content)
    return Export(clip, expected.shape[1], model.sha256, reference, differences)
