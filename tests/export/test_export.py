import json

import numpy as np
import onnx
import pytest
import torch
from support.commands import run, run_json
from support.golden import assert_close

from hico_eval.clips import ClipSpec
from hico_eval.errors import ModelError
from hico_eval.export.tracing import export_network
from hico_eval.models import BACKBONES
from hico_eval.models.checkpoint import load_encoder
from hico_eval.runtime.choice import choose_targets, load_runtime
from hico_eval.runtime.model_file import read_model


@pytest.mark.parametrize("name", BACKBONES)
def test_every_runtime_agrees_with_torch(tmp_path, name):
    network = load_encoder(f"random:{name}", {"frames": 8, "size": 56}, seed=1)
    clip = network.spec.clip
    export_network(network, clip, tmp_path / "m.onnx")
    clips = np.random.default_rng(5).integers(0, 256, (1, *clip.shape), np.uint8)
    for target in choose_targets("auto", "auto"):
        features = load_runtime(read_model(tmp_path / "m.onnx"), [target]).run(clips)
        assert_close(features, network(torch.from_numpy(clips)), 1e-4)


def test_the_command_writes_one_file_with_its_clip_and_no_paths(tmp_path):
    arguments = ("random:r2d3d18", "-o", tmp_path / "m.onnx", "--frames", 4, "--fps", 5, "--size", 28)
    report = run_json("hico-export", *arguments)
    assert max(report["differences"].values()) < 1e-4
    assert [path.name for path in tmp_path.iterdir()] == ["m.onnx"]
    (entry,) = onnx.load(tmp_path / "m.onnx").metadata_props
    assert (entry.key, json.loads(entry.value)) == ("hico.clip", {"frames": 4, "fps": 5, "resize": 32, "size": 28})
    assert b"hico_eval/" not in (tmp_path / "m.onnx").read_bytes()
    assert run_json("hico-export", *arguments)["sha256"] == report["sha256"]


def test_a_graph_that_differs_from_torch_never_appears(tmp_path):
    class TwoFaced(torch.nn.Module):
        def forward(self, clips):
            return clips.float().mean((1, 2, 3)) + (1 if torch.compiler.is_exporting() else 0)

    with pytest.raises(ModelError, match="differs from torch"):
        export_network(TwoFaced(), ClipSpec(frames=1, size=8), tmp_path / "m.onnx")
    assert not list(tmp_path.iterdir())


def test_a_file_of_another_kind_is_not_overwritten(tmp_path):
    (tmp_path / "checkpoint.pt").write_text("weeks of training")
    assert "left alone" in run("hico-export", "random:c3d", "-o", tmp_path / "checkpoint.pt", status=1).stderr
    assert (tmp_path / "checkpoint.pt").read_text() == "weeks of training"
