import json

import numpy as np
import pytest
import torch
from support.golden import assert_close, reference_clips, reference_weights

from hico_eval.clips import ClipSpec
from hico_eval.errors import ModelError
from hico_eval.models import BACKBONES
from hico_eval.models.checkpoint import read_checkpoint
from hico_eval.models.encoder import EncoderSpec, untrained_encoder


def official_file(reference, name, path, drop=None, eps=None):
    keys = json.loads((reference / "golden/backbone_keys.json").read_text())[name]
    weights = reference_weights(keys["tensors"])
    for alias, named in keys["alias_prefixes"].items():
        weights |= {alias + key.removeprefix(named): value for key, value in weights.items() if key.startswith(named)}
    weights.pop(drop, None)
    data = {"NUM_INPUT_FRAMES": 8, "SAMPLING_RATE": 2, "MEAN": [0.4, 0.5, 0.6], "STD": [0.2, 0.2, 0.3]}
    cfg = {"DATA": data, "BN": {"EPS": eps or ("1e-5" if name == "c3d" else "1e-3")}}
    torch.save({"epoch": 119, "model_state": weights | {"head.x": torch.ones(1)}, "cfg": json.dumps(cfg)}, path)
    return keys


@pytest.mark.parametrize("name", BACKBONES)
@torch.no_grad()
def test_an_official_checkpoint_gives_the_reference_features(reference, tmp_path, name):
    keys = official_file(reference, name, tmp_path / "a.pyth")
    golden = np.load(reference / f"golden/backbone_{name}.npz")
    checkpoint = read_checkpoint(tmp_path / "a.pyth")
    assert (checkpoint.spec.backbone, checkpoint.spec.mean) == (name, (0.4, 0.5, 0.6))
    assert checkpoint.spec.clip == ClipSpec(frames=8, fps=15, resize=128, size=112)
    backbone = checkpoint.encoder().backbone.eval()
    assert sum(weight.numel() for weight in backbone.parameters()) == keys["parameters"]
    assert_close(backbone(reference_clips(8, 64)), golden["small_features"], 1e-4)
    assert_close(backbone(reference_clips(16, 112)), golden["full_features"], 1e-4)
    tolerance = 5e-3 if name == "s3dg" else 1e-4
    assert_close(backbone.train()(reference_clips(8, 64)), golden["small_train_features"], tolerance)


def test_a_missing_tensor_is_refused_by_name(reference, tmp_path):
    official_file(reference, "s3dg", tmp_path / "a.pyth", drop="backbone.Mixed_4c.gating_b1.fc.bias")
    with pytest.raises(ModelError, match=r"missing 1 tensors: backbone\.Mixed_4c\.gating_b1\.fc\.bias"):
        read_checkpoint(tmp_path / "a.pyth").encoder()


def test_a_checkpoint_that_would_run_code_is_refused(tmp_path):
    class Toucher:
        def __reduce__(self):
            return open, (str(tmp_path / "touched"), "w")

    torch.save({"model_state": Toucher()}, tmp_path / "a.pt")
    with pytest.raises(ModelError, match="could run code"):
        read_checkpoint(tmp_path / "a.pt")
    assert not (tmp_path / "touched").exists()


@pytest.mark.parametrize("name", BACKBONES)
@torch.no_grad()
def test_an_untrained_encoder_normalises_rgb_and_keeps_its_features_alive(name):
    spec = EncoderSpec(backbone=name, clip=ClipSpec(frames=8, size=32), mean=(0.1, 0.4, 0.7), std=(0.2, 0.3, 0.4))
    encoder = untrained_encoder(spec, 0).eval()
    clips = torch.randint(256, (2, 8, 32, 32, 3), dtype=torch.uint8, generator=torch.Generator().manual_seed(0))
    normalised = (clips / 255 - torch.tensor(spec.mean)) / torch.tensor(spec.std)
    assert_close(encoder(clips), encoder.backbone(normalised.movedim(4, 1)), 1e-5)
    assert encoder(clips).max() > 1e-3
