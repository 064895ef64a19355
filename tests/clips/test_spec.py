import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hico_eval.clips import ClipSpec, Sampling
from hico_eval.errors import UsageError, VideoError

TWO_SECONDS = ClipSpec(frames=16, fps=8)


@pytest.mark.parametrize(
    ("sampling", "duration", "starts"),
    [
        (Sampling(), 5, [0, 2, 4]),
        (Sampling(), 4.0005, [0, 2]),
        (Sampling(), 0.04, [0]),
        (Sampling(stride=1), 4, [0, 1, 2]),
        (Sampling(stride=5), 10, [0, 5]),
        (Sampling(stride=5), 10.5, [0, 5, 10]),
        (Sampling(clips=3), 10, [0, 4, 8]),
        (Sampling(clips=1), 10, [4]),
        (Sampling(clips=2), 1, [0, 0]),
    ],
)
def test_clips_start_where_the_rules_say(sampling, duration, starts):
    assert sampling.starts(TWO_SECONDS, duration).tolist() == starts


@given(st.integers(1, 60_000), st.integers(7, 900))
def test_a_stride_stops_at_the_first_clip_that_reaches_the_end(duration_cs, stride_cs):
    duration, stride, expected = duration_cs / 100, stride_cs / 100, []
    for start_cs in range(0, duration_cs, stride_cs):
        expected.append(start_cs / 100)
        if start_cs + 200 >= duration_cs:
            break
    np.testing.assert_allclose(Sampling(stride=stride).starts(TWO_SECONDS, duration), expected)


@pytest.mark.parametrize("settings", [{"stride": 0}, {"stride": float("nan")}, {"clips": 0}, {"stride": 1, "clips": 1}])
def test_impossible_sampling_is_refused(settings):
    with pytest.raises(UsageError):
        Sampling(**settings)


def test_too_many_clips_fail_the_video_at_once():
    with pytest.raises(VideoError, match="over the limit"):
        Sampling(stride=0.001).starts(TWO_SECONDS, 36_000)
