"""What reaches the model, seen through the command with a model that returns its input's thumbnails."""

import os

import numpy as np
import pytest
from support.commands import plain_contents, run_json
from support.models import save_thumbnail_model
from support.videos import ffmpeg, numbered_video, numbers_in, on_screen

import hico_eval
from hico_eval.errors import VideoError


def thumbnails(features):
    return features.reshape(len(features), -1, 8, 8, 3)


@pytest.mark.parametrize("decoder", ["pyav", "decord"])
def test_the_zoo_gives_the_right_pictures(reference, tmp_path, decoder):
    if decoder == "decord":
        pytest.importorskip("decord")
    model = save_thumbnail_model(tmp_path / "m.onnx", frames=4, fps=9.0, size=128)
    truths = {path.stem: np.load(path) for path in (reference / "data/zoo/truth").glob("*.npz")}
    files = [path for path in (reference / "data").rglob("*") if path.name in truths]
    status = 3 if decoder == "decord" else 0
    arguments = ("--model", model, "--videos", *files, "--stride", 0.3, "--decoder", decoder, "-o", tmp_path / "f.h5")
    report = run_json("hico-extract", *arguments, status=status)
    assert all("decord can't be trusted" in failure["reason"] for failure in report["failed"])
    assert report["extracted"] >= (50 if decoder == "pyav" else 35)
    for name, (features, times, duration) in plain_contents(tmp_path / "f.h5").items():
        truth = truths[name]
        assert duration == pytest.approx(truth["duration"], abs=1e-3), name
        expected = truth["thumbs"][on_screen(truth["times"], times[:, :1] + np.arange(4) / 9)]
        assert np.abs(thumbnails(features) - expected).mean(axis=(2, 3, 4)).max() < 3.5, name


def test_every_ucf101_video_extracts(reference, thumbnail_model, tmp_path):
    videos = reference / "data/ucf101/videos"
    report = run_json("hico-extract", "--model", thumbnail_model, "--videos", videos, "-o", tmp_path / "f.h5")
    assert (report["extracted"], report["failed"]) == (225, [])
    scores = run_json("hico-eval", "retrieval", "--feats", tmp_path / "f.h5", "--splits", videos.parent / "splits")
    assert (scores["queries"], scores["gallery"]) == (63, 162)


@pytest.mark.parametrize("runtime", ["openvino", "onnxruntime"])
@pytest.mark.parametrize("sampling", [("--stride", 0.15), ("--clips", 7)])
def test_any_frame_rate_gives_the_frames_on_screen(thumbnail_model, tmp_path, runtime, sampling):
    uneven = np.append(0, np.cumsum(np.random.default_rng(2).choice([20, 40, 300], 40))) / 1000
    shown = {f"{fps}.mp4": numbered_video(tmp_path / f"v/{fps}.mp4", 2 * fps, fps=fps) for fps in (5, 24, 60)}
    shown["uneven.mkv"] = numbered_video(tmp_path / "v/uneven.mkv", times=uneven)
    shown["one.mp4"] = numbered_video(tmp_path / "v/one.mp4", 1)
    arguments = ("--model", thumbnail_model, "--videos", tmp_path / "v", "-o", tmp_path / "f.h5", *sampling)
    assert run_json("hico-extract", *arguments, "--runtime", runtime)["runtime"] == runtime
    contents = plain_contents(tmp_path / "f.h5")
    assert set(contents) == set(shown)
    for name, (features, times, duration) in contents.items():
        expected = on_screen(shown[name], times[:, :1] + np.arange(4) / 10)
        assert numbers_in(thumbnails(features)).tolist() == expected.tolist()
        np.testing.assert_allclose(times[:, 1], np.minimum(times[:, 0] + 0.4, duration))


@pytest.mark.parametrize(
    ("matrix", "range_", "yuv"),
    [("bt709", "tv", "84:99:196"), ("bt709", "pc", "80:96:204"), ("smpte170m", "tv", "95:93:196")],
)
def test_colours_follow_the_files_own_tags(thumbnail_model, tmp_path, matrix, range_, yuv):
    tags = ("-colorspace", matrix, "-color_range", range_)
    ffmpeg("-f", "lavfi", "-i", f"nullsrc=s=64x64:d=0.2,format=yuv420p,geq={yuv}", *tags, tmp_path / "a.mp4")
    features = hico_eval.Extractor(thumbnail_model).extract(tmp_path / "a.mp4").features
    np.testing.assert_allclose(features.reshape(-1, 3).mean(axis=0), [200, 50, 20], atol=3)


def test_bad_files_fail_alone_each_with_its_reason(thumbnail_model, videos, tmp_path):
    (videos / "empty.mp4").touch()
    (videos / "page.mp4").write_text("<!DOCTYPE html><html>404</html>")
    (videos / "hls.mp4").write_text(f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{videos / 'a/0.mp4'}\n")
    (videos / "concat.mp4").write_text("ffconcat version 1.0\nfile a/0.mp4\n")
    (videos / "noise.mkv").write_bytes(np.random.default_rng(0).bytes(5000))
    (videos / "cut.mp4").write_bytes((videos / "b/5.mp4").read_bytes()[:1500])
    (videos / "gone.mp4").symlink_to("nowhere")
    os.mkfifo(videos / "pipe.mp4")
    ffmpeg("-f", "lavfi", "-i", "sine=d=1", videos / "sound.mp4")
    art = ("-f", "lavfi", "-i", "color=d=0.04", "-map", 0, "-map", 1, "-c:v", "mjpeg", "-disposition:v", "attached_pic")
    ffmpeg("-f", "lavfi", "-i", "sine=d=1", *art, videos / "art.mp4")
    reasons = {
        "empty.mp4": "empty",
        "page.mp4": "web page",
        "hls.mp4": "playlist",
        "concat.mp4": "playlist",
        "noise.mkv": "not a video",
        "cut.mp4": "cut short",
        "gone.mp4": "does not exist",
        "pipe.mp4": "pipe",
        "sound.mp4": "audio only",
        "art.mp4": "audio only",
    }
    arguments = ("--model", thumbnail_model, "--videos", videos, "-o", tmp_path / "f.h5")
    report = run_json("hico-extract", *arguments, status=3)
    assert {f["video"] for f in report["failed"] if reasons[f["video"]] in f["reason"]} == set(reasons)
    assert len(plain_contents(tmp_path / "f.h5")) == report["extracted"] == 6
    assert run_json("hico-store", "info", tmp_path / "f.h5")["failed"] == report["failed"]

    numbered_video(videos / "page.mp4", 10)
    report = run_json("hico-extract", *arguments, status=3)
    assert (report["extracted"], report["skipped"], len(report["failed"])) == (1, 6, 9)
    assert len(run_json("hico-store", "info", tmp_path / "f.h5")["failed"]) == 9


def test_features_that_are_not_finite_fail_their_video(tmp_path):
    ffmpeg("-f", "lavfi", "-i", "color=black:s=64x64:d=1", tmp_path / "black.mp4")
    numbered_video(tmp_path / "grey.mp4", 10)
    with hico_eval.Extractor(save_thumbnail_model(tmp_path / "m.onnx", last="Reciprocal")) as extractor:
        with pytest.raises(VideoError, match="not finite"):
            extractor.extract(tmp_path / "black.mp4")
        assert np.isfinite(extractor.extract(tmp_path / "grey.mp4").features).all()
