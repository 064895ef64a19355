"""Score any classifier's probabilities."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hico_eval.errors import LabelError
from hico_eval.evaluate.examples import Examples
from hico_eval.metrics.ranking import true_class_ranks
from hico_eval.metrics.result import Result, summarise


def classes_of(examples: Examples) -> list[str]:
    classes = sorted(set(examples.labels))
    if len(classes) < 2:
        raise LabelError(f"Every video has the label {classes[0]}, so any answer would be right. Give two or more.")
    return classes


def score_classifier(
    protocol: str,
    chances: NDArray[np.floating],
    classes: list[str],
    test: Examples,
    details: dict[str, Any],
    *,
    against_each_other: bool = False,
) -> Result:
    """`chances` is `[test videos, classes]`. A class with no chance at all is not among the top five."""
    truths = test.numbers(classes)
    ranks, guesses = true_class_ranks(chances, truths), chances.argmax(axis=1)
    possible = chances[np.arange(len(truths)), truths] > 0
    return summarise(
        protocol,
        {"top1": ranks < 1, "top5": (ranks < 5) & possible},
        test.labels,
        test.groups,
        class_means={"mean_class": "top1"},
        against_each_other=against_each_other,
        details={**details, "test": len(test), "classes": len(classes)},
        predictions=[
            {"video": video_id, "label": label, "predicted": classes[guess], "confidence": confidence}
            for video_id, label, guess, confidence in zip(
                test.ids, test.labels, guesses.tolist(), chances.max(axis=1).tolist(), strict=True
            )
        ],
    )
