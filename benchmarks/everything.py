"""Every feature through every interface, on a small input and a large one. Nothing may grow faster than its job.

Times are of whole processes, start-up included. Over HTTP, the server is already up, and its memory is added.
"""

import os

import numpy as np
import psutil
from evaluation import generated_store
from extraction import model, ucf101
from harness import WORK, footage, fresh, made, main, report, timed
from serving import serving

VIDEO_KINDS = {
    "4K": ("3840:2160",),
    "720p at 60": ("1280:720", "-r", 60),
    "1080p HEVC": ("1920:1080", "-c:v", "libx265", "-x265-params", "log-level=error"),
    "720p AV1": ("1280:720", "-c:v", "libsvtav1", "-preset", 10),
    "portrait 1080p": ("1080:1920",),
}
SLACK = 1.25
os.environ["SVT_LOG"] = "1"


def compare(what, measure, small, large, job=10):
    """`job` is how many times more work the large input is."""
    first, second = measure(small), measure(large)
    figures = f"{first.seconds:.1f} s, {first.peak_gb:.2f} GB; {second.seconds:.1f} s, {second.peak_gb:.2f} GB"
    growth = max(second.seconds / first.seconds, second.peak_gb / first.peak_gb)
    report(f"{what}: {figures}", growth, "x", at_most=SLACK * job)


def python(code, *arguments):
    return timed("python", "-c", f"import sys, hico_eval; _, *given = sys.argv; {code}", *arguments)


def over_http(code, store, *arguments, options=()):
    with serving("--feats", store, *options) as (url, server):
        run = python(f"store = hico_eval.open_store(given.pop(0)); {code}", url, *arguments)
        family = [parent := psutil.Process(server.pid), *parent.children()]
        run.peak_gb += sum(member.memory_info().rss for member in family) / 1e9
        return run


def extract(video):
    return timed("hico-extract", "--model", model(), "--videos", video, "-o", fresh("any.h5"))


def videos():
    pairs = {
        name: [footage(f"{name}-{seconds}.mp4", seconds, *encoding, unit_s=4) for seconds in (4, 40)]
        for name, encoding in VIDEO_KINDS.items()
    }
    for name, pair in pairs.items():
        compare(f"extract {name}, 4 and 40 s", extract, *pair)
    compare("extract 6 and 60 minutes", extract, *(footage(f"{n}min.mp4", 60 * n, "320:240") for n in (6, 60)))
    hevc, store = pairs["1080p HEVC"], WORK / "any.h5"
    compare("  HEVC, Python", lambda v: python("hico_eval.Extractor(given[0]).extract(given[1])", model(), v), *hevc)
    compare("  HEVC, HTTP", lambda v: over_http("store.embed(given[0])", store, v, options=("--model", model())), *hevc)


def labelled_store(count, classes, width):
    """With a third of each class as the test list."""
    ids, name = [f"c{number % classes}/{number}.mp4" for number in range(count)], f"{count}-{classes}-{width}"
    for part, is_test in (("train", False), ("test", True)):
        chosen = (video_id for number, video_id in enumerate(ids) if (number // classes % 3 == 2) == is_test)
        (WORK / f"{name}.{part}.txt").write_text("\n".join(chosen))
    return made(f"{name}.h5", lambda path: generated_store(path, ids, 1, width))


def lists(store):
    return "--train", store.with_suffix(".train.txt"), "--test", store.with_suffix(".test.txt")


def evaluators(title, pair, jobs):
    for name, function in (("retrieval", "retrieval"), ("knn", "knn"), ("linear", "linear_probe")):
        code = f"hico_eval.{function}(given[0], train=given[2], test=given[4])"
        compare(
            f"{name}, {title}",
            lambda s, name=name: timed("hico-eval", name, "--feats", s, *lists(s)),
            *pair,
            jobs[name],
        )
        compare("  Python", lambda store, code=code: python(code, store, *lists(store)), *pair, jobs[name])


def usual_and_tenfold():
    return labelled_store(13_320, 101, 512), labelled_store(133_200, 101, 512)


def scores():
    """Searching all of one list with all of another is a hundred times the work."""
    evaluators("13,320 and 133,200 videos", pair := usual_and_tenfold(), {"retrieval": 100, "knn": 100, "linear": 10})
    page = WORK / "any.html"
    compare(
        "report", lambda store: timed("hico-eval", "report", "--feats", store, *lists(store), "-o", page), *pair, 100
    )
    compare("duplicates", lambda store: timed("hico-store", "duplicates", store, *lists(store)), *pair, 100)


def wide():
    pair = labelled_store(600, 200, 4096), labelled_store(6000, 2000, 4096)
    evaluators("4,096 wide, 200 and 2,000 classes", pair, {"retrieval": 100, "knn": 100, "linear": 100})


def stores():
    pair = usual_and_tenfold()

    def copy_of(store):
        return store.copy(fresh("copy.h5"))

    def imported(store):
        return timed("hico-store", "import", WORK / f"{store.stem}-npy/features", "-o", fresh("any.h5"), "--stride", 1)

    def compacted(store):
        (folder := fresh("parts")).mkdir()
        for name in "ab":
            os.link(store, folder / f"{name}.h5")
        return timed("hico-store", "compact", folder)

    for name, measure in {
        "info": lambda store: timed("hico-store", "info", store),
        "verify": lambda store: timed("hico-store", "verify", store),
        "merge": lambda store: timed("hico-store", "merge", store, "-o", fresh("any.h5")),
        "compact": compacted,
        "remove": lambda store: timed("hico-store", "remove", copy_of(store), "c1/1.mp4"),
        "export": lambda s: timed("hico-store", "export", s, "--format", "npy", "-o", fresh(f"{s.stem}-npy")),
        "import": imported,
        "search": lambda store: timed("hico-store", "search", store, "--video", "c1/1.mp4"),
    }.items():
        compare(f"hico-store {name}, 13,320 and 133,200 videos", measure, *pair)
    for name, code in {
        "100 searches": "[store.search(video=f'c{n}/{n}.mp4') for n in range(100)]",
        "listing, and reading a tenth": "[store[name] for name in list(store)[::10]]",
    }.items():
        compare(
            f"{name}, Python", lambda s, code=code: python(f"store = hico_eval.open_store(given[0]); {code}", s), *pair
        )
        compare("  HTTP", lambda store, code=code: over_http(code, store), *pair)


def annotated_store(count):
    ids, random = [f"c0/{number}.mp4" for number in range(count)], np.random.default_rng(0)
    segments = [
        (number, start, start + random.uniform(6, 20)) for number in range(count) for start in random.uniform(0, 40, 2)
    ]
    rows = [f"{n},{random.integers(20)},{start},{end},{'train' if n % 4 else 'val'}" for n, start, end in segments]
    (WORK / f"timed-{count}.csv").write_text("\n".join(["video,label,start,end,subset", *rows]))
    return made(f"timed-{count}.h5", lambda path: generated_store(path, ids, 60, 4096))


def localization():
    """One epoch of training."""

    def localize(store):
        options = (
            "--annotations",
            store.with_suffix(".csv"),
            "-o",
            fresh(store.stem),
            "--set",
            "epochs=1",
            "least_steps=1",
        )
        return timed("hico-eval", "localize", "--feats", store, *options)

    def propose(store):
        return timed("hico-eval", "propose", "--run", WORK / store.stem, "--feats", store, "-o", fresh("found.json"))

    def score(store):
        results = WORK / store.stem / "detections.json"
        return timed("hico-eval", "proposals", "--results", results, "--annotations", store.with_suffix(".csv"))

    for measure in (localize, propose, score):
        compare(
            f"{measure.__name__}, 4,096 wide, 60 and 600 videos", measure, annotated_store(60), annotated_store(600)
        )


def networks():
    """One epoch of the small recipes."""

    def some(count):
        def link(folder):
            for number, path in enumerate((4 * sorted(ucf101().glob("*/*.avi"))[::2])[:: 450 // count][:count]):
                (folder / path.parent.name).mkdir(parents=True, exist_ok=True)
                (folder / path.parent.name / f"{number}.avi").symlink_to(path)

        return made(f"some-{count}", link)

    def pretrain(videos):
        return timed(
            "hico-pretrain", "--recipe", "hico-small", "--videos", videos, "-o", fresh("any-run"), "--set", "epochs=1"
        )

    def finetune(videos):
        options = ("--videos", videos, "-o", fresh("any-tuned"), "--set", "epochs=1")
        return timed("hico-eval", "finetune", "--checkpoint", WORK / "any-run", *options)

    def explain(video):
        return timed(
            "hico-eval", "explain", "--checkpoint", WORK / "any-run", "--videos", video, "-o", fresh("any-why")
        )

    def export(frames):
        return timed("hico-export", "random:r2d3d18", "--frames", frames, "-o", fresh("any.onnx"))

    for measure in (pretrain, finetune):
        compare(f"{measure.__name__}, 45 and 450 videos", measure, some(45), some(450))
    compare("explain, 6 and 60 minutes", explain, *(footage(f"{n}min.mp4", 60 * n, "320:240") for n in (6, 60)))
    compare("export, 4 and 40 frames", export, 4, 40)


if __name__ == "__main__":
    main(__doc__, videos, scores, wide, stores, localization, networks)
