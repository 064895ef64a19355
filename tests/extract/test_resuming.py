import os
import shutil

import numpy as np
import pytest
from support.commands import assert_same_store, plain_contents, run, run_json
from support.models import save_thumbnail_model
from support.videos import numbered_video

import hico_eval


@pytest.fixture
def extract(thumbnail_model, videos):
    return lambda store, *more, status=0, call=run_json: call(
        "hico-extract", "--model", thumbnail_model, "--videos", videos, "-o", store, *more, status=status
    )


@pytest.mark.parametrize("name", ["features.h5", "folder"])
def test_a_rerun_does_only_what_is_new_or_changed(extract, videos, tmp_path, name):
    store = tmp_path / name
    assert extract(store)["extracted"] == 6
    assert extract(store)["skipped"] == 6
    numbered_video(videos / "a/0.mp4", 77, first=500)
    numbered_video(videos / "c/new one #1.MP4", 12)
    report = extract(store)
    assert (report["extracted"], report["skipped"]) == (2, 5)
    extract(tmp_path / "fresh.h5")
    assert_same_store(store, tmp_path / "fresh.h5")
    assert {path.name for path in tmp_path.iterdir()} == {name, "fresh.h5", "videos"}


def test_python_gives_what_the_command_stores(extract, thumbnail_model, videos, tmp_path):
    extract(tmp_path / "f.h5")
    clips = hico_eval.Extractor(thumbnail_model).extract(videos / "b/3.mp4")
    with hico_eval.open_store(tmp_path / "f.h5") as store:
        np.testing.assert_equal(vars(store["b/3.mp4"]), vars(clips))


def test_other_settings_are_refused_by_name(extract, videos, tmp_path):
    extract(store := tmp_path / "f.h5")
    before = store.read_bytes()
    assert "stride 0.4, not 1" in extract(store, "--stride", 1, status=1, call=run).stderr
    other = save_thumbnail_model(tmp_path / "other.onnx", last="Neg")
    assert "model_sha256" in run("hico-extract", "--model", other, "--videos", videos, "-o", store, status=1).stderr
    assert store.read_bytes() == before


def test_features_outlive_a_missing_video_but_not_a_replaced_one(thumbnail_model, videos, tmp_path):
    (videos / "list.txt").write_text("a/0.mp4\nb/1.mp4\na/2.mp4\n")
    arguments = ("--model", thumbnail_model, "--videos", videos / "list.txt", "-o", tmp_path / "f.h5")
    run("hico-extract", *arguments)
    (videos / "a/0.mp4").unlink()
    (videos / "b/1.mp4").write_text("<html>")
    assert len(run_json("hico-extract", *arguments, status=3)["failed"]) == 2
    assert set(plain_contents(tmp_path / "f.h5")) == {"a/0.mp4", "a/2.mp4"}


def test_two_files_with_one_id_are_refused_in_one_run_or_two(thumbnail_model, tmp_path):
    numbered_video(first := tmp_path / "monday/x.mp4", 10)
    numbered_video(second := tmp_path / "tuesday/x.mp4", 20)
    arguments = ("--model", thumbnail_model, "-o", tmp_path / "f.h5", "--videos")
    together = run("hico-extract", *arguments, first.parent, second.parent, status=1)
    run("hico-extract", *arguments, first.parent)
    later = run("hico-extract", *arguments, second.parent, status=1)
    assert all(str(path) in done.stderr for path in (first, second) for done in (together, later))
    shutil.copytree(first.parent, tmp_path / "copy")
    assert run_json("hico-extract", *arguments, tmp_path / "copy")["skipped"] == 1


def test_a_file_that_is_not_a_store_is_left_alone(extract, tmp_path):
    (thesis := tmp_path / "thesis.h5").write_text("years of work")
    assert "not a feature store" in extract(thesis, status=1, call=run).stderr
    assert thesis.read_text() == "years of work"


def test_a_name_that_is_not_utf8_is_stored(extract, videos, tmp_path):
    shutil.copy(videos / "a/0.mp4", videos / os.fsdecode(b"caf\xe9.mp4"))
    assert extract(tmp_path / "f.h5")["extracted"] == 7
    assert "caf\\xe9.mp4" in plain_contents(tmp_path / "f.h5")
    assert extract(tmp_path / "f.h5")["skipped"] == 7
