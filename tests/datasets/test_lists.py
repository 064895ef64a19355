import pytest

from hico_eval.datasets.splits import read_labelled
from hico_eval.datasets.videos import find_videos
from hico_eval.errors import HicoError, LabelError

CLEAN = [("my cats/café 1.mp4", "purring cat"), ("dogs/b, c.mp4", "dog")]
FORMS = {
    "spaces": "my cats/café 1.mp4 purring cat\ndogs/b, c.mp4 dog\n",
    "quoted": '"my cats/café 1.mp4" "purring cat"\n"dogs/b, c.mp4" "dog"',
    "tabs": "my cats/café 1.mp4\tpurring cat\r\n\r\ndogs/b, c.mp4\tdog\r\n",
    "csv": 'my cats/café 1.mp4,purring cat\n"dogs/b, c.mp4",dog\n',
    "header": 'Video Path, LABEL\nmy cats/café 1.mp4, purring cat\n"dogs/b, c.mp4", dog\n',
    "swapped": "Class;File\npurring cat;my cats/café 1.mp4\n;\ndog;dogs/b, c.mp4\n",
    "swapped bare": 'purring cat,my cats/café 1.mp4\ndog,"dogs/b, c.mp4"\n',
    "title": "My videos;;\n\nid;path;label\n1;my cats/café 1.mp4;purring cat\n2;dogs/b, c.mp4;dog\n;;\n",
    "plain title": "Training list 2026\nmy cats/café 1.mp4 purring cat\n# a note\ndogs/b, c.mp4 dog\n",
    "excel": "sep=;\r\nvideo;label\r\nmy cats/café 1.mp4;purring cat\r\ndogs/b, c.mp4;dog\r\n",
    "old mac": "my cats/café 1.mp4|purring cat\rdogs/b, c.mp4|dog\r",
}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("form", FORMS)
def test_a_list_reads_the_same_however_it_was_saved(tmp_path, form, encoding):
    (tmp_path / "list.txt").write_bytes(FORMS[form].encode(encoding))
    assert [entry[:2] for entry in read_labelled(tmp_path / "list.txt")] == CLEAN


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a, b.mp4\nc, d.mp4\n", [("a, b.mp4", None), ("c, d.mp4", None)]),
        ("#1.mp4\nx;y.avi 3\n", [("#1.mp4", None), ("x;y.avi", "3")]),
        ("Archery/v_1 250 2\nArchery/v_2 90 2\n", [("Archery/v_1", "2"), ("Archery/v_2", "2")]),
        ("video label\n-abc 1\n", [("-abc", "1")]),
    ],
)
def test_names_keep_their_odd_characters(tmp_path, text, expected):
    (tmp_path / "list.txt").write_text(text)
    assert [entry[:2] for entry in read_labelled(tmp_path / "list.txt")] == expected


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("\n\n", "lists no videos"),
        ("a.mp4,3,cat\n", "which column is the label"),
        ("video,kind\na.mp4,cat\n", "which column is the label"),
        ("video,label\na.mp4,\n", "line 2 has no label"),
        ("video,label\na,b.mp4,cat\n", "more cells"),
        ("PK\x03\x04\0\0\0", "not a text file"),
    ],
)
def test_an_unclear_list_is_refused_with_its_cause(tmp_path, text, cause):
    (tmp_path / "list.csv").write_text(text)
    with pytest.raises(LabelError, match=cause):
        read_labelled(tmp_path / "list.csv")


def test_ids_are_relative_to_what_named_them(tmp_path):
    for name in ("set/a/x.MOV", "set/a/._x.MOV", "set/notes.md", "set/b/y z.mp4", "alone.avi"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "set/a/loop").symlink_to(tmp_path / "set")
    (tmp_path / "list.txt").write_text(f"set\\b\\y z.mp4 1\n./missing.mp4 2\n{tmp_path}/alone.avi 3\n")
    found = find_videos([tmp_path / "set", tmp_path / "alone.avi", tmp_path / "list.txt"])
    assert [video.video_id for video in found] == ["a/x.MOV", "alone.avi", "b/y z.mp4", "missing.mp4", "set/b/y z.mp4"]
    with pytest.raises(HicoError, match="no video, folder or list"):
        find_videos([tmp_path / "typo"])
