"""The evaluators on frozen features as functions, on a store or on plain arrays.

>>> knn("features.h5", splits="ucfTrainTestlist").scores["top1"]
>>> linear_probe(train=(features, labels), test=(test_features, test_labels)).intervals["top1"]
"""

from functools import partial
from pathlib import Path
from typing import TypedDict, Unpack

from numpy.typing import ArrayLike

from hico_eval.datasets.matching import unseen_classes
from hico_eval.datasets.splits import Labels
from hico_eval.errors import LabelError, UsageError
from hico_eval.evaluate.examples import Evaluator, Examples, evaluate_stores
from hico_eval.evaluate.few_shot import with_shots
from hico_eval.evaluate.knn import evaluate_knn
from hico_eval.evaluate.linear import evaluate_linear
from hico_eval.evaluate.retrieval import evaluate_retrieval
from hico_eval.metrics.result import Result
from hico_eval.store.reader import Store

Features = str | Path | Store | None


class Data(TypedDict, total=False):
    """With a store, the command's label options. Without one, `train` and `test` are each (features, labels)."""

    train: str | Path | tuple[ArrayLike, ArrayLike]
    test: str | Path | tuple[ArrayLike, ArrayLike]
    splits: str | Path
    split: int | str
    allow_missing: bool


def retrieval(store: Features = None, **data: Unpack[Data]) -> Result:
    return _evaluate(evaluate_retrieval, store, data)


def linear_probe(store: Features = None, *, shots: int | None = None, **data: Unpack[Data]) -> Result:
    return _evaluate(with_shots(evaluate_linear, shots), store, data)


def knn(
    store: Features = None, *, k: int = 20, temperature: float = 0.07, shots: int | None = None, **data: Unpack[Data]
) -> Result:
    return _evaluate(with_shots(partial(evaluate_knn, k=k, temperature=temperature), shots), store, data)


def _evaluate(evaluator: Evaluator, store: Features, data: Data) -> Result:
    arrays = {part: Examples.of(*value) for part, value in data.items() if isinstance(value, tuple)}
    if isinstance(store, str | Path | Store) and not arrays:
        return evaluate_stores(evaluator, [store], Labels(**data))[0]  # type: ignore[arg-type]
    if store is not None or "train" not in arrays or len(arrays) < len(data):
        raise UsageError("Give a store with label files, or train=(features, labels) and test=(features, labels).")
    train, test = arrays["train"], arrays.get("test")
    if test and test.vectors.shape[1] != train.vectors.shape[1]:
        raise UsageError(f"The features are {train.vectors.shape[1]} wide in train, {test.vectors.shape[1]} in test.")
    if test and (problem := unseen_classes(train.labels, test.labels)):
        raise LabelError(f"{problem} Check that both spell and number their labels alike.")
    return evaluator(train, test)
