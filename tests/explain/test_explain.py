from pathlib import Path

import numpy as np
import pytest
import torch
from support.commands import run, run_json
from support.training import tiny_recipe

from hico_eval.clips import ClipSpec
from hico_eval.errors import UsageError
from hico_eval.explain.job import explain_videos
from hico_eval.explain.tasks import Explainer
from hico_eval.models.checkpoint import Checkpoint, read_checkpoint
from hico_eval.models.encoder import EncoderSpec, untrained_encoder
from hico_eval.pretrain.job import pretrain
from hico_eval.pretrain.objectives import build_objective


def test_heat_lies_on_what_decides_the_class():
    spec = EncoderSpec(backbone="r2d3d18", clip=ClipSpec(frames=2, resize=192, size=192))
    encoder, blank = untrained_encoder(spec, 0).eval(), np.full((1, 2, 192, 192, 3), 115, np.uint8)
    red, blue, both = blank.copy(), blank.copy(), blank.copy()
    red[:, :, 16:64, 16:64] = both[:, :, 16:64, 16:64] = (255, 0, 0)
    blue[:, :, 128:176, 128:176] = both[:, :, 128:176, 128:176] = (0, 0, 255)
    with torch.no_grad():
        head = torch.nn.functional.normalize(encoder(torch.from_numpy(np.concatenate([red, blue]))))
    weights = encoder.state_dict() | {"head.out.weight": head, "head.out.bias": torch.zeros(2)}
    for target, in_first_corner in (("RED", True), ("blue", False)):
        explainer = Explainer(Checkpoint(spec, weights, Path("c.pt"), classes=["red", "blue"]), target)
        heat, _ = explainer.heat(explainer.question(1, None), both)
        assert (heat[:, :96, :96].sum() > heat[:, 96:, 96:].sum()) == in_first_corner
    with pytest.raises(UsageError, match="Did you mean blue"):
        Explainer(Checkpoint(spec, weights, Path("c.pt"), classes=["red", "blue"]), "bleu")


def test_topic_scores_are_the_predictors_own_and_a_bad_video_fails_alone(tinted, videos, tmp_path):
    checkpoint = pretrain(recipe := tiny_recipe(), [tinted], tmp_path / "run").checkpoint
    (videos / "empty.mp4").touch()
    arguments = ("hico-eval", "explain", "--checkpoint", checkpoint, "--videos", videos, "-o")
    done = run_json(*arguments, tmp_path / "out", status=3)
    assert (done["target"], len(done["explained"]), len(done["failed"])) == ("topic", 6, 1)
    assert {path.name for path in (tmp_path / "out/b").glob("5*")} == {"5.mp4.png", "5.mp4.topics.png", "5.mp4.npz"}
    with np.load(tmp_path / "out/b/5.mp4.npz") as saved:
        assert saved["topics"].shape == 2 * (len(saved["moments"]),)
        assert saved["moments"][-1, 1] == pytest.approx(70 / 25)
    assert "left alone" in run(*arguments, videos, status=1).stderr
    (objective := build_objective(recipe).eval()).load_state_dict(read_checkpoint(checkpoint).weights)
    clips, head = (
        np.random.default_rng(0).integers(0, 256, (2, *recipe.clip.shape), np.uint8),
        objective.head["mlp_tcl"],
    )
    expected = head.topical_predictor(head.mlp(objective.encode(torch.from_numpy(clips))).flatten()).sigmoid().item()
    assert Explainer(read_checkpoint(checkpoint), None).topic_scores(clips)[0, 1] == pytest.approx(expected, abs=1e-5)


def test_each_of_vids_tasks_can_be_explained(tinted, videos, tmp_path):
    checkpoint = pretrain(tiny_recipe("vid-small", "epochs=0", "vid.most_gap=4"), [tinted], tmp_path / "run").checkpoint
    for target, words in (("location", "true location"), ("length", "true length"), ("contrast", "cosine")):
        done = explain_videos(checkpoint, [str(videos / "b/5.mp4")], tmp_path / target, target=target)
        assert words in done["explained"]["5.mp4"]
