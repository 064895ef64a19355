import shutil
import signal

import psutil
import pytest
import torch
from support.commands import run, run_json, start, wait_for
from support.training import TINY, log_of, tiny_recipe, weights_of
from support.videos import numbered_video

from hico_eval.errors import HicoError
from hico_eval.pretrain.job import pretrain
from hico_eval.training import Resources, loop


def interrupt_at(step):
    def watch(progress):
        if progress[:2] == ("steps", step):
            raise KeyboardInterrupt

    return watch


def test_a_stopped_or_killed_run_resumes_to_the_same_weights(tinted, tmp_path):
    arguments = ("--recipe", "hico-small", "--videos", tinted, "--set", *TINY, "epochs=20", "passes=1", "-o")
    run("hico-pretrain", *arguments, unbroken := tmp_path / "unbroken")
    broken = tmp_path / "broken"
    for number, steps in ((signal.SIGTERM, 3), (signal.SIGKILL, 12)):
        process = start("hico-pretrain", *arguments, broken, "--cache-gb", 0)
        wait_for(lambda: len(log_of(broken)) >= steps)  # noqa: B023
        children = psutil.Process(process.pid).children()
        process.send_signal(number)
        assert "Traceback" not in process.communicate(timeout=60)[1]
        assert process.returncode in (128 + number, -signal.SIGKILL)
        assert children and not [c for c in psutil.wait_procs(children, 5)[1] if c.status() != psutil.STATUS_ZOMBIE]
    assert "Resuming at step" in run("hico-pretrain", *arguments, broken).stderr
    torch.testing.assert_close(weights_of(broken), weights_of(unbroken), rtol=0, atol=0)
    assert [(line["step"], line["loss"]) for line in log_of(broken)] == [
        (line["step"], line["loss"]) for line in log_of(unbroken)
    ]
    assert list((broken / "tensorboard").glob("events.*"))


def test_bad_and_short_videos_are_named_and_test_videos_are_only_scored(tinted, tmp_path):
    videos = shutil.copytree(tinted, tmp_path / "videos")
    (videos / "page.mp4").write_text("<html>")
    numbered_video(videos / "blink.mp4", 2)
    (tmp_path / "train.txt").write_text("red0.mp4\nred1.mp4\nblue0.mp4\nblue1.mp4\n")
    (tmp_path / "test.txt").write_text("red3.mp4\nblue3.mp4\n")
    done = run_json(
        "hico-pretrain",
        *("--recipe", "vid-small", "--videos", videos, "-o", tmp_path / "run", "--set", *TINY, "epochs=2", "passes=1"),
        *("--train", tmp_path / "train.txt", "--test", tmp_path / "test.txt"),
        status=3,
    )
    assert [failure["video"] for failure in done["left_out"]] == ["blink.mp4", "page.mp4"]
    assert done["videos"] == 6
    assert log_of(tmp_path / "run")[-1]["knn_top1"] == done["scores"]["knn_top1"] == 100
    exported = run_json("hico-export", tmp_path / "run", "-o", tmp_path / "model.onnx")
    assert exported["clip"] == {"frames": 3, "fps": 10, "resize": 32, "size": 24}


def test_a_changed_recipe_or_new_videos_are_refused_and_lost_videos_are_not(tinted, tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "SAVE_EVERY_S", 0)
    videos, folder = shutil.copytree(tinted, tmp_path / "videos"), tmp_path / "run"
    with pytest.raises(KeyboardInterrupt):
        pretrain(recipe := tiny_recipe("simclr-small", "epochs=2"), [videos], folder, watch=interrupt_at(2))
    with pytest.raises(HicoError, match=r"epochs 2, not 3"):
        pretrain(tiny_recipe("simclr-small", "epochs=3"), [videos], folder)
    (videos / "red/red0.mp4").rename(videos / "new.mp4")
    with pytest.raises(HicoError, match=r"new\.mp4 were not among them"):
        pretrain(recipe, [videos], folder)
    (videos / "new.mp4").unlink()
    assert pretrain(recipe, [videos], folder).left_out == {"red/red0.mp4": "it is gone"}


def test_a_loss_that_is_not_finite_leaves_the_last_good_checkpoint(tinted, tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "SAVE_EVERY_S", 0)
    recipe = tiny_recipe("vid-small", "epochs=20", "optimizer.name=sgd", "optimizer.lr=1e30", "optimizer.start_lr=0")
    with pytest.raises(HicoError, match="not finite"):
        pretrain(recipe, [tinted], tmp_path / "run")
    assert all(tensor.isfinite().all() for tensor in weights_of(tmp_path / "run").values())


def test_few_videos_make_a_smaller_batch_and_one_is_refused(tinted, tmp_path):
    assert pretrain(tiny_recipe("hico-small", "batch=500"), [tinted], tmp_path / "a").steps == 1
    with pytest.raises(HicoError, match="at least 2 videos"):
        pretrain(tiny_recipe(), [tinted / "red/red0.mp4"], tmp_path / "b")


def test_no_epochs_saves_the_network_that_training_starts_from(tinted, tmp_path):
    pretrain(tiny_recipe("hico-small", "epochs=0"), [tinted], tmp_path / "none")
    still = tiny_recipe("hico-small", "optimizer.lr=1e-30")
    pretrain(still, [tinted], tmp_path / "still", resources=Resources(precision="fp32"))
    name = "backbone.conv1.a.weight"
    assert torch.equal(weights_of(tmp_path / "none")[name], weights_of(tmp_path / "still")[name])


def test_a_folder_of_other_things_is_left_alone(tinted, tmp_path):
    (tmp_path / "recipe.toml").write_text("mine")
    with pytest.raises(HicoError, match="left alone"):
        pretrain(tiny_recipe(), [tinted], tmp_path)
    assert (tmp_path / "recipe.toml").read_text() == "mine"
