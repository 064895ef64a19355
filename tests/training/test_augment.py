import colorsys

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support.golden import assert_close, noise
from torch.nn.functional import interpolate

from hico_eval.training.augment import Crops, augment, grayscale, recolour
from hico_eval.training.chances import BRIGHTNESS, CONTRAST, HUE, NOTHING, SATURATION, RandomCrop, draw_colours
from hico_eval.training.settings import AugmentSettings


def test_colour_operations_equal_the_official_code(reference):
    golden = np.load(reference / "golden/transforms.npz")
    frames = torch.tensor(np.floor(128 * (noise("frames", (2, 12, 16, 3)) + 1)) / 255).float().movedim(-1, 1)[None]
    cases = {"brightness_1.4": BRIGHTNESS, "contrast_0.6": CONTRAST, "saturation_1.7": SATURATION, "hue_-0.15": HUE}
    for name, operation in cases.items():
        changed = recolour(frames.clone(), operation, torch.tensor([float(name.split("_")[1])]))
        assert_close(changed[0].transpose(0, 1), golden[name], 1e-5)
    assert_close(grayscale(frames).expand_as(frames)[0].transpose(0, 1), golden["grayscale"], 1e-5)


@given(st.tuples(*[st.sampled_from([0, 1, 60, 128, 254, 255])] * 3), st.floats(-0.5, 0.5))
def test_hue_turns_as_in_hsv_even_for_grays_and_ties(colour, turn):
    hue, saturation, value = colorsys.rgb_to_hsv(*np.divide(colour, 255))
    turned = recolour(torch.tensor(colour).view(1, 1, 3, 1, 1) / 255, HUE, torch.tensor([turn]))
    assert turned.flatten().tolist() == pytest.approx(
        colorsys.hsv_to_rgb((hue + turn) % 1, saturation, value), abs=1e-4
    )


@pytest.mark.parametrize("each_frame", [False, True])
def test_a_batch_equals_its_clips_done_one_at_a_time(each_frame, monkeypatch):
    monkeypatch.setattr("hico_eval.training.augment._CPU_VALUES", 5 * 3 * 16 * 16 * 3)
    random, settings = np.random.default_rng(0), AugmentSettings(jitter_each_frame=each_frame, gray_chance=0.3)
    canvas = torch.tensor(random.integers(0, 256, (12, 3, 30, 40, 3), np.uint8))
    shapes, flips = random.integers(8, 31, (12, 2)), random.random(12) < 0.5
    colours = draw_colours(settings, 12, 3, random)
    clips = [clip[:, :height, :width].contiguous() for clip, (height, width) in zip(canvas, shapes, strict=True)]
    batch = augment(Crops(clips, flips, colours, 16, gray_first=False), torch.device("cpu"))
    for clip, frame in np.ndindex(12, 3):
        picture = clips[clip][frame].movedim(-1, 0)[None]
        picture = (
            interpolate(picture, (16, 16), mode="bilinear").flip([-1] if flips[clip] else [])[None].contiguous() / 255
        )
        row = 3 * clip + frame if each_frame else clip
        for operation in colours.operations[row][colours.operations[row] != NOTHING]:
            picture = recolour(picture, operation, torch.tensor(colours.amounts[row, operation]))
        picture = grayscale(picture).expand_as(picture) if colours.gray[row] else picture
        assert_close(batch[clip, frame], 255 * picture[0, 0].movedim(0, -1), 1e-4)


@given(st.integers(8, 400), st.integers(8, 400), st.integers(0, 99))
def test_crops_lie_inside_pictures_of_any_shape(rows, columns, seed):
    top, left, height, width = RandomCrop(64, (0.3, 0.6), 7 / 6, 0).box(rows, columns, np.random.default_rng(seed))
    assert 0 <= top < top + height <= rows and 0 <= left < left + width <= columns
    assert 0.75 < width / height < 1.34
