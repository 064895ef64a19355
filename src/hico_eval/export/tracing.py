"""Trace torch networks to ONNX: our own encoders, and hub models."""

import logging
import warnings
from pathlib import Path

import onnx
import torch
from torch import Tensor, nn

from hico_eval.clips import ClipSpec
from hico_eval.errors import ModelError
from hico_eval.export import Feeding
from hico_eval.export.checking import Export, probe_clips, save_checked
from hico_eval.export.wrapping import fed, wrap
from hico_eval.models.hub import HubNetwork
from hico_eval.runtime.model_file import INPUT, MOST_BYTES, OUTPUT


def export_network(network: nn.Module, clip: ClipSpec, path: Path) -> Export:
    """`network` takes uint8 clips `[N, frames, size, size, 3]`."""
    clips = torch.from_numpy(probe_clips(clip))
    with torch.inference_mode():
        expected = network.eval()(clips).numpy()
    return save_checked(_trace(network, clips), clip, expected, path, "", "torch")


def export_hub_network(network: HubNetwork, clip: ClipSpec, path: Path, source: str) -> Export:
    if 4 * sum(weight.numel() for weight in network.parameters()) >= MOST_BYTES:
        raise ModelError(f"{source} is over the 2 GB that one ONNX file can hold. Choose a smaller model.")
    feeding = Feeding(layout="NTCHW" if network.takes_clips else "NCHW", mean=network.mean, std=network.std)
    inputs = torch.from_numpy(fed(clips := probe_clips(clip), feeding))
    try:
        with torch.inference_mode():
            expected = network.eval()(inputs).unflatten(0, (len(clips), -1)).mean(1).numpy()
    except (RuntimeError, ValueError, AssertionError, TypeError) as error:
        raise ModelError(f"{source} can't take {clip.frames} frames of size {clip.size}: {error}") from None
    return save_checked(wrap(_trace(network, inputs), feeding, clip, 2), clip, expected, path, source, "torch")


def _trace(network: nn.Module, example: Tensor) -> onnx.ModelProto:
    for name in ("torch.onnx", "onnxscript", "onnx_ir"):
        logging.getLogger(name).setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            program = torch.onnx.export(
                network,
                (example[:2].clone(),),
                input_names=[INPUT],
                output_names=[OUTPUT],
                dynamic_shapes=({0: "N"},),
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        raise ModelError(f"torch can't export this network: {str(error.__cause__ or error).splitlines()[0]}") from None
    assert program is not None
    model: onnx.ModelProto = program.model_proto
    # The exporter's notes hold this machine's paths, and would give the same weights another hash elsewhere.
    graph = model.graph
    del model.metadata_props[:]
    for item in (graph, *graph.node, *graph.input, *graph.output, *graph.value_info, *graph.initializer):
        item.ClearField("metadata_props")
    return model
