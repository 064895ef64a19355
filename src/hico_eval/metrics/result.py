"""An evaluation's scores with their bootstrap intervals, as printed and as saved."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hico_eval.errors import UsageError

RESAMPLES = 1000
_TITLES = {"map": "mAP", "top1": "top-1", "top5": "top-5", "mean_class": "class mean", "auc": "AUC"}
_PREFIXES = {"recall": "R@", "ar": "AR@", "map": "mAP "}
Values = NDArray[np.floating[Any]]


@dataclass(frozen=True, kw_only=True)
class Result:
    protocol: str
    scores: dict[str, float]
    """Percentages. A name like `recall/5` is nested in JSON."""
    resampled: dict[str, Values] = field(repr=False)
    """Each score on each bootstrap resample. Results on the same videos share their resamples, and so can be paired."""
    details: dict[str, Any] = field(default_factory=dict, repr=False)
    """Counts, settings and the store's recipe."""
    per_class: dict[str, dict[str, float]] = field(default_factory=dict, repr=False)
    predictions: list[dict[str, Any]] = field(default_factory=list, repr=False)
    splits: dict[str, Result] = field(default_factory=dict, repr=False)
    """The results that this one is the mean of."""

    @cached_property
    def intervals(self) -> dict[str, tuple[float, float]]:
        """95% intervals."""
        bounds = {name: np.percentile(values, [2.5, 97.5]) for name, values in self.resampled.items()}
        return {name: (float(low), float(high)) for name, (low, high) in bounds.items()}

    def __sub__(self, other: Result) -> Result:
        """The paired difference. Both must be scores of the same videos, in the same order."""
        if self._truths() != other._truths():
            raise UsageError("These results score different videos, so they can't be paired.")
        return Result(
            protocol=self.protocol,
            scores={name: score - other.scores[name] for name, score in self.scores.items()},
            resampled={name: values - other.resampled[name] for name, values in self.resampled.items()},
        )

    def _truths(self) -> list[str]:
        """Ids can be spelt differently in two stores, but the labels must run alike."""
        return [row.get("label", row["video"]) for part in [self, *self.splits.values()] for row in part.predictions]

    def to_json(self, *, predictions: bool = False) -> dict[str, Any]:
        extras = {
            "per_class": self.per_class,
            "splits": {name: split.to_json(predictions=predictions) for name, split in self.splits.items()},
            "predictions": self.predictions if predictions else [],
        }
        return {
            "protocol": self.protocol,
            **_nested(self.scores),
            "intervals": _nested(self.intervals),
            **self.details,
            **{name: value for name, value in extras.items() if value},
        }


def score_title(name: str) -> str:
    outer, _, inner = name.partition("/")
    return _PREFIXES[outer] + inner if inner else _TITLES.get(name, name)


def mean_of_splits(splits: dict[str, Result]) -> Result:
    first = next(iter(splits.values()))
    if len(splits) == 1:
        return first
    # Shifting each split's resamples keeps them from moving together merely because they share a seed.
    resampled = {
        name: np.mean([np.roll(split.resampled[name], at) for at, split in enumerate(splits.values())], axis=0)
        for name in first.scores
    }
    scores = {name: float(np.mean([split.scores[name] for split in splits.values()])) for name in first.scores}
    shared = {key: value for key, value in first.details.items() if key in ("store", "recipe")}
    return Result(protocol=first.protocol, scores=scores, resampled=resampled, details=shared, splits=splits)


def resample_counts(units: int) -> NDArray[np.float32]:
    """`[RESAMPLES, units]`: how often each unit is drawn in each resample. The same for the same number of units."""
    random = np.random.default_rng(0)
    counts = (np.bincount(random.integers(units, size=units), minlength=units) for _ in range(RESAMPLES))
    return np.fromiter(counts, np.dtype((np.float32, (units,))), RESAMPLES)


def summarise(
    protocol: str,
    per_video: Mapping[str, NDArray[Any]],
    labels: Sequence[str],
    groups: Sequence[str],
    *,
    class_means: Mapping[str, str] = {},
    against_each_other: bool = False,
    **fields: Any,
) -> Result:
    """Turn each video's values, from 0 to 1, into scores. Whole groups are resampled, as their videos are alike.

    `class_means` names further scores, each the mean over classes of one of `per_video`. Videos that are scored
    `against_each_other` also move each other's values, which resampling the values alone would miss.
    """
    classes, class_of = np.unique(labels, return_inverse=True)
    group_of = _numbered(groups)
    counts = resample_counts(int(group_of.max()) + 1)
    values = {name: 100 * np.asarray(value, np.float64) for name, value in per_video.items()}
    sizes = counts @ np.bincount(group_of).astype(np.float32)
    scores = {name: float(value.mean()) for name, value in values.items()}
    resampled = {name: counts @ np.bincount(group_of, v).astype(np.float32) / sizes for name, v in values.items()}
    members = np.bincount(class_of)
    by_class = {name: np.bincount(class_of, value) / members for name, value in values.items()}
    for name, source in class_means.items():
        scores[name] = float(by_class[source].mean())
        resampled[name] = np.array([_class_mean(values[source], class_of, row[group_of]) for row in counts])
    per_class = {
        str(label): {"videos": int(members[at]), **_nested({name: float(v[at]) for name, v in by_class.items()})}
        for at, label in enumerate(classes)
    }
    for name in resampled if against_each_other else ():
        # In mAP, a mean over pairs, a video's two parts add up. Elsewhere they are taken as independent.
        resampled[name] = scores[name] + (2 if name == "map" else 2**0.5) * (resampled[name] - scores[name])
    resampled = {name: np.clip(value.astype(np.float64), 0, 100) for name, value in resampled.items()}
    return Result(protocol=protocol, scores=scores, resampled=resampled, per_class=per_class, **fields)


def _numbered(names: Sequence[str]) -> NDArray[np.int64]:
    numbers: dict[str, int] = {}
    return np.array([numbers.setdefault(name, len(numbers)) for name in names])


def _class_mean(values: Values, class_of: NDArray[np.int64], weights: NDArray[np.float32]) -> float:
    totals = np.bincount(class_of, weights)
    return float(np.mean(np.bincount(class_of, weights * values)[totals > 0] / totals[totals > 0]))


def _nested(flat: Mapping[str, Any]) -> dict[str, Any]:
    nested: dict[str, Any] = {}
    for name, value in flat.items():
        outer, _, inner = name.partition("/")
        nested[outer] = {**nested.get(outer, {}), inner: value} if inner else value
    return nested
