"""Real signals to real processes. After each, the same command must end where an unbroken run does."""

import contextlib
import json
import os
import signal

import psutil
import pytest
from support.commands import assert_same_store, run, run_json, start, wait_for
from support.models import save_thumbnail_model
from support.videos import numbered_video

import hico_eval
from hico_eval.extract.job import extract_videos
from hico_eval.store import unfinished, writer
from hico_eval.store.layout import store_files


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    """The arguments of a run that takes a few seconds, and the store that it makes."""
    folder = tmp_path_factory.mktemp("job")
    numbered_video(folder / "one.mp4", 1000)
    (folder / "videos").mkdir()
    for number in range(16):
        os.link(folder / "one.mp4", folder / f"videos/{number:02}.mp4")
    model = save_thumbnail_model(folder / "m.onnx", frames=1, fps=25.0, size=64)
    arguments = ("--model", model, "--videos", folder / "videos", "--stride", 0.08, "-o")
    run("hico-extract", *arguments, folder / "unbroken.h5")
    return arguments, folder / "unbroken.h5"


def is_gone(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


def busy_decoder(parent):
    """A decoder, stopped while it has a video open."""
    for child in psutil.Process(parent.pid).children():
        with contextlib.suppress(psutil.Error):
            child.suspend()
            if any(file.path.endswith(".mp4") for file in child.open_files()):
                return child
            child.resume()
    return None


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_no_decoder_outlives_a_stopped_run_even_a_stuck_one(job, tmp_path, number):
    arguments, unbroken = job
    process = start("hico-extract", *arguments, store := tmp_path / "f.h5")
    wait_for(lambda: store_files(store) and busy_decoder(process))
    children = psutil.Process(process.pid).children()
    process.send_signal(number)
    assert "Traceback" not in process.communicate()[1]
    assert process.returncode in (128 + number, -signal.SIGKILL)
    wait_for(lambda: all(map(is_gone, children)), 10)
    assert run_json("hico-extract", *arguments, store)["skipped"] > 0
    assert_same_store(store, unbroken)


@pytest.mark.parametrize("fault", ["hung", "crashed"])
def test_a_decoder_that_hangs_or_crashes_costs_one_video(job, tmp_path, fault):
    arguments, unbroken = job
    process = start("hico-extract", *arguments, store := tmp_path / "f.h5", "--patience", 4, "--json")
    decoder = wait_for(lambda: busy_decoder(process))
    if fault == "crashed":
        decoder.send_signal(signal.SIGSEGV)
        decoder.resume()
    (failure,) = json.loads(process.communicate()[0])["failed"]
    assert process.returncode == 3
    assert fault in failure["reason"]
    assert run_json("hico-extract", *arguments, store)["extracted"] == 1
    assert_same_store(store, unbroken)


def test_a_second_run_into_one_file_is_turned_away(job, tmp_path):
    arguments, unbroken = job
    first = start("hico-extract", *arguments, store := tmp_path / "f.h5")
    wait_for(lambda: store_files(store))
    first.send_signal(signal.SIGSTOP)
    assert "Another run" in run("hico-extract", *arguments, store, status=1).stderr
    first.send_signal(signal.SIGCONT)
    first.communicate()
    assert_same_store(store, unbroken)


def test_a_long_video_resumes_in_its_middle(thumbnail_model, tmp_path, monkeypatch):
    monkeypatch.setattr(writer, "COMMIT_EVERY_S", 0.01)
    monkeypatch.setattr(unfinished, "_SAVE_AFTER_S", 0)
    numbered_video(video := tmp_path / "long.mp4", 3000)
    extractor, resumed = hico_eval.Extractor(thumbnail_model), set()

    def interrupt(tally):
        if tally.clips_done > 200:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        extract_videos(extractor, [video], tmp_path / "f.h5", interrupt)
    extract_videos(
        extractor, [video], tmp_path / "f.h5", lambda t: resumed.update(a.resumed for a in t.underway.values())
    )
    assert min(resumed) > 200
    extract_videos(extractor, [video], tmp_path / "unbroken.h5")
    assert_same_store(tmp_path / "f.h5", tmp_path / "unbroken.h5")
    assert not (tmp_path / "f.h5.parts").exists()
