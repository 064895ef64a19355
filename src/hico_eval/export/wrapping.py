"""Put any image or video network's ONNX graph between uint8 clips and one vector a clip."""

from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike, NDArray
from onnx import TensorProto, helper, numpy_helper

from hico_eval.clips import ClipSpec
from hico_eval.errors import ModelError
from hico_eval.export import Feeding
from hico_eval.runtime.model_file import INPUT, OUTPUT, PICTURES_KEY, graph_inputs, with_input_shape

_LEAST_OPSET = 13
_AXES_AS_INPUT_FROM = 18


def input_shape(feeding: Feeding, clip: ClipSpec) -> list[int | None]:
    sizes = {"N": None, "T": clip.frames, "H": clip.size, "W": clip.size, "C": 3}
    return [sizes[axis] for axis in feeding.layout or ""]


def fed(clips: NDArray[np.uint8], feeding: Feeding) -> NDArray[np.float32]:
    """What the inner network gets for `clips`, worked out without ONNX, to check the wrapping against."""
    assert feeding.layout
    pixels = clips[..., ::-1] if feeding.bgr else clips
    values = ((pixels / 255 - np.array(feeding.mean)) / np.array(feeding.std)).astype(np.float32)
    values, axes = (values, "NTHWC") if "T" in feeding.layout else (np.concatenate(values), "NHWC")
    return np.ascontiguousarray(values.transpose([axes.index(axis) for axis in feeding.layout]))


def wrap(network: onnx.ModelProto, feeding: Feeding, clip: ClipSpec, output_rank: int) -> onnx.ModelProto:
    """`network` has one float input, and gives its features as its first output, which has `output_rank` axes."""
    assert feeding.layout
    if _opset(network) < _LEAST_OPSET:
        try:
            network = onnx.version_converter.convert_version(network, _LEAST_OPSET)
        except (RuntimeError, onnx.version_converter.ConvertError) as error:
            raise ModelError(
                f"Its opset is under {_LEAST_OPSET} and can't be raised ({error}). Export it anew."
            ) from None
    model = onnx.compose.add_prefix(network, "inner/", rename_functions=False)
    (inner_input,), inner_output, by_picture = graph_inputs(model), model.graph.output[0], "T" not in feeding.layout
    chain = _Chain(model, INPUT)
    chain.then("Cast", to=TensorProto.FLOAT)
    if feeding.bgr:
        chain.then("Gather", np.array([2, 1, 0]), axis=4)
    mean, std = np.array(feeding.mean), np.array(feeding.std)
    chain.then("Mul", (1 / (255 * std)).astype(np.float32))
    chain.then("Add", (-mean / std).astype(np.float32))
    if by_picture:
        chain.then("Reshape", np.array([-1, clip.size, clip.size, 3]))
    chain.then("Transpose", perm=[("NHWC" if by_picture else "NTHWC").index(axis) for axis in feeding.layout])
    chain.then("Cast", to=inner_input.type.tensor_type.elem_type, name=inner_input.name)
    chain.through(list(model.graph.node), inner_output.name)
    chain.then("Cast", to=TensorProto.FLOAT)
    if feeding.pool == "first-token":
        chain.then("Gather", np.array(0), axis=1)
    elif output_rank > 2:
        chain.mean([1] if feeding.pool == "tokens" else list(range(2, output_rank)))
    if by_picture:  # The number of frames comes from the input, so that the graph also takes single pictures.
        features = chain.last
        chain.last = INPUT
        chain.then("Shape")
        chain.then("Gather", np.array([0, 1]))
        shape, chain.last = chain.then("Concat", np.array([-1]), axis=0), features
        chain.then("Reshape", shape)
        chain.mean([1])
    chain.then("Identity", name=OUTPUT)
    graph = helper.make_graph(
        chain.nodes,
        "clips to features",
        [helper.make_tensor_value_info(INPUT, TensorProto.UINT8, None)],
        [helper.make_tensor_value_info(OUTPUT, TensorProto.FLOAT, ["N", "D"])],
        model.graph.initializer,
    )
    model.graph.CopyFrom(graph)
    model.ir_version = max(model.ir_version, 7)
    helper.set_model_props(model, {PICTURES_KEY: "mean"} if by_picture else {})
    return with_input_shape(model, (None, *clip.shape))


class _Chain:
    """Nodes that each take the one before's result."""

    def __init__(self, model: onnx.ModelProto, first: str):
        self._model, self.last = model, first
        self.nodes: list[onnx.NodeProto] = []

    def then(self, kind: str, *others: ArrayLike, name: str = "", **attributes: Any) -> str:
        inputs, step = [self.last], f"step{len(self.nodes)}"
        for other in others:
            if not isinstance(other, str):
                self._model.graph.initializer.append(numpy_helper.from_array(np.asarray(other), f"{step}/operand"))
            inputs.append(other if isinstance(other, str) else f"{step}/operand")
        self.nodes.append(helper.make_node(kind, inputs, [name or step], step, **attributes))
        self.last = name or step
        return self.last

    def through(self, nodes: list[onnx.NodeProto], result: str) -> None:
        self.nodes += nodes
        self.last = result

    def mean(self, axes: list[int]) -> None:
        if _opset(self._model) >= _AXES_AS_INPUT_FROM:
            self.then("ReduceMean", np.array(axes), keepdims=0)
        else:
            self.then("ReduceMean", axes=axes, keepdims=0)


def _opset(model: onnx.ModelProto) -> int:
    return next((entry.version for entry in model.opset_import if entry.domain in ("", "ai.onnx")), 0)
