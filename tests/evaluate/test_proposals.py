import json

import numpy as np
import pytest
from support.commands import run, run_json

from hico_eval.datasets.annotation_files import read_annotations
from hico_eval.datasets.annotations import AnnotatedVideo, Segment
from hico_eval.datasets.predictions import Predicted, read_predictions, write_predictions
from hico_eval.errors import LabelError
from hico_eval.evaluate.proposals import evaluate_results
from hico_eval.metrics.segments import Ranking, resampled_precisions


def test_every_case_equals_the_official_program(reference, tmp_path):
    cases = json.loads((reference / "golden/activitynet_cases.json").read_text())
    for case in (case for case in cases if case["max_avg_nr_proposals"] == 100):
        (tmp_path / "truth.json").write_text(json.dumps(case["ground_truth"]))
        expected, videos = case["expected"], read_annotations([tmp_path / "truth.json"])
        for kind in (kind for kind in ("proposals", "detections") if case[kind]):
            (tmp_path / "found.json").write_text(json.dumps(case[kind]))
            result = evaluate_results(read_predictions(tmp_path / "found.json"), videos, None, "auto")
            if kind == "proposals":
                got = [result.scores["auc"], *result.details["curve"]["an"], *result.details["curve"]["ar"]]
                want = [expected["auc"], *expected["an"], *np.multiply(100, expected["ar"])]
            else:
                got = [score for name, score in result.scores.items() if name.startswith("map/")]
                got += [ap for label in expected["ap"] for ap in result.per_class[label]["ap"].values()]
                want = 100 * np.hstack([expected["map"], expected["average_map"], *expected["ap"].values()])
            np.testing.assert_allclose(got, want, rtol=0, atol=1e-9, err_msg=f"{case['name']}: {kind}")


def test_the_official_sample_submission_is_scored_against_bmns_annotations(reference):
    folder = reference / "data/annotations/activitynet"
    arguments = ("--results", folder / "sample_detection_prediction.json", "--annotations", folder / "bmn")
    result = run_json("hico-eval", "proposals", *arguments)
    assert (result["subset"], result["videos"], result["videos_without_proposals"]) == ("validation", 4728, 0)
    assert result["ar"]["100"] > 99.9  # The sample's segments are the true ones.


def test_thumos_has_its_own_thresholds_and_excuses_misses_on_ambiguous_segments():
    def precision(ambiguous):
        video = AnnotatedVideo("video_test_1", "test", segments=[Segment(0, 10, "dive")], ambiguous=ambiguous)
        found = Predicted(np.array([[20.0, 30], [0, 4.5]]), np.array([0.9, 0.8]), ["dive", "dive"])
        scores = evaluate_results({"video_test_1.mp4": found}, [video], None, "auto").scores
        return [scores[f"map/{limit}"] for limit in (0.3, 0.4, 0.5, 0.7)]

    assert precision([]) == [50, 50, 0, 0]
    assert precision([Segment(29, 40, "Ambiguous")]) == [100, 100, 0, 0]


def test_a_resample_scores_as_if_its_videos_were_repeated():
    random = np.random.default_rng(0)
    videos, hits, true_videos = random.integers(6, size=40), random.random(40) < 0.4, np.repeat(np.arange(6), 5)
    counts = random.integers(0, 4, (6, 20))
    (drawn,) = resampled_precisions([Ranking(np.flatnonzero(hits), videos, true_videos)], counts.astype(np.float32))
    for precision, times in zip(drawn, counts.T, strict=True):
        repeated = Ranking(
            np.flatnonzero(np.repeat(hits, times[videos])), videos, np.repeat(true_videos, times[true_videos])
        )
        assert precision == pytest.approx(repeated.average_precision(), abs=1e-5)


@pytest.mark.parametrize("name", ["found.json", "found.csv"])
def test_written_results_read_back_and_stay_text_in_a_spreadsheet(tmp_path, name):
    found = {"-abc": Predicted(np.array([[0.5, 2]]), np.array([1e-7]), ['=SUM(1,"2")'])}
    write_predictions(tmp_path / name, found)
    np.testing.assert_equal(read_predictions(tmp_path / name), found)
    assert name.endswith("json") or ("'-abc" in (text := (tmp_path / name).read_text()) and "'=SUM" in text)


def test_results_that_do_not_fit_are_explained(tmp_path):
    videos = [AnnotatedVideo("a", "validation", segments=[Segment(0, 1, "run")])]
    one = Predicted(np.array([[0.0, 1]]), np.ones(1), ["walk"])
    assert evaluate_results({}, videos, None, "auto").scores["auc"] == 0
    for results, message in (
        ({"a": one}, "lacks: walk"),
        ({"b": one}, "None of"),
        ({"a": one, "v_a": one}, "all mean"),
    ):
        with pytest.raises(LabelError, match=message):
            evaluate_results(results, videos, None, "auto")
    (tmp_path / "r.json").write_text('{"results": {"a": [{"segment": [0, NaN], "score": 1}]}}')
    arguments = ("proposals", "--results", tmp_path / "r.json", "--annotations", tmp_path / "r.json")
    assert "each segment of a needs" in run("hico-eval", *arguments, status=1).stderr
