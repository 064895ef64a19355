import subprocess

import pytest
from support.commands import command, run
from support.training import TINY, log_of, weights_of

from hico_eval.models.checkpoint import read_tensors
from hico_eval.models.layers import seeded
from hico_eval.pretrain.objectives import build_objective
from hico_eval.pretrain.settings import PretrainRecipe

# One step of plain SGD, so that the change in the weights is the gradient.
ONE_STEP = ["epochs=1", "passes=1", "batch=7", "optimizer.name=sgd", "optimizer.lr=1", "optimizer.warmup_epochs=0"]
# The recipe's own network and start magnify rounding past the tolerance.
PLAIN_VID = ["backbone=r2d3d18", "vid.motion_start=false"]


@pytest.mark.parametrize(("recipe", "changes"), [("hico-small", ["hico.topic_pairs=batch"]), ("vid-small", PLAIN_VID)])
def test_two_processes_with_uneven_shares_get_the_gradients_of_one(tinted, tmp_path, recipe, changes):
    arguments = ("--recipe", recipe, "--videos", tinted, "--device", "cpu", "--precision", "fp32")
    arguments += ("--set", *TINY, *ONE_STEP, *changes, "optimizer.weight_decay=0", "-o")
    run("hico-pretrain", *arguments, tmp_path / "one")
    launch = command("torchrun", "--nproc-per-node", 2, "--standalone", "--local-addr", "127.0.0.1", "--no-python")
    done = subprocess.run(
        launch + command("hico-pretrain", *arguments, tmp_path / "two"), capture_output=True, text=True, timeout=240
    )
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("Next:") == 1
    assert log_of(tmp_path / "two")[0]["loss"] == pytest.approx(log_of(tmp_path / "one")[0]["loss"], rel=1e-4)
    with seeded(0):
        before = build_objective(PretrainRecipe(**read_tensors(tmp_path / "one/checkpoint.pt")["recipe"])).state_dict()
    one, two = weights_of(tmp_path / "one"), weights_of(tmp_path / "two")
    for name, start in before.items():
        assert (two[name] - one[name]).float().norm() <= 1e-3 * (one[name] - start).float().norm() + 1e-4, name
    assert (one["backbone.conv1.a.weight"] - before["backbone.conv1.a.weight"]).norm() > 0.1
