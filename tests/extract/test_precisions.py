import numpy as np
import onnx
import pytest
from support.commands import assert_same_store, run, run_json, start
from support.golden import assert_close

import hico_eval
from hico_eval.errors import ModelError
from hico_eval.extract import precision
from hico_eval.extract.job import extract_videos
from hico_eval.runtime.doctor import examine


@pytest.fixture(params=["half", "int8"])
def reduced(request):
    if not next(finding.usable for finding in examine() if finding.what == f"CPU, {request.param}"):
        pytest.skip(f"this CPU has no {request.param}")
    return request.param


def test_overlapping_clips_compute_each_picture_once_and_get_the_graphs_own_mean(picture_model, videos, tmp_path):
    onnx.helper.set_model_props(
        whole := onnx.load(picture_model), {"hico.clip": onnx.load(picture_model).metadata_props[1].value}
    )
    onnx.save(whole, tmp_path / "whole.onnx")
    expected = hico_eval.Extractor(tmp_path / "whole.onnx", stride=0.1).extract(video := videos / "b/5.mp4")
    with hico_eval.Extractor(picture_model, stride=0.1) as extractor:
        extractor.extract(video)
        runtime, shapes = extractor._runtime, []
        runtime.run = lambda clips, run=runtime.run: shapes.append(clips.shape[:2]) or run(clips)
        clips = extractor.extract(video)
    assert (len(clips.times), sum(count * frames for count, frames in shapes)) == (25, 28)
    np.testing.assert_array_equal(clips.times, expected.times)
    assert_close(clips.features, expected.features, 1e-5)


def test_a_reduced_run_is_checked_recorded_and_close_to_fp32(picture_model, tinted, tmp_path, reduced):
    arguments = ("--model", picture_model, "--videos", tinted, "--device", "cpu", "-o", tmp_path / "f.h5")
    done = run_json("hico-extract", *arguments, "--precision", reduced)
    store = hico_eval.open_store(tmp_path / "f.h5")
    assert store.recipe["notes"]["worst_cosine"] == done["agreement"]["worst_cosine"] > 0.99
    exact = hico_eval.Extractor(picture_model).extract(tinted / "red/red0.mp4").features
    assert 1e-5 < np.abs(store["red/red0.mp4"].features - exact).max() / exact.max() < 0.05
    assert f"precision {reduced}, not fp32" in run("hico-extract", *arguments, status=1).stderr


def test_poor_agreement_is_refused_before_anything_is_stored(picture_model, tinted, tmp_path, monkeypatch, reduced):
    monkeypatch.setitem(precision._LEAST_COSINE, reduced, 1 - 1e-10)
    with pytest.raises(ModelError, match="is refused"):
        extract_videos(hico_eval.Extractor(picture_model, precision=reduced, device="cpu"), [tinted], tmp_path / "f.h5")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("reduced", ["int8"], indirect=True)
def test_runs_into_one_store_share_their_int8_weights(picture_model, tinted, tmp_path, reduced):
    arguments = ("--model", picture_model, "--precision", reduced, "--device", "cpu", "--videos")
    racing = [start("hico-extract", *arguments, tinted / part, "-o", f"{tmp_path}/both/") for part in ("red", "blue")]
    assert [process.communicate(timeout=120) and process.returncode for process in racing] == [0, 0]
    extractor = hico_eval.Extractor(
        picture_model, precision=reduced, device="cpu", int8_file=tmp_path / "both/int8.onnx"
    )
    extract_videos(extractor, [tinted / "red", tinted / "blue"], tmp_path / "again.h5")
    assert_same_store(tmp_path / "both", tmp_path / "again.h5")


def test_a_run_says_what_limited_it_and_the_doctor_what_there_is(picture_model, tinted, tmp_path):
    done = run("hico-extract", "--model", picture_model, "--videos", tinted, "-o", tmp_path / "f.h5")
    assert "was the limit" in done.stderr.splitlines()[-1]
    findings = {finding["what"]: finding for finding in run_json("hico-extract", "--doctor")["findings"]}
    assert findings["CPU, onnxruntime"]["usable"]
    assert "GPU 0" in findings or "nvidia-smi" in findings["GPU"]["fix"]
