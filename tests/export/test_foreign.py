import numpy as np
import onnx
import pytest
import torch
from support.commands import run_json
from support.golden import assert_close
from support.models import save_picture_network

from hico_eval.errors import HicoError
from hico_eval.export import Feeding
from hico_eval.export.sources import export_source
from hico_eval.runtime.model_file import read_model
from hico_eval.runtime.onnx_runtime import CpuRuntime

NORMAL = {"mean": (0.4, 0.5, 0.6), "std": (0.2, 0.25, 0.3)}


def wrapped_features(path):
    model = read_model(path)
    clips = np.random.default_rng(3).integers(0, 256, (2, *model.clip.shape), np.uint8)
    return clips, CpuRuntime(model, 1).run(clips)


@pytest.mark.parametrize(
    ("network", "flags"),
    [
        ({}, []),
        ({"shape": (1, 3, 32, 32), "opset": 11}, ["--bgr"]),
        ({"shape": ("N", 3, "H", "W"), "opset": 20}, ["--size", 32, "--output-name", "maps", "--pool", "places"]),
    ],
)
def test_an_image_network_runs_on_each_picture_and_is_averaged(tmp_path, network, flags):
    source = save_picture_network(tmp_path / "theirs.onnx", **network)
    normal = ("--mean", *NORMAL["mean"], "--std", *NORMAL["std"])
    run_json("hico-export", source, "-o", tmp_path / "m.onnx", "--layout", "NCHW", *normal, *flags)
    clips, features = wrapped_features(tmp_path / "m.onnx")
    pictures = torch.tensor(clips).flatten(0, 1).flip([-1] if "--bgr" in flags else []) / 255
    pictures = ((pictures - torch.tensor(NORMAL["mean"])) / torch.tensor(NORMAL["std"])).movedim(-1, 1)
    first, second = (torch.tensor(onnx.numpy_helper.to_array(w)) for w in onnx.load(source).graph.initializer[1:])
    maps = torch.conv2d(torch.conv2d(pictures, first, stride=2).relu(), second).relu()
    assert_close(features, maps.mean((2, 3)).view(2, 4, -1).mean(1), 1e-5)


@pytest.mark.parametrize("layout", ["NCTHW", "NTCHW", "NTHWC"])
def test_a_video_network_gets_its_axes_in_its_own_order(tmp_path, layout):
    shape = ", ".join({"N": "N", "C": "3", "T": "5", "H": "8", "W": "8"}[axis] for axis in layout)
    text = f'<ir_version: 8, opset_import: ["": 17]> g (float[{shape}] x) => (float[N, 960] y) {{ y = Flatten(x) }}'
    onnx.save(onnx.parser.parse_model(text), tmp_path / "v.onnx")
    feeding = Feeding(layout=layout, mean=(0, 0, 0), std=(1, 1, 1))
    export_source(str(tmp_path / "v.onnx"), tmp_path / "m.onnx", feeding=feeding)
    clips, features = wrapped_features(tmp_path / "m.onnx")
    assert_close(features, np.einsum(f"NTHWC->{layout}", clips).reshape(2, -1) / 255, 1e-6)


@pytest.mark.parametrize(
    ("network", "feeding", "changes", "message"),
    [
        ({}, {"layout": "NHWC"}, {}, r"'pixels' float \[N, 3, 32, 32\].* not NHWC\. That fits --layout NCHW"),
        ({}, {"layout": None}, {}, "That fits --layout NCHW"),
        ({}, {"mean": None}, {}, "Give --mean and --std"),
        ({}, {"mean": (123, 116, 103)}, {}, "on the scale 0 to 1"),
        ({}, {}, {"size": 64}, "not 4 frames of size 64"),
        ({"outputs": "features, maps"}, {}, {}, "Choose one with --output-name"),
        ({}, {"output_name": "maps"}, {}, r"output is \[1, 24, 13, 13\]"),
        ({}, {"output_name": "nope"}, {}, "no tensor nope"),
        ({"shape": (1, 3, 32, 32), "tail": "features = Reshape(pooled, one_row)"}, {}, {}, "batch is fixed"),
    ],
)
def test_a_wrong_guess_is_refused_with_what_was_found(tmp_path, network, feeding, changes, message):
    source, feeding = (
        save_picture_network(tmp_path / "t.onnx", **network),
        Feeding(**NORMAL | {"layout": "NCHW"} | feeding),
    )
    with pytest.raises(HicoError, match=message):
        export_source(str(source), tmp_path / "m.onnx", changes, feeding=feeding)
    assert not (tmp_path / "m.onnx").exists()
