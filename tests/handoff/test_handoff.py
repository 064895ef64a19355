import ast
import json
import re

import numpy as np
import pytest
from support.commands import run, run_json
from support.models import save_thumbnail_model
from support.stores import save_store

import hico_eval
from hico_eval.datasets.annotations import AnnotatedVideo, Segment
from hico_eval.demo import write_video
from hico_eval.errors import HicoError, StoreError, UsageError
from hico_eval.extract.job import extract_videos
from hico_eval.handoff.exporting import export_features
from hico_eval.handoff.importing import import_features

FLASH_S, RATES = 7.3, (24, 30, 60)


@pytest.fixture(scope="module")
def flashes(tmp_path_factory):
    """Light that rises to a peak at a known time, and a model whose span is no round number."""
    folder = tmp_path_factory.mktemp("flash")
    for fps in RATES:
        light = 255 * np.maximum(0, 1 - np.abs((np.arange(12 * fps) + 0.5) / fps - FLASH_S) / 0.6)
        write_video(
            folder / f"videos/at{fps}.mp4", np.tile(light.astype(np.uint8)[:, None, None, None], (32, 32, 3)), fps
        )
    return folder / "videos", save_thumbnail_model(folder / "model.onnx", frames=16, fps=30.0)


def assignments(path):
    return {node.targets[0].id: ast.literal_eval(node.value) for node in ast.parse(path.read_text()).body}


@pytest.mark.parametrize("stride", [0.25, 1 / 3, None])
def test_each_consumers_own_formula_recovers_a_flash(flashes, tmp_path, stride):
    with hico_eval.Extractor(flashes[1], stride=stride) as extractor:
        extract_videos(extractor, [flashes[0]], store := tmp_path / "f.h5")
    for kind in ("npy", "actionformer", "opentad", "bmn"):
        export_features(store, kind, tmp_path / kind)
    former = dict(re.findall(r"  (\w+): (\d+)", (tmp_path / "actionformer/config.yaml").read_text()))
    tad, table = assignments(tmp_path / "opentad/config.py"), (tmp_path / "npy/times.csv").read_text()
    for name in (f"at{fps}" for fps in RATES):
        peak = {
            kind: np.load(tmp_path / kind / f"features/{name}.npy").sum(1).argmax()
            for kind in ("npy", "actionformer", "opentad")
        }
        entry = json.loads((tmp_path / "opentad/annotations.json").read_text())["database"][name]
        frame = peak["opentad"] * int(tad["feature_stride"]) * tad["sample_stride"] + int(tad["offset_frames"])
        rows = np.loadtxt(tmp_path / f"bmn/features/v_{name}.csv", delimiter=",", skiprows=1).sum(1)
        video = json.loads((tmp_path / "bmn/annotations_test.json").read_text())[f"v_{name}"]
        recovered = [
            np.mean([float(time) for time in re.search(rf"{name},{peak['npy']},(.+),(.+)", table).groups()]),
            (peak["actionformer"] * int(former["feat_stride"]) + int(former["num_frames"]) / 2)
            / int(former["default_fps"]),
            frame / tad["fps"],
            frame / (entry["frame"] / entry["duration"]),
            np.average(np.arange(100), weights=rows**2)
            / 100
            * video["duration_second"]
            * video["feature_frame"]
            / video["duration_frame"],
        ]
        assert recovered == pytest.approx([FLASH_S] * 5, abs=(stride or 16 / 30) / 2)


def test_clips_spread_by_count_are_refused_where_a_grid_is_needed(flashes, tmp_path):
    write_video(short := tmp_path / "short.mp4", np.zeros((50, 32, 32, 3), np.uint8), 25)
    with hico_eval.Extractor(flashes[1], clips=5) as extractor:
        extract_videos(extractor, [flashes[0], short], tmp_path / "f.h5")
    with pytest.raises(StoreError, match=r"ActionFormer needs .* short\.mp4 at 0, 0\.3667"):
        export_features(tmp_path / "f.h5", "actionformer", tmp_path / "out")
    assert not (tmp_path / "out").exists()
    assert export_features(tmp_path / "f.h5", "bmn", tmp_path / "out").videos == 4


@pytest.mark.parametrize("kind", ["npy", "actionformer", "opentad", "bmn"])
def test_no_id_or_subset_writes_outside_the_folder(tmp_path, kind):
    ids = ["../../up.mp4", f"{tmp_path}/absolute.mp4", "..\\back.mp4", "a/1.mp4", "b/1.mp4", ".."]
    store = save_store(tmp_path / "f.h5", dict.fromkeys(ids, np.ones((3, 2))))
    annotations = [AnnotatedVideo(ids[0], "../../x", segments=[Segment(0, 1, "it's\n'")])]
    export_features(store, kind, out := tmp_path / "deep/er/out", annotations)
    files = {file for file in tmp_path.rglob("*") if file.is_file()} - {store}
    assert all(file.is_relative_to(out) for file in files)
    assert len([file for file in files if out / "features" in file.parents and file.suffix != ".txt"]) == len(ids)


def test_annotations_go_along_under_their_own_names_and_an_edited_export_is_left_alone(tmp_path):
    store = save_store(tmp_path / "f.h5", {"x/v_a.mp4": np.ones((9, 2)), "x/v_b.mp4": np.ones((9, 2))})
    (tmp_path / "s.csv").write_text(
        "video,label,start,end,subset\na,run,1,2,train\na,jump,3,4,train\na,run,5,5,train\n"
    )
    arguments = ("export", store, "--format", "actionformer", "--annotations", tmp_path / "s.csv", "-o", tmp_path / "o")
    for _ in range(2):
        assert run_json("hico-store", *arguments)["annotations"]["empty_segments"] == 1
    (name, entry), *others = json.loads((tmp_path / "o/annotations.json").read_text())["database"].items()
    assert (name, others, entry["subset"], entry["duration"]) == ("a", [], "training", 9)
    assert [(item["segment"], item["label_id"]) for item in entry["annotations"]] == [([1, 2], 1), ([3, 4], 0)]
    assert (tmp_path / "o/features/a.npy").exists()
    (tmp_path / "o/config.yaml").write_text("mine")
    assert "left alone" in run("hico-store", *arguments, status=1).stderr


def test_names_that_would_share_a_file_are_refused(tmp_path):
    store = save_store(tmp_path / "f.h5", {"a.mp4": [[1]], "A.avi": [[2]]})
    with pytest.raises(HicoError, match=r"A\.avi and a\.mp4 would both"):
        export_features(store, "npy", tmp_path / "out")


def test_import_keeps_good_arrays_names_bad_ones_and_runs_no_pickle(tmp_path):
    (folder := tmp_path / "in/sub").mkdir(parents=True)
    good = np.arange(12.0).reshape(4, 3)
    arrays = {"a.b": good, "half": good.astype(">f2")[:, None], "one": good[0], "wide": np.ones((5, 9))}
    for name, array in (arrays | {"nan": good * np.nan, "pickle": np.array([{}]), "none": good[:0]}).items():
        np.save(folder / f"{name}.npy", array)
    (folder / "cut.npy").write_bytes((folder / "a.b.npy").read_bytes()[:-8])
    arguments = ("import", folder.parent, "-o", tmp_path / "f.h5", "--stride", 0.5, "--span", 2)
    failed = run_json("hico-store", *arguments, status=3)["failed"]
    assert [failure["video"][4:] for failure in failed] == ["cut", "nan", "none", "pickle", "wide"]
    assert run_json("hico-store", *arguments, status=3)["skipped"] == 3
    store = hico_eval.open_store(tmp_path / "f.h5")
    np.testing.assert_array_equal([store["sub/a.b"].features, store["sub/half"].features], [good, good])
    assert (store["sub/a.b"].times[-1].tolist(), store["sub/one"].duration) == ([1.5, 3.5], 2)


def test_arrays_with_time_last_are_noticed(tmp_path):
    for rows in (5, 6, 7):
        np.save(tmp_path / f"{rows}.npy", np.ones((16, rows)))
    with pytest.raises(UsageError, match="Add --transpose"):
        import_features(tmp_path, tmp_path / "f.h5", 1)
    import_features(tmp_path, tmp_path / "f.h5", 1, transpose=True)
    assert hico_eval.open_store(tmp_path / "f.h5")["6"].features.shape == (6, 16)
