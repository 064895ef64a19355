import json

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.preprocessing import StandardScaler
from support.commands import run, run_json
from support.stores import save_store

import hico_eval
from hico_eval.errors import LabelError, UsageError
from hico_eval.evaluate.linear import STRENGTHS, assign_folds, train_probe
from hico_eval.evaluate.softmax_regression import Basis, fit, probabilities


def blobs(count, width=40, classes=8, spread=0.35, seed=0):
    centres = spread * np.random.default_rng(99).standard_normal((classes, width))
    labels = np.arange(count) % classes
    return (centres[labels] + np.random.default_rng(seed).standard_normal((count, width))).astype(np.float32), labels


@pytest.mark.parametrize(("count", "width"), [(600, 40), (40, 200)])
def test_the_solver_finds_scikit_learns_optimum_at_every_strength(count, width):
    features, labels = blobs(count, width)
    features[:, 1:] += 2 * features[:, :1]
    basis, strengths = Basis.of(features), (1.0, 0.03, 0.001)
    inputs, standard = basis.apply(features), StandardScaler().fit_transform(features.astype(np.float64))
    found = fit(inputs, basis.variances, labels, np.zeros((8, inputs.shape[1]), np.float32), strengths, 1e-6)
    for strength, weights in zip(strengths, found, strict=True):
        peer = LogisticRegression(alpha=strength * count, tol=1e-9, max_iter=10_000).fit(standard, labels)
        assert np.abs(probabilities(inputs, weights) - peer.predict_proba(standard)).max() < 0.01


def test_weak_strengths_stay_near_their_optimum_when_many_classes_separate():
    (features, labels), (tested, truth) = blobs(270, 400, 150), blobs(150, 400, 150, seed=1)
    inputs, start = (basis := Basis.of(features)).apply(features), np.zeros((150, 270), np.float32)
    rough, exact = (fit(inputs, basis.variances, labels, start, STRENGTHS, tolerance) for tolerance in (1e-2, 1e-5))
    for pair in zip(rough, exact, strict=True):
        losses = [-np.log(probabilities(basis.apply(tested), weights)[range(150), truth]).mean() for weights in pair]
        assert losses[0] == pytest.approx(losses[1], rel=0.1)


def test_the_probe_is_within_a_point_of_tuned_scikit_learn():
    (features, labels), test = blobs(1200), blobs(4000, seed=1)
    scaler, grid = StandardScaler().fit(features), {"alpha": np.array(STRENGTHS) * len(labels)}
    peer = GridSearchCV(LogisticRegression(max_iter=1000), grid).fit(scaler.transform(features), labels)
    ours = hico_eval.linear_probe(train=(features, labels), test=test).scores["top1"]
    assert ours > 100 * peer.score(scaler.transform(test[0]), test[1]) - 1


def test_the_probe_is_deterministic_at_any_scale_and_never_looks_at_test_labels():
    (features, labels), (tested, truth) = blobs(300), blobs(300, seed=1)

    def guesses(change, truth):
        result = hico_eval.linear_probe(train=(change(features), labels), test=(change(tested), truth))
        return np.array([row["predicted"] for row in result.predictions])

    plain = guesses(np.asarray, truth)
    assert (guesses(np.asarray, truth[::-1]) == plain).all()
    for change in (
        lambda x: x * 1e-20,
        lambda x: (x + 50) * np.logspace(-6, 20, 40),
        lambda x: np.pad(x, ((0, 0), (0, 3))),
    ):
        assert (guesses(change, truth) == plain).mean() > 0.98


def test_a_probe_as_one_matrix_gives_the_same_chances():
    features, labels = blobs(200)
    probe = train_probe(features + 3, labels, [str(row) for row in range(200)], 8)
    with_ones = np.column_stack([features + 3, np.ones(200, np.float32)])
    np.testing.assert_allclose(probabilities(with_ones, probe.as_matrix()), probe.predict(features + 3), atol=1e-4)


def test_folds_keep_groups_whole_and_leave_every_class_something_to_train_on():
    labels = np.repeat([0, 1, 2], [24, 8, 4])
    folds = assign_folds(labels, [str(row // 4) for row in range(36)])
    assert (folds.reshape(-1, 4) == folds[::4, None]).all()
    assert set(folds[:24]) == set(range(5)) and len(set(folds[24:32])) == 2 and set(folds[32:]) == {-1}


@pytest.mark.parametrize(
    ("evaluator", "score"),
    [(hico_eval.linear_probe, "top1"), (hico_eval.knn, "top1"), (hico_eval.retrieval, "recall/1")],
)
@pytest.mark.parametrize("alone", [False, True])
def test_shuffled_labels_fall_to_chance(evaluator, score, alone):
    (features, labels), test = blobs(800, spread=1), {} if alone else {"test": blobs(800, spread=1, seed=1)}
    assert evaluator(train=(features, labels), **test).scores[score] > 90
    shuffles = (np.random.default_rng(seed).permutation(labels) for seed in range(6))
    scores = [evaluator(train=(features, shuffled), **test).scores[score] for shuffled in shuffles]
    assert np.mean(scores) == pytest.approx(12.5, abs=4)


def test_knn_equals_its_formula():
    (features, labels), (tested, truth) = blobs(200), blobs(50, seed=1)
    result = hico_eval.knn(train=(features, labels), test=(tested, truth), k=7)
    for vector, row in zip(tested, result.predictions, strict=True):
        cosines = features @ vector / np.linalg.norm(features, axis=1) / np.linalg.norm(vector)
        near = np.argsort(-cosines)[:7]
        votes = np.bincount(labels[near], np.exp(cosines[near] / 0.07))
        assert (row["predicted"], row["confidence"]) == (
            str(votes.argmax()),
            pytest.approx(votes.max() / votes.sum(), 1e-3),
        )


@pytest.mark.parametrize("evaluator", [hico_eval.linear_probe, hico_eval.knn])
def test_more_shots_score_higher(evaluator):
    data = {"train": blobs(400, spread=0.5), "test": blobs(400, spread=0.5, seed=1)}
    one, ten = evaluator(shots=1, **data), evaluator(shots=10, **data)
    assert (one.details["train"], ten.details["train"]) == (8, 80)
    assert 20 < one.scores["top1"] < ten.intervals["top1"][0] < ten.scores["top1"] < ten.intervals["top1"][1]


def test_arrays_that_cannot_be_scored_are_refused():
    features, labels = blobs(40)
    with pytest.raises(LabelError, match="no training video: 8"):
        hico_eval.knn(train=(features, labels), test=(features, labels + 1))
    with pytest.raises(UsageError, match="40 wide in train, 9 in test"):
        hico_eval.knn(train=(features, labels), test=(features[:, :9], labels))
    with pytest.raises(UsageError, match="can't be paired"):
        hico_eval.knn(train=(features, labels)) - hico_eval.knn(train=(features[:32], labels[:32]))


@pytest.mark.parametrize("name", ["linear", "knn"])
def test_commands_compare_two_stores_and_save_each_prediction(tmp_path, name):
    ids = [f"class{row % 8}/{row}.mp4" for row in range(400)]
    for store, spread in (("weak.h5", 0.15), ("good.h5", 0.8)):
        save_store(tmp_path / store, dict(zip(ids, blobs(400, spread=spread)[0], strict=True)))
    (tmp_path / "a.txt").write_text("\n".join(ids[:240]))
    (tmp_path / "b.txt").write_text("\n".join(ids[240:]))
    arguments = (name, "--train", "a.txt", "--test", "b.txt", "--feats", "weak.h5")
    assert " *" in run("hico-eval", *arguments, "good.h5", "-o", "both.json", cwd=tmp_path).stdout
    saved, weak = json.loads((tmp_path / "both.json").read_text()), run_json("hico-eval", *arguments, cwd=tmp_path)
    good, (difference,) = saved["stores"][1], saved["differences"]
    assert 0 < difference["intervals"]["top1"][0] < difference["top1"] == good["top1"] - weak["top1"]
    assert 100 * np.mean([row["predicted"] == row["label"] for row in good["predictions"]]) == good["top1"]
    assert np.mean([scores["top1"] for scores in good["per_class"].values()]) == pytest.approx(good["mean_class"])
    assert good["recipe"] == {"model_sha256": "test"}
