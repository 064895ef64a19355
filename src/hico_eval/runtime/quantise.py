"""An int8 copy of a model, calibrated on real clips with onnxruntime's quantiser."""

import logging
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
from numpy.typing import NDArray
from onnxruntime import quantization

from hico_eval.runtime.model_file import INPUT, ModelFile, parse_model, with_input_shape
from hico_eval.runtime.onnx_runtime import explained

ORIGINAL_KEY = "hico.int8_of"


class _Clips(quantization.CalibrationDataReader):  # type: ignore[misc]
    def __init__(self, clips: Sequence[NDArray[np.uint8]]):
        self._clips = iter(clips)

    def get_next(self) -> dict[str, NDArray[np.uint8]] | None:
        return None if (clip := next(self._clips, None)) is None else {INPUT: clip[None]}


def quantise(model: ModelFile, clips: Sequence[NDArray[np.uint8]], *, for_gpu: bool) -> ModelFile:
    """Convolutions and products with weights become int8. TensorRT takes only ranges that are centred on 0."""
    graph = with_input_shape(onnx.load_model_from_string(model.content), (None, *model.clip.shape))
    onnx.helper.set_model_props(graph, {**model.metadata, ORIGINAL_KEY: model.sha256})
    kinds = ["Conv", "MatMul"]
    quiet = logging.NullHandler()  # It gives advice on the root logger, which would print it.
    logging.root.addHandler(quiet)
    try:
        with tempfile.TemporaryDirectory() as folder, explained(f"make an int8 copy of {model.name}"):
            quantization.quantize_static(
                graph,
                path := Path(folder, "int8.onnx"),
                _Clips(clips),
                op_types_to_quantize=kinds,
                per_channel=True,
                activation_type=quantization.QuantType.QInt8 if for_gpu else quantization.QuantType.QUInt8,
                extra_options={
                    "ActivationSymmetric": for_gpu,
                    "OpTypesToExcludeOutputQuantization": kinds,
                    "QuantizeBias": False,
                    "MatMulConstBOnly": True,
                },
            )
            content = path.read_bytes()
    finally:
        logging.root.removeHandler(quiet)
    return replace(parse_model(content, model.name), name=model.name)
