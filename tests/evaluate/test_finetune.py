import shutil

import pytest
import torch
from support.commands import run_json
from support.training import TINY, tiny_recipe, weights_of

from hico_eval.datasets.splits import Labels
from hico_eval.errors import HicoError, LabelError
from hico_eval.evaluate.finetune import finetune
from hico_eval.evaluate.finetune_settings import FinetuneRecipe
from hico_eval.models.checkpoint import read_checkpoint
from hico_eval.pretrain.job import pretrain
from hico_eval.training import loop
from hico_eval.training.recipes import read_recipe


@pytest.fixture(scope="module")
def pretrained(tinted, tmp_path_factory):
    return pretrain(tiny_recipe(), [tinted], tmp_path_factory.mktemp("pretrained")).checkpoint


def recipe(*changes):
    return read_recipe(FinetuneRecipe, "finetune", "finetune-small", ["batch=3", "epochs=2", *changes])


def test_training_from_scratch_learns_and_its_checkpoint_is_like_any_other(tinted, tmp_path):
    arguments = ("--checkpoint", "random:r2d3d18", "--videos", tinted, "-o", tmp_path, "--set", *TINY, "epochs=30")
    result = run_json("hico-eval", "finetune", *arguments)
    assert (result["top1"], result["train"], result["test"]) == (100, 6, 2)
    assert read_checkpoint(tmp_path).encoder()(torch.zeros(2, 3, 24, 24, 3)).shape == (2, 256)
    assert (tmp_path / "result.json").exists()


@pytest.mark.parametrize(
    ("changes", "same_weights", "same_statistics"),
    [(["freeze=true"], True, True), (["freeze=true", "adapt_norms=true"], True, False), ([], False, False)],
)
def test_freezing_really_freezes(pretrained, tinted, tmp_path, changes, same_weights, same_statistics):
    finetune(pretrained, recipe(*changes), [tinted], Labels(), tmp_path)
    before, after = weights_of(pretrained.parent), weights_of(tmp_path)
    names = ("backbone.conv1.a.weight", "backbone.conv1.a_bn.running_mean")
    assert [torch.equal(before[name], after[name]) for name in names] == [same_weights, same_statistics]


def test_scratch_drops_the_checkpoints_weights(pretrained, tinted, tmp_path):
    finetune(pretrained, recipe("scratch=true", "epochs=0"), [tinted], Labels(), tmp_path)
    assert not weights_of(tmp_path)["backbone.conv1.a_bn.running_mean"].any()


def test_a_resumed_run_equals_an_unbroken_one_and_other_weights_are_refused(pretrained, tinted, tmp_path, monkeypatch):
    def interrupt(progress):
        if progress[:2] == ("steps", 2):
            raise KeyboardInterrupt

    unbroken = finetune(pretrained, recipe(), [tinted], Labels(), tmp_path / "a")
    monkeypatch.setattr(loop, "SAVE_EVERY_S", 0)
    with pytest.raises(KeyboardInterrupt):
        finetune(pretrained, recipe(), [tinted], Labels(), tmp_path / "b", watch=interrupt)
    with pytest.raises(HicoError, match="starting weights"):
        finetune(tmp_path / "a", recipe(), [tinted], Labels(), tmp_path / "b")
    for _ in range(2):  # The second time, there is nothing left to train.
        assert finetune(pretrained, recipe(), [tinted], Labels(), tmp_path / "b").predictions == unbroken.predictions


def test_an_unreadable_labelled_video_never_changes_a_score_in_silence(pretrained, tinted, tmp_path):
    videos = shutil.copytree(tinted, tmp_path / "videos")
    (videos / "red/red0.mp4").write_text("")
    with pytest.raises(LabelError, match=r"can't be read: red/red0\.mp4"):
        finetune(pretrained, recipe(), [videos], Labels(), tmp_path / "run")
    result = finetune(pretrained, recipe(), [videos], Labels(allow_missing=True), tmp_path / "run")
    assert (result.details["missing"], result.details["coverage"]) == (["red/red0.mp4"], 87.5)
