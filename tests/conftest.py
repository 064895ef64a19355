import os
import shutil
from pathlib import Path

import pytest
from hypothesis import settings
from support.models import save_picture_network, save_thumbnail_model
from support.videos import numbered_video, tinted_videos

from hico_eval.export import Feeding
from hico_eval.export.sources import export_source

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")
os.environ.setdefault("OMP_NUM_THREADS", "1")  # Tests run in parallel.


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    os.environ["HICO_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def reference():
    if not os.environ.get("HICO_REFERENCE_DATA"):
        pytest.skip("HICO_REFERENCE_DATA is not set")
    return Path(os.environ["HICO_REFERENCE_DATA"])


@pytest.fixture(scope="session")
def thumbnail_model(tmp_path_factory):
    return save_thumbnail_model(tmp_path_factory.mktemp("model") / "thumbnails.onnx")


@pytest.fixture(scope="session")
def picture_model(tmp_path_factory):
    folder, feeding = tmp_path_factory.mktemp("pictures"), Feeding(layout="NCHW", mean=(0.5,) * 3, std=(0.25,) * 3)
    export_source(str(save_picture_network(folder / "theirs.onnx")), folder / "m.onnx", {"fps": 10}, feeding=feeding)
    return folder / "m.onnx"


@pytest.fixture(scope="session")
def tinted(tmp_path_factory):
    return tinted_videos(tmp_path_factory.mktemp("tinted"))


@pytest.fixture
def videos(tmp_path):
    """Six short videos in two class folders."""
    for number in range(6):
        numbered_video(tmp_path / "videos" / "ab"[number % 2] / f"{number}.mp4", 20 + 10 * number)
    return tmp_path / "videos"


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    if not (path := shutil.which("chromium")):
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--disable-quic"])
