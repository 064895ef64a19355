"""onnxruntime on NVIDIA's GPUs: uint8 batches of one shape, copied from pinned memory while another batch runs."""

import ctypes
import logging
import math
import os
import queue
import re
import threading
import weakref
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import onnx
import onnxruntime
from numpy.typing import NDArray

from hico_eval.errors import ModelError
from hico_eval.files import cache_folder
from hico_eval.machine import cuda_driver
from hico_eval.runtime import Precision, RuntimeName
from hico_eval.runtime.model_file import INPUT, OUTPUT, ModelFile, with_input_shape
from hico_eval.runtime.onnx_runtime import Providers, explained, open_session

log = logging.getLogger(__name__)

CUDA, TENSORRT = "CUDAExecutionProvider", "TensorrtExecutionProvider"
_LANES_A_GPU = 2
_BATCH_BYTES, _MOST_BATCH = 20 * 2**20, 128  # 32 clips of 16 x 112 x 112.
_OUT_OF_MEMORY = re.compile(r"out of memory|Failed to allocate memory|ALLOC_FAILED|Available memory of", re.IGNORECASE)
_PINNED_FOR_ALL_GPUS = 1


def has_tensorrt() -> bool:
    """Whether the version of TensorRT that onnxruntime was built for is installed."""
    try:
        ctypes.CDLL("nvinfer_10.dll" if os.name == "nt" else "libnvinfer.so.10")
    except OSError:
        return False
    return TENSORRT in onnxruntime.get_available_providers()


def providers_for(model: ModelFile, gpu: int, precision: Precision, batch: int, *, tensorrt: bool) -> Providers:
    cuda = [(CUDA, {"device_id": gpu, "use_tf32": 0})]
    if not tensorrt:
        return cuda
    # An engine holds for one model, shape, precision, kind of GPU and version, which its own file names don't all say.
    cache = (
        cache_folder("tensorrt")
        / f"{model.sha256[:16]}-{model.clip.frames}-{batch}-{precision}-{onnxruntime.__version__}"
    )
    options = {"device_id": gpu, "trt_engine_cache_enable": True, "trt_engine_cache_path": str(cache)}
    options |= {"trt_fp16_enable": precision != "fp32", "trt_int8_enable": precision == "int8"}
    return [(TENSORRT, options), *cuda]


class Lane:
    """Buffers bound to a session. A short batch is padded, so that no shape ever needs a new search for kernels."""

    def __init__(self, session: onnxruntime.InferenceSession, shape: tuple[int, ...], place: tuple[str, int]):
        self._session, self._place, self.staged = session, place, np.zeros(shape, np.uint8)
        self._clips = onnxruntime.OrtValue.ortvalue_from_shape_and_type(shape, np.uint8, *place)
        self._binding = session.io_binding()
        self._binding.bind_ortvalue_input(INPUT, self._clips)
        if place[0] == "cuda" and (driver := cuda_driver()):
            address, size = ctypes.c_void_p(self.staged.ctypes.data), ctypes.c_size_t(self.staged.nbytes)
            if driver.cuMemHostRegister_v2(address, size, _PINNED_FOR_ALL_GPUS) == 0:  # Unpinned is only slower.
                weakref.finalize(self, driver.cuMemHostUnregister, address)

    def run(self, clips: NDArray[np.uint8]) -> NDArray[np.float32]:
        self.staged[: len(clips)] = clips
        self._clips.update_inplace(self.staged)
        self._binding.synchronize_inputs()
        self._binding.bind_output(OUTPUT, *self._place)
        self._session.run_with_iobinding(self._binding)
        return self._binding.copy_outputs_to_cpu()[0][: len(clips)]


class Worker:
    """One GPU. When its memory runs out, it goes on with half the batch."""

    def __init__(self, name: str, batch: int, open_lanes: Callable[[int], list[Lane]]):
        self._name, self._batch, self._open_lanes = name, batch, open_lanes
        self._lanes: list[Lane] = []
        self._lock = threading.Lock()

    def run(self, lane: int, clips: NDArray[np.uint8]) -> NDArray[np.float32]:
        while True:
            batch = self._batch
            try:
                with explained(f"run {self._name}"):
                    with self._lock:
                        batch, self._lanes = self._batch, self._lanes or self._open_lanes(self._batch)
                        run = self._lanes[lane].run
                    return np.concatenate([run(clips[at : at + batch]) for at in range(0, len(clips), batch)])
            except ModelError as error:
                if batch == 1 or not _OUT_OF_MEMORY.search(str(error)):
                    raise
            with self._lock:
                if self._batch == batch:
                    self._batch, self._lanes = batch // 2, []
                    log.warning("The GPU ran out of memory, so its batch is now %s.", self._batch)
            run = None  # type: ignore[assignment]  # Frees the old session before the new one opens.


class CudaRuntime:
    name: RuntimeName = "onnxruntime"

    def __init__(self, model: ModelFile, gpus: Sequence[int], precision: Precision):
        self.device = f"cuda:{','.join(map(str, gpus))}"
        self.lanes = _LANES_A_GPU * len(gpus)
        self.batch_size = min(max(_BATCH_BYTES // math.prod(model.clip.shape), 1), _MOST_BATCH)
        os.environ["NVIDIA_TF32_OVERRIDE"] = "0"  # TensorRT has no option for it.
        onnxruntime.preload_dlls()
        if not (tensorrt := has_tensorrt()) and precision == "int8":
            raise ModelError("On a GPU, int8 needs TensorRT. Install it, or use --precision half or --device cpu.")
        workers = [
            Worker(model.name, self.batch_size, partial(_open_lanes, model, gpu, precision, tensorrt)) for gpu in gpus
        ]
        self._idle: queue.SimpleQueue[Callable[[NDArray[np.uint8]], NDArray[np.float32]]] = queue.SimpleQueue()
        for lane in range(_LANES_A_GPU):
            for worker in workers:
                try:
                    worker.run(lane, np.zeros((1, *model.clip.shape), np.uint8))
                except ModelError as error:
                    raise ModelError(f"{error} See hico-extract --doctor, or use --device cpu.") from None
                self._idle.put(partial(worker.run, lane))

    def run(self, clips: NDArray[np.uint8]) -> NDArray[np.float32]:
        lane = self._idle.get()
        try:
            return lane(clips)
        finally:
            self._idle.put(lane)


def fixed_graph(model: ModelFile, batch: int, *, fp16: bool) -> bytes:
    """With every shape known, the nodes that work shapes out fold away; they would need the CPU."""
    graph = with_input_shape(onnx.load_model_from_string(model.content), (batch, *model.clip.shape))
    if fp16:
        from onnxruntime.transformers.float16 import convert_float_to_float16

        graph = convert_float_to_float16(graph, keep_io_types=True)
    return graph.SerializeToString()


def _open_lanes(model: ModelFile, gpu: int, precision: Precision, tensorrt: bool, batch: int) -> list[Lane]:
    content = fixed_graph(model, batch, fp16=precision == "half" and not tensorrt)
    session = open_session(content, model.name, providers_for(model, gpu, precision, batch, tensorrt=tensorrt))
    return [Lane(session, (batch, *model.clip.shape), ("cuda", gpu)) for _ in range(_LANES_A_GPU)]
