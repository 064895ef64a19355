"""hico-store's commands that search."""

from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from hico_eval.cli.scores import FOLDERS, LabelOptions
from hico_eval.cli.shell import JsonFlag, messages, print_json, printable, results
from hico_eval.errors import UsageError


def search(
    store: str,
    /,
    *,
    video: str | None = None,
    start: float | None = None,
    end: float | None = None,
    file: Path | None = None,
    model: str | None = None,
    vector: Path | None = None,
    k: Annotated[int, Parameter(name=["--k", "-k"])] = 10,
    one_per_video: bool = False,
    exclude_self: bool = False,
    exact: bool = False,
    as_json: JsonFlag = False,
) -> None:
    """Find the moments that are most like a stored video, a new file or a vector.

    Example: hico-store search features.h5 --video Archery/a.avi --start 2 --end 4 --exclude-self

    Parameters
    ----------
    store
        A store, or the URL of hico-serve.
    video
        A stored video's id.
    start
        With --video, where the moment starts, in seconds.
    end
        Where it ends.
    file
        A new video. A local store needs --model for it.
    model
        The model that made the store.
    vector
        A .npy file with one vector.
    k
        How many hits.
    one_per_video
        Give only each video's best clip.
    exclude_self
        Leave out the clips of --video itself.
    exact
        Don't use the index that hico-serve keeps for a large store.
    """
    import numpy as np

    from hico_eval.client import RemoteStore, open_store

    if [video, file, vector].count(None) != 2:
        raise UsageError("Give one of --video, --file and --vector.")
    with open_store(store) as opened:
        query: Any = None
        if vector:
            try:
                query = np.lib.format.open_memmap(vector, mode="r").astype(np.float64).squeeze()
            except ValueError:
                raise UsageError(f"{vector} is not a .npy file of numbers. Save one with np.save.") from None
        elif file and isinstance(opened, RemoteStore):
            query = opened.embed(file).features.mean(axis=0)
        elif file and not isinstance(opened, RemoteStore):
            if not model:
                raise UsageError("--file needs --model, the one that made the store.")
            from hico_eval.extract.matching import extractor_for

            with extractor_for(opened, model) as extractor:
                query = extractor.extract(file).features.mean(axis=0)
        options = {"one_per_video": one_per_video, "exclude_self": exclude_self, "exact": exact}
        hits = opened.search(query, video=video, start=start, end=end, k=k, **options)
    if as_json:
        return print_json({"hits": [hit._asdict() for hit in hits]})
    lines = [f"{hit.score:.4f} {hit.start:9.2f} {hit.end:9.2f}  {hit.video}" for hit in hits]
    return results.print(printable("\n".join([f"cosine {'start':>9} {'end':>9}  video", *lines])))


def duplicates(
    store: str,
    /,
    *,
    likeness: Annotated[float, Parameter(help="1 is equal features, and 0 the store's typical pair.")] = 0.97,
    labels: LabelOptions = FOLDERS,
    as_json: JsonFlag = False,
) -> None:
    """List near-identical videos. With labels, only test videos that are also among the training videos.

    Example: hico-store duplicates features.h5 --splits ucfTrainTestlist/
    """
    from hico_eval.datasets.matching import match_labels
    from hico_eval.search.duplicates import find_duplicates
    from hico_eval.store.reader import open_store

    with open_store(store) as opened:
        splits = match_labels(labels, [opened]) if labels.train or labels.test or labels.splits else []
        sides = [(split.test.ids[0], split.train.ids[0]) for split in splits if split.test]
        found = [find_duplicates(opened, likeness, between) for between in sides or [None]]  # type: ignore[list-item]
    pairs = list(dict.fromkeys(pair for part in found for pair in part))
    if as_json:
        return print_json({"pairs": [pair._asdict() for pair in pairs]})
    messages.print(
        f"{len(pairs):,} {'test and training videos' if sides else 'pairs'} are at least {likeness:g} alike."
    )
    return results.print(printable("".join(f"{p.likeness:.4f}  {p.first}  {p.second}\n" for p in pairs)), end="")
