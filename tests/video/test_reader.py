import numpy as np
import pytest
from support.videos import ffmpeg, numbered_video, numbers_in, on_screen

from hico_eval.clips import ClipSpec, Sampling
from hico_eval.clips.cutting import cut_clips
from hico_eval.errors import VideoError
from hico_eval.video import Crop
from hico_eval.video.packets import PacketFeed
from hico_eval.video.picture import PictureMaker
from hico_eval.video.reader import VideoReader

CROP = Crop(32, 32, 32)
OPEN_GOP = {"x264-params": "open-gop=1:keyint=12:min-keyint=12:bframes=3:b-adapt=0:scenecut=0"}
MPEG = {"g": "12", "bf": "2", "qmax": "4"}
VARIABLE = np.cumsum(np.random.default_rng(0).choice([17, 33, 40, 250], 300)) / 1000
KINDS = {
    "plain.mp4": {"options": {"g": "25"}},
    "open_gop.mp4": {"options": OPEN_GOP},
    "open_gop.mkv": {"options": OPEN_GOP},
    "open_gop.ts": {"options": OPEN_GOP},
    "open_gop.avi": {"options": OPEN_GOP},
    "fragments.mp4": {"options": {"g": "25"}, "muxer": {"movflags": "frag_keyframe+empty_moov"}},
    "hevc.mp4": {"codec": "libx265", "options": {"x265-params": "keyint=16:log-level=0"}},
    "vp9.webm": {"codec": "libvpx-vp9", "options": {"g": "30", "cpu-used": "8"}},
    "av1.mkv": {"codec": "libsvtav1", "options": {"g": "30", "preset": "12"}},
    "mpeg4.avi": {"codec": "mpeg4", "options": MPEG},
    "mjpeg.avi": {"codec": "mjpeg", "options": {"strict": "-1"}},
    "mpeg2.ts": {"codec": "mpeg2video", "options": MPEG},
    "mpeg2.mpg": {"codec": "mpeg2video", "options": MPEG},
    "flash.flv": {"options": {"g": "25"}},
    "windows.wmv": {"codec": "wmv2", "options": {"qmax": "4"}},
    "variable.mp4": {"times": VARIABLE - VARIABLE[0], "options": {"g": "20"}},
    "variable.mkv": {"times": VARIABLE - VARIABLE[0], "options": {"g": "20"}},
    "offset.ts": {"times": 100 + np.arange(300) / 25, "options": {"g": "20"}},
    "one_frame.mp4": {"count": 1},
    "one_frame.avi": {"count": 1, "codec": "mpeg4"},
}


def read_numbers(path, times):
    with VideoReader(path) as reader:
        return numbers_in(reader.read(np.asarray(times, float), CROP)), reader.index.duration_s


@pytest.mark.parametrize("name", KINDS)
def test_every_time_gives_the_frame_on_screen_in_sequence_and_by_seeking(tmp_path, name):
    shown = numbered_video(path := tmp_path / name, **{"count": 300, **KINDS[name]})
    shown = shown - shown[0]
    times = np.sort(np.concatenate([shown, np.random.default_rng(1).uniform(0, shown[-1] + 1, 40)]))
    with VideoReader(path, threads=2) as reader:
        pictures = reader.read(times, CROP)
        index = reader.index
    assert numbers_in(pictures).tolist() == on_screen(shown, times).tolist()
    assert index.duration_s == pytest.approx(shown[-1] + (np.median(np.diff(shown)) if shown[-1] else 0.04), abs=2e-3)
    for place in range(0, len(times), 3):
        with VideoReader(path, index=index) as reader:
            np.testing.assert_array_equal(reader.read(times[place : place + 1], CROP)[0], pictures[place])


def test_an_edit_list_hides_the_frames_before_the_cut(tmp_path):
    numbered_video(tmp_path / "whole.mp4", 100, options={"g": "50", "sc_threshold": "0"})
    ffmpeg("-ss", 0.8, "-i", tmp_path / "whole.mp4", "-c", "copy", tmp_path / "cut.mp4")
    numbers, duration = read_numbers(tmp_path / "cut.mp4", [0, 1, 9])
    assert numbers.tolist() == [20, 45, 99]
    assert duration == pytest.approx(3.2)


def test_joined_recordings_with_two_sizes_play_one_after_the_other(tmp_path):
    numbered_video(tmp_path / "a.ts", 50)
    numbered_video(tmp_path / "b.ts", 50, side=128, first=50)
    (tmp_path / "both.ts").write_bytes((tmp_path / "a.ts").read_bytes() + (tmp_path / "b.ts").read_bytes())
    numbers, duration = read_numbers(tmp_path / "both.ts", np.arange(100) / 25)
    assert numbers.tolist() == list(range(100))
    assert duration == pytest.approx(4)


def test_a_recording_that_starts_mid_stream_starts_at_its_first_keyframe(tmp_path):
    numbered_video(path := tmp_path / "a.ts", 100, options={"g": "25", "sc_threshold": "0"})
    path.write_bytes(path.read_bytes()[188 * 15 :])
    numbers, duration = read_numbers(path, [0, 1, 9])
    assert numbers.tolist() == [25, 50, 99]
    assert duration == pytest.approx(3)


def test_b_frames_with_timestamps_in_decoding_order_are_put_right(tmp_path):
    numbered_video(tmp_path / "a.avi", 60, options=OPEN_GOP)
    ffmpeg("-i", tmp_path / "a.avi", "-c", "copy", tmp_path / "a.mp4")
    assert read_numbers(tmp_path / "a.mp4", np.arange(60) / 25)[0].tolist() == list(range(60))


@pytest.fixture
def counts(monkeypatch):
    """The packets that are read from the file and fed to the decoder, and the frames that are converted."""
    seen = {"_read": [], "fetch": [], "make": []}
    for owner, name in ((PacketFeed, "_read"), (PacketFeed, "fetch"), (PictureMaker, "make")):
        original = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda s, *a, f=original, n=name: seen[n].append(a[:1]) or f(s, *a))
    return seen


@pytest.mark.parametrize("name", ["open_gop.mp4", "mpeg4.avi"])
def test_overlapping_clips_decode_and_convert_no_frame_twice(tmp_path, counts, name):
    shown = numbered_video(path := tmp_path / name, 200, **KINDS[name])
    spec = ClipSpec(frames=8, fps=5, resize=32, size=32)
    with VideoReader(path) as reader:
        starts = Sampling(stride=0.2).starts(spec, reader.index.duration_s)
        clips = list(cut_clips(reader, spec, starts))
    expected = on_screen(shown, spec.picture_times(starts))
    assert numbers_in(clips).tolist() == expected.tolist()
    assert len(counts["fetch"]) == len(set(counts["fetch"]))
    assert len(counts["make"]) == len(np.unique(expected))


@pytest.mark.parametrize("name", ["open_gop.mp4", "open_gop.mkv", "open_gop.ts", "mpeg4.avi", "mpeg2.mpg", "flash.flv"])
def test_a_clip_in_the_middle_reads_only_the_packets_near_it(tmp_path, counts, name):
    numbered_video(path := tmp_path / name, 3000, **KINDS[name])
    with VideoReader(path) as reader:
        reader.read(np.arange(50.0), CROP)
        index = reader.index
    counts["_read"].clear()
    with VideoReader(path, index=index) as reader:
        assert numbers_in(reader.read(np.array([80.0, 80.2]), CROP)).tolist() == [2000, 2005]
    assert len(counts["_read"]) < 300


@pytest.mark.parametrize("name", ["fast.mp4", "a.mkv", "a.avi", "a.flv", "a.webm", "slow.mp4", "a.gif", "a.wmv"])
@pytest.mark.parametrize("share", [0.6, 0.9])
def test_a_file_that_is_cut_short_is_refused(tmp_path, name, share):
    sound = [] if name == "a.gif" else ["-f", "lavfi", "-i", "sine=d=4"]
    flags = ["-movflags", "faststart"] if name == "fast.mp4" else []
    ffmpeg("-f", "lavfi", "-i", "testsrc2=s=96x64:d=4", *sound, *flags, path := tmp_path / name)
    assert read_numbers(path, [0])[1] == pytest.approx(4, abs=0.1)
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * share)])
    with pytest.raises(VideoError, match="cut short"):
        read_numbers(path, [0])


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.avi", "a.flv"])
def test_sound_that_outlasts_the_pictures_is_ordinary(tmp_path, name):
    ffmpeg("-f", "lavfi", "-i", "testsrc2=s=96x64:d=1", "-f", "lavfi", "-i", "sine=d=6", tmp_path / name)
    assert read_numbers(tmp_path / name, [0])[1] == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize("name", ["a.mp4", "a.avi"])
def test_damage_in_the_middle_is_refused(tmp_path, name):
    ffmpeg("-f", "lavfi", "-i", "testsrc2=s=320x240:d=2", "-g", 12, path := tmp_path / name)
    with VideoReader(path) as reader:
        key = reader.index.keys[2]
        start, size = reader.index.positions[key] + 200, reader.index.sizes[key] - 300
    content = bytearray(path.read_bytes())
    content[start : start + size] = bytes(int(size))
    path.write_bytes(content)
    with pytest.raises(VideoError, match="damaged near"):
        read_numbers(path, np.arange(50) / 25)


def test_shrinking_is_antialiased(tmp_path):
    ffmpeg("-f", "lavfi", "-i", "nullsrc=s=510x510:d=0.1,geq=128+100*cos(X*PI):128:128", "-qp", 0, tmp_path / "a.mp4")
    with VideoReader(tmp_path / "a.mp4") as reader:
        assert reader.read(np.zeros(1), CROP)[0][:, 1:-1].std() < 2


def test_seeking_gives_extractions_pictures_on_every_frame_of_the_zoo(reference):
    truths = sorted((reference / "data/zoo/truth").glob("*.npz"))
    files = {path.name: path for path in (reference / "data").rglob("*") if path.is_file()}
    assert len(truths) == 50
    for truth in truths:
        path, times = files[truth.stem], np.load(truth)["times"]
        with VideoReader(path) as reader:
            pictures, index = list(reader.stream(times, CROP)), reader.index
        # Each frame where that is cheap; elsewhere, those around each keyframe, where seeking goes wrong.
        near_keys = np.unique(np.clip(index.keys[:, None] + np.arange(-2, 3), 0, len(times) - 1))
        for place in range(len(times)) if path.stat().st_size < 100_000 else [*near_keys, len(times) - 1]:
            with VideoReader(path, index=index) as reader:
                assert np.array_equal(reader.read(times[place : place + 1], CROP)[0], pictures[place]), (path, place)
