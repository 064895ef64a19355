"""Score and check each store, on the same videos."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import PurePath

from hico_eval.datasets.annotations import AnnotatedVideo
from hico_eval.datasets.matching import MatchedSplit, match_labels
from hico_eval.datasets.names import NameMatcher
from hico_eval.datasets.predictions import Predicted
from hico_eval.datasets.splits import Labels
from hico_eval.errors import LabelError
from hico_eval.evaluate.examples import evaluate_splits
from hico_eval.evaluate.knn import evaluate_knn
from hico_eval.evaluate.linear import evaluate_linear
from hico_eval.evaluate.retrieval import evaluate_retrieval
from hico_eval.metrics.result import Result
from hico_eval.report.checks import Checks, check_store
from hico_eval.store.reader import Store

_EVALUATORS = {"retrieval": evaluate_retrieval, "linear": evaluate_linear, "knn": evaluate_knn}


@dataclass(eq=False)
class Entrant:
    name: str
    store: Store
    checks: Checks
    results: dict[str, Result] = field(default_factory=dict)
    """By protocol."""
    proposals: dict[str, Predicted] = field(default_factory=dict)
    missing: int = 0
    """How many labelled videos this store lacks."""

    def detailed(self, protocol: str) -> Result:
        """The result with each video's prediction: of several splits, the first's."""
        return next(iter(self.results[protocol].splits.values()), self.results[protocol])

    @property
    def videos_per_s(self) -> float | None:
        """In the run that last added to it."""
        rate = self.store.recipe.get("notes", {}).get("clips_per_s")
        return rate and rate * len(self.store) / sum(self.store.entry(video_id).rows for video_id in self.store)


@dataclass
class Findings:
    entrants: list[Entrant]
    labels: Labels
    splits: list[MatchedSplit]
    left_out: dict[str, str]
    """Why a protocol could not be run."""
    annotated: dict[str, AnnotatedVideo] = field(default_factory=dict)

    def has(self, protocol: str) -> bool:
        return protocol in self.entrants[0].results

    def add_localization(self, videos: list[AnnotatedVideo], found: list[tuple[Result, dict[str, Predicted]]]) -> None:
        self.annotated = {video.name: video for video in videos}
        for entrant, (result, proposals) in zip(self.entrants, found, strict=True):
            entrant.results["localize"], entrant.proposals = result, proposals
            entrant.missing = entrant.missing or _lacking(entrant.store, result.details["missing"])


def examine(stores: Sequence[Store], labels: Labels, watch: Callable[[int, int], None]) -> Findings:
    """Labels that were given must fit. Where folders can't serve as labels, the rest is still found."""
    for store in stores:
        store.require_features()
    splits, left_out, given = [], {}, bool(labels.train or labels.test or labels.splits)
    try:
        splits = match_labels(labels, stores)
    except LabelError as error:
        if given or any("/" in video_id for store in stores for video_id in store):
            raise
        left_out["Retrieval and classification"] = str(error)
    entrants = []
    for number, (name, store) in enumerate(zip(_short_names(stores), stores, strict=True)):
        watch(number, len(stores))
        test = splits[0].test if splits else None
        sides = (test.ids[number], splits[0].train.ids[number]) if test else None
        entrant = Entrant(name, store, check_store(store, sides))
        entrant.missing = _lacking(store, list({name for split in splits for name in split.missing}))
        for protocol, evaluator in _EVALUATORS.items() if splits else ():
            try:
                entrant.results[protocol] = evaluate_splits(evaluator, store, splits, number)
            except LabelError as error:
                left_out[protocol] = str(error)
        entrants.append(entrant)
    return Findings(entrants, labels, splits, left_out)


def _lacking(store: Store, names: list[str]) -> int:
    return NameMatcher(store).match_all(names).count(None) if names else 0


def _short_names(stores: Sequence[Store]) -> list[str]:
    """As few of each path's last parts as tell them apart."""
    paths = [PurePath(str(store.path)).parts for store in stores]
    for count in range(1, max(map(len, paths)) + 1):
        if len(set(names := ["/".join(parts[-count:]) for parts in paths])) == len(paths):
            return names
    return [f"{store.path.name} ({number})" for number, store in enumerate(stores, start=1)]
