from collections import Counter

import pytest

from hico_eval.datasets.annotation_files import read_annotations
from hico_eval.datasets.annotations import Partition, oddities
from hico_eval.errors import LabelError

CLEAN = (
    "video,label,start,end,subset\na.mp4,high jump,1.5,83,training\na.mp4,run,90,3725,training\nb,run,0,2,validation\n"
)


@pytest.mark.parametrize(
    ("name", "subsets", "counts"),
    [
        (
            "annotations/activitynet/activity_net.v1-2.min-missing-removed.json",
            {"training": 4441, "validation": 2198, "test": 2268},
            [9869, 9, 31, 172, 0],
        ),
        (
            "annotations/activitynet/bmn/anet_anno_action.json",
            {"training": 9649, "validation": 4728, "test": 4851},
            [22152, 12, 45, 215, 0],
        ),
        ("annotations/thumos14", {"validation": 200, "test": 213}, [6365]),
        ("annotations/thumos14/thumos14.json", {"validation": 200, "test": 212}, [6365]),
        ("salads50/annotations.json", {"training": 40, "validation": 10}, [896, 0, 0, 0, 0]),
    ],
)
def test_real_files_have_their_known_counts(reference, name, subsets, counts):
    videos = read_annotations([reference / "data" / name])
    assert Counter(video.subset for video in videos) == subsets
    assert list(oddities(videos).values())[: len(counts)] == counts


def test_thumos_trains_on_validation_and_keeps_its_ambiguous_segments(reference):
    training, tested = Partition().divide(read_annotations([reference / "data/annotations/thumos14"]))
    assert [(oddities(part)["segments"], oddities(part)["ambiguous_segments"]) for part in (training, tested)] == [
        (3007, 89),
        (3358, 99),
    ]


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffMy segments\r\n\r\n" + CLEAN.replace("\n", "\r\n") + ",,,,\r\n",
        "Subset;End;Start (s);Class;Video\n"
        "Train;1:23;1,5;high jump;a.mp4\ntrain;1:02:05;01:30;run;a.mp4\nVal;2;0;run;b\n",
        CLEAN.replace(",", "\t").replace("start", "Start Time").replace("end", "end_time"),
        CLEAN.replace(",", ", "),
        CLEAN.replace(",", "|"),
        "```csv\n" + CLEAN.replace("b,run", "b,Run") + "```\n",
        CLEAN.partition("\n")[2],
    ],
)
def test_a_table_as_people_type_it_equals_a_clean_one(tmp_path, text):
    (tmp_path / "clean.csv").write_text(CLEAN)
    (tmp_path / "typed.csv").write_text(text, encoding="utf-8", newline="")
    clean = read_annotations([tmp_path / "clean.csv"])
    assert clean[0].segments == [(1.5, 83, "high jump"), (90, 3725, "run")]
    assert read_annotations([tmp_path / "typed.csv"]) == clean


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("1.5", "1,5", "line 2 has more cells"),
        ("83", "soon", "line 2: 'soon' is not a time"),
        ("83", "1", "line 2 ends at 1, before"),
        ("start", "start (frames)", "times in frames"),
        ("b,run", "a.mp4,run", "both training and validation"),
        ("b,run", "b,", "line 4 has no label"),
        (",validation", ",", "b has no subset"),
        ("label", "what", "no column named label"),
        ("start,", "when,", "needs a header"),
    ],
)
def test_an_unclear_table_gets_its_cause(tmp_path, old, new, message):
    (tmp_path / "segments.csv").write_text(CLEAN.replace(old, new))
    with pytest.raises(LabelError, match=message):
        read_annotations([tmp_path / "segments.csv"])


def test_folds_and_a_missing_test_subset_divide_the_videos(tmp_path):
    (path := tmp_path / "s.csv").write_text(
        "video,start,end,fold\n" + "".join(f"v{n},0,1,{n % 2}\n" for n in range(10))
    )
    videos = read_annotations([path])
    assert [video.name for video in Partition().divide(videos)[1]] == ["v1", "v6"]
    assert [len(part) for part in Partition(fold="1").divide(videos)] == [5, 5]
    with pytest.raises(LabelError, match="folds are: 0, 1"):
        Partition(fold="7").divide(videos)
