"""Print and save evaluation results."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

from hico_eval.cli.shell import print_json, printable, results, spelt_counts
from hico_eval.datasets.splits import Labels
from hico_eval.files import atomic_output, refuse_foreign

if TYPE_CHECKING:
    from hico_eval.metrics.result import Result

ResultFile = Annotated[
    Path | None, Parameter(name=["--output", "-o"], help="Save the result, with each video's prediction, as JSON.")
]

LabelOptions = Annotated[Labels, Parameter(name="*", group="Labels")]
FOLDERS = Labels()


def require_result_output(path: Path | None) -> None:
    def is_result(path: Path) -> bool:
        with path.open("rb") as file:
            return file.read(64).lstrip(b"{ \r\n").startswith(b'"protocol"')

    if path:
        refuse_foreign(path, "a saved result", is_result)


def show(found: Sequence[Result], *, as_json: bool, output: Path | None = None) -> None:
    """With several stores, each later one is also given as its paired difference from the first."""
    if output:
        with atomic_output(output) as draft:
            draft.write_text(json.dumps(_as_json(found, predictions=True), indent=1), encoding="utf-8")
    if as_json:
        print_json(_as_json(found, predictions=False))
        return
    from rich.table import Table

    from hico_eval.metrics.result import score_title

    columns = [(str(result.details.get("store", "score")), result) for result in found]
    if len(found) == 1 and found[0].splits:
        columns = [*((f"split {name}", split) for name, split in found[0].splits.items()), ("mean", found[0])]
    differences = [result - found[0] for result in found[1:]]
    table = Table("", *(printable(title) for title, _ in columns), *["difference"] * len(differences), box=None)
    for name in found[0].scores:
        cells = [_cell(result, name, "") for _, result in columns]
        table.add_row(score_title(name), *cells, *(_cell(difference, name, "+") for difference in differences))
    results.print(table, soft_wrap=False)
    notes = [
        "Percent, with 95% intervals." + (" * marks a difference whose interval leaves out 0." * bool(differences))
    ]
    for name, result in (found[0].splits or {"": found[0]}).items():
        counts = spelt_counts(result.details)
        if result.details.get("missing"):
            counts.append(f"coverage {result.details['coverage']:.1f}%")
        counts += [f"{key} {value}" for key in ("subset", "thresholds") if (value := result.details.get(key))]
        notes.append(f"{f'Split {name}' if name else 'Counts'}: {', '.join(counts)}.")
    results.print(printable("\n".join(notes)))


def _as_json(found: Sequence[Result], predictions: bool) -> dict[str, Any]:
    if len(found) == 1:
        return found[0].to_json(predictions=predictions)
    return {
        "protocol": found[0].protocol,
        "stores": [result.to_json(predictions=predictions) for result in found],
        "differences": [
            {"store": result.details["store"], "minus": found[0].details["store"], **(result - found[0]).to_json()}
            for result in found[1:]
        ],
    }


def _cell(result: Result, name: str, sign: str) -> str:
    text = f"{result.scores[name]:{sign}5.1f}"
    if name not in result.resampled:
        return text
    low, high = result.intervals[name]
    return f"{text} ({low:{sign}.1f} to {high:{sign}.1f})" + (" *" if sign and low * high > 0 else "")
