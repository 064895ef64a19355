"""The model file: one ONNX graph from uint8 clips to features, with its clip settings inside."""

import hashlib
import json
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import onnx
from google.protobuf.message import DecodeError, Message

from hico_eval.clips import ClipSpec
from hico_eval.errors import HicoError, ModelError
from hico_eval.objects import Place

CLIP_KEY = "hico.clip"
PICTURES_KEY = "hico.pictures"
"""`mean` promises that a clip's features are the mean of its pictures', and that the graph takes any number."""
SOURCE_KEY = "hico.source"
INPUT = "clips"
OUTPUT = "features"
MOST_BYTES = 2**31


@dataclass(frozen=True)
class ModelFile:
    """The bytes are read once, so the model that is hashed is the model that runs."""

    name: str
    clip: ClipSpec
    sha256: str
    content: bytes = field(repr=False)
    metadata: dict[str, str]

    @property
    def title(self) -> str:
        return self.metadata.get(SOURCE_KEY) or Path(self.name).name

    @property
    def averages_pictures(self) -> bool:
        return self.metadata.get(PICTURES_KEY) == "mean"

    def for_pictures(self) -> ModelFile:
        """An image model, made to take clips of one picture."""
        clip = self.clip.changed(frames=1)
        graph = with_input_shape(onnx.load_model_from_string(self.content), (None, *clip.shape))
        return replace(self, clip=clip, content=graph.SerializeToString())


def read_model(path: Place) -> ModelFile:
    if not path.is_file():
        raise ModelError(f"There is no model file {path}. Make one with: hico-export random:s3dg -o s3dg.onnx")
    if path.stat().st_size >= MOST_BYTES:
        raise ModelError(f"{path} is over the 2 GB that one ONNX file can hold.")
    return parse_model(path.read_bytes(), str(path))


def parse_model(content: bytes, name: str) -> ModelFile:
    graph = parse_onnx(content, name)
    metadata = {entry.key: entry.value for entry in graph.metadata_props}
    if CLIP_KEY not in metadata:
        raise ModelError(f"{name} has no '{CLIP_KEY}' metadata, so its clips are unknown. Export it with hico-export.")
    try:
        settings = json.loads(metadata[CLIP_KEY])
        clip = ClipSpec(**{key: settings[key] for key in ("frames", "fps", "resize", "size")})
    except (ValueError, KeyError, TypeError, HicoError) as error:
        raise ModelError(
            f"{name}: '{CLIP_KEY}' must be JSON with frames, fps, resize and size, not {metadata[CLIP_KEY]} ({error})."
        ) from None
    _require_signature(graph, clip, name)
    return ModelFile(name, clip, hashlib.sha256(content).hexdigest(), content, metadata)


def parse_onnx(content: bytes, name: str) -> onnx.ModelProto:
    try:
        model = onnx.load_model_from_string(content)
    except DecodeError:
        model = onnx.ModelProto()
    if not model.graph.output:
        raise ModelError(f"{name} is not an ONNX model. If it is a checkpoint, run: hico-export {name} -o model.onnx")
    if any(tensor.data_location == onnx.TensorProto.EXTERNAL for tensor in _tensors(model)):
        raise ModelError(f"{name} keeps its weights in other files. Save it as one self-contained ONNX file.")
    return model


def with_input_shape(model: onnx.ModelProto, shape: tuple[int | None, ...]) -> onnx.ModelProto:
    """Change `model`'s input, and drop the shapes that were noted for the old one. None is the free batch."""
    graph_inputs(model)[0].type.CopyFrom(
        onnx.helper.make_tensor_type_proto(onnx.TensorProto.UINT8, [size or "N" for size in shape])
    )
    del model.graph.value_info[:]
    return model


def graph_inputs(model: onnx.ModelProto) -> list[onnx.ValueInfoProto]:
    weights = {tensor.name for tensor in model.graph.initializer}
    return [value for value in model.graph.input if value.name not in weights]


def shape_of(value: onnx.ValueInfoProto) -> list[int | None]:
    """None stands for a free axis."""
    return [dim.dim_value if dim.dim_value > 0 else None for dim in value.type.tensor_type.shape.dim]


def describe(values: Any) -> str:
    return ", ".join(
        f"'{value.name}' {onnx.TensorProto.DataType.Name(value.type.tensor_type.elem_type).lower()} "
        f"[{', '.join(str(size or 'N') for size in shape_of(value))}]"
        for value in values
    )


def _require_signature(model: onnx.ModelProto, clip: ClipSpec, name: str) -> None:
    inputs = graph_inputs(model)
    shape = shape_of(inputs[0]) if inputs else []
    if (
        [(value.name, value.type.tensor_type.elem_type) for value in inputs] != [(INPUT, onnx.TensorProto.UINT8)]
        or len(shape) != 5
        or any(size not in (None, wanted) for size, wanted in zip(shape, (None, *clip.shape), strict=True))
    ):
        wanted = ", ".join(map(str, clip.shape))
        raise ModelError(f"{name} must take '{INPUT}' uint8 [N, {wanted}] with N free, but takes {describe(inputs)}.")
    if not any(
        value.name == OUTPUT and value.type.tensor_type.elem_type == onnx.TensorProto.FLOAT
        for value in model.graph.output
        if len(shape_of(value)) in (0, 2)
    ):
        raise ModelError(f"{name} must give '{OUTPUT}' float [N, D], but gives {describe(model.graph.output)}.")


def _tensors(message: Message) -> Iterator[onnx.TensorProto]:
    """Every tensor at any depth: in subgraphs, functions and attributes too."""
    if isinstance(message, onnx.TensorProto):
        yield message
    elif not isinstance(message, onnx.ValueInfoProto | onnx.StringStringEntryProto):
        for descriptor, value in message.ListFields():
            if descriptor.message_type is not None:
                for child in [value] if isinstance(value, Message) else value:
                    yield from _tensors(child)
