"""The GPU path. What needs no GPU runs on onnxruntime's CPU provider, and the rest wherever there is one."""

import numpy as np
import pytest
from support.golden import assert_close

from hico_eval.errors import ModelError
from hico_eval.export.checking import probe_clips
from hico_eval.export.sources import export_source
from hico_eval.extract.pipeline import Effort
from hico_eval.machine import cuda_devices
from hico_eval.runtime.choice import choose_targets, load_runtime
from hico_eval.runtime.cuda import CUDA, TENSORRT, Lane, Worker, fixed_graph, has_tensorrt, providers_for
from hico_eval.runtime.model_file import read_model
from hico_eval.runtime.onnx_runtime import CpuRuntime, open_session
from hico_eval.runtime.quantise import quantise


def lanes_on_the_cpu(model, batch, fp16=False):
    return [Lane(open_session(fixed_graph(model, batch, fp16=fp16), "m"), (batch, *model.clip.shape), ("cpu", 0))]


@pytest.mark.parametrize(("fp16", "tolerance"), [(False, 1e-5), (True, 1e-2)])
def test_bound_buffers_of_one_shape_give_each_short_batch_its_own_features(picture_model, fp16, tolerance):
    model = read_model(picture_model)
    (lane,), clips = lanes_on_the_cpu(model, 4, fp16), probe_clips(model.clip)
    first, second = lane.run(clips), lane.run(clips[2:])
    assert_close(first, CpuRuntime(model, 1).run(clips), tolerance)
    assert_close(second, first[2:], 1e-6)


def test_running_out_of_memory_halves_the_batch_and_other_errors_stand(picture_model):
    model, tried = read_model(picture_model), []

    def open_lanes(batch):
        tried.append(batch)
        if batch > 2:
            raise RuntimeError("Failed to allocate memory for requested buffer of size 9")
        return lanes_on_the_cpu(model, batch)

    clips = probe_clips(model.clip)
    assert_close(Worker("m", 8, open_lanes).run(0, clips), CpuRuntime(model, 1).run(clips), 1e-5)
    assert tried == [8, 4, 2]
    with pytest.raises(ModelError, match="division by zero"):
        Worker("m", 8, lambda batch: 1 / 0).run(0, clips)


def test_fp32_never_uses_tf32_and_each_precision_has_its_own_engines(picture_model):
    plans = [providers_for(read_model(picture_model), 1, kind, 8, tensorrt=True) for kind in ("fp32", "half")]
    (first, fp32), (second, cuda) = plans[0]
    assert (first, second, cuda["use_tf32"], fp32["trt_fp16_enable"]) == (TENSORRT, CUDA, 0, False)
    assert fp32["trt_engine_cache_path"] != plans[1][0][1]["trt_engine_cache_path"]


def test_a_gpu_that_waits_is_limited_by_decoding():
    assert Effort(on_gpu=True, model_s=6, lane_s=10, decoding_s=1).limit == "decoding"
    assert Effort(on_gpu=False, model_s=6, lane_s=10, decoding_s=1).limit == "model"


@pytest.mark.skipif(not cuda_devices(), reason="there is no GPU")
@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 1e-4), ("half", 2e-2), ("int8", 0.2)])
def test_a_gpu_agrees_with_the_cpu_whatever_the_batch(tmp_path, precision, tolerance):
    if precision == "int8" and not has_tensorrt():
        pytest.skip("TensorRT is not installed")
    export_source("random:s3dg", tmp_path / "m.onnx")
    clips = probe_clips((model := read_model(tmp_path / "m.onnx")).clip)
    loaded = quantise(model, clips, for_gpu=True) if precision == "int8" else model
    runtime = load_runtime(loaded, choose_targets("auto", "cuda", precision), precision=precision)
    assert_close(runtime.run(clips), CpuRuntime(model, 1).run(clips), tolerance)
    np.testing.assert_array_equal(runtime.run(clips)[2:], runtime.run(clips[2:]))
