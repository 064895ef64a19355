"""Trace a network to ONNX, and let the file appear only if every runtime agrees with torch."""

import json
import logging
import warnings
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import onnx
import torch
from numpy.typing import NDArray
from torch import nn

from hico_eval.clips import ClipSpec
from hico_eval.errors import ModelError
from hico_eval.files import atomic_output, refuse_foreign
from hico_eval.runtime.choice import choose_targets, load_runtime
from hico_eval.runtime.model_file import CLIP_KEY, INPUT, OUTPUT, ModelFile, parse_model, read_model

TOLERANCE = 1e-4


@dataclass(frozen=True)
class Export:
    clip: ClipSpec
    width: int
    sha256: str
    differences: dict[str, float]
    """For each runtime, its largest difference from torch as a share of the largest feature."""


def require_model_output(path: Path) -> None:
    def is_model(path: Path) -> bool:
        try:
            return bool(read_model(path))
        except ModelError:
            return False

    refuse_foreign(path, "a model file from hico-export", is_model)


def export_network(network: nn.Module, clip: ClipSpec, path: Path) -> Export:
    """`network` takes uint8 clips `[N, frames, size, size, 3]`."""
    require_model_output(path)
    network.eval()
    clips = probe_clips(clip)
    with torch.inference_mode():
        expected = network(torch.from_numpy(clips)).numpy()
    if not np.isfinite(expected).all():
        raise ModelError(f"The network's features are not finite, so {path} was not written. Its training diverged.")
    model = parse_model(_trace(network, clip).SerializeToString(), str(path))
    differences = _compare(model, clips, expected)
    with atomic_output(path) as draft:
        draft.write_bytes(model.content)
    return Export(clip, expected.shape[1], model.sha256, differences)


def probe_clips(clip: ClipSpec) -> NDArray[np.uint8]:
    """Three clips: noise, and moving waves of two sizes, which show a swapped axis where noise may not."""
    time, row, column, channel = np.ogrid[: clip.frames, : clip.size, : clip.size, :3]
    waves = [127.5 + 127 * np.sin(rate * (column + 0.4 * row) + 0.5 * time + channel) for rate in (0.05, 0.4)]
    return np.stack([np.random.default_rng(0).integers(0, 256, clip.shape), *waves]).astype(np.uint8)


def _trace(network: nn.Module, clip: ClipSpec) -> onnx.ModelProto:
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            network,
            (torch.zeros((2, *clip.shape), dtype=torch.uint8),),
            input_names=[INPUT],
            output_names=[OUTPUT],
            dynamic_shapes=({0: "N"},),
            verbose=False,
        )
    assert program is not None
    model: onnx.ModelProto = program.model_proto
    # The exporter's notes hold this machine's paths, and would give the same weights another hash elsewhere.
    graph = model.graph
    for item in (graph, *graph.node, *graph.input, *graph.output, *graph.value_info, *graph.initializer):
        item.ClearField("metadata_props")
    onnx.helper.set_model_props(model, {CLIP_KEY: json.dumps(asdict(clip))})
    return model


def _compare(model: ModelFile, clips: NDArray[np.uint8], expected: NDArray[np.float32]) -> dict[str, float]:
    differences: dict[str, float] = {}
    for target in choose_targets("auto", "cpu"):
        runtime = load_runtime(model, [target], cores=1)
        # onnxruntime takes any batch, which proves that the batch axis is free.
        batches = [clips] if target.runtime == "onnxruntime" else np.split(clips, len(clips))
        features = np.concatenate([runtime.run(batch) for batch in batches])
        difference = float(np.abs(features - expected).max() / max(np.abs(expected).max(), 1e-30))
        if not difference <= TOLERANCE:
            raise ModelError(
                f"{target.runtime} differs from torch by {difference:.1e} of the largest feature, over the limit of "
                f"{TOLERANCE:.0e}, so {model.name} was not written."
            )
        differences[target.runtime] = difference
    return differences
