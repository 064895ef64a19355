import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support.commands import run, run_json
from support.stores import clips_of, save_store
from support.training import weights_of

from hico_eval.datasets.annotation_files import read_annotations
from hico_eval.datasets.annotations import Partition
from hico_eval.datasets.predictions import read_predictions
from hico_eval.errors import HicoError, LabelError, StoreError
from hico_eval.localize.job import localize, propose
from hico_eval.localize.settings import BmnRecipe
from hico_eval.localize.windows import Windows
from hico_eval.metrics.segments import overlap
from hico_eval.store.tracks import pool_features
from hico_eval.training import loop
from hico_eval.training.recipes import read_recipe


def track(seconds, events, random):
    """Two rows a second, on an odd scale; an event lifts its class's column."""
    features = 0.2 * random.standard_normal((2 * seconds, 5))
    for start, end, column in events:
        features[2 * start : 2 * end, column] += 1
    return 1000 * features + 5000


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder, random, lines, tracks = tmp_path_factory.mktemp("long"), np.random.default_rng(0), [], {}
    for number in range(10):
        starts = np.arange(0, 200, 40) + random.integers(0, 30, 5)
        events = [(start, start + random.integers(3, 7), random.integers(2)) for start in starts]
        tracks[f"all/v_{number}.mp4"] = track(200, events, random)
        subset = "training" if number < 8 else "validation"
        lines += [f"{number},{'ab'[column]},{start},{end},{subset}\n" for start, end, column in events]
    (folder / "segments.csv").write_text("video,label,start,end,subset\n" + "".join(lines))
    return save_store(folder / "features.h5", tracks, stride=0.5), folder / "segments.csv"


def quick(*changes):
    return read_recipe(BmnRecipe, "localize", "bmn", ["cells=16", "epochs=1", "least_steps=0", "batch=8", *changes])


def test_short_actions_are_learnt_and_then_found_in_a_new_long_video(data, tmp_path):
    store, annotations = data
    arguments = ("--feats", store, "--annotations", annotations, "-o", run_folder := tmp_path / "run")
    result = run_json("hico-eval", "localize", *arguments, "--set", "cells=24", "epochs=4", "least_steps=1")
    assert result["window_s"] < 30 and result["auc"] > 60 and result["map"]["0.5"] > 85
    for kind, score in (("proposals.json", "auc"), ("detections.csv", "map")):
        again = run_json("hico-eval", "proposals", "--results", run_folder / kind, "--annotations", annotations)
        assert again[score] == result[score]
    events = [(0, 4, 0), (1234, 1237, 1), (1795, 1800, 0)]
    new = save_store(tmp_path / "new.h5", {"x/talk.mp4": track(1800, events, np.random.default_rng(1))}, stride=0.5)
    run("hico-eval", "propose", "--run", run_folder, "--feats", new, "--labelled", "-o", tmp_path / "found.csv")
    found = read_predictions(tmp_path / "found.csv")["talk"]
    for start, end, column in events:
        ratios = overlap(found.times[:20], np.array([start, end], float))
        assert ratios.max() > 0.6 and found.labels[np.argmax(ratios > 0.6)] == "ab"[column]
    with pytest.raises(StoreError, match="3 wide, not 5"):
        propose(run_folder, save_store(tmp_path / "other.h5", {"a": np.ones((4, 3))}), labelled=False)


def test_a_resumed_run_equals_an_unbroken_one(data, tmp_path, monkeypatch):
    def interrupt(progress):
        if progress[:2] == ("steps", 2):
            raise KeyboardInterrupt

    stores, videos, recipe = [data[0]], read_annotations([data[1]]), quick("window_s=whole", "epochs=4")
    localize(stores, videos, recipe, tmp_path / "a")
    monkeypatch.setattr(loop, "SAVE_EVERY_S", 0)
    with pytest.raises(KeyboardInterrupt):
        localize(stores, videos, recipe, tmp_path / "b", watch=interrupt)
    localize(stores, videos, recipe, tmp_path / "b")
    torch.testing.assert_close(weights_of(tmp_path / "a"), weights_of(tmp_path / "b"), rtol=0, atol=0)
    videos[0].segments.pop()
    with pytest.raises(HicoError, match="training segments"):
        localize(stores, videos, recipe, tmp_path / "b")


def test_missing_and_mistimed_videos_are_named(data, tmp_path):
    videos, recipe = read_annotations([data[1]]), quick("window_s=whole")
    videos[0].name, videos[1].duration = "lost", 100
    with pytest.raises(LabelError, match="1 of 10 labelled videos are missing: lost"):
        localize([data[0]], videos, recipe, tmp_path)
    first, second = localize([data[0]] * 2, videos, recipe, tmp_path, partition=Partition(allow_missing=True))
    assert (first.details["coverage"], first.details["mistimed"]) == (90, ["all/v_1.mp4"])
    assert (second - first).intervals["auc"] == (0, 0)


@pytest.mark.parametrize(
    ("name", "whole"),
    [("annotations/activitynet/bmn", True), ("annotations/thumos14/thumos14.json", False), ("salads50", False)],
)
def test_activitynet_keeps_the_papers_protocol_and_long_videos_get_windows(reference, name, whole):
    training, _ = Partition().divide(read_annotations([reference / "data" / name]))
    lengths, durations = np.array([(end - start, v.duration) for v in training for start, end, _ in v.segments]).T
    assert (Windows.for_segments(100, lengths, durations).length_s is None) == whole
    if whole:
        recipe = read_recipe(BmnRecipe, "localize", "bmn")
        assert recipe.for_size(len(training), 1) == recipe


@given(st.floats(0.1, 5000), st.floats(1, 300))
def test_windows_overlap_by_half_and_can_propose_up_to_the_end(duration, length):
    spans = Windows(100, length).spans(duration)
    assert spans[0, 0] == 0 and spans[-1, 1] - length / 100 > duration
    assert (np.diff(spans[:, 0]) <= length / 2 + 1e-9).all()


@given(st.floats(0.05, 3), st.floats(1, 4), st.floats(0.3, 0.5), st.floats(0, 0.2))
def test_pooling_a_clock_gives_each_spans_centre_at_any_stride(stride, overlap_factor, start, length):
    span = stride * overlap_factor
    clips = clips_of(np.arange(100)[:, None] * stride + span / 2, stride, span)
    spans = np.array([[start, start + length]]) * clips.duration
    assert pool_features(clips, spans)[0, 0] == pytest.approx(spans.mean(), rel=1e-4)
