"""Merge stores, remove videos and compact files. Each is safe while others read, and when it is killed."""

from collections.abc import Collection, Sequence
from contextlib import ExitStack
from dataclasses import dataclass

from hico_eval.errors import StoreError, name_some
from hico_eval.files import write_whole
from hico_eval.objects import Place
from hico_eval.store import damage
from hico_eval.store.layout import int8_path, is_folder, require_same_recipe, store_files
from hico_eval.store.reader import Store, open_store, require_store
from hico_eval.store.receipts import write_receipt
from hico_eval.store.rewriting import (
    LARGEST_PART_BYTES,
    Watch,
    copy_to_parts,
    files_with,
    files_with_rivals,
    rewrite,
    settle,
    unwatched,
)
from hico_eval.store.writer import changing, explained


@dataclass(frozen=True)
class Merged:
    videos: int
    twice: int
    """Videos that were in more than one store."""
    failed: int


def merge_stores(sources: Sequence[str | Place], output: str | Place, watch: Watch = unwatched) -> Merged:
    """What `output` holds already stays. Of a video's entries, the one extracted last counts."""
    with ExitStack() as stack:
        stores = [stack.enter_context(open_store(source)) for source in sources]
        _require_alike(stores)
        path = stack.enter_context(changing(output))
        stack.enter_context(explained(path))
        target = stack.enter_context(Store(path))
        _require_alike([stores[0], target] if target.parts else [])
        stores = [*(store for store in stores if store.path.resolve() != path.resolve()), target]
        twice = _count_twice(stores)
        for weights in (int8_path(store.path, is_folder(store.path)) for store in stores):
            if weights.exists() and not (kept := int8_path(path, is_folder(path))).exists():
                write_whole(kept, weights.read_bytes())
        parts = {part.path: part for store in stores for part in store.parts}
        both = stack.enter_context(Store(path, files=parts, known=parts.values()))
        changed = StoreError(f"A run is rewriting one of the stores. Merge into {path} again when it has ended.")
        if len(both.parts) < len(parts):
            raise changed
        try:
            if is_folder(path):
                _add_to_folder(both, target, watch)
            elif not rewrite(both, parts, whole=True, watch=watch):
                raise changed
        except FileNotFoundError:
            raise changed from None
        return Merged(len(both), twice, len(both.failures))


def remove_videos(where: str | Place, ids: Collection[str], watch: Watch = unwatched) -> int:
    """Also their failures, and what is known of them in a damaged file."""
    require_store(where, Store, lenient=True).close()
    with changing(where) as path, explained(path), Store(path, lenient=True) as store:
        ids, lost, whole = set(ids), damage.lost_videos(store), not is_folder(path)
        if unknown := sorted(ids - store.keys() - store.failures.keys() - lost.keys()):
            raise StoreError(f"{path} has no {name_some(unknown)}, so nothing was removed. Give whole ids.")
        for _ in range(3):  # A writer may copy a file just before it goes.
            if files := files_with(store, ids):
                files |= {part.path for part in store.parts if whole}
                rewrite(store, files, whole=whole, without=ids, watch=watch)
                store.refresh()
        if files_with(store, ids):
            raise StoreError(f"Another run is rewriting {path}. Remove the videos again when it has ended.")
        for file, loss in store.losses.items():
            write_receipt(file, {id_: at for id_, at in (loss.videos or {}).items() if id_ not in ids})
        store.refresh()
        damage.clear_repaired(store)
        return len(ids)


def compact_store(where: str | Place, watch: Watch = unwatched) -> tuple[int, int]:
    """Join small files, and drop entries that were replaced. Returns the number of files before and after."""
    open_store(where).close()
    with changing(where) as path, explained(path), Store(path) as store:
        before, whole = len(store.parts), not is_folder(path)
        damage.clear_repaired(store)
        small = {part.path for part in store.parts if whole or part.size < LARGEST_PART_BYTES // 2}
        rivals = files_with_rivals(store)
        if rivals or len(small) > 1 or (whole and small != {path}):
            rewrite(store, small | rivals, whole=whole, watch=watch)
        return before, len(store_files(path))


def _add_to_folder(both: Store, target: Store, watch: Watch) -> None:
    ids = [id_ for id_ in both if id_ not in target or target.entry(id_).written_ns != both.entry(id_).written_ns]
    failures = [failure for id_, failure in both.failures.items() if target.failures.get(id_) != failure]
    copy_to_parts(both, ids, failures, target.path, both.recipe, watch)
    if target.parts:
        target.refresh()
        settle(target)


def _require_alike(stores: Sequence[Store]) -> None:
    for store in stores[1:]:
        remedy = f"The second is how {store.path} was made. Only stores that were made alike can be merged."
        require_same_recipe(stores[0].recipe, store.recipe, store=stores[0].path, remedy=remedy)


def _count_twice(stores: Sequence[Store]) -> int:
    """Refuses two different videos with one id, since one of them would be lost."""
    holders: dict[str, Store] = {}
    twice = set()
    for store in stores:
        for video_id in filter(holders.__contains__, store):
            twice.add(video_id)
            other = holders[video_id]
            first, second = other.entry(video_id).source, store.entry(video_id).source
            if first.size >= 0 and second.size >= 0:
                same = first.path == second.path or first.size == second.size
            else:
                same = other[video_id].checksum() == store[video_id].checksum()
            if not same:
                raise StoreError(
                    f"{video_id} is one video in {other.path} ({first.path or 'of unknown origin'}) and another in "
                    f"{store.path} ({second.path or 'of unknown origin'}). Drop one with hico-store remove."
                )
        holders |= dict.fromkeys(store, store)
    return len(twice)
