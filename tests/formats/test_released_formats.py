"""Files that earlier releases wrote, in a folder for each format version.

The checkpoints are small because their large tensors are overlapping views of a few numbers.
"""

import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from support.commands import run_json
from support.golden import assert_close
from support.videos import numbered_video

import hico_eval
from hico_eval.localize.job import propose
from hico_eval.models import checkpoint
from hico_eval.store import layout
from hico_eval.training import Resources

VERSIONS = sorted(Path(__file__).parent.glob("[0-9]*"))


def test_the_current_formats_have_their_files():
    assert {str(layout.FORMAT_VERSION), str(checkpoint.FORMAT_VERSION)} <= {folder.name for folder in VERSIONS}


@pytest.fixture(params=VERSIONS, ids=lambda folder: folder.name)
def old(request, tmp_path):
    return shutil.copytree(request.param, tmp_path / "old")


@pytest.mark.parametrize("name", ["store.h5", "folder"])
def test_a_store_opens_whole_and_its_model_adds_to_it(old, tmp_path, name):
    numbered_video(video := tmp_path / "new.mp4", 60)
    assert (
        run_json("hico-extract", "--model", old / "model.onnx", "--videos", video, "-o", old / name)["extracted"] == 1
    )
    with hico_eval.open_store(old / name) as store, np.load(old / "expected.npz") as expected:
        *kept, new = store.values()
        for column in ("features", "times"):
            np.testing.assert_array_equal(np.concatenate([getattr(clips, column) for clips in kept]), expected[column])
        assert list(store.failures) == ["a/empty.mp4"]
        assert_close(new.features, store["a/0.mp4"].features, 1e-2)  # The same pictures, but encoded anew.


def test_checkpoints_give_the_same_numbers(old):
    encoder = checkpoint.read_checkpoint(old / "checkpoint.pt").encoder().eval()
    found = propose(
        old / "localizer.pt", old / "store.h5", labelled=False, resources=Resources(device="cpu", precision="fp32")
    )
    with np.load(old / "expected.npz") as expected:
        assert_close(encoder(torch.from_numpy(expected["clip"])).detach().numpy(), expected["encoded"], 1e-4)
        assert found["0"].scores.max() == pytest.approx(expected["best_score"], rel=1e-3)
