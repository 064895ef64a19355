import shutil

import pytest
from support.servers import serving
from support.videos import numbered_video

import hico_eval
from hico_eval.extract.job import extract_videos


@pytest.fixture(scope="session")
def library(tmp_path_factory, tinted, thumbnail_model):
    """A folder of videos, some with odd names, and its store."""
    folder = shutil.copytree(tinted, tmp_path_factory.mktemp("served") / "videos")
    numbered_video(folder / "count.avi", 300, codec="mpeg4")
    (folder / "odd dir").mkdir()
    for name in ("odd dir/50% #1 'it' \"is\"?&=+.mp4", "<img src=x onerror=window.hacked=1>.mp4", "é%2F\n.mp4"):
        shutil.copy(folder / "red/red0.mp4", folder / name)
    with hico_eval.Extractor(thumbnail_model, stride=0.2) as extractor:
        extract_videos(extractor, [folder], store := folder.with_name("features.h5"))
    shutil.copy(folder / "red/red0.mp4", folder / "private.mp4")
    return folder, store


@pytest.fixture(scope="session")
def url(library, thumbnail_model):
    limits = ("--max-upload-mb", 1, "--max-minutes", 0.25, "--max-embeds", 2)
    with serving("--feats", library[1], "--videos", library[0], "--model", thumbnail_model, *limits) as url:
        yield url
