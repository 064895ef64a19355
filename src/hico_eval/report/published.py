"""HiCo's published figures (Qing et al., CVPR 2022), only for the whole data set and protocol that gave them."""

import re
from typing import NamedTuple

from hico_eval.report.findings import Findings

_RECALLS = ("R@1", "R@5", "R@10", "R@20")
_RETRIEVAL = {
    "UCF101": {
        "R3D-18": (71.8, 83.8, 88.5, 92.8),
        "R(2+1)D-10": (69.1, 84.4, 89.0, 93.6),
        "S3D-G": (62.5, 76.4, 82.9, 89.4),
    },
    "HMDB51": {
        "R3D-18": (35.8, 59.7, 71.1, 81.2),
        "R(2+1)D-10": (35.2, 58.8, 70.3, 82.3),
        "S3D-G": (35.5, 60.3, 72.2, 82.1),
    },
}
_SETS = {(9537, 3783, 101): "UCF101", (3570, 1530, 51): "HMDB51"}
_ACTIVITYNET_VIDEOS = (4926, 4728)  # Version 1.3's validation set, and the part of it that BMN's files list.
_UCF_TEST_NAME = re.compile(r"v_\w+_g0[1-7]_c\d\d")


class Comparison(NamedTuple):
    title: str
    columns: tuple[str, ...]
    ours: dict[str, tuple[float, ...]]
    theirs: dict[str, tuple[float, ...]]


def comparisons(findings: Findings) -> list[Comparison]:
    found = []
    theirs: dict[str, tuple[float, ...]]
    if name := _whole_set(findings):
        ours = {
            entrant.name: tuple(entrant.results["retrieval"].scores[f"recall/{k}"] for k in (1, 5, 10, 20))
            for entrant in findings.entrants
            if entrant.store.recipe.get("clips") == 10
        }
        theirs = {f"HiCo, {backbone}": row for backbone, row in _RETRIEVAL[name].items()}
        found.append(Comparison(f"Retrieval on {name}, split 1, 10 clips a video", _RECALLS, ours, theirs))
    if findings.has("localize"):
        facts = findings.entrants[0].results["localize"].details
        classes = len(findings.entrants[0].results["localize"].per_class)
        protocol = (facts["thresholds"], facts["window_s"], facts["missing"], classes)
        if facts["videos"] in _ACTIVITYNET_VIDEOS and protocol == ("activitynet", None, [], 200):
            ours = {
                e.name: tuple(e.results["localize"].scores[s] for s in ("auc", "ar/100")) for e in findings.entrants
            }
            theirs = {"HiCo, S3D-G": (67.1, 75.4), "SimCLR, S3D-G": (63.0, 72.4)}
            found.append(Comparison("BMN's proposals on ActivityNet 1.3", ("AUC", "AR@100"), ours, theirs))
    return [comparison for comparison in found if comparison.ours]


def _whole_set(findings: Findings) -> str | None:
    if len(findings.splits) != 1 or not (test := (split := findings.splits[0]).test) or not findings.has("retrieval"):
        return None
    name = _SETS.get((len(split.train.labels), len(test.labels), len(set(test.labels))))
    if name == "UCF101":
        return name if all(map(_UCF_TEST_NAME.search, test.ids[0])) else None
    return name if findings.labels.splits and findings.labels.split == "1" else None
