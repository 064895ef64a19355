import numpy as np
import onnx
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support.commands import run
from support.golden import assert_close

from hico_eval.errors import ModelError
from hico_eval.machine import cuda_devices
from hico_eval.runtime import winograd
from hico_eval.runtime.choice import Target, load_runtime
from hico_eval.runtime.model_file import parse_model, read_model


def test_a_missing_gpu_is_an_error_before_anything_is_written(thumbnail_model, videos, tmp_path):
    arguments = ("--model", thumbnail_model, "--videos", videos, "-o", tmp_path / "f.h5")
    assert "CUDA GPUs" in run("hico-extract", *arguments, "--device", f"cuda:{cuda_devices()}", status=1).stderr
    assert not list(tmp_path.glob("*f.h5*"))


@pytest.mark.skipif(cuda_devices() > 0, reason="there is a GPU")
def test_cuda_that_cannot_start_never_becomes_the_cpu(thumbnail_model):
    with pytest.raises(ModelError):
        load_runtime(read_model(thumbnail_model), [Target("onnxruntime", "cuda:0")])


def test_openvinos_first_inference_is_made_alone(thumbnail_model, monkeypatch):
    """Two threads that make it at once can deadlock inside its bindings."""
    module, alone = pytest.importorskip("hico_eval.runtime.openvino_cpu"), []
    monkeypatch.setattr(module.OpenVinoRuntime, "run", lambda *_: alone.append(module._first_run.locked()))
    module.OpenVinoRuntime(read_model(thumbnail_model), 2)
    assert alone == [True]


def without_metadata(model):
    model.ClearField("metadata_props")


def with_fixed_batch(model):
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_value = 1


def with_float_input(model):
    model.graph.input[0].type.tensor_type.elem_type = onnx.TensorProto.FLOAT


def with_outside_weights(model):
    model.graph.initializer[0].data_location = onnx.TensorProto.EXTERNAL


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (without_metadata, "no 'hico.clip'"),
        (with_fixed_batch, r"takes 'clips' uint8 \[1, 4"),
        (with_float_input, "takes 'clips' float"),
        (with_outside_weights, "other files"),
    ],
)
def test_a_model_of_another_form_is_refused_with_what_was_found(thumbnail_model, spoil, cause):
    spoil(model := onnx.load(thumbnail_model))
    with pytest.raises(ModelError, match=cause):
        parse_model(model.SerializeToString(), "m.onnx")


@given(
    st.sampled_from([(3, 3), (1, 3, 3), (3, 3, 3)]),
    st.lists(st.integers(1, 9), min_size=3, max_size=3),
    st.integers(1, 2),
    st.sampled_from([2_000, 10**9]),
)
def test_rewritten_convolutions_equal_torchs(kernel, sides, batch, chunk_bytes):
    openvino = pytest.importorskip("hico_eval.runtime.openvino_cpu").openvino
    ops, random, rank = openvino.opset13, np.random.default_rng(0), len(kernel)
    x = random.normal(size=(batch, 4, *sides[:rank])).astype(np.float32)
    node = parameter = ops.parameter(x.shape, np.float32)
    expected, shortcut = torch.tensor(x), None
    for shape in (kernel, (3, *[1] * (rank - 1)), kernel):
        weights, bias = (random.normal(size=s).astype(np.float32) for s in ((4, 4, *shape), (1, 4, *[1] * rank)))
        pads = [taps // 2 for taps in shape]
        node = ops.add(ops.convolution(node, weights, [1] * rank, pads, pads, [1] * rank), bias)
        expected = getattr(torch, f"conv{rank}d")(expected, torch.tensor(weights), padding=pads) + torch.tensor(bias)
        if shortcut:
            node, expected = ops.add(shortcut[0], node), expected + shortcut[1]
        shortcut = node, expected = ops.relu(node), expected.relu()
    graph = openvino.Model([node], [parameter])
    with pytest.MonkeyPatch.context() as patch:
        for name, value in (("_LEAST_CHANNELS", 1), ("_LEAST_TILES", 1), ("_CHUNK_BYTES", chunk_bytes)):
            patch.setattr(winograd, name, value)
        assert winograd.rewrite_convolutions(graph, ops) == 3
    assert_close(openvino.Core().compile_model(graph, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})(x)[0], expected, 2e-5)
