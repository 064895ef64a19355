import os
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from support.commands import assert_same_store, plain_contents, run, run_json
from support.stores import RECIPE, clips_of, save_store

from hico_eval import open_store
from hico_eval.errors import StoreError
from hico_eval.store.layout import Entry, Source, store_place
from hico_eval.store.rewriting import add_part
from hico_eval.store.upkeep import compact_store, merge_stores, remove_videos
from hico_eval.store.writer import write_store


def stored(path, video_id, value, source):
    with write_store(path, RECIPE) as writer:
        writer.add(video_id, clips_of([value]), source)
    return path


def values(path):
    return {video_id: found[0].item() for video_id, found in plain_contents(path).items()}


def test_writers_that_end_in_step_leave_each_video_once(tmp_path):
    def write(folder, number, together):
        with write_store(folder, RECIPE) as writer:
            for video in (0, number):
                writer.add(str(video), clips_of([video]), Source())
            writer.commit()
            together.wait(60)

    for folder in (tmp_path / str(trial) for trial in range(8)):
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(write, [folder] * 4, range(1, 5), [threading.Barrier(4)] * 4))
        assert values(folder) == {str(video): video for video in range(5)}


def test_a_folder_that_another_run_makes_at_that_moment_is_still_a_folder(tmp_path, monkeypatch):
    def look_and_be_overtaken(path, look=Path.is_dir):
        found = look(path)
        os.makedirs(path, exist_ok=True)  # noqa: PTH103
        return found

    monkeypatch.setattr(Path, "is_dir", look_and_be_overtaken)
    assert store_place(tmp_path / "shards") == (tmp_path / "shards", True)


@pytest.mark.parametrize("name", ["all.h5", "all"])
def test_merging_takes_the_later_extraction_and_keeps_what_was_there(tmp_path, name):
    output = save_store(tmp_path / name, {"kept": [7]})
    old = stored(save_store(tmp_path / "old.h5", {"a": [1]}), "twice", 2, Source("/x", 5, 1))
    new = stored(tmp_path / "new", "twice", 3, Source("/x", 6, 2))
    with write_store(new, RECIPE) as writer:
        writer.add_failure("bad", "it is empty", Source())
    for twice in (1, 2):
        assert run_json("hico-store", "merge", new, old, "-o", output) == {"videos": 3, "twice": twice, "failed": 1}
        assert values(output) == {"kept": 7, "a": 1, "twice": 3}
    assert (values(old), values(new)) == ({"a": 1, "twice": 2}, {"twice": 3})


def test_merging_refuses_other_recipes_and_two_videos_with_one_id(tmp_path):
    monday, tuesday = (
        stored(tmp_path / day, "x", len(day), Source(f"/{day}/x", len(day), 1)) for day in ("mon", "tues")
    )
    with pytest.raises(StoreError, match=r"/mon/x.*/tues/x"):
        merge_stores([monday, tuesday], tmp_path / "all.h5")
    with write_store(other := tmp_path / "other.h5", RECIPE | {"stride": 2}) as writer:
        writer.add("y", clips_of([1]), Source())
    assert (
        "stride unset, not 2" in run("hico-store", "merge", monday, other, "-o", tmp_path / "all.h5", status=1).stderr
    )
    assert not list(tmp_path.glob("all*"))


@pytest.mark.parametrize("damage", ["missing", "truncated", "rows", "index"])
def test_verify_names_the_videos_and_extraction_redoes_just_those(thumbnail_model, videos, tmp_path, damage):
    arguments, store = ("--model", thumbnail_model, "--videos", videos, "-o"), tmp_path / "store"
    run("hico-extract", *arguments, store, "--shard", "0/2")
    (part,), lost = store.glob("*.h5"), plain_contents(store)
    run("hico-extract", *arguments, store)
    run("hico-store", "merge", store, "-o", tmp_path / "sound.h5")
    content, first = part.read_bytes(), max(lost, key=lambda video_id: len(lost[video_id][0]))
    match damage:
        case "missing":
            part.unlink()
        case "truncated":
            part.write_bytes(content[:-1000])
        case "rows":
            rows, lost = lost[first][0].tobytes(), [first]
            part.write_bytes(content.replace(rows, bytes(len(rows))))
        case "index":
            part.write_bytes(content.replace(first.encode(), first.upper().encode()))
    with pytest.raises(StoreError, match="verify"):
        open_store(store)[first]
    assert list(run_json("hico-store", "verify", store, status=1)["damaged_videos"]) == sorted(lost)
    assert run_json("hico-extract", *arguments, store)["extracted"] == len(lost)
    assert run_json("hico-store", "verify", store)["sound_videos"] == 6
    assert_same_store(store, tmp_path / "sound.h5")


def test_damaged_rows_in_a_single_file_are_redone_too(thumbnail_model, videos, tmp_path):
    arguments = ("--model", thumbnail_model, "--videos", videos, "-o", store := tmp_path / "f.h5")
    run("hico-extract", *arguments)
    sound = plain_contents(store)
    store.write_bytes(store.read_bytes().replace(rows := sound["b/5.mp4"][0].tobytes(), bytes(len(rows))))
    assert "redoes just those" in run("hico-store", "verify", store, status=1).stdout
    assert run_json("hico-extract", *arguments)["extracted"] == 1
    np.testing.assert_equal(plain_contents(store), sound)
    assert not (tmp_path / "f.h5.parts").exists()


def test_lost_videos_that_cannot_be_redone_can_be_removed(tmp_path):
    (part,) = save_store(tmp_path, {"gone": [1]}).glob("*.h5")
    save_store(tmp_path, {"kept": [2]})
    part.unlink()
    remove_videos(tmp_path, ["gone"])
    assert list(open_store(tmp_path)) == ["kept"]


@pytest.mark.parametrize("name", ["f.h5", "folder"])
def test_removing_takes_all_the_named_videos_or_none(tmp_path, name):
    store = save_store(tmp_path / name, {"a/x y.mp4": [1], "b.mp4": [2], "c.mp4": [3]})
    assert "nothing was removed" in run("hico-store", "remove", store, "b.mp4", "d.mp4", status=1).stderr
    (tmp_path / "list.csv").write_text("\ufeffVideo;label\r\na\\x y.mp4;1\r\n\r\n")
    assert run_json("hico-store", "remove", store, "b.mp4", "--list", tmp_path / "list.csv") == {"removed": 2}
    assert values(store) == {"c.mp4": 3}


def test_readers_see_every_other_video_while_a_store_is_compacted_and_thinned(tmp_path):
    for number in range(80):
        add_part(tmp_path, RECIPE, 1, [Entry(f"{number}", 1, 1.0, Source(), 1, -1)], [clips_of([number])], [])
    early, stop, seen = open_store(tmp_path), threading.Event(), []

    def read():
        while not stop.wait(0.02):
            try:
                with open_store(tmp_path) as store:
                    seen.append(sum(store[f"{number}"].features.item() for number in range(10, 80)))
            except Exception as error:
                seen.append(error)

    (reader := threading.Thread(target=read)).start()
    remove_videos(tmp_path, list("01234"))
    assert compact_store(tmp_path) == (75, 1)
    for video_id in "56789":
        remove_videos(tmp_path, [video_id])
    stop.set()
    reader.join()
    assert set(seen) == {sum(range(10, 80))}
    assert [early[f"{number}"].features.item() for number in range(10, 80)] == list(range(10, 80))
