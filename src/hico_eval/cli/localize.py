"""hico-eval's commands for temporal localization."""

import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from hico_eval.cli.scores import ResultFile, require_result_output, show
from hico_eval.cli.shell import JsonFlag, messages, print_json, results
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
from hico_eval.datasets.annotations import Partition

Annotations = Annotated[
    list[Path],
    Parameter(help="ActivityNet-style JSON, THUMOS14's folder, or a CSV of video,label,start,end,subset."),
]
Thresholds = Annotated[
    Literal["auto", "activitynet", "thumos"], Parameter(help="Whose IoU thresholds to use; auto goes by the names.")
]
USUAL_SUBSETS = Partition()


def localize(
    *,
    feats: Annotated[list[str], Parameter(help="A store, or several to compare with the first.")],
    annotations: Annotations,
    output: Annotated[Path | None, Parameter(name=["--output", "-o"], help="The run's folder.")] = None,
    recipe: Annotated[str, Parameter(help="A TOML file, or a shipped recipe.")] = "bmn",
    changes: Changes = None,
    seed: Seed = None,
    thresholds: Thresholds = "auto",
    partition: Annotated[Partition, Parameter(name="*", group="Subsets")] = USUAL_SUBSETS,
    resources: ResourceOptions = WHOLE_MACHINE,
    as_json: JsonFlag = False,
) -> None:
    """Train BMN on stored features, and report AR@AN, AUC and detection mAP. With -o, the same command resumes.

    Example: hico-eval localize --feats features.h5 --annotations activity_net.json -o bmn
    """
    require_training()
    from hico_eval.datasets.annotation_files import read_annotations
    from hico_eval.localize.settings import BmnRecipe
    from hico_eval.training.recipes import read_recipe

    settings = read_recipe(BmnRecipe, "localize", recipe, all_changes(changes, seed))
    videos, result_file = read_annotations(annotations), output and output / "result.json"
    require_result_output(result_file)
    from hico_eval.localize import job

    with ExitStack() as stack:
        if not output:
            messages.print("Without -o, the network is not kept and the run can't resume.")
        folder = output or Path(stack.enter_context(tempfile.TemporaryDirectory()))
        watch = stack.enter_context(training_progress())
        found = job.localize(
            feats,
            videos,
            settings,
            folder,
            partition=partition,
            thresholds=thresholds,
            resources=resources,
            watch=watch,
        )
    if speaks():
        show(found, as_json=as_json, output=result_file)


def propose(
    *,
    run: Annotated[Path, Parameter(help="The folder that hico-eval localize wrote.")],
    feats: Annotated[str, Parameter(help="A store from the same model as the run's.")],
    output: Annotated[Path, Parameter(name=["--output", "-o"], help="NAME.json in ActivityNet's form, or NAME.csv.")],
    labelled: Annotated[bool, Parameter(help="Give each segment a class: detections, not proposals.")] = False,
    resources: ResourceOptions = WHOLE_MACHINE,
    as_json: JsonFlag = False,
) -> None:
    """Find segments in new videos with a trained run.

    Example: hico-eval propose --run bmn --feats new.h5 --labelled -o found.csv
    """
    require_training()
    from hico_eval.datasets.predictions import require_predictions_output, write_predictions
    from hico_eval.localize import job

    require_predictions_output(output)
    with training_progress() as watch:
        found = job.propose(run, feats, labelled=labelled, resources=resources, watch=watch)
    if not speaks():
        return
    write_predictions(output, found)
    count = sum(len(predicted.scores) for predicted in found.values())
    if as_json:
        print_json({"output": str(output), "videos": len(found), "segments": count})
    else:
        results.print(f"{output}: {count:,} segments in {len(found):,} videos, best first.")


def proposals(
    *,
    results: Annotated[Path, Parameter(help="ActivityNet's results JSON, or a CSV of video,start,end,score,label.")],
    annotations: Annotations,
    subset: Annotated[str | None, Parameter(help="The default is validation, or the one with results.")] = None,
    thresholds: Thresholds = "auto",
    output: ResultFile = None,
    as_json: JsonFlag = False,
) -> None:
    """Score any tool's proposals or detections, as ActivityNet's official program does.

    Example: hico-eval proposals --results proposals.json --annotations activity_net.json
    """
    from hico_eval.datasets.annotation_files import read_annotations
    from hico_eval.datasets.predictions import read_predictions
    from hico_eval.evaluate.proposals import evaluate_results

    require_result_output(output)
    result = evaluate_results(read_predictions(results), read_annotations(annotations), subset, thresholds)
    show([result], as_json=as_json, output=output)
