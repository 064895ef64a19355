"""hico-eval."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from hico_eval.cli.scores import ResultFile, require_result_output, show
from hico_eval.cli.shell import JsonFlag, new_app, run
from hico_eval.datasets.splits import Labels

app = new_app(
    "hico-eval",
    "Say how good features are.\n\nExample: hico-eval retrieval --feats features.h5 --splits ucfTrainTestlist/",
)

Stores = Annotated[list[Path], Parameter(help="A store, or several to compare with the first.")]
LabelOptions = Annotated[Labels, Parameter(name="*", group="Labels")]
FOLDERS = Labels()


@app.command
def retrieval(
    *, feats: Stores, labels: LabelOptions = FOLDERS, output: ResultFile = None, as_json: JsonFlag = False
) -> None:
    """Search the training videos with each test video, and report recall at k and mAP.

    With no labels, folders are the classes and each video is ranked against all the others.

    Example: hico-eval retrieval --feats features.h5 --train train.txt --test test.txt
    """
    from hico_eval.evaluate.examples import evaluate_stores
    from hico_eval.evaluate.retrieval import evaluate_retrieval

    require_result_output(output)
    show(evaluate_stores(evaluate_retrieval, feats, labels), as_json=as_json, output=output)


def main() -> None:
    run(app)
