"""OpenVINO on the CPU: one clip at a time on each core, which keeps a clip's maps in that core's cache."""

import queue
import sys

import numpy as np
from numpy.typing import NDArray

from hico_eval.errors import ModelError
from hico_eval.runtime import RuntimeName
from hico_eval.runtime.model_file import OUTPUT, ModelFile
from hico_eval.runtime.winograd import rewrite_convolutions

# Importing OpenVINO's converter, which the package does by itself, sends a usage event.
sys.modules.setdefault("openvino.tools.ovc", None)  # type: ignore[arg-type]
import openvino  # noqa: E402
import openvino.opset13  # noqa: E402


class OpenVinoRuntime:
    name: RuntimeName = "openvino"
    device = "cpu"
    batch_size = 1

    def __init__(self, model: ModelFile, cores: int):
        self.lanes, self._model_name = cores, model.name
        settings = {
            "INFERENCE_PRECISION_HINT": "f32",  # Otherwise it computes in bf16 wherever the CPU can.
            "NUM_STREAMS": cores,
            "INFERENCE_NUM_THREADS": cores,
            "ENABLE_CPU_PINNING": False,  # Decoders, and other jobs, share these cores.
        }
        core = openvino.Core()
        try:
            graph = core.read_model(model.content)
            graph.reshape([1, *model.clip.shape])
            rewrite_convolutions(graph, openvino.opset13)
            compiled = core.compile_model(graph, "CPU", settings)
        except RuntimeError as error:
            raise ModelError(f"OpenVINO can't load {model.name}: {_last_line(error)}") from None
        self._idle: queue.SimpleQueue[openvino.InferRequest] = queue.SimpleQueue()
        for _ in range(cores):
            self._idle.put(compiled.create_infer_request())

    def run(self, clips: NDArray[np.uint8]) -> NDArray[np.float32]:
        request = self._idle.get()
        try:
            features: NDArray[np.float32] = request.infer(clips, share_inputs=True)[OUTPUT]
            return features
        except RuntimeError as error:
            raise ModelError(f"OpenVINO failed to run {self._model_name}: {_last_line(error)}") from None
        finally:
            self._idle.put(request)


def _last_line(error: Exception) -> str:
    return str(error).strip().rpartition("\n")[2]
