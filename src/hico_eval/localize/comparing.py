"""Localize with each of some stores for a report. The runs lie in the cache, so that they resume and are made once."""

from collections.abc import Sequence

from hico_eval import __version__
from hico_eval.datasets.annotations import AnnotatedVideo, Partition
from hico_eval.datasets.predictions import read_predictions
from hico_eval.files import cache_folder, digest
from hico_eval.localize.job import Predictions, localize, run_folders
from hico_eval.localize.settings import BmnRecipe
from hico_eval.metrics.result import Result
from hico_eval.store.reader import open_store
from hico_eval.training import Watch
from hico_eval.training.recipes import read_recipe


def localize_stores(
    stores: Sequence[str], videos: list[AnnotatedVideo], partition: Partition, changes: list[str], watch: Watch
) -> list[tuple[Result, Predictions]]:
    recipe, contents = read_recipe(BmnRecipe, "localize", "bmn", changes), []
    for path in stores:
        with open_store(path) as store:
            contents.append([(str(part.path.resolve()), part.identity) for part in store.parts])
    folder = cache_folder("reports") / digest(repr((__version__, contents, videos, partition, recipe)))
    results = localize(stores, videos, recipe, folder, partition=partition, watch=watch)
    proposals = [read_predictions(run / "proposals.json") for run in run_folders(folder, len(stores))]
    return list(zip(results, proposals, strict=True))
