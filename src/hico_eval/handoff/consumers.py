"""The annotation files and settings that each other localizer reads."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hico_eval.datasets.annotations import AnnotatedVideo
from hico_eval.files import file_safe
from hico_eval.handoff.grid import Grid

BMN_CELLS = 100
_BMN_FPS = 30


@dataclass(frozen=True)
class Delivery:
    folder: Path
    """Where the export will lie once it is whole."""
    videos: list[AnnotatedVideo]
    """Named as their feature files are, each with its stored duration."""
    width: int

    @property
    def classes(self) -> list[str]:
        return sorted({segment.label for video in self.videos for segment in video.segments})


def actionformer_files(delivery: Delivery, grid: Grid) -> dict[str, str]:
    numbers = {label: number for number, label in enumerate(delivery.classes)}
    database = {
        video.name: {
            "subset": video.subset,
            "duration": video.duration,
            "fps": grid.fps,
            "annotations": [item | {"label_id": numbers[item["label"]]} for item in _segments(video)],
        }
        for video in delivery.videos
    }
    dataset = {
        "json_file": str(delivery.folder / "annotations.json"),
        "feat_folder": str(delivery.folder / "features"),
        "file_prefix": None,
        "file_ext": ".npy",
        "num_classes": len(numbers) or 1,
        "input_dim": delivery.width,
        "feat_stride": grid.stride,
        "num_frames": 2 * grid.centre,
        "default_fps": grid.fps,
        "downsample_rate": 1,
    }
    lines = ["# Merge into a config that uses ActionFormer's thumos loader.", "dataset_name: thumos", "dataset:"]
    lines += [f"  {key}: {json.dumps(value)}" for key, value in dataset.items()]
    return {"annotations.json": json.dumps({"database": database}), "config.yaml": "\n".join(lines) + "\n"}


def opentad_files(delivery: Delivery, grid: Grid) -> dict[str, str]:
    # Some of its data sets ignore the fps setting and divide frame by duration, so frames are counted at our rate.
    database = {
        video.name: {
            "subset": video.subset,
            "duration": video.duration,
            "frame": round((video.duration or 0) * grid.fps),
            "annotations": _segments(video),
        }
        for video in delivery.videos
    }
    settings = {
        "ann_file": str(delivery.folder / "annotations.json"),
        "class_map": str(delivery.folder / "category_idx.txt"),
        "data_path": f"{delivery.folder / 'features'}/",
        "block_list": str(delivery.folder / "features/missing_files.txt"),
        "feature_stride": grid.stride,
        "sample_stride": 1,
        "offset_frames": grid.centre,
        "fps": grid.fps,
        "in_channels": delivery.width,
        "num_classes": len(delivery.classes) or 1,
    }
    return {
        "annotations.json": json.dumps({"database": database}),
        "category_idx.txt": "".join(f"{label}\n" for label in delivery.classes),
        "features/missing_files.txt": "",
        "config.py": _assignments("The last two go in OpenTAD's model, the rest in each of its data sets.", settings),
    }


def bmn_files(delivery: Delivery) -> dict[str, str]:
    subsets: dict[str, dict[str, Any]] = {}
    for video in delivery.videos:
        frames = max(1, round((video.duration or 0) * _BMN_FPS))
        subsets.setdefault(f"annotations_{file_safe(video.subset)}.json", {})[video.name] = {
            "duration_second": video.duration,
            "duration_frame": frames,
            "feature_frame": frames,
            "annotations": _segments(video),
        }
    settings = {
        "data_root": str(delivery.folder / "features"),
        "ann_files": [str(delivery.folder / name) for name in sorted(subsets)],
        "model": {"temporal_dim": BMN_CELLS, "feat_dim": delivery.width, "feature_extraction_interval": 1},
    }
    config = _assignments("For MMAction2's BMN. The rows span each whole video, hence the interval of 1.", settings)
    return {name: json.dumps(videos) for name, videos in subsets.items()} | {"config.py": config}


def _segments(video: AnnotatedVideo) -> list[dict[str, Any]]:
    return [{"segment": [start, end], "label": label} for start, end, label in video.segments]


def _assignments(comment: str, settings: dict[str, Any]) -> str:
    return f"# {comment}\n" + "".join(f"{key} = {value!r}\n" for key, value in settings.items())
