import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import average_precision_score
from support.commands import run_json
from support.stores import save_store

import hico_eval
from hico_eval.evaluate.examples import Examples
from hico_eval.evaluate.retrieval import KS, evaluate_retrieval
from hico_eval.search import exact


def slow_scores(gallery, gallery_labels, queries, query_labels):
    alone = queries is gallery
    gallery, queries = (x / np.linalg.norm(x, axis=1, keepdims=True) for x in (gallery, queries))
    rows = []
    for number, (query, label) in enumerate(zip(queries, query_labels, strict=True)):
        others = np.arange(len(gallery)) != (number if alone else -1)
        similarities, relevant = gallery[others] @ query, gallery_labels[others] == label
        ranked = relevant[np.argsort(-similarities)]
        rows.append([*(ranked[:k].any() for k in KS), average_precision_score(relevant, similarities)])
    return 100 * np.mean(rows, axis=0)


@given(st.integers(0, 1000), st.integers(8, 70), st.booleans(), st.sampled_from([1e-30, 1, 1e30]))
def test_scores_equal_the_slow_formulas_at_any_scale(seed, size, alone, scale):
    random = np.random.default_rng(seed)
    gallery, labels = random.normal(size=(size, 6)), np.arange(size) % 4
    queries, query_labels = (gallery, labels) if alone else (random.normal(size=(9, 6)), np.arange(9) % 4)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(exact, "_BLOCK_QUERIES", 5)
        test = None if alone else Examples.of(queries * scale, query_labels)
        result = evaluate_retrieval(Examples.of(gallery * scale, labels), test)
    np.testing.assert_allclose(list(result.scores.values()), slow_scores(gallery, labels, queries, query_labels))


def test_collapsed_features_score_at_chance():
    labels = np.arange(200) // 20
    result = evaluate_retrieval(Examples.of(np.ones((200, 4)), labels), Examples.of(np.ones((200, 4)), labels))
    assert result.scores["map"] == pytest.approx(10)
    assert result.scores["recall/1"] == pytest.approx(10)


def test_clips_are_averaged_before_they_are_normalised(tmp_path):
    videos = {"x/1.mp4": [[9, 0], [0, 1], [0, 1]], "x/2.mp4": [1, 0.1], "y/3.mp4": [0.5, 1], "y/4.mp4": [0.3, 1]}
    scores = run_json("hico-eval", "retrieval", "--feats", save_store(tmp_path / "f.h5", videos))
    assert (scores["recall"]["1"], scores["map"], scores["queries"], scores["gallery"]) == (100, 100, 4, 3)


def test_without_a_test_list_equal_models_seldom_seem_to_differ():
    labels, alarms = np.repeat(np.arange(6), 15), 0
    for seed in range(100):
        noises = np.random.default_rng(seed).standard_normal((2, len(labels), 24))
        first, second = (hico_eval.retrieval(train=(2.5 * np.eye(24)[labels] + noise, labels)) for noise in noises)
        low, high = (first - second).intervals["map"]
        alarms += low * high > 0
    assert alarms <= 10
