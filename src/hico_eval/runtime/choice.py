"""Choose the fastest runtime that is present, and load a model into it."""

import importlib.util
import logging
from dataclasses import dataclass
from typing import get_args

from hico_eval.errors import HicoError, ModelError, UsageError
from hico_eval.machine import cuda_devices, gpu_number, usable_cores
from hico_eval.runtime import Runtime, RuntimeName
from hico_eval.runtime.model_file import ModelFile

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Target:
    runtime: RuntimeName
    device: str


def choose_targets(runtime: RuntimeName, device: str) -> list[Target]:
    """What fits the request on this machine, fastest first. Only `auto` ever leaves more than one."""
    if runtime not in get_args(RuntimeName):
        raise UsageError(f"The runtime must be one of {', '.join(get_args(RuntimeName))}, not {runtime!r}.")
    if (number := gpu_number(device)) is not None:
        if runtime == "openvino":
            raise UsageError("OpenVINO runs on the CPU only. Use --runtime onnxruntime with --device cuda.")
        if number >= cuda_devices():
            raise HicoError(
                f"--device {device} was asked for, but NVIDIA's driver shows {cuda_devices()} CUDA GPUs here. "
                "Check nvidia-smi and CUDA_VISIBLE_DEVICES, or use --device cpu."
            )
        return [Target("onnxruntime", f"cuda:{number}")]
    has_openvino = importlib.util.find_spec("openvino") is not None
    if runtime == "openvino":
        if not has_openvino:
            raise HicoError("OpenVINO is not installed. Run pip install openvino, or use --runtime onnxruntime.")
        return [Target("openvino", "cpu")]
    gpu = [Target("onnxruntime", "cuda:0")] if device == "auto" and cuda_devices() else []
    openvino = [Target("openvino", "cpu")] if runtime == "auto" and has_openvino else []
    return [*gpu, *openvino, Target("onnxruntime", "cpu")]


def load_runtime(model: ModelFile, targets: list[Target], cores: int | None = None) -> Runtime:
    """Load the model on the first target that takes it, and say why any faster one did not."""
    for target in targets[:-1]:
        try:
            return _load(model, target, cores or usable_cores())
        except ModelError as error:
            log.warning("Not using %s on %s. %s", target.runtime, target.device, error)
    return _load(model, targets[-1], cores or usable_cores())


def _load(model: ModelFile, target: Target, cores: int) -> Runtime:
    if target.runtime == "openvino":
        from hico_eval.runtime.openvino_cpu import OpenVinoRuntime

        return OpenVinoRuntime(model, cores)
    from hico_eval.runtime.onnx_runtime import CpuRuntime, CudaRuntime

    return CpuRuntime(model, cores) if target.device == "cpu" else CudaRuntime(model, target.device)
