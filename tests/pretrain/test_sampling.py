import json
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hico_eval.pretrain.sampling import hico_starts, incoherent_clip
from hico_eval.pretrain.settings import SIMCLR, HicoSettings, VidSettings

SPAN = 16 / 7.5
MODES = {"gradual": HicoSettings(), "fixed": HicoSettings(gradual=False), "simclr": HicoSettings(**SIMCLR)}


def test_windows_equal_the_official_code(reference):
    cases = [
        c for c in json.loads((reference / "golden/sampling.json").read_text())["scripted"] if c["duration"] >= 6.4
    ]
    assert len(cases) > 8
    for case in cases:
        starts = hico_starts(MODES[case["mode"]], SPAN, case["duration"], case["progress"], case["draws"])
        assert starts == pytest.approx([start for start, _ in case["windows"]], abs=1e-9)


@given(st.floats(0.1, 4000), st.floats(0, 1), st.lists(st.floats(0, 1), min_size=3, max_size=3), st.floats(0, 50))
def test_clips_stay_in_the_video_and_within_their_limits(duration, progress, chances, far_limit):
    settings = HicoSettings(far_limit_s=far_limit, gradual_far=True)
    first, near, far = hico_starts(settings, SPAN, duration, progress, chances)
    assert all(0 <= start <= max(duration - SPAN, 0) + 1e-9 for start in (first, near, far))
    assert abs(near - first) <= progress + 1e-9
    assert abs(far - first) <= progress * far_limit + 1e-9


def test_a_short_video_still_gives_different_clips():
    assert hico_starts(MODES["fixed"], SPAN, 4.0, 0, [0, 1, 1]) == pytest.approx([0, 1, 4 - SPAN])


def test_gradual_sampling_without_a_limit_grows_to_the_whole_video():
    first, near, _ = hico_starts(HicoSettings(near_limit_s=math.inf), SPAN, 100, 0.25, [0, 1, 0])
    assert near - first == pytest.approx(25)


@pytest.mark.parametrize("total", [19, 22, 300])
def test_an_incoherent_clip_has_one_jump_where_its_labels_say(total):
    random, seen = np.random.default_rng(0), set()
    for _ in range(3000):
        frames, location, length = incoherent_clip(VidSettings(), 16, total, random)
        assert np.diff(frames).tolist() == [length + 4 if at == location else 1 for at in range(15)]
        assert frames[0] >= 0 and frames[-1] < total
        seen.add((location, length))
    assert seen == {(location, length) for location in range(15) for length in range(min(8, total - 18))}
