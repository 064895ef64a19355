"""Lay the findings out as one page that needs nothing else."""

from collections.abc import Sequence
from datetime import date
from pathlib import Path
from typing import Any

import jinja2

from hico_eval import __version__
from hico_eval.datasets.videos import VideoFile
from hico_eval.files import refuse_foreign
from hico_eval.metrics.result import score_title
from hico_eval.report import checks, examples, plots
from hico_eval.report.findings import Findings
from hico_eval.report.published import comparisons
from hico_eval.report.verdicts import headline, judge
from hico_eval.store.inspection import failure_reasons

_MARK = b"<!doctype html>\n<!-- hico-eval report -->"
_SHOWN = {
    "retrieval": ("Retrieval", ("map", "recall/1", "recall/5")),
    "linear": ("Linear probe", ("top1", "top5", "mean_class")),
    "knn": ("k-NN", ("top1",)),
    "localize": ("Localization", ("auc", "ar/10", "ar/100", "map/average")),
}


def require_report_output(path: Path) -> None:
    def is_report(path: Path) -> bool:
        with path.open("rb") as file:
            return file.read(len(_MARK)) == _MARK

    refuse_foreign(path, "a report", is_report)


def render(findings: Findings, videos: Sequence[VideoFile]) -> bytes:
    entrants, verdicts = findings.entrants, judge(findings)
    first, train = entrants[0], findings.splits[0].train if findings.splits else None
    values: dict[str, Any] = {
        "findings": findings,
        "entrants": entrants,
        "headline": headline(findings, verdicts),
        "verdicts": verdicts,
        "score_rows": [
            (f"{title} {score_title(score)}", protocol, score)
            for protocol, (title, scores) in _SHOWN.items()
            for score in scores
            if findings.has(protocol) and score in first.results[protocol].scores
        ],
        "published": comparisons(findings),
        "reasons": [failure_reasons(entrant.store) for entrant in entrants],
        "leaks": _leaks(findings),
        "maps": [],
    }
    for number, entrant in enumerate(entrants):
        test = findings.splits[0].test if train else None
        ids = [*train.ids[number], *(test.ids[number] if test else ())] if train else list(entrant.store)
        labels = [*train.labels, *(test.labels if test else ())] if train else [""] * len(ids)
        values["maps"].append(plots.video_map(entrant, ids, labels))
    if findings.has("retrieval"):
        classifier, asked = "linear" if findings.has("linear") else "knn", examples.queries(findings)
        values |= {"recall_curves": plots.recall_curves(entrants), "classifier": classifier, "queries": asked}
        values["confusions"] = [examples.confusions(entrant, classifier) for entrant in entrants]
        values["thumbnails"] = examples.thumbnails(asked, videos) if videos else {}
        by_class = verdicts[0].best.detailed("retrieval").per_class
        values["classes"] = sorted(by_class, key=lambda label: by_class[label]["map"])
    if findings.has("localize"):
        values["proposal_curves"] = plots.proposal_curves(entrants)
        chosen = examples.localized(findings, verdicts[-1].best)
        values["timelines"] = [(kind, video.name, plots.timeline(video, entrants)) for kind, video in chosen]
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {"count": "{:,}".format, "points": "{:.1f}".format, "signed": "{:+.1f}".format}
    constants = {"colour": plots.colour, "likeness": checks.LIKENESS, "most_mapped": plots.MOST_MAPPED}
    page = environment.get_template("page.html").render(values | constants, version=__version__, today=date.today())
    return _MARK + page.encode("utf-8", "backslashreplace")


def _leaks(findings: Findings) -> int:
    """How many test videos every store takes for a training video."""
    if not (findings.splits and (test := findings.splits[0].test)):
        return 0
    doubled = [{twins.first for twins in entrant.checks.twins or ()} for entrant in findings.entrants]
    return sum(all(map(set.__contains__, doubled, ids, strict=True)) for ids in zip(*test.ids, strict=True))
