"""The weighted nearest-neighbour classifier (Wu et al., 2018)."""

import numpy as np

from hico_eval.errors import UsageError
from hico_eval.evaluate.classification import classes_of, score_classifier
from hico_eval.evaluate.examples import Examples
from hico_eval.metrics.result import Result
from hico_eval.search.exact import nearest, normalise


def evaluate_knn(train: Examples, test: Examples | None = None, *, k: int = 20, temperature: float = 0.07) -> Result:
    """The `k` nearest training videos vote with weights exp(cosine / temperature).

    With no `test`, each video is classified by all the others.
    """
    if k < 1 or not temperature > 0:
        raise UsageError(f"k and the temperature must be above 0, not {k} and {temperature}.")
    classes = classes_of(train)
    normalise(train.vectors)
    if test is None:
        cosines, neighbours = nearest(train.vectors, train.vectors, min(k, len(train) - 1), skip_own=True)
    else:
        cosines, neighbours = nearest(normalise(test.vectors), train.vectors, k)
    votes = np.zeros((len(neighbours), len(classes)), np.float32)
    weights = np.exp((cosines - cosines[:, :1]) / temperature)
    np.add.at(votes, (np.arange(len(votes))[:, None], train.numbers(classes)[neighbours]), weights)
    details = {"train": len(train), "settings": {"k": neighbours.shape[1], "temperature": temperature}}
    votes /= votes.sum(axis=1, keepdims=True)
    return score_classifier("knn", votes, classes, test or train, details, against_each_other=test is None)
