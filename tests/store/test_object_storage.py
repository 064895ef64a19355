"""Against a real S3 server whose listings come three keys at a time."""

import itertools
import os
import uuid

import numpy as np
import pytest
import urllib3
from support.clusters import object_storage
from support.commands import assert_same_store, run, run_json
from support.servers import serving
from support.stores import RECIPE, clips_of, save_store

import hico_eval
from hico_eval.datasets.videos import find_videos
from hico_eval.errors import HicoError
from hico_eval.objects import locate
from hico_eval.store.layout import Source
from hico_eval.store.upkeep import compact_store, merge_stores, remove_videos
from hico_eval.store.writer import write_store


@pytest.fixture(scope="module")
def storage():
    with object_storage() as started:
        yield started


@pytest.fixture
def bucket(storage, videos):
    """With the videos under videos/, one of them with an awkward name."""
    storage.client.create_bucket(Bucket=(name := uuid.uuid4().hex))
    (videos / "a/0.mp4").rename(videos / "a/0 [é]*#1+%20.mp4")
    for path in videos.rglob("*.mp4"):
        storage.client.upload_file(str(path), name, path.relative_to(videos.parent).as_posix())
    storage.requests.clear()
    yield f"s3://{name}"
    storage.refuse = lambda method, path: None


@pytest.mark.parametrize("name", ["features.h5", "folder/"])
def test_a_bucket_gives_and_takes_what_a_disk_does(storage, bucket, thumbnail_model, videos, tmp_path, name):
    arguments = ("--model", thumbnail_model, "--videos", f"{bucket}/videos/", "-o", store := f"{bucket}/{name}")
    counter = itertools.count()
    storage.refuse = lambda method, path: 503 if next(counter) % 25 == 3 else None
    assert run_json("hico-extract", *arguments)["extracted"] == 6
    assert any("continuation-token" in query for _, _, query in storage.requests)
    storage.refuse = lambda method, path: None
    locate(f"{bucket}/videos/b/1.mp4").upload((videos / "b/5.mp4").copy(videos / "b/1.mp4"), replace=True)
    report = run_json("hico-extract", *arguments)
    assert (report["extracted"], report["skipped"]) == (1, 5)
    run("hico-extract", "--model", thumbnail_model, "--videos", videos, "-o", tmp_path / "disk.h5")
    merge_stores([store], tmp_path / "copy.h5")
    assert_same_store(tmp_path / "copy.h5", tmp_path / "disk.h5")
    assert not run_json("hico-store", "info", store)["unfinished"]


def test_every_reader_takes_a_url(bucket, thumbnail_model, videos, tmp_path):
    run("hico-extract", "--model", thumbnail_model, "--videos", videos, "-o", disk := tmp_path / "f.h5")
    run("hico-store", "merge", disk, "-o", url := f"{bucket}/store/")
    assert run_json("hico-eval", "retrieval", "--feats", url)["map"] == hico_eval.retrieval(disk).scores["map"]
    assert run_json("hico-store", "verify", url)["sound_videos"] == 6
    assert run_json("hico-store", "export", url, "--format", "npy", "-o", tmp_path / "npy")["videos"] == 6
    expected = hico_eval.open_store(disk).search(video="b/1.mp4")
    assert hico_eval.open_store(url).search(video="b/1.mp4") == expected
    with serving("--feats", url, "--videos", f"{bucket}/videos") as server:
        assert hico_eval.open_store(server).search(video="b/1.mp4") == expected
        assert urllib3.request("GET", f"{server}/v1/thumbnail/b/1.mp4").data.startswith(b"\xff\xd8")


def test_refused_requests_are_explained_and_lose_nothing(storage, bucket, thumbnail_model):
    arguments = ("--model", thumbnail_model, "--videos", f"{bucket}/videos", "-o", f"{bucket}/store/")
    storage.refuse = lambda method, path: 403 if method == "PUT" else None
    assert "Check the credentials" in run("hico-extract", *arguments, status=1).stderr
    storage.refuse = lambda method, path: 403 if path.endswith("3.mp4") else None
    (failure,) = run_json("hico-extract", *arguments, status=3)["failed"]
    assert "could not be fetched" in failure["reason"]
    storage.refuse = lambda method, path: 403 if path.endswith(".h5") else None
    assert "damaged" not in run("hico-store", "verify", f"{bucket}/store", status=1).stderr
    storage.refuse = lambda method, path: None
    assert run_json("hico-extract", *arguments)["extracted"] == 1


def test_only_what_the_user_named_is_fetched(storage, bucket, thumbnail_model, tmp_path):
    def put(name, text):
        storage.client.put_object(Bucket=bucket.removeprefix("s3://"), Key=name, Body=text.encode())
        return f"{bucket}/{name}"

    trap = f"{os.environ['AWS_ENDPOINT_URL']}/trap/x.mp4"
    listed = find_videos([put("videos/list.txt", f"b\\1.mp4\n{bucket}/videos/b/3.mp4\n")])
    assert [video.video_id for video in listed] == ["b/1.mp4", "b/3.mp4"]
    for line in (trap, "s3://trap/x.mp4", "../../trap/x.mp4", "/etc/x.mp4"):
        with pytest.raises(HicoError, match="only videos in that bucket"):
            find_videos([put("videos/list.txt", line)])
    (tmp_path / "list.txt").write_text(trap)
    for named in (tmp_path / "list.txt", f"simplecache::{trap}"):
        with pytest.raises(HicoError, match="Only s3://"):
            find_videos([named])
    with pytest.raises(HicoError, match="playlist"):
        hico_eval.Extractor(thumbnail_model).extract(put("play.mp4", f"#EXTM3U\n#EXTINF:1,\n{trap}\n#EXT-X-ENDLIST\n"))
    assert not [request for request in storage.requests if "trap" in request[1]]


def test_a_reader_follows_compaction_and_one_video_costs_a_small_part_of_the_store(storage, bucket):
    rows = {f"{number:03}": np.full((10, 1024), number) for number in range(200)}
    for start in range(4):
        save_store(url := f"{bucket}/store/", dict(list(rows.items())[start::4]))
    early = hico_eval.open_store(url)
    assert compact_store(url) == (4, 1)
    remove_videos(url, ["000"])
    storage.requests.clear()
    assert early["150"].features[0, 0] == 150
    np.testing.assert_array_equal(early.mean_features(early)[:, 0], range(1, 200))
    assert len(storage.requests) < 80


def test_two_runs_that_end_one_file_at_once_lose_nothing(storage, bucket):
    url, others = f"{bucket}/f.h5", [{"b": [2]}]

    def overtake(method, path):
        """The first run's upload arrives after all of a second run."""
        if method == "PUT" and path.endswith("/f.h5") and others:
            save_store(url, others.pop())

    with write_store(url, RECIPE) as writer:
        writer.add("a", clips_of([1]), Source())
        storage.refuse = overtake
    assert not others
    assert list(hico_eval.open_store(url)) == ["a", "b"]
