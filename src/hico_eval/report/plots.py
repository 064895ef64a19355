"""The report's charts, each as an SVG picture in a data URL."""

import base64
import io
import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from hico_eval.datasets.annotations import AnnotatedVideo
from hico_eval.evaluate.retrieval import KS
from hico_eval.report.checks import some_of
from hico_eval.report.findings import Entrant
from hico_eval.search.exact import normalise

COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#5d3a9b", "#8c564b", "#222222", "#b8b000")
MOST_MAPPED = 1500
PROPOSALS_A_SEGMENT = 2
_STYLE: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "",
    "text.parse_math": False,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
}


def colour(number: int) -> str:
    return COLOURS[number % len(COLOURS)]


def recall_curves(entrants: Sequence[Entrant]) -> str:
    with _chart(4.6, 3.1) as (axes, save):
        for number, entrant in enumerate(entrants):
            result, names = entrant.results["retrieval"], [f"recall/{k}" for k in KS]
            axes.plot(KS, [result.scores[name] for name in names], "o-", color=colour(number), markersize=4)
            low, high = np.transpose([result.intervals[name] for name in names])
            axes.fill_between(KS, low, high, color=colour(number), alpha=0.13, linewidth=0)
        axes.set(xscale="log", xlabel="k", ylabel="R@k (%)", ylim=(0, 102))
        axes.set_xticks(KS, map(str, KS))
        axes.minorticks_off()
        axes.legend(axes.lines, [_label(entrant.name) for entrant in entrants], loc="lower right")
        return save()


def proposal_curves(entrants: Sequence[Entrant]) -> str:
    with _chart(4.6, 3.1) as (axes, save):
        for number, entrant in enumerate(entrants):
            curve = entrant.results["localize"].details["curve"]
            axes.plot(curve["an"], curve["ar"], color=colour(number))
        axes.set(xlabel="Proposals a video (AN)", ylabel="Average recall (%)", ylim=(0, 102), xlim=(0, 100))
        axes.legend(axes.lines, [_label(entrant.name) for entrant in entrants], loc="lower right")
        return save()


def video_map(entrant: Entrant, ids: Sequence[str], labels: Sequence[str]) -> str | None:
    """t-SNE of a sample. The largest classes have colours, and the rest are grey."""
    from sklearn.decomposition import PCA
    from sklearn.manifold import TSNE

    if len(rows := some_of(len(ids), MOST_MAPPED)) < 5 or entrant.checks.effective_rank < 1 or entrant.store.width < 2:
        return None
    vectors, shown = normalise(entrant.store.mean_features(ids[row] for row in rows)), np.array(labels, object)[rows]
    reduced = PCA(min(50, *vectors.shape), random_state=0).fit_transform(vectors)
    points = TSNE(perplexity=min(30, len(rows) / 4), max_iter=500, random_state=0).fit_transform(reduced)
    classes = sorted(label for label, _ in Counter(shown).most_common(len(COLOURS)) if label)
    with _chart(4.6, 4.3) as (axes, save):
        axes.plot(*points[~np.isin(shown, classes)].T, ".", color="#b9c0c8", markersize=4)
        for number, label in enumerate(classes):
            axes.plot(*points[shown == label].T, "o^s"[number % 3], color=colour(number), markersize=3.5)
        if classes:
            layout: Any = {"loc": "upper center", "bbox_to_anchor": (0.5, 0), "ncols": 3, "columnspacing": 0.6}
            axes.legend(axes.lines[1:], [_label(label, 18) for label in classes], fontsize=8, handletextpad=0, **layout)
        axes.set_axis_off()
        return save()


def timeline(video: AnnotatedVideo, entrants: Sequence[Entrant]) -> str:
    """The true segments, and under them each store's best proposals, the best at the top."""
    with _chart(7, 0.8 + 0.55 * len(entrants)) as (axes, save):
        for start, end, _ in video.segments:
            axes.axvspan(start, end, facecolor="#eef0f3", edgecolor="white")
            axes.barh(0, end - start, 0.4, start, color="#39424d", edgecolor="white", linewidth=0.8)
        for number, entrant in enumerate(entrants):
            found = entrant.proposals[video.name]
            best = found.times[np.argsort(-found.scores)[: min(max(PROPOSALS_A_SEGMENT * len(video.segments), 5), 60)]]
            axes.hlines(number + np.linspace(0.6, 1.4, len(best)), *best.T, color=colour(number), linewidth=2)
        axes.set_yticks(range(len(entrants) + 1), ["truth", *(_label(entrant.name, 18) for entrant in entrants)])
        axes.set(xlabel="Seconds", ylim=(len(entrants) + 0.55, -0.35), xlim=(0, None))
        return save()


@contextmanager
def _chart(width: float, height: float) -> Iterator[tuple[Axes, Callable[[], str]]]:
    def save() -> str:
        figure.savefig(content := io.BytesIO(), format="svg", metadata={"Date": None})
        return f"data:image/svg+xml;base64,{base64.b64encode(content.getvalue()).decode()}"

    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # The reader's browser draws the text.
        figure = Figure((width, height), layout="constrained")
        yield figure.subplots(), save


def _label(text: str, most: int = 30) -> str:
    text = "".join(filter(str.isprintable, text))
    return text if len(text) <= most else f"{text[: most - 1]}…"
