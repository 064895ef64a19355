import pytest

from hico_eval.datasets.matching import match_labels
from hico_eval.datasets.names import group_of
from hico_eval.datasets.splits import Labels, read_labelled
from hico_eval.errors import LabelError

STORE = ["cats/1.mp4", "cats/2.mp4", "dogs/1.mp4", "dogs/3.mp4", "dogs/4.mp4"]


@pytest.fixture
def match(tmp_path):
    def match(train, test, store=STORE, **options):
        (tmp_path / "train.txt").write_text(train)
        (tmp_path / "test.txt").write_text(test)
        return match_labels(Labels(train=tmp_path / "train.txt", test=tmp_path / "test.txt", **options), [store])[0]

    return match


@pytest.mark.parametrize(
    ("train", "test"),
    [
        ("cats/1.mp4\ndogs/1.mp4", "cats/2.mp4\ndogs/3.mp4"),
        ("cats/1.mp4 1\ndogs/1.mp4 2", "2\n3"),
        ("cats/1.mp4 1\ndogs/1.mp4 2", "cats/2.mp4 0\ndogs/3.mp4 1"),
        ("dogs\\1.avi dogs\n/data/cats/1.mp4 cats\ncats/1.mp4 cats", "2.mp4 Cats\n3.mp4 DOGS"),
    ],
)
def test_lists_that_mean_the_same_match_the_same(match, train, test):
    split = match(train, test)
    assert (split.train.ids, split.train.labels) == ([["cats/1.mp4", "dogs/1.mp4"]], ["cats", "dogs"])
    assert (split.test.ids, split.test.labels) == ([["cats/2.mp4", "dogs/3.mp4"]], ["cats", "dogs"])


@pytest.mark.parametrize(
    ("train", "test", "cause"),
    [
        ("cats/1.mp4\ncats/9.mp4", "cats/2.mp4", "1 of 3 labelled videos are missing: cats/9.mp4"),
        ("cats/1.mp4\ndogs/3.mp4\ncats/3.mp4", "cats/2.mp4", "missing: cats/3.mp4"),
        ("cats/1.mp4\ncats/2.mp4", "2", "in both train and test: cats/2.mp4"),
        ("cats/1.mp4", "dogs/3.mp4", "no training video: dogs"),
        ("cats/1.mp4 a\ncats/1.mp4 b", "cats/2.mp4 a", "two labels"),
        ("1.mp4 a", "cats/2.mp4 a", "matches 2 videos: cats/1.mp4, dogs/1.mp4"),
        ("cats/1.mp4 7\ndogs/3.mp4", "cats/2.mp4 7", "Line 2 of the training list"),
    ],
)
def test_what_would_bend_a_score_is_refused_with_its_cause(match, train, test, cause):
    with pytest.raises(LabelError, match=cause):
        match(train, test)


def test_allowing_missing_videos_reports_the_coverage(match):
    split = match("cats/1.mp4\ncats/9.mp4\ndogs/3.mp4", "cats/2.mp4", allow_missing=True)
    assert (split.missing, split.coverage) == (["cats/9.mp4"], 75)


def counts(entries):
    return len(entries), len({entry.label for entry in entries})


def test_the_official_files_give_their_published_counts(reference):
    annotations = reference / "data/annotations"
    ucf = Labels(splits=annotations / "ucf101", split="all").read()
    assert [(len(split.train), len(split.test)) for split in ucf] == [(9537, 3783), (9586, 3734), (9624, 3696)]
    hmdb = Labels(splits=annotations / "hmdb51", split="all").read()
    assert [(counts(split.train), counts(split.test)) for split in hmdb] == [((3570, 51), (1530, 51))] * 3
    assert counts(read_labelled(annotations / "kinetics/kinetics-400_val.csv")) == (3982, 400)
    assert counts(read_labelled(annotations / "kinetics/kinetics-600_val.csv")) == (6000, 600)
    assert counts(read_labelled(annotations / "kinetics/kinetics-400_test.csv")) == (7737, 1)
    store = [entry.name for entry in ucf[0].train + ucf[0].test]
    lists = {
        part: annotations / f"mmaction2/ucf101_{name}_split_1_videos.txt"
        for part, name in (("train", "train"), ("test", "val"))
    }
    mmaction, official = (
        match_labels(labels, [store])[0] for labels in (Labels(**lists), Labels(splits=annotations / "ucf101"))
    )
    assert (mmaction.train, mmaction.test) == (official.train, official.test)
    assert len({group_of(video) for video in store}) == 101 * 25


@pytest.mark.parametrize("name", ["-a_b_000005_000015.mp4", "yoga/-a_b.mkv"])
def test_kinetics_matches_with_or_without_times_in_names(tmp_path, name):
    header = "label,youtube_id,time_start,time_end,split\n"
    (tmp_path / "kinetics-400_train.csv").write_text(f'{header}"yoga",-a_b,5,15,train\n')
    (tmp_path / "kinetics-400_val.csv").write_text(f"{header}yoga,c,0,10,val\n")
    (tmp_path / "kinetics-400_test.csv").write_text("youtube_id,time_start,time_end,split\nd,0,10,test\n")
    (split,) = match_labels(Labels(splits=tmp_path), [[name, "c_000000_000010.mp4", "c_000020_000030.mp4"]])
    assert (split.train.ids, split.test.ids) == ([[name]], [["c_000000_000010.mp4"]])
