import os
import signal
import subprocess
import sys
import time
from contextlib import closing
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from support.videos import numbered_video, numbers_in, on_screen

from hico_eval.clips import ClipSpec, Sampling
from hico_eval.clips.cutting import cut_clips
from hico_eval.datasets.videos import VideoFile, find_videos
from hico_eval.errors import VideoError
from hico_eval.training.chances import centre_crops
from hico_eval.training.footage import decode_whole, read_clips, survey
from hico_eval.training.order import Order
from hico_eval.training.settings import TrainingSettings
from hico_eval.video.packets import PacketFeed
from hico_eval.video.reader import VideoReader
from hico_eval.workers import Workers


def test_cached_and_sought_clips_are_extractions_pictures_on_the_whole_zoo(reference, tmp_path):
    spec, cut = ClipSpec(frames=4, fps=7.5, resize=24, size=16), partial(centre_crops, 16)
    files = find_videos([reference / "data/zoo", reference / "data/ucf101/videos/Basketball"])
    assert len(files) >= 55
    for file in files:
        video = survey(file, spec.resize, tmp_path)
        with VideoReader(Path(file.path)) as reader:
            reader.every_picture(spec.crop)  # Corrects the index, as extraction's first pass would.
            starts = Sampling(stride=0.37).starts(spec, reader.index.duration_s)
            extracted = list(cut_clips(reader, spec, starts))
        times = spec.picture_times(starts)
        np.testing.assert_array_equal(decode_whole(video, spec.resize).clips(times, cut), extracted, file.video_id)
        for at in {0, len(starts) // 3, len(starts) // 2, len(starts) - 1}:
            sought = read_clips(video, times[at : at + 1], spec.resize, cut)
            np.testing.assert_array_equal(sought[0], extracted[at], file.video_id)


@pytest.mark.parametrize(("name", "codec"), [("v.mp4", "libx264"), ("v.ts", "libx264"), ("v.avi", "mpeg4")])
def test_a_clip_in_the_middle_of_a_long_video_reads_few_packets(tmp_path, monkeypatch, name, codec):
    frame_times = numbered_video(path := tmp_path / name, 4000, codec=codec, side=32, options={"g": "25"})
    video, reads, read = survey(VideoFile(name, str(path)), 32, tmp_path / "indexes"), [], PacketFeed._read
    monkeypatch.setattr(PacketFeed, "_read", lambda feed: reads.append(1) or read(feed))
    monkeypatch.setattr("hico_eval.video.packets.build_index", None)
    times = np.array([[120.0, 120.2], [70.0, 70.2]])
    assert (numbers_in(read_clips(video, times, 32, partial(centre_crops, 32))) == on_screen(frame_times, times)).all()
    assert len(reads) < 300


@pytest.mark.parametrize("fault", ["crashed", "hung"])
def test_a_worker_that_crashes_or_hangs_costs_one_task(fault):
    bad = partial(signal.raise_signal, signal.SIGKILL) if fault == "crashed" else partial(time.sleep, 100)
    with closing(Workers(2, patience_s=5)) as pool:
        results = list(pool.run([partial(abs, -1), bad, *(partial(abs, -n) for n in range(12))]))
        assert next(pool.run([os.getpid])) != os.getpid()
    assert isinstance(error := results.pop(1), VideoError) and fault in str(error)
    assert results == [1, *range(12)]


def test_closing_never_waits_for_workers_that_are_in_the_middle_of_a_result():
    script = """
import functools, hico_eval.workers
for _ in range(3):
    pool = hico_eval.workers.Workers(2)
    next(pool.run([functools.partial(bytes, 50_000_000)] * 9))
    pool.close()
"""
    assert subprocess.run([sys.executable, "-c", script], timeout=60).returncode == 0


def test_no_batch_repeats_a_video_and_any_process_can_start_at_any_step():
    settings = TrainingSettings(epochs=3, passes=2, batch=4, optimizer={"name": "sgd", "lr": 1})
    order = Order(settings, 10, least_batch=2)

    def drawn(first, places):
        return [[(draw.example, draw.random.random()) for draw in step] for step in order.draws(first, places)]

    whole = drawn(0, range(4))
    assert len(whole) == order.steps == 12
    assert all(len({example for example, _ in step}) == 4 for step in whole)
    assert {example for step in whole for example, _ in step} == set(range(10))
    assert drawn(5, range(2, 4)) == [step[2:] for step in whole[5:]]
