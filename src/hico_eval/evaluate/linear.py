"""The linear probe: logistic regression on frozen features, tuned without the test set."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from hico_eval.errors import LabelError
from hico_eval.evaluate.classification import classes_of, score_classifier
from hico_eval.evaluate.examples import Examples
from hico_eval.evaluate.softmax_regression import Basis, Matrix, fit, probabilities
from hico_eval.metrics.result import Result

STRENGTHS = (10.0, 1.0, 0.3, 0.1, 0.03, 0.01, 0.003, 0.001, 0.0001, 0.00001)
FOLDS = 5
_ENOUGH_HELD_OUT = 1000
_UNCHOSEN = STRENGTHS.index(0.1)  # For when no video can be spared, as with one shot.
_CHOOSING_TOLERANCE, _FINAL_TOLERANCE = 1e-2, 1e-3


@dataclass(frozen=True)
class Probe:
    basis: Basis
    weights: Matrix
    strength: float
    held_out: int
    """How many training videos the strength was chosen on."""

    def predict(self, vectors: Matrix) -> Matrix:
        """`[videos, classes]` probabilities."""
        return probabilities(self.basis.apply(vectors), self.weights)

    def as_matrix(self) -> Matrix:
        """`[classes, D + 1]`: the same logits straight from the vectors, with the bias last."""
        weights = self.weights[:, :-1] @ self.basis.axes.T / self.basis.deviation
        return np.column_stack([weights, self.weights[:, -1] - weights @ self.basis.mean])


def evaluate_linear(train: Examples, test: Examples | None = None) -> Result:
    """With no `test`, each fifth of the videos is classified by a probe trained on the rest."""
    classes = classes_of(train)
    labels, groups = train.numbers(classes), train.groups
    if test is not None:
        probe = train_probe(train.vectors, labels, groups, len(classes))
        details = {"train": len(train), "held_out": probe.held_out, "settings": {"strength": probe.strength}}
        return score_classifier("linear", probe.predict(test.vectors), classes, test, details)
    folds, chances = assign_folds(labels, groups), np.zeros((len(train), len(classes)), np.float32)
    if (folds < 0).any():
        raise LabelError(
            f"The class {classes[labels[folds.argmin()]]} has only one video, or one recording, so it can't be both "
            "trained on and tested. Add videos, or give --train and --test."
        )
    for fold in np.unique(folds):
        rest = np.flatnonzero(folds != fold)
        probe = train_probe(train.vectors[rest], labels[rest], [groups[row] for row in rest], len(classes))
        chances[folds == fold] = probe.predict(train.vectors[folds == fold])
    return score_classifier(
        "linear", chances, classes, train, {"folds": len(np.unique(folds))}, against_each_other=True
    )


def train_probe(vectors: Matrix, labels: NDArray[np.int64], groups: Sequence[str], classes: int) -> Probe:
    """Choose a strength on held-out groups, then fit on everything. Small sets hold out each fold in turn."""
    basis = Basis.of(vectors)
    inputs, folds = basis.apply(vectors), assign_folds(labels, groups)
    untrained = np.zeros((classes, inputs.shape[1]), np.float32)
    weights, hits, losses, held_out = (
        [untrained] * len(STRENGTHS),
        np.zeros(len(STRENGTHS)),
        np.zeros(len(STRENGTHS)),
        0,
    )
    for fold in np.unique(folds[folds >= 0]):
        held = folds == fold
        weights = fit(inputs[~held], basis.variances, labels[~held], untrained, STRENGTHS, _CHOOSING_TOLERANCE)
        held_inputs, truth = inputs[held], labels[held]
        for at, candidate in enumerate(weights):
            chances = probabilities(held_inputs, candidate)
            hits[at] += np.count_nonzero(chances.argmax(axis=1) == truth)
            losses[at] -= np.log(chances[np.arange(len(truth)), truth]).sum()
        if (held_out := held_out + len(truth)) >= _ENOUGH_HELD_OUT:
            break
    best = int(np.lexsort((losses, -hits))[0]) if held_out else _UNCHOSEN
    (final,) = fit(inputs, basis.variances, labels, weights[best], [STRENGTHS[best]], _FINAL_TOLERANCE)
    return Probe(basis, final, STRENGTHS[best], held_out)


def assign_folds(labels: NDArray[np.int64], groups: Sequence[str]) -> NDArray[np.int64]:
    """Deal each class's groups out to the folds. A class's only group gets -1, and is never held out."""
    _, first_rows, group_of = np.unique(groups, return_index=True, return_inverse=True)
    group_labels = labels[first_rows]
    order = np.lexsort((np.random.default_rng(0).random(len(first_rows)), group_labels))
    folds = np.argsort(order) % FOLDS
    folds[np.bincount(group_labels)[group_labels] < 2] = -1
    return folds[group_of]
