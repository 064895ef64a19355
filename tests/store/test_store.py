import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.commands import plain_contents, run, run_json
from support.stores import RECIPE, clips_of, save_store

from hico_eval import open_store
from hico_eval.errors import StoreError
from hico_eval.store.layout import Source
from hico_eval.store.writer import write_store

IDS = st.sampled_from(["a", "b/c d.mp4", "é#%.avi", "../x", "<b>"])


@given(st.lists(st.lists(st.tuples(IDS, st.integers(1, 4)), min_size=1), min_size=1, max_size=3), st.booleans())
def test_the_last_write_of_each_video_is_what_every_reader_finds(tmp_path_factory, runs, folder):
    path, expected, stamp = tmp_path_factory.mktemp("s") / ("store" if folder else "store.h5"), {}, 0
    for videos in runs:
        with write_store(path, RECIPE) as writer:
            for video_id, rows in videos:
                expected[video_id] = np.full((rows, 3), stamp := stamp + 1, np.float32)
                writer.add(video_id, clips_of(expected[video_id]), Source())
                writer.commit()
    with open_store(path) as store:
        np.testing.assert_equal({video_id: clips.features for video_id, clips in store.items()}, expected)
    np.testing.assert_equal({video_id: found[0] for video_id, found in plain_contents(path).items()}, expected)


def test_a_reader_follows_files_that_are_merged_under_it(tmp_path):
    with write_store(tmp_path / "f.h5", RECIPE) as writer:
        for number in range(40):
            writer.add(f"{number}", clips_of([number]), Source())
            writer.commit()
        assert len(list((tmp_path / "f.h5.parts").glob("*.h5"))) < 16
        store = open_store(tmp_path / "f.h5")
        store.close()
    assert [store[f"{number}"].features.item() for number in range(40)] == list(range(40))


def bare_store(path, **changes):
    with h5py.File(path, "w") as file:
        file.attrs["format_version"] = changes.pop("format_version", 1)
        datasets = {"features": np.eye(3), "times": [[0, 1], [1, 2], [0, 1]], "video_id": [b"a", b"b"]}
        file.update(datasets | {"offsets": [0, 2, 3], "duration": [2.0, 1.0]} | changes)
    return path


def test_a_file_with_only_the_documented_datasets_opens(tmp_path):
    with open_store(bare_store(tmp_path / "f.h5")) as store:
        assert store["b"].features.tolist() == [[0, 0, 1]]
        assert store["a"].features.dtype == np.float32
    assert run_json("hico-store", "verify", tmp_path / "f.h5")["sound_videos"] == 2
    assert "2 videos" in run("hico-store", "info", tmp_path / "f.h5").stdout


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"format_version": 2}, "format 2"),
        ({"offsets": [0, 2, 4]}, "don't fit"),
        ({"video_id": [b"a", b"a"]}, "twice"),
        ({"features": h5py.ExternalLink("other.h5", "features")}, "other files"),
    ],
)
def test_a_malformed_file_is_refused_with_its_cause(tmp_path, changes, cause):
    with pytest.raises(StoreError, match=cause):
        open_store(bare_store(tmp_path / "f.h5", **changes))


def test_damaged_rows_are_named_and_never_returned(tmp_path):
    path = save_store(tmp_path / "f.h5", {"good": [1, 2], "bad": [3, 4]})
    path.write_bytes(path.read_bytes().replace(np.float32([3, 4]).tobytes(), bytes(8)))
    assert list(run_json("hico-store", "verify", path, status=1)["damaged_videos"]) == ["bad"]
    with open_store(path) as store, pytest.raises(StoreError, match="damaged"):
        store["bad"]


def test_a_truncated_file_fails_verification(tmp_path):
    path = save_store(tmp_path / "f.h5", {"a": np.ones((99, 99))})
    path.write_bytes(path.read_bytes()[:-100])
    assert list(run_json("hico-store", "verify", path, status=1)["damaged_files"]) == [str(path)]


def test_a_folder_that_mixes_two_models_is_refused(tmp_path):
    save_store(tmp_path / "one.h5", {"a": [1]})
    with write_store(tmp_path / "two.h5", {"model_sha256": "other"}) as writer:
        writer.add("b", clips_of([1]), Source())
    with pytest.raises(StoreError, match="model_sha256"):
        open_store(tmp_path)
