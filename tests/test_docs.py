"""Run every command and program in the docs, among tiny files with the names that they use."""

import json
import re
import shlex
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest
import torch
from support.clusters import object_storage
from support.commands import command, run
from support.models import save_picture_network, save_thumbnail_model
from support.servers import serving
from support.training import TINY
from support.videos import numbered_video

from hico_eval.models.encoder import build_backbone

ROOT = Path(__file__).parents[1]
PAGES = sorted(
    [
        *ROOT.glob("*.md"),
        *(p for f in ("docs", "evaluate", "export", "extract", "pretrain") for p in ROOT.glob(f"{f}/*.md")),
    ]
)
BLOCKS = [
    pytest.param(language, text, id=f"{page.relative_to(ROOT)} {number}")
    for page in PAGES
    for number, (language, text) in enumerate(re.findall(r"```(sh|python)\n(.*?)```", page.read_text(), re.DOTALL), 1)
]
RUN_BY_CI = ("make", "pip")
BRIEFLY = {
    "hico-pretrain": ["--set", *TINY, "backbone=r2d3d18", "epochs=1", "passes=1"],
    "finetune": ["--set", "epochs=1", "passes=1"],
    "localize": ["--set", "epochs=1", "least_steps=0", "cells=16"],
}


@pytest.fixture(scope="session")
def samples(tmp_path_factory):
    folder = tmp_path_factory.mktemp("docs")
    ids = [f"{label}/{name}.avi" for label, names in (("Archery", "abcd"), ("Biking", "efgh")) for name in names]
    for number, video_id in enumerate(ids):
        numbered_video(folder / "videos" / video_id, 110, first=300 * number)
    for name in ("my_videos", "kinetics", "UCF-101"):
        (folder / name).symlink_to("videos")
    for name in ("one.mp4", "match.mp4", "listed.mp4"):
        numbered_video(folder / name, 40)
    train, test = "\n".join(ids[::2]), "\n".join(ids[1::2])
    segments = {Path(video_id).stem: ("training", "validation")[n % 2] for n, video_id in enumerate(ids)}
    database = {
        name: {"subset": subset, "annotations": [{"label": "x", "segment": [1, 3]}]}
        for name, subset in segments.items()
    }
    (folder / "ucfTrainTestlist").mkdir()
    for name, text in {
        "more.txt": "listed.mp4",
        **dict.fromkeys(["train.txt", "train.csv", "ucfTrainTestlist/trainlist01.txt"], train),
        **dict.fromkeys(["test.txt", "test.csv", "ucfTrainTestlist/testlist01.txt"], test),
        "segments.csv": "video,label,start,end,subset\n"
        + "".join(f"{name},x,1,3,{subset}\n" for name, subset in segments.items()),
        "activity_net.json": json.dumps({"database": database}),
        "results.json": json.dumps({"results": {"b": [{"segment": [1, 3], "score": 1}]}}),
    }.items():
        (folder / name).write_text(text)
    save_thumbnail_model(folder / "model.onnx").copy(folder / "s3dg.onnx")
    save_picture_network(folder / "theirs.onnx")
    weights = {f"backbone.{name}": tensor for name, tensor in build_backbone("r2d3d18").state_dict().items()}
    torch.save({"model_state": weights}, folder / "checkpoint_epoch_00120.pyth")
    run("hico-extract", "--model", "model.onnx", "--videos", "videos", "-o", "features.h5", cwd=folder)
    for name in ("ours.h5", "theirs.h5", "other.h5", "dense.h5", "monday.h5", "new_videos.h5"):
        (folder / "features.h5").copy(folder / name)
    run("hico-store", "merge", "features.h5", "-o", "shards/", cwd=folder)
    run("hico-store", "export", "features.h5", "--format", "npy", "-o", "arrays", cwd=folder)
    (folder / "arrays/features").rename(folder / "i3d_features")
    run(
        "hico-pretrain",
        "--recipe",
        "hico-small",
        "--videos",
        "videos",
        "-o",
        "run",
        "--set",
        *TINY,
        "epochs=0",
        cwd=folder,
    )
    return folder


def needs(text):
    if "curl" in text and not shutil.which("curl"):
        pytest.skip("curl is not installed")
    if "timm:" in text:
        from huggingface_hub import hf_hub_download

        try:
            hf_hub_download("timm/resnet18.a1_in1k", "config.json")
        except Exception as error:
            pytest.skip(f"the hub can't be reached: {error}")


@pytest.mark.parametrize(("language", "text"), BLOCKS)
def test_it_runs(samples, tmp_path, monkeypatch, language, text):
    needs(text)
    monkeypatch.chdir(shutil.copytree(samples, tmp_path / "here", symlinks=True))
    if language == "python":
        subprocess.run([sys.executable, "-c", text], check=True)
        return
    with ExitStack() as stack:
        if ":8000" in text:
            url = stack.enter_context(serving("--feats", "features.h5", "--model", "model.onnx"))
            text = re.sub(r"(http://)?(localhost|127.0.0.1):8000", url, text)
        if "s3://" in text:
            (client := stack.enter_context(object_storage()).client).create_bucket(Bucket="bucket")
            for video in Path("videos").rglob("*.avi"):
                client.upload_file(str(video), "bucket", video.as_posix())
        for words in (shlex.split(line, comments=True) for line in text.splitlines()):
            if words[0] not in RUN_BY_CI:
                run_briefly(words)


def run_briefly(words):
    if "-o" in words and (output := Path(words[words.index("-o") + 1])).exists():
        shutil.rmtree(output) if output.is_dir() else output.unlink()
    words += next((options for name, options in BRIEFLY.items() if name in words), [])
    match words:
        case ["hico-serve", *arguments]:
            with serving(*arguments):
                pass
        case ["curl", *arguments]:
            subprocess.run(["curl", "--fail", "--silent", "--noproxy", "*", *arguments], check=True)
        case ["torchrun", "--nproc-per-node", _, "--no-python", *program]:
            launch = command(
                "torchrun", "--nproc-per-node", 1, "--standalone", "--local-addr", "127.0.0.1", "--no-python"
            )
            subprocess.run(launch + command(*program), check=True)
        case _:
            run(*words)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_its_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            assert anchor in [
                re.sub(r"[^\w -]", "", title).lower().replace(" ", "-")
                for title in re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            ]
