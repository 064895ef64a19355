"""Few-shot scores: an evaluator's mean over several draws of a few training videos a class."""

import logging
from dataclasses import replace

import numpy as np

from hico_eval.errors import UsageError, name_some
from hico_eval.evaluate.classification import classes_of
from hico_eval.evaluate.examples import Evaluator, Examples
from hico_eval.metrics.result import RESAMPLES, Result

log = logging.getLogger(__name__)

DRAWS = 10


def with_shots(evaluator: Evaluator, shots: int | None) -> Evaluator:
    """The draws depend only on the labels, so that stores are compared on the same ones."""
    if shots is None:
        return evaluator
    if shots < 1:
        raise UsageError(f"--shots must be at least 1, not {shots}.")

    def evaluate(train: Examples, test: Examples | None) -> Result:
        if test is None:
            raise UsageError("--shots needs a test set: give --train and --test, or --splits.")
        classes = classes_of(train)
        labels, random = train.numbers(classes), np.random.default_rng(0)
        members = np.split(np.argsort(labels, kind="stable"), np.cumsum(np.bincount(labels))[:-1])
        if small := [label for label, rows in zip(classes, members, strict=True) if len(rows) < shots]:
            log.warning("Classes with under %s training videos give all they have: %s.", shots, name_some(small))
        draws = [np.sort(np.concatenate([random.permutation(rows)[:shots] for rows in members])) for _ in range(DRAWS)]
        return _mean([evaluator(train.pick(rows), test) for rows in draws], shots)

    return evaluate


def _mean(results: list[Result], shots: int) -> Result:
    """The interval resamples the draws as well as the test videos. Predictions and settings are the first draw's."""
    first = results[0]
    chosen = np.random.default_rng(0).integers(DRAWS, size=(DRAWS, RESAMPLES))
    resampled = {name: np.array([result.resampled[name] for result in results]) for name in first.scores}
    return replace(
        first,
        scores={name: float(np.mean([result.scores[name] for result in results])) for name in first.scores},
        resampled={name: np.take_along_axis(values, chosen, 0).mean(axis=0) for name, values in resampled.items()},
        per_class={
            label: {name: float(np.mean([result.per_class[label][name] for result in results])) for name in scores}
            | {"videos": scores["videos"]}
            for label, scores in first.per_class.items()
        },
        details=first.details | {"shots": shots, "draws": DRAWS},
    )
