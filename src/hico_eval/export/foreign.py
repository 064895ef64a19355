"""Make a model file of someone else's ONNX network. This needs no torch."""

from pathlib import Path
from typing import Any, get_args

import numpy as np
import onnx
from google.protobuf.message import DecodeError, EncodeError

from hico_eval.clips.spec import PICTURE_CLIP, ClipSpec
from hico_eval.errors import ModelError, UsageError
from hico_eval.export import Feeding, Layout
from hico_eval.export.checking import Export, probe_clips, save_checked
from hico_eval.export.wrapping import fed, input_shape, wrap
from hico_eval.runtime.model_file import CLIP_KEY, describe, graph_inputs, parse_onnx, shape_of
from hico_eval.runtime.onnx_runtime import explained, open_session

_FLOATS = (onnx.TensorProto.FLOAT, onnx.TensorProto.FLOAT16, onnx.TensorProto.DOUBLE)


def export_foreign(source: Path, path: Path, feeding: Feeding, changes: dict[str, Any]) -> Export:
    network = _read(source)
    inputs = graph_inputs(network)
    found = f"{source} takes {describe(inputs)} and gives {describe(network.graph.output)}."
    if len(inputs) != 1 or inputs[0].type.tensor_type.elem_type not in _FLOATS:
        raise ModelError(f"{found} Only a network with one input, of floats, can be wrapped.")
    shape = shape_of(inputs[0])
    fitting = [layout for layout in get_args(Layout) if _fits(layout, shape)]
    if feeding.layout not in fitting:
        hint = (
            f"That fits --layout {' or '.join(fitting)}." if fitting else "That fits no layout of square RGB pictures."
        )
        raise UsageError(f"{found} {f'It is not {feeding.layout}. ' if feeding.layout else ''}{hint}")
    if (
        feeding.mean is None
        or feeding.std is None
        or not all(0 <= x <= 1 for x in feeding.mean)
        or not all(0 < x <= 1 for x in feeding.std)
    ):
        raise UsageError(
            f"{source} doesn't say how its input is normalised. Give --mean and --std on the scale 0 to 1, as in "
            "--mean 0.485 0.456 0.406 --std 0.229 0.224 0.225."
        )
    assert feeding.layout
    sizes = dict(zip(feeding.layout, shape, strict=False))
    own = {"frames": sizes.get("T"), "size": sizes.get("H")}
    if not own["size"] and "size" not in changes:
        raise UsageError(f"{found} Say which size it was trained at, with --size.")
    usual = ClipSpec() if "T" in feeding.layout else PICTURE_CLIP
    clip = usual.changed(**{name: size for name, size in own.items() if size} | changes)
    if any(size not in (None, wanted) for size, wanted in zip(shape[1:], input_shape(feeding, clip)[1:], strict=False)):
        raise UsageError(f"{found} That is not {clip.frames} frames of size {clip.size}.")
    _choose_output(network, feeding.output_name, found)
    session, clips = open_session(network.SerializeToString(), str(source)), probe_clips(clip)
    values = fed(clips, feeding).astype(onnx.helper.tensor_dtype_to_np_dtype(inputs[0].type.tensor_type.elem_type))
    with explained(f"run {source} as {feeding.layout}"):
        outputs = [session.run(None, {inputs[0].name: value[None]})[0] for value in values]
    expected = _pooled(outputs, feeding, found).reshape(len(clips), len(values) // len(clips), -1).mean(axis=1)
    try:
        return save_checked(
            wrap(network, feeding, clip, outputs[0].ndim), clip, expected, path, source.name, "the original"
        )
    except ModelError as error:
        fixed = " Its batch is fixed inside the graph; export it again with a free first axis." if shape[0] else ""
        raise ModelError(f"{error}{fixed}") from None


def _read(source: Path) -> onnx.ModelProto:
    if not source.is_file():
        raise ModelError(f"There is no file {source}. Check its path.")
    try:
        # onnx itself refuses weight files outside the model's folder.
        content = onnx.load(source, format="protobuf").SerializeToString()
    except (onnx.checker.ValidationError, DecodeError, EncodeError, ValueError) as error:
        raise ModelError(f"{source} can't be read as an ONNX model of under 2 GB: {error}") from None
    network = parse_onnx(content, str(source))
    if any(entry.key == CLIP_KEY for entry in network.metadata_props):
        raise UsageError(f"{source} is a model file already. Give it to hico-extract as it is.")
    return network


def _fits(layout: str, shape: list[int | None]) -> bool:
    sizes = dict(zip(layout, shape, strict=False))
    return (
        len(layout) == len(shape) and sizes["C"] in (3, None) and sizes["H"] == sizes["W"] and sizes["N"] in (1, None)
    )


def _choose_output(network: onnx.ModelProto, name: str | None, found: str) -> None:
    """Leave `network` with that one output, and only the nodes that lead to it."""
    graph = network.graph
    if name is None and len(graph.output) > 1:
        raise UsageError(f"{found} Choose one with --output-name.")
    name = name or graph.output[0].name
    if not any(name in node.output for node in graph.node):
        raise UsageError(f"{found} It has no tensor {name}.")
    del graph.node[max(at for at, node in enumerate(graph.node) if name in node.output) + 1 :]
    del graph.output[:]
    graph.output.add(name=name)


def _pooled(outputs: list[np.ndarray], feeding: Feeding, found: str) -> np.ndarray:
    shape = outputs[0].shape
    by_tokens, flat = feeding.pool in ("tokens", "first-token"), len(shape) >= 2 and set(shape[2:]) <= {1}
    if len(shape) < 2 or shape[0] != 1 or (len(shape) != 3 if by_tokens else not (flat or feeding.pool)):
        raise UsageError(
            f"{found} For one input its output is {list(shape)}, not [1, D]. Give --pool places for [N, D, ...], "
            "or tokens or first-token for [N, L, D], or another --output-name."
        )
    stacked = np.concatenate(outputs, dtype=np.float32)
    if by_tokens:
        return stacked.mean(axis=1) if feeding.pool == "tokens" else stacked[:, 0]
    return stacked.reshape(*stacked.shape[:2], -1).mean(axis=2)
