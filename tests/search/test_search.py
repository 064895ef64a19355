from contextlib import closing

import h5py
import numpy as np
import pytest
from support.commands import run_json, wait_for
from support.stores import save_store

import hico_eval
from hico_eval.search import approximate, searcher
from hico_eval.search.searcher import Searcher
from hico_eval.server.live import LiveStore


def clustered(videos, clips=8, width=24, seed=0):
    random = np.random.default_rng(seed)
    centres = np.random.default_rng(9).normal(size=(20, width))[random.integers(20, size=videos)]
    features = (centres + 0.7 * random.normal(size=centres.shape))[:, None] + 0.4 * random.normal(
        size=(videos, clips, width)
    )
    return {f"{seed}-{number}": rows for number, rows in enumerate(np.abs(features).astype(np.float32))}


def by_formula(features, query, k, one_per_video=False, banned=None):
    scored = [
        (-row @ query / np.linalg.norm(row) / np.linalg.norm(query), video, float(at))
        for video, rows in features.items()
        for at, row in enumerate(rows)
        if video != banned
    ]
    ranked, best = [(video, at) for _, video, at in sorted(scored)], {}
    for video, at in ranked:
        best.setdefault(video, at)
    return (list(best.items()) if one_per_video else ranked)[:k]


@pytest.fixture
def large(monkeypatch):
    monkeypatch.setattr(searcher, "INDEXED_FROM_VALUES", 20_000)


@pytest.mark.parametrize("one_per_video", [False, True])
@pytest.mark.parametrize("k", [1, 30, 1000])
def test_exact_search_over_several_files_equals_its_formula(tmp_path, one_per_video, k):
    save_store(tmp_path / "s", features := clustered(15))
    save_store(tmp_path / "s", more := clustered(10, clips=3, seed=1))
    hits = hico_eval.open_store(tmp_path / "s").search(
        video="0-3", start=2, end=4, k=k, one_per_video=one_per_video, exclude_self=True
    )
    assert [hit[:2] for hit in hits] == by_formula(
        features | more, features["0-3"][2:4].mean(0), k, one_per_video, "0-3"
    )


def test_a_compressed_store_from_elsewhere_is_searched_too(tmp_path):
    with h5py.File(tmp_path / "f.h5", "w") as file:
        file.create_dataset("features", data=np.array([[1, 0], [0, 0], [1, 1]], np.float16), compression="gzip")
        file.update(times=[[0, 1], [1, 2], [0, 1]], video_id=["a", "b"], offsets=[0, 2, 3], duration=[2.0, 1.0])
        file.attrs["format_version"] = 1
    hits = hico_eval.open_store(tmp_path / "f.h5").search([1e300, 1e300])
    assert [(hit.video, hit.start, round(hit.score, 3)) for hit in hits] == [("b", 0, 1), ("a", 0, 0.707), ("a", 1, 0)]


def test_the_index_reaches_its_recall_on_new_queries_with_true_scores(tmp_path, large):
    approximate.build_index(store := save_store(tmp_path / "f.h5", clustered(500)))
    indexed, recalls = Searcher.of(store), []
    assert (
        indexed.index
        and not indexed.wants_index
        and indexed.kept.facts["lists_searched"] < indexed.kept.facts["lists"] / 2
    )
    for rows in clustered(60, seed=5).values():
        found, true = indexed.search(rows[0]), indexed.search(rows[0], exact=True)
        recalls.append(len({hit[:2] for hit in found} & {hit[:2] for hit in true}) / 10)
        assert found[0][:2] != true[0][:2] or found[0].score == pytest.approx(true[0].score, abs=1e-6)
    assert np.mean(recalls) > 0.93
    hits = indexed.search(video="0-1", k=400, one_per_video=True, exclude_self=True)
    assert len({hit.video for hit in hits} - {"0-1"}) == 400


def test_a_stale_or_damaged_index_is_never_used(tmp_path, large):
    approximate.build_index(store := save_store(tmp_path / "f.h5", features := clustered(500)))
    odd = np.tile(np.eye(24, dtype=np.float32)[:1], (8, 1))
    save_store(store, {"0-7": odd, "!new": -odd})
    now = Searcher.of(store)
    assert now.index and len(now.index.uncovered) == 16
    assert [now.search(query, k=1)[0].video for query in (odd[0], -odd[0], features["0-8"][0])] == [
        "0-7",
        "!new",
        "0-8",
    ]
    assert "0-7" not in {hit.video for hit in now.search(features["0-7"][0])}
    save_store(store, {video: rows[:, ::-1] for video, rows in features.items()})
    assert Searcher.of(store).index is None and Searcher.of(store).wants_index
    (file,) = approximate._folder(store).glob("*.faiss")
    del now
    file.unlink()
    file.write_bytes(b"IwSq" + bytes(50))
    assert Searcher.of(store).kept is None


def test_a_server_answers_exactly_until_its_index_is_built_and_keeps_it(tmp_path, large):
    with closing(LiveStore(store := save_store(tmp_path / "f.h5", clustered(300)))) as live:
        assert live.search_facts["method"] == "exact" and live.now.search(video="0-1")[0].video == "0-1"
        wait_for(lambda: live.search_facts["method"] == "index", 60)
    with closing(LiveStore(store)) as live:
        assert live.search_facts["method"] == "index" and not live.search_facts["indexing"]


def test_duplicates_are_found_even_where_all_cosines_are_high(tmp_path):
    features = {f"c{number % 2}/{video}": rows + 100 for number, (video, rows) in enumerate(clustered(60).items())}
    features |= {"c0/leak": features["c0/0-4"] + 0.01, "c0/twin": features["c0/0-6"]}
    store = save_store(tmp_path / "f.h5", features)
    pairs = run_json("hico-store", "duplicates", store)["pairs"]
    assert sorted((pair["first"], pair["second"]) for pair in pairs) == [("c0/0-4", "c0/leak"), ("c0/0-6", "c0/twin")]
    (tmp_path / "train.txt").write_text("\n".join(set(features) - {"c0/leak", "c1/0-1"}))
    (tmp_path / "test.txt").write_text("c0/leak\nc1/0-1")
    lists = ("--train", tmp_path / "train.txt", "--test", tmp_path / "test.txt")
    assert [pair["first"] for pair in run_json("hico-store", "duplicates", store, *lists)["pairs"]] == ["c0/leak"]
