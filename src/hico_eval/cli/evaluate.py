"""hico-eval."""

from functools import partial
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from hico_eval.cli.localize import localize, proposals, propose
from hico_eval.cli.report import explain, report
from hico_eval.cli.scores import FOLDERS, LabelOptions, ResultFile, require_result_output, show
from hico_eval.cli.shell import SOME_VIDEOS_FAILED, JsonFlag, new_app, run
from hico_eval.cli.training import (
    WHOLE_MACHINE,
    Changes,
    ResourceOptions,
    Seed,
    all_changes,
    require_training,
    speaks,
    training_progress,
)

app = new_app(
    "hico-eval",
    "Say how good features are.\n\nExample: hico-eval retrieval --feats features.h5 --splits ucfTrainTestlist/",
)

Stores = Annotated[list[str], Parameter(help="A store, or several to compare with the first.")]
Shots = Annotated[int | None, Parameter(help="Train on only this many videos a class; the mean of ten draws.")]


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


@app.command
def linear(
    *,
    feats: Stores,
    labels: LabelOptions = FOLDERS,
    shots: Shots = None,
    output: ResultFile = None,
    as_json: JsonFlag = False,
) -> None:
    """Train a linear classifier on stored features, and report its accuracy.

    With no labels, folders are the classes and the score is cross-validated.

    Example: hico-eval linear --feats features.h5 --splits ucfTrainTestlist/ --split all
    """
    from hico_eval.evaluate.examples import evaluate_stores
    from hico_eval.evaluate.few_shot import with_shots
    from hico_eval.evaluate.linear import evaluate_linear

    require_result_output(output)
    show(evaluate_stores(with_shots(evaluate_linear, shots), feats, labels), as_json=as_json, output=output)


@app.command
def knn(
    *,
    feats: Stores,
    labels: LabelOptions = FOLDERS,
    k: Annotated[int, Parameter(name=["--k", "-k"], help="How many neighbours vote.")] = 20,
    temperature: Annotated[float, Parameter(help="A vote weighs exp(cosine / temperature).")] = 0.07,
    shots: Shots = None,
    output: ResultFile = None,
    as_json: JsonFlag = False,
) -> None:
    """Classify each test video by its nearest training videos, and report the accuracy.

    With no labels, folders are the classes and each video is classified by all the others.

    Example: hico-eval knn --feats ours.h5 theirs.h5 --train train.txt --test test.txt
    """
    from hico_eval.evaluate.examples import evaluate_stores
    from hico_eval.evaluate.few_shot import with_shots
    from hico_eval.evaluate.knn import evaluate_knn

    require_result_output(output)
    evaluator = with_shots(partial(evaluate_knn, k=k, temperature=temperature), shots)
    show(evaluate_stores(evaluator, feats, labels), as_json=as_json, output=output)


@app.command
def finetune(
    *,
    checkpoint: str,
    videos: list[str],
    output: Annotated[Path, Parameter(name=["--output", "-o"])],
    recipe: str = "finetune-small",
    changes: Changes = None,
    freeze: bool = False,
    scratch: bool = False,
    seed: Seed = None,
    labels: LabelOptions = FOLDERS,
    resources: ResourceOptions = WHOLE_MACHINE,
    as_json: JsonFlag = False,
) -> int:
    """Train a whole network on labelled videos, and report its accuracy. The same command resumes.

    With no labels, folders are the classes and a fifth of each is kept for testing.

    Example: hico-eval finetune --checkpoint run/checkpoint.pt --videos videos/ --splits ucfTrainTestlist/ -o tuned

    Parameters
    ----------
    checkpoint
        A checkpoint or run folder, an official HiCo .pyth, or random:NAME to train from scratch.
    videos
        Videos, folders (searched recursively) or text lists of paths.
    output
        The run's folder.
    recipe
        A TOML file, or a shipped recipe such as finetune-hico-s3dg or finetune-vid.
    freeze
        Train only the classifier, with augmentation: the papers' linear protocol.
    scratch
        Take the checkpoint's network and clip but not its weights, as the baseline.
    """
    require_training()
    from hico_eval.evaluate.finetune_settings import FinetuneRecipe
    from hico_eval.training.recipes import read_recipe

    switches = [f"{name}=true" for name, on in (("freeze", freeze), ("scratch", scratch)) if on]
    settings = read_recipe(FinetuneRecipe, "finetune", recipe, all_changes(changes, seed) + switches)
    from hico_eval.evaluate.finetune import finetune

    with training_progress() as watch:
        result = finetune(checkpoint, settings, videos, labels, output, resources=resources, watch=watch)
    if not speaks():
        return 0
    show([result], as_json=as_json, output=output / "result.json")
    return SOME_VIDEOS_FAILED if result.details["left_out"] else 0


for command in (localize, propose, proposals, report, explain):
    app.command(command)


def main() -> None:
    run(app)
