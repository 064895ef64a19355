"""What the benchmarks share: a work folder, timed commands, and a table of figures against their targets."""

import argparse
import contextlib
import multiprocessing
import os
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import psutil

WORK = Path(os.environ.get("HICO_BENCHMARK_WORK", Path(__file__).parent / "work")).absolute()
WORK.mkdir(exist_ok=True)
_missed = []


def reference_data():
    if not os.environ.get("HICO_REFERENCE_DATA"):
        sys.exit("Set HICO_REFERENCE_DATA to the folder that holds data/ucf101; see docs/development.md.")
    return Path(os.environ["HICO_REFERENCE_DATA"]).absolute() / "data"


def command(name, *arguments):
    return [str(Path(sys.executable).with_name(name)), *map(str, arguments)]


@dataclass
class Run:
    seconds: float
    peak_gb: float
    stdout: str


def timed(name, *arguments):
    """Run a whole command. Its memory is the sum over all of its processes' resident sets."""
    with tempfile.NamedTemporaryFile() as stdout, tempfile.NamedTemporaryFile() as stderr:
        began, peak = time.perf_counter(), 0
        process = psutil.Popen(command(name, *arguments), stdout=stdout, stderr=stderr)
        family, listed_at = [process], began
        while process.poll() is None:
            with contextlib.suppress(psutil.Error):
                if time.perf_counter() - listed_at > 0.5:
                    family, listed_at = [process, *process.children(recursive=True)], time.perf_counter()
                peak = max(peak, sum(member.memory_info().rss for member in family))
            time.sleep(0.02)
        seconds = time.perf_counter() - began
        if process.returncode:
            sys.exit(f"{name} failed:\n{Path(stderr.name).read_text()}")
        return Run(seconds, peak / 1e9, Path(stdout.name).read_text())


def seconds_of(work, repeats=1):
    """The best of some runs."""
    times = []
    for _ in range(repeats):
        began = time.perf_counter()
        work()
        times.append(time.perf_counter() - began)
    return min(times)


def peak_gb_of(prepare, *arguments):
    """How far memory rises, in a process of its own, while the function that `prepare` returns runs. Linux only."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_rise_gb, prepare, arguments).result()


def _rise_gb(prepare, arguments):
    work, before = prepare(*arguments), psutil.Process().memory_info().rss
    Path("/proc/self/clear_refs").write_text("5")  # Forgets the peak so far.
    work()
    return (1024 * int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]) - before) / 1e9


def made(name, make):
    """A file in the work folder, made once."""
    if not (path := WORK / name).exists():
        make(path)
    return path


def ffmpeg(*arguments):
    subprocess.run(["ffmpeg", "-v", "error", "-y", *map(str, arguments)], check=True)


def footage(name, seconds, size, *options, unit_s=10):
    """Real footage, scaled and repeated to this length, as H.264 at 30 a second unless `options` say otherwise."""

    def encode(path):
        encoding = ("-an", "-vf", f"scale={size}", "-r", 30, "-preset", "fast", *options)
        ffmpeg("-i", reference_data() / "zoo/SOX5yA1l24A.mp4", "-t", min(seconds, unit_s), *encoding, path)

    def repeat(path):
        once = made(
            "_".join(map(str, ["once", min(seconds, unit_s), size, *options])).replace(":", "x") + ".mp4", encode
        )
        ffmpeg("-stream_loop", -1, "-i", once, "-t", seconds, "-c", "copy", path)

    return made(name, repeat)


def copies(video, count):
    """A folder with this many of one video."""

    def link(folder):
        folder.mkdir()
        for number in range(count):
            os.link(video, folder / f"{number}.mp4")

    return made(f"{video.stem}-x{count}", link)


def fresh(name):
    """A path in the work folder with nothing at it."""
    for path in (WORK / name, WORK / f"{name}.parts"):
        shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)
    return WORK / name


def report(what, value, unit="", *, at_least=None, at_most=None):
    verdict = ""
    if at_least is not None or at_most is not None:
        met = value >= at_least if at_most is None else value <= at_most
        verdict = f"target {at_most if at_least is None else at_least:g}: {'met' if met else 'MISSED'}"
        _missed.extend([] if met else [what])
    print(f"{what:<72}{value:>10.2f} {unit:<9}{verdict}", flush=True)


def main(description, *parts):
    """Run the parts that the command line names, or all. The exit status is 1 if a target was missed."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("parts", nargs="*", help=", ".join(part.__name__ for part in parts))
    chosen = parser.parse_args().parts
    if unknown := set(chosen) - {part.__name__ for part in parts}:
        parser.error(f"no such part: {', '.join(unknown)}")
    for part in parts:
        if not chosen or part.__name__ in chosen:
            part()
    sys.exit(bool(_missed))
