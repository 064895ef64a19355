import subprocess

import pytest
from support.commands import command, run
from support.training import TINY, log_of, weights_of

# One step of plain SGD, so that the change in the weights is the gradient.
ONE_STEP = ["epochs=1", "passes=1", "batch=7", "optimizer.name=sgd", "optimizer.lr=1", "optimizer.warmup_epochs=0"]
# In float32, rounding tips a few ReLUs the other way, which moves the gradients by a thousandth.
IN_FLOAT64 = "import torch, hico_eval.cli.pretrain as program; torch.set_default_dtype(torch.float64); program.main()"


@pytest.mark.parametrize(("recipe", "changes"), [("hico-small", ["hico.topic_pairs=batch"]), ("vid-small", [])])
def test_two_processes_with_uneven_shares_get_the_gradients_of_one(tinted, tmp_path, recipe, changes):
    arguments = ("-c", IN_FLOAT64, "--recipe", recipe, "--videos", tinted, "--device", "cpu", "--precision", "fp32")
    arguments += ("--set", *TINY, *ONE_STEP, *changes, "optimizer.weight_decay=0", "-o")
    run("python", *arguments, tmp_path / "one")
    launch = command("torchrun", "--nproc-per-node", 2, "--standalone", "--local-addr", "127.0.0.1", "--no-python")
    done = subprocess.run(
        launch + command("python", *arguments, tmp_path / "two"), capture_output=True, text=True, timeout=240
    )
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("Next:") == 1
    assert log_of(tmp_path / "two")[0]["loss"] == pytest.approx(log_of(tmp_path / "one")[0]["loss"], rel=1e-4)
    run("python", *arguments[:-1], "epochs=0", "-o", tmp_path / "before")
    before, one, two = (weights_of(tmp_path / name) for name in ("before", "one", "two"))
    for name, start in before.items():
        assert (two[name] - one[name]).float().norm() <= 1e-6 * (one[name] - start).float().norm() + 1e-9, name
    first_kernel = next(name for name, tensor in before.items() if tensor.ndim == 5)
    assert (one[first_kernel] - before[first_kernel]).norm() > 0.01
