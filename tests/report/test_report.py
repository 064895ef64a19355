import numpy as np
import pytest
from support.commands import run, run_json
from support.stores import clips_of, save_store

from hico_eval.datasets.splits import Labels
from hico_eval.report.checks import dead_dimensions, effective_rank
from hico_eval.report.findings import examine
from hico_eval.report.page import render
from hico_eval.report.published import comparisons
from hico_eval.report.verdicts import headline, judge
from hico_eval.store.layout import Source
from hico_eval.store.reader import open_store
from hico_eval.store.writer import write_store

HOSTILE = ["<img src=x onerror=document.title=1>", "$\\frac{$ & {{7*7}}", '_猫 "quoted"']


def classes_store(path, signal, seed=0, classes=("a", "b", "c"), each=30):
    random = np.random.default_rng(seed)
    rows = {
        f"{label}/{number}-{at}.mp4": signal * np.eye(16)[number] + random.standard_normal(16)
        for number, label in enumerate(classes)
        for at in range(each)
    }
    return save_store(path, rows)


def findings_of(*paths, **labels):
    return examine([open_store(path) for path in paths], Labels(**labels), lambda done, total: None)


def test_a_real_lead_is_picked_and_an_equal_store_is_not(tmp_path):
    weak, strong = classes_store(tmp_path / "weak.h5", 0.5), classes_store(tmp_path / "strong.h5", 5)
    twin = classes_store(tmp_path / "twin.h5", 5, seed=1)
    for stores, expected in (
        ((weak, strong), "Pick strong.h5"),
        ((weak, strong, twin), "No clear winner between strong.h5 and twin.h5"),
    ):
        findings = findings_of(*stores)
        assert headline(findings, judge(findings)) == expected


def test_the_checks_find_collapse_and_dead_dimensions():
    random = np.random.default_rng(0)
    assert effective_rank(random.standard_normal((5000, 3)) @ np.eye(3, 40) + 7) == pytest.approx(3, abs=0.01)
    assert effective_rank(np.ones((9, 4), np.float32)) == 0
    assert dead_dimensions(np.column_stack([random.random(9) * 1e-9, np.zeros(9), np.full(9, 3)])) == 2


def test_a_leak_a_collapse_and_missing_videos_are_said_first(tmp_path):
    rows = {video_id: clips.features for video_id, clips in open_store(classes_store(tmp_path / "f.h5", 3)).items()}
    leaky = save_store(tmp_path / "leaky.h5", rows | {"a/copy.mp4": rows["a/0-0.mp4"]})
    (tmp_path / "train.txt").write_text("\n".join(list(rows)[::2]))
    (tmp_path / "test.txt").write_text("\n".join([*list(rows)[1::2], "a/copy.mp4", "a/absent.mp4"]))
    labels = {"train": tmp_path / "train.txt", "test": tmp_path / "test.txt", "allow_missing": True}
    top = render(findings_of(leaky, **labels), []).decode().partition("<h2>")[0]
    assert "near-duplicate in training: 1." in top
    assert "1 labelled videos are missing" in top
    flat = save_store(tmp_path / "flat.h5", {f"{number}.mp4": np.ones(16) for number in range(30)})
    assert "has collapsed" in render(findings_of(flat), []).decode()


def test_published_figures_appear_only_for_the_whole_set_and_its_protocol(reference, tmp_path):
    splits = reference / "data/annotations/ucf101"
    (split,), random = Labels(splits=splits).read(), np.random.default_rng(0)
    with write_store(tmp_path / "f.h5", {"clips": 10}) as writer:
        for entry in split.train + split.test:
            writer.add(entry.name, clips_of(random.random(2)), Source())
    whole = findings_of(tmp_path / "f.h5", splits=splits)
    assert comparisons(whole)[0].theirs["HiCo, R3D-18"][0] == 71.8
    whole.entrants[0].store.recipe["clips"] = 3
    assert not comparisons(whole)
    for labels in ({"splits": splits, "split": "2"}, {"splits": reference / "data/ucf101/splits"}):
        assert not comparisons(findings_of(tmp_path / "f.h5", **labels))


def test_it_opens_offline_fits_a_phone_and_keeps_names_as_text(browser, thumbnail_model, videos, tmp_path):
    for old, new in zip("ab", HOSTILE, strict=False):
        (videos / old).rename(videos / new.replace("\\", ""))
    (videos / HOSTILE[2]).mkdir()
    for number, path in enumerate(sorted(videos.glob("*/*.mp4"))[:2]):
        path.copy(videos / HOSTILE[2] / f"<b>{number}.mp4")
    (videos / HOSTILE[2] / "empty.mp4").touch()
    run("hico-extract", "--model", thumbnail_model, "--videos", videos, "-o", store := tmp_path / "<i>.h5", status=3)
    done = run("hico-eval", "report", "--feats", store, "--videos", videos, "-o", output := tmp_path / "r.html")
    assert not done.stderr
    with browser.new_context(offline=True, viewport={"width": 360, "height": 700}) as context:
        (page := context.new_page()).goto(output.as_uri())
        assert page.title() == "How good <i>.h5 is"
        assert all(text in page.inner_text("body") for text in (HOSTILE[0], HOSTILE[2], "{{7*7}}", "the file is empty"))
        assert page.evaluate("[...document.images].every(i => i.naturalWidth && i.src.startsWith('data:'))")
        assert page.locator(".hits img").count() >= 5
        assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_annotations_add_proposals_and_another_file_is_left_alone(tmp_path):
    random = np.random.default_rng(0)
    store = save_store(tmp_path / "f.h5", {f"v_{number}": random.random((20, 4)) for number in range(10)})
    (tmp_path / "a.csv").write_text("video,start,end\n" + "".join(f"v_{number},2,9\n" for number in range(10)))
    arguments = (
        "hico-eval",
        "report",
        "--feats",
        store,
        "--annotations",
        tmp_path / "a.csv",
        "--set",
        "epochs=0",
        "-o",
    )
    assert "auc" in run_json(*arguments, tmp_path / "r.html")["stores"][0]["localize"]
    assert "Proposals against the truth" in (tmp_path / "r.html").read_text()
    assert "left alone" in run(*arguments, tmp_path / "a.csv", status=1).stderr
