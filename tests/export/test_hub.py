import json

import numpy as np
import pytest
import timm
import torch
import transformers
from PIL import Image
from support.commands import run, run_json
from support.golden import assert_close

from hico_eval.errors import ModelError
from hico_eval.export.sources import export_source
from hico_eval.models.hub import load_hub_network
from hico_eval.runtime.choice import choose_targets, load_runtime
from hico_eval.runtime.model_file import read_model


def exported(source, path, **changes):
    """The clip settings, whole pictures of the size that they are scaled to, and our features of their centres."""
    try:
        export_source(source, path, changes)
    except ModelError as error:
        if "can't be downloaded" in str(error):
            pytest.skip("the model hub is out of reach")
        raise
    model = read_model(path)
    clip, margin = model.clip, (model.clip.resize - model.clip.size) // 2
    pictures = np.random.default_rng(0).integers(0, 256, (clip.frames, clip.resize, clip.resize, 3), np.uint8)
    centres = pictures[None, :, margin : margin + clip.size, margin : margin + clip.size].copy()
    return clip, pictures, load_runtime(model, choose_targets("auto", "auto")).run(centres)[0]


def test_resnet18_equals_timms_own_pipeline(tmp_path):
    clip, pictures, features = exported("timm:resnet18.a1_in1k", tmp_path / "m.onnx", frames=2)
    model = timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=0).eval()
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    assert (clip.resize, clip.size) == (235, 224)
    # An odd margin of 11: torchvision starts its crop at 6, and ours at 5.
    shifted = [Image.fromarray(np.roll(picture, (1, 1), (0, 1))) for picture in pictures]
    assert_close(features, model(torch.stack([transform(picture) for picture in shifted])).mean(0), 1e-4)


def test_dinov2_equals_transformers_own_pipeline(tmp_path):
    _, pictures, features = exported("hf:facebook/dinov2-small", tmp_path / "m.onnx", frames=2)
    inputs = transformers.AutoImageProcessor.from_pretrained("facebook/dinov2-small")(
        list(pictures), return_tensors="pt"
    )
    assert_close(
        features, transformers.AutoModel.from_pretrained("facebook/dinov2-small")(**inputs).pooler_output.mean(0), 1e-4
    )


@pytest.fixture(scope="module")
def video_model(tmp_path_factory):
    folder, sizes = tmp_path_factory.mktemp("videomae"), {"hidden_size": 32, "intermediate_size": 64, "image_size": 32}
    config = transformers.VideoMAEConfig(num_frames=4, num_hidden_layers=1, num_attention_heads=2, **sizes)
    (model := transformers.VideoMAEModel(config).eval()).save_pretrained(folder)
    crop = {"size": {"shortest_edge": 40}, "crop_size": {"height": 32, "width": 32}}
    (processor := transformers.VideoMAEImageProcessor(image_mean=[0.3, 0.4, 0.5], **crop)).save_pretrained(folder)
    return folder, model, processor


def test_a_video_model_takes_the_clip_whole(video_model, tmp_path):
    folder, model, processor = video_model
    clip, pictures, features = exported(f"hf:{folder}", tmp_path / "m.onnx")
    assert (clip.frames, clip.resize, clip.size, read_model(tmp_path / "m.onnx").averages_pictures) == (
        4,
        40,
        32,
        False,
    )
    assert_close(features, model(**processor(list(pictures), return_tensors="pt")).last_hidden_state[0].mean(0), 1e-4)
    with pytest.raises(ModelError, match="can't take 8 frames"):
        export_source(f"hf:{folder}", tmp_path / "m.onnx", {"frames": 8})


def test_extraction_exports_a_hub_model_once(video_model, tinted, tmp_path):
    arguments = ("--model", f"hf:{video_model[0]}", "--videos", tinted, "-o", tmp_path / "f.h5")
    assert "Exporting" in run("hico-extract", *arguments).stderr
    assert "Exporting" not in run("hico-extract", *arguments).stderr
    assert run_json("hico-store", "info", tmp_path / "f.h5")["recipe"]["notes"]["model"] == f"hf:{video_model[0].name}"


def test_pickles_and_a_repositorys_own_code_are_never_used(video_model, tmp_path):
    config = json.loads((video_model[0] / "config.json").read_text())
    config |= {"model_type": "homemade", "auto_map": {"AutoConfig": "own.Config", "AutoModel": "own.Model"}}
    (tmp_path / "config.json").write_text(json.dumps(config))
    (tmp_path / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    torch.save(video_model[1].state_dict(), tmp_path / "pytorch_model.bin")
    with pytest.raises(ModelError, match="safetensors"):
        load_hub_network(f"hf:{tmp_path}")
    (tmp_path / "model.safetensors").write_bytes((video_model[0] / "model.safetensors").read_bytes())
    with pytest.raises(ModelError, match="custom code"):
        load_hub_network(f"hf:{tmp_path}")
    assert not (tmp_path / "ran").exists()


def test_a_misspelt_timm_name_gets_a_suggestion():
    with pytest.raises(ModelError, match=r"Did you mean resnet18\.a1_in1k"):
        load_hub_network("timm:resnet18.a1_in1")
