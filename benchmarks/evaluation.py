"""The evaluators on frozen features, as whole commands, on generated features of real data sets' sizes."""

import json
from pathlib import Path

import numpy as np
from harness import WORK, made, main, reference_data, report, seconds_of, timed

from hico_eval.datasets.matching import match_labels
from hico_eval.datasets.splits import Labels
from hico_eval.store.layout import Clips, Source
from hico_eval.store.writer import write_store


def generated_store(path, ids, clips, width=1024):
    """Like a network's features: positive, correlated, with classes (folders) that overlap."""
    random = np.random.default_rng(0)
    classes, labels = np.unique([video_id.split("/")[0] for video_id in ids], return_inverse=True)
    centres = 0.3 * random.standard_normal((len(classes), 256), np.float32)
    mixing = random.standard_normal((256, width), np.float32) / np.sqrt(np.arange(1, 257, dtype=np.float32))[:, None]
    times = np.arange(clips)[:, None] + np.array([0.0, 1.0])
    with write_store(path, {"generated": True}) as writer:
        for block in np.array_split(np.arange(len(ids)), len(ids) // 2000 + 1):
            videos = (centres[labels[block]] + random.standard_normal((len(block), 256), np.float32)) @ mixing
            noise = random.standard_normal((len(block), clips, width), np.float32)
            for row, features in zip(block, np.maximum(videos[:, None] + noise, 0), strict=True):
                writer.add(ids[row], Clips(features, times, float(clips)), Source())
            writer.commit()


def ucf101():
    """A store of 13,320 videos x 10 clips x 1024, and the official splits."""
    splits = reference_data() / "annotations/ucf101"
    (split,) = Labels(splits=splits).read()
    ids = [entry.name for entry in split.train + split.test]
    return made("ucf101.h5", lambda path: generated_store(path, ids, 10)), splits


def retrieval():
    store, splits = ucf101()
    run = timed("hico-eval", "retrieval", "--feats", store, "--splits", splits)
    report("retrieval at UCF101's size, split 1", run.seconds, "s", at_most=5)
    report("the same, every video against all others", timed("hico-eval", "retrieval", "--feats", store).seconds, "s")


def probe():
    store, splits = ucf101()
    ours = timed("hico-eval", "linear", "--feats", store, "--splits", splits, "--json")
    peer = timed("python", Path(__file__).with_name("evaluation_peer.py"), store, splits)
    report("linear probe at UCF101's size", ours.seconds, "s")
    report("scikit-learn on the same grid", peer.seconds, "s")
    report("against scikit-learn", peer.seconds / ours.seconds, "x", at_least=3)
    report("scikit-learn's top-1", float(peer.stdout), "%")
    report("our top-1", json.loads(ours.stdout)["top1"], "%", at_least=round(float(peer.stdout) - 1, 2))


def the_report():
    store, splits = ucf101()
    (split,) = Labels(splits=splits).read()
    other = made(
        "ucf101-512.h5", lambda path: generated_store(path, [e.name for e in split.train + split.test], 10, 512)
    )
    run = timed("hico-eval", "report", "--feats", store, other, "--splits", splits, "-o", page := WORK / "report.html")
    report("a report on two stores of 13,320 videos", run.seconds, "s", at_most=60)
    report("  its size, without thumbnails", page.stat().st_size / 1e6, "MB", at_most=10)


def kinetics_lists(train, test):
    """Kinetics' own CSV form, and the ids that its downloaders give the files."""
    ids, lists = [], []
    for name, numbers in (("train", range(train)), ("val", range(train, train + test))):
        rows = [f"class {number % 400},{number:011x},{number % 90},{number % 90 + 10},{name}" for number in numbers]
        lists.append(WORK / f"kinetics_{name}.csv")
        lists[-1].write_text("\n".join(["label,youtube_id,time_start,time_end,split", *rows]))
        ids += [f"class {n % 400}/{n:011x}_{n % 90:06}_{n % 90 + 10:06}.mp4" for n in numbers]
    return ids, *lists


def labels():
    ids, train, test = kinetics_lists(230_000, 20_000)
    seconds = seconds_of(lambda: match_labels(Labels(train=train, test=test), [ids]))
    report("reading and matching 250,000 labels", seconds, "s", at_most=3)


def kinetics():
    ids, train, test = kinetics_lists(240_000, 20_000)
    store = made("kinetics.h5", lambda path: generated_store(path, ids, 1))
    gallery, scores = np.random.default_rng(0).random((240_000, 1024), np.float32), np.empty((500, 240_000), np.float32)
    bare = 40 * seconds_of(lambda: np.matmul(gallery[:500], gallery.T, out=scores), repeats=3)
    report("the bare product of 20,000 x 240,000 x 1024, from 500 rows", bare, "s")
    for name in ("retrieval", "knn"):
        run = timed("hico-eval", name, "--feats", store, "--train", train, "--test", test)
        report(f"{name} at Kinetics' size", run.seconds, "s")
        report("  against the bare product's rate", 100 * bare / run.seconds, "%", at_least=50)
        report("  peak memory", run.peak_gb, "GB", at_most=3)


if __name__ == "__main__":
    main(__doc__, retrieval, probe, the_report, labels, kinetics)
