"""What this machine can use for extraction, what it lacks, and how to get that."""

import importlib.util
from collections.abc import Iterator
from importlib.metadata import distributions, version
from typing import NamedTuple

import numpy as np
import onnx.parser

from hico_eval.errors import HicoError
from hico_eval.machine import cuda_devices, cuda_driver, usable_cores
from hico_eval.runtime import Precision, RuntimeName
from hico_eval.runtime.choice import choose_targets, load_runtime
from hico_eval.runtime.model_file import CLIP_KEY, ModelFile, parse_model


class Finding(NamedTuple):
    what: str
    usable: bool
    detail: str
    fix: str = ""


def examine() -> Iterator[Finding]:
    """Each runtime is tried on a tiny convolution, since being installed proves little."""
    import av

    yield Finding(
        "decoding", True, f"PyAV {av.__version__} with FFmpeg {av.ffmpeg_version_info}, {usable_cores()} cores"
    )
    installed = {package.name.lower().replace("_", "-") for package in distributions()}
    if installed >= {"onnxruntime", "onnxruntime-gpu"}:
        fix = "pip uninstall -y onnxruntime onnxruntime-gpu && pip install onnxruntime-gpu"
        yield Finding("onnxruntime", False, "two builds are installed, and overwrite each other", fix)
    yield _tried("CPU, onnxruntime", "onnxruntime", "cpu", "fp32", "pip install --force-reinstall onnxruntime")
    yield _tried("CPU, OpenVINO", "openvino", "cpu", "fp32", "pip install openvino")
    for precision in ("half", "int8"):
        yield _tried(f"CPU, {precision}", "auto", "cpu", precision, "")
    if not cuda_devices():
        why = "NVIDIA's driver shows no GPU" if cuda_driver() else "NVIDIA's driver is not installed"
        yield Finding(
            "GPU", False, why, "if there is a GPU: check nvidia-smi and CUDA_VISIBLE_DEVICES; in Docker, --gpus all"
        )
    else:
        from hico_eval.runtime.cuda import has_tensorrt

        for gpu in range(cuda_devices()):
            yield _tried(f"GPU {gpu}", "onnxruntime", f"cuda:{gpu}", "fp32", "pip install '.[cuda]'")
        fix = "install TensorRT 10, and put its lib folder in LD_LIBRARY_PATH"
        yield Finding("TensorRT", found := has_tensorrt(), "for more speed, and int8 on a GPU", "" if found else fix)
    for extra, module, use in (
        ("train", "torch", "training and export"),
        ("hub", "timm", "timm: and hf: models"),
        ("decord", "decord", "--decoder decord"),
    ):
        present = importlib.util.find_spec(module) is not None
        detail = f"{module} {version(module)}" if present else f"{module} is not installed"
        yield Finding(use, present, detail, "" if present else f"pip install '.[{extra}]'")


def _tried(what: str, runtime: RuntimeName, device: str, precision: Precision, fix: str) -> Finding:
    try:
        loaded = load_runtime(_tiny_model(), choose_targets(runtime, device, precision), 1, precision)
        loaded.run(np.zeros((1, 1, 4, 4, 3), np.uint8))
    except (HicoError, ImportError) as error:
        return Finding(what, False, str(error), fix)
    return Finding(what, True, f"{loaded.name} {importlib.import_module(loaded.name).__version__.partition('-')[0]}")


def _tiny_model() -> ModelFile:
    model = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["": 17]>
        tiny (uint8[N, 1, 4, 4, 3] clips) => (float[N, 48] features) <float[1, 1, 1, 1, 1] weight = {2}> {
            real = Cast <to = 1> (clips)
            maps = Conv(real, weight)
            features = Flatten(maps)
        }""")
    onnx.helper.set_model_props(model, {CLIP_KEY: '{"frames": 1, "fps": 1, "resize": 4, "size": 4}'})
    return parse_model(model.SerializeToString(), "a test model")
