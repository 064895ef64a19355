import json

import numpy as np
import pytest
import torch
from support.golden import assert_close, noise, reference_weights

from hico_eval.localize.losses import Targets, bmn_loss, targets_of
from hico_eval.localize.suppression import candidates, soft_nms
from hico_eval.models.bmn import Bmn, sampling_weights


def network(reference, width, steps):
    shapes = json.loads((reference / "golden/bmn_keys.json").read_text()) | {"x_1d_b.0.weight": [256, width // 4, 3]}
    (bmn := Bmn(width, steps)).load_state_dict(reference_weights(shapes))
    return bmn


def test_the_reordered_network_equals_the_reference(reference):
    golden = np.load(reference / "golden/bmn_network.npz")
    found = network(reference, 400, 100)(torch.tensor(noise("bmn.full", (1, 400, 100))).float())
    for got, name in zip(found, ("confidence", "start", "end"), strict=True):
        assert_close(got, golden[f"full_{name}"], 1e-5)
    assert_close(sampling_weights(20).to_dense().T.reshape(20, 32, 20, 20), golden["small_sample_weights"], 1e-5)


def test_losses_and_gradients_equal_the_reference(reference):
    golden, bmn = np.load(reference / "golden/bmn_network.npz"), network(reference, 32, 20)
    features = torch.tensor(noise("bmn.small", (2, 32, 20))).float().requires_grad_()
    targets = Targets(*(torch.tensor(golden[f"small_label_{name}"]) for name in ("iou", "start", "end")))
    losses = bmn_loss(bmn(features), targets, torch.tensor(np.stack([golden["draw_mid"], golden["draw_low"]])))
    for got, name in zip(losses.values(), ("total", "boundary", "regression", "classification"), strict=True):
        assert_close(got, golden[f"loss_{name}"], 1e-5)
    losses["loss"].backward()
    assert_close(features.grad, golden["grad_input"], 1e-4)
    assert_close(bmn.x_3d_p[0].weight.grad[:4, :, :, 0, 0], golden["grad_conv3d_weight_0to3"], 1e-4)


@pytest.mark.parametrize("video", ["v0", "v1", "v2"])
def test_labels_equal_the_reference(reference, video):
    golden = np.load(reference / "golden/bmn_labels.npz")
    targets = targets_of((golden[f"{video}_segments"] / golden[f"{video}_duration"]).clip(0, 1), 100)
    for got, name in zip(targets, ("iou", "start", "end"), strict=True):
        assert_close(got, golden[f"{video}_{name}"], 1e-5)


@pytest.mark.parametrize("case", ["t100", "t8"])
def test_proposals_equal_the_reference(reference, case):
    golden = np.load(reference / "golden/bmn_postprocess.npz")
    times, scores, _ = candidates(*(golden[f"{case}_{name}"] for name in ("confidence", "start", "end")))
    assert len(scores) == golden[f"{case}_n_candidates"]
    rows, scores = soft_nms(times, scores, len(golden[f"{case}_scores"]))
    assert_close(times[rows] * golden["duration"], golden[f"{case}_segments"], 1e-5)
    assert_close(scores, golden[f"{case}_scores"], 1e-5)


def test_a_window_with_no_segment_and_an_odd_width_has_a_finite_loss():
    targets = Targets(*(part[None] for part in targets_of(np.empty((0, 2)), 12)))
    assert bmn_loss(Bmn(7, 12)(torch.randn(1, 7, 12)), targets, torch.rand(2, 1, 12, 12))["loss"].isfinite()
