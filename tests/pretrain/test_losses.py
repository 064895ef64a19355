import itertools
import json

import numpy as np
import pytest
import torch
from support.golden import assert_close, noise, reference_weights
from torch.nn.functional import normalize

from hico_eval.clips import ClipSpec
from hico_eval.models.encoder import EncoderSpec
from hico_eval.models.heads import TopicHead
from hico_eval.pretrain.losses import contrastive_loss, topic_loss
from hico_eval.pretrain.objectives import Hico
from hico_eval.pretrain.settings import SIMCLR, HicoSettings

ALL_PAIRS = ~torch.eye(3, dtype=torch.bool)


def test_losses_and_their_gradients_equal_the_official_code(reference):
    golden = np.load(reference / "golden/hico_losses.npz")
    rows, logits = (torch.tensor(golden[name], requires_grad=True) for name in ("embeddings", "pair_logits"))
    unit = normalize(rows, dim=1).view(4, 3, -1)
    visual, topical = contrastive_loss(unit, 2, 0.1), topic_loss(logits, ALL_PAIRS, 0.5)
    for_rows, for_logits = torch.autograd.grad(visual + topical, (rows, logits), retain_graph=True)
    assert_close(visual, golden["vcl"], 1e-5)
    assert_close(for_rows, golden["grad_embeddings"], 1e-5)
    assert_close(contrastive_loss(unit, 2, 0.5), golden["vcl_tau05"], 1e-5)
    assert_close(topical, golden["tcl"], 1e-3)
    assert_close(for_logits, golden["grad_pair_logits"], 1e-3)
    assert_close(topic_loss(logits, ALL_PAIRS, 2), golden["tcl_gamma2"], 1e-3)
    assert_close(contrastive_loss(unit[:, :2], 2, 0.1), golden["simclr2"], 1e-5)
    assert_close(contrastive_loss(unit[:, :2], 2, 1), golden["simclr2_tau1"], 1e-5)
    assert_close(three := contrastive_loss(unit, 3, 0.1), golden["simclr3"], 1e-5)
    assert_close(torch.autograd.grad(three, rows)[0], golden["grad_simclr3"], 1e-5)


def test_heads_take_official_weights_and_equal_the_official_code(reference):
    golden, keys = np.load(reference / "golden/hico_heads.npz"), (reference / "golden/head_keys.json").read_text()
    features = np.repeat(noise("heads.video", (4, 1024)), 3, 0) + noise("heads.clip", (12, 1024)) + 1
    features = torch.tensor(features, dtype=torch.float32, requires_grad=True)

    def loaded(group, settings, name):
        objective = Hico(EncoderSpec(backbone="s3dg", clip=ClipSpec()), settings, name).eval()
        weights = reference_weights(json.loads(keys)[group])
        objective.head.load_state_dict({key.removeprefix("head."): value for key, value in weights.items()})
        return objective

    assert_close(loaded("simclr", HicoSettings(**SIMCLR), "mlp").head.mlp(features), golden["simclr_eval_z"], 1e-4)
    hico = loaded("hico", HicoSettings(), "mlp_vcl")
    topics = hico.head.mlp_tcl
    assert_close(hico.head.mlp_vcl(features), golden["eval_z"], 1e-4)
    assert_close(topics.pair_logits(topics.mlp(features)), golden["eval_pair_logits"], 1e-4)
    losses = hico.train().losses(features, None)
    losses["loss"].backward()
    assert_close(losses["contrast_loss"], golden["train_vcl"], 1e-4)
    assert_close(losses["topic_loss"], golden["train_tcl"], 1e-3)
    assert_close(features.grad, golden["train_grad_features"], 1e-3)
    assert_close(topics.topical_predictor[0].weight.grad[:8], golden["train_grad_predictor_0_weight_rows0to7"], 1e-3)
    assert_close(hico.head.mlp_vcl.linear_a_bn.running_var, golden["train_running_var_after"], 1e-4)


def test_pair_logits_equal_the_predictor_on_each_concatenation():
    torch.manual_seed(0)
    head, topics, pull = TopicHead(8).double(), torch.randn(70, 128).double().requires_grad_(), torch.randn(70, 70)
    pairs = torch.cat([topics[:, None].expand(-1, 70, -1), topics[None].expand(70, -1, -1)], dim=2)
    inputs = [topics, *head.topical_predictor.parameters()]
    both = [head.pair_logits(topics), head.topical_predictor(pairs)[..., 0]]
    torch.testing.assert_close(*[(logits, *torch.autograd.grad((logits * pull).sum(), inputs)) for logits in both])


@pytest.mark.parametrize("both_orders", [True, False])
def test_the_topic_loss_equals_its_formula_for_a_choice_of_pairs(both_orders):
    logits = torch.randn(9, 9, generator=torch.Generator().manual_seed(1), dtype=torch.float64)
    far_only = torch.tensor([[0, 0, 1], [0, 0, 1], [1, 1, 0]], dtype=torch.bool)
    positives, negatives = [], []
    for a, b in (itertools.permutations if both_orders else itertools.combinations)(range(9), 2):
        same = logits[a, b].sigmoid()
        if a // 3 != b // 3:
            negatives.append(-same.sqrt() * (1 - same).log())
        elif 2 in (a % 3, b % 3):
            positives.append(-(1 - same).sqrt() * same.log())
    expected = sum(positives) / len(positives) + sum(negatives) / len(negatives)
    assert_close(topic_loss(logits, far_only, 0.5, both_orders=both_orders), expected, 1e-9)


@pytest.mark.parametrize("logit", [-200.0, 20.0, 200.0])
def test_a_certain_predictor_still_has_finite_gradients(logit):
    logits = torch.full((6, 6), logit, requires_grad=True)
    topic_loss(logits, ALL_PAIRS, 0.5).backward()
    assert logits.grad.isfinite().all()
