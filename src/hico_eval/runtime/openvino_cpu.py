"""OpenVINO on the CPU: one clip at a time on each core, which keeps a clip's maps in that core's cache."""

import queue
import sys
import threading

import numpy as np
from numpy.typing import NDArray

from hico_eval.errors import ModelError
from hico_eval.runtime import Precision, RuntimeName
from hico_eval.runtime.model_file import OUTPUT, ModelFile
from hico_eval.runtime.winograd import rewrite_convolutions

# Importing OpenVINO's converter, which the package does by itself, sends a usage event.
sys.modules.setdefault("openvino.tools.ovc", None)  # type: ignore[arg-type]
import openvino  # noqa: E402
import openvino.opset13  # noqa: E402

_first_run = threading.Lock()


class OpenVinoRuntime:
    name: RuntimeName = "openvino"
    device = "cpu"
    batch_size = 1

    def __init__(self, model: ModelFile, cores: int, precision: Precision = "fp32"):
        self.lanes, self._model_name = cores, model.name
        settings = {
            "INFERENCE_PRECISION_HINT": "bf16"
            if precision == "half"
            else "f32",  # Unasked, it takes bf16 where it can.
            "NUM_STREAMS": cores,
            "INFERENCE_NUM_THREADS": cores,
            "ENABLE_CPU_PINNING": False,  # Decoders, and other jobs, share these cores.
        }
        core = openvino.Core()
        abilities = core.get_property("CPU", "OPTIMIZATION_CAPABILITIES")
        if precision != "fp32" and (needed := {"half": "BF16", "int8": "INT8"}[precision]) not in abilities:
            raise ModelError(f"This CPU has no {needed.lower()} instructions, which {precision} needs. Use fp32.")
        try:
            graph = core.read_model(model.content)
            graph.reshape([1, *model.clip.shape])
            if precision == "fp32":  # With fewer bits, its rounding would show.
                rewrite_convolutions(graph, openvino.opset13)
            compiled = core.compile_model(graph, "CPU", settings)
        except RuntimeError as error:
            raise ModelError(f"OpenVINO can't load {model.name}: {_last_line(error)}") from None
        self._idle: queue.SimpleQueue[openvino.InferRequest] = queue.SimpleQueue()
        for _ in range(cores):
            self._idle.put(compiled.create_infer_request())
        # The bindings set things up in a process's first inference, and deadlock if two threads do that at once.
        with _first_run:
            self.run(np.zeros((1, *model.clip.shape), np.uint8))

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
