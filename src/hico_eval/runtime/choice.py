"""Choose the fastest runtime that is present, and load a model into it."""

import importlib.util
import logging
from dataclasses import dataclass
from typing import get_args

from hico_eval.errors import HicoError, ModelError, UsageError
from hico_eval.machine import cuda_devices, gpu_number, usable_cores
from hico_eval.runtime import Precision, Runtime, RuntimeName
from hico_eval.runtime.model_file import ModelFile

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Target:
    runtime: RuntimeName
    device: str


def choose_targets(runtime: RuntimeName, device: str, precision: Precision = "fp32") -> list[Target]:
    """What fits the request on this machine, fastest first. A GPU that is present is used, or the run fails."""
    if runtime not in get_args(RuntimeName):
        raise UsageError(f"The runtime must be one of {', '.join(get_args(RuntimeName))}, not {runtime!r}.")
    number = gpu_number(device)
    if number is not None and runtime == "openvino":
        raise UsageError("OpenVINO runs on the CPU only. Use --runtime onnxruntime with --device cuda.")
    if number is not None and number >= cuda_devices():
        raise HicoError(
            f"--device {device} was asked for, but NVIDIA's driver shows {cuda_devices()} CUDA GPUs here. "
            "See hico-extract --doctor, or use --device cpu."
        )
    if device != "cpu" and runtime != "openvino" and cuda_devices():
        return [Target("onnxruntime", device if ":" in device else f"cuda:{','.join(map(str, range(cuda_devices())))}")]
    has_openvino = importlib.util.find_spec("openvino") is not None
    if runtime == "onnxruntime" and precision != "fp32":
        raise UsageError(f"On a CPU, only OpenVINO is faster in {precision}. Leave out --runtime, or use fp32.")
    if runtime == "openvino" or precision != "fp32":
        if not has_openvino:
            raise HicoError("This needs OpenVINO. Run pip install openvino, or use fp32 with --runtime onnxruntime.")
        return [Target("openvino", "cpu")]
    return [Target("openvino", "cpu")] * (runtime == "auto" and has_openvino) + [Target("onnxruntime", "cpu")]


def load_runtime(
    model: ModelFile, targets: list[Target], cores: int | None = None, precision: Precision = "fp32"
) -> Runtime:
    """Load the model on the first target that takes it, and say why any faster one did not.

    For int8, `model` is the quantised one.
    """
    for target in targets[:-1]:
        try:
            return _load(model, target, cores or usable_cores(), precision)
        except ModelError as error:
            log.warning("Not using %s. %s", target.runtime, error)
    return _load(model, targets[-1], cores or usable_cores(), precision)


def _load(model: ModelFile, target: Target, cores: int, precision: Precision) -> Runtime:
    if target.runtime == "openvino":
        from hico_eval.runtime.openvino_cpu import OpenVinoRuntime

        return OpenVinoRuntime(model, cores, precision)
    if target.device == "cpu":
        from hico_eval.runtime.onnx_runtime import CpuRuntime

        return CpuRuntime(model, cores)
    from hico_eval.runtime.cuda import CudaRuntime

    return CudaRuntime(model, [int(gpu) for gpu in target.device.removeprefix("cuda:").split(",")], precision)
