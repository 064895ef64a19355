"""Search and the HTTP API, on loopback. Needs the program wrk."""

import os
import re
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import faiss
import numpy as np
import psutil
from extraction import model, ucf101
from harness import WORK, command, made, main, report, seconds_of, timed

import hico_eval
from hico_eval.search.approximate import build_index
from hico_eval.search.exact import normalise
from hico_eval.search.searcher import Searcher
from hico_eval.store.layout import Clips, Source
from hico_eval.store.writer import write_store

os.environ["HICO_CACHE"] = str(WORK / "cache")
WIDTH, CLIPS = 512, 20


def generated_videos(count, seed):
    """Like a network's features: positive, in 400 overlapping classes, with a video's clips closest of all."""
    shared, random = np.random.default_rng(0), np.random.default_rng(seed)
    centres = shared.standard_normal((400, 128), np.float32)
    mixing = shared.standard_normal((128, WIDTH), np.float32) / np.sqrt(np.arange(1, 129, dtype=np.float32))[:, None]
    videos = centres[random.integers(400, size=count)] + 0.8 * random.standard_normal((count, 128), np.float32)
    return np.maximum((videos[:, None] + 0.5 * random.standard_normal((count, CLIPS, 128), np.float32)) @ mixing, 0)


def million():
    def make(path):
        times = np.arange(CLIPS)[:, None] + np.array([0.0, 1.0])
        with write_store(path, {"generated": True}) as writer:
            for block in range(1, 26):
                for number, features in enumerate(generated_videos(2000, block)):
                    writer.add(f"{block}-{number}", Clips(features, times, float(CLIPS)), Source())
                writer.commit()

    if not Searcher.of(store := made("million.h5", make)).index:
        report("building and tuning the index", seconds_of(lambda: build_index(store)), "s")
    return store


def queries(count):
    """Of videos that the store lacks, which is the hard case."""
    return normalise(generated_videos(count, 99)[:, 0].copy())


@contextmanager
def serving(*arguments):
    with subprocess.Popen(command("hico-serve", "--port", 0, *arguments), stderr=subprocess.PIPE, text=True) as process:
        try:
            yield next(found[0] for line in process.stderr if (found := re.search(r"http://\S+", line))), process
        finally:
            process.terminate()


def search():
    searcher, asked, flat = Searcher.of(million()), queries(200), faiss.IndexFlatIP(WIDTH)
    for _, block in searcher.corpus.blocks():
        flat.add(normalise(block.copy()))
    tenth = flat.search(asked, 10)[0][:, -1] - 1e-6
    exact = seconds_of(lambda: [flat.search(query[None], 10) for query in asked[:20]]) / 20
    recall = np.mean(
        [[hit.score >= least for hit in searcher.search(q)] for q, least in zip(asked, tenth, strict=True)]
    )
    ours = seconds_of(lambda: [searcher.search(query) for query in asked]) / len(asked)
    report("one search of 1,000,000 x 512, exact FAISS", 1000 * exact, "ms")
    report("  ours, exact", 1000 * seconds_of(lambda: searcher.search(asked[0], exact=True), 3), "ms")
    report("  ours, indexed", 1000 * ours, "ms")
    report("  against exact FAISS", exact / ours, "x", at_least=10)
    report("  recall@10", 100 * recall, "%", at_least=95)


def load(url, *options, script=""):
    """Requests a second and errors, by wrk."""
    with tempfile.NamedTemporaryFile("w", suffix=".lua") as file:
        print(script, file=file, flush=True)
        arguments = ["wrk", "-t1", "--timeout", "10s", "-s", file.name, *options, url]
        text = subprocess.run(arguments, capture_output=True, text=True, check=True).stdout
    errors = sum(int(count) for count in re.findall(r"(?:responses:|connect|read|write|timeout) (\d+)", text))
    return float(re.search(r"Requests/sec:\s*(\S+)", text)[1]), errors


def http():
    store, asked = million(), queries(2000)
    began = time.perf_counter()
    with serving("--feats", store) as (url, process):
        (remote := hico_eval.open_store(url)).search(asked[0])
        report("start to first answer, with a kept index", time.perf_counter() - began, "s", at_most=3)
        with ThreadPoolExecutor(4) as pool:
            seconds = list(pool.map(lambda query: seconds_of(lambda: remote.search(query)), asked))
        report("search through the client, 4 at once: median", 1000 * np.median(seconds), "ms")
        report("  99th percentile", 1000 * np.percentile(seconds, 99), "ms", at_most=30)
        video = 'math.random(25) .. "-" .. math.random(0, 1999)'
        fetch = f'wrk.format("GET", "/v1/features/" .. {video}, {{Accept = "application/x-npz"}})'
        as_json = '{["Content-Type"] = "application/json"}'
        find = f"""wrk.format("POST", "/v1/search", {as_json}, '{{"video": "' .. {video} .. '"}}')"""
        rate, errors = load(url, "-c8", "-d5s", script=f"request = function() return {fetch} end")
        report("a video's features as .npz", rate, "a second", at_least=1000)
        mixed, memory = f"request = function() return math.random(2) == 1 and {fetch} or {find} end", []
        for _ in range(4):
            rate, failed = load(url, "-c64", "-d15s", script=mixed)
            errors, usage = errors + failed, psutil.Process(process.pid).memory_info()
            memory.append((usage.rss - usage.shared) / 1e6)  # Mapped files are the system's cache.
        report("64 clients for a minute, half of them searching", rate, "a second")
        report("  errors", errors, at_most=0)
        report(f"  growth from {memory[0]:.0f} MB after 15 s", memory[-1] - memory[0], "MB", at_most=20)


def embed():
    videos = sorted(ucf101().glob("*/*.avi"))[::15]
    timed("hico-extract", "--model", model(), "--videos", videos[0], "-o", store := WORK / "one.h5")
    with serving("--feats", store, "--model", model()) as (url, _), hico_eval.Extractor(model()) as extractor:
        ways = (extractor.extract, hico_eval.open_store(url).embed)
        local, remote = (seconds_of(lambda: list(map(way, videos)), 3) for way in ways)  # noqa: B023
    report(
        f"/v1/embed, beyond Extractor.extract's {1000 * local / len(videos):.0f} ms a video",
        100 * (remote / local - 1),
        "%",
        at_most=20,
    )


if __name__ == "__main__":
    main(__doc__, search, http, embed)
