"""onnxruntime on the CPU and on CUDA."""

from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray

from hico_eval.errors import ModelError
from hico_eval.runtime import RuntimeName
from hico_eval.runtime.model_file import INPUT, OUTPUT, ModelFile

_CUDA = "CUDAExecutionProvider"
_CUDA_BATCH_BYTES = 20 * 2**20  # 32 clips of 16 x 112 x 112.


class _Session:
    name: RuntimeName = "onnxruntime"

    def __init__(self, model: ModelFile, provider: str, options: dict[str, Any]):
        self._model_name = model.name
        settings = onnxruntime.SessionOptions()
        settings.intra_op_num_threads = 1
        settings.log_severity_level = 3
        try:
            # Without enable_fallback=0, a provider that fails is replaced by the CPU, at the start or in any run.
            self._session = onnxruntime.InferenceSession(
                model.content, settings, providers=[(provider, options)], enable_fallback=0
            )
        except Exception as error:  # Its errors share no other base class.
            raise ModelError(f"onnxruntime can't load {model.name}: {error}") from None

    def run(self, clips: NDArray[np.uint8]) -> NDArray[np.float32]:
        try:
            features: NDArray[np.float32] = self._session.run([OUTPUT], {INPUT: clips})[0]
        except Exception as error:
            raise ModelError(f"onnxruntime failed to run {self._model_name}: {error}") from None
        return features


class CpuRuntime(_Session):
    device = "cpu"
    batch_size = 1

    def __init__(self, model: ModelFile, cores: int):
        super().__init__(model, "CPUExecutionProvider", {})
        self.lanes = cores


class CudaRuntime(_Session):
    lanes = 2  # One batch is gathered and copied while the other runs.

    def __init__(self, model: ModelFile, device: str):
        self.device = device
        self.batch_size = int(np.clip(_CUDA_BATCH_BYTES // np.prod(model.clip.shape), 1, 32))
        onnxruntime.preload_dlls()
        super().__init__(model, _CUDA, {"device_id": int(device.partition(":")[2]), "use_tf32": 0})
        if _CUDA not in self._session.get_providers():  # Missing libraries are only logged.
            raise ModelError(
                "onnxruntime can't use CUDA here. Install the 'cuda' extra for its libraries, and make sure that "
                "onnxruntime-gpu is the only onnxruntime package installed."
            )

    def run(self, clips: NDArray[np.uint8]) -> NDArray[np.float32]:
        # One batch shape means one search for kernels, and features that don't depend on the batch.
        padding = np.zeros((self.batch_size - len(clips), *clips.shape[1:]), np.uint8)
        return super().run(np.concatenate([clips, padding]) if len(padding) else clips)[: len(clips)]
