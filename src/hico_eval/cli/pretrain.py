"""hico-pretrain."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from hico_eval.cli.scores import FOLDERS, LabelOptions
from hico_eval.cli.shell import SOME_VIDEOS_FAILED, JsonFlag, failures_json, new_app, print_json, results, run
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

app = new_app("hico-pretrain")


@app.default
def pretrain(
    *,
    recipe: str,
    videos: list[str],
    output: Annotated[Path, Parameter(name=["--output", "-o"])],
    changes: Changes = None,
    seed: Seed = None,
    labels: LabelOptions = FOLDERS,
    resources: ResourceOptions = WHOLE_MACHINE,
    as_json: JsonFlag = False,
) -> int:
    """Train a network on unlabelled, untrimmed videos. The same command resumes.

    With labels, their test videos are kept out of training, and a k-NN score on them is logged as it goes.

    Example: hico-pretrain --recipe hico-small --videos my_videos/ -o run

    Parameters
    ----------
    recipe
        A TOML file, or a shipped recipe: hico-small, simclr-small and vid-small suit two cores.
    videos
        Videos, folders (searched recursively) or text lists of paths.
    output
        The run's folder.
    """
    require_training()
    from hico_eval.pretrain.settings import PretrainRecipe
    from hico_eval.training.recipes import read_recipe

    settings = read_recipe(PretrainRecipe, "pretrain", recipe, all_changes(changes, seed))
    from hico_eval.pretrain import job

    with training_progress() as watch:
        done = job.pretrain(settings, videos, output, labels=labels, resources=resources, watch=watch)
    if not speaks():
        return 0
    if as_json:
        print_json({**asdict(done), "checkpoint": str(done.checkpoint), "left_out": failures_json(done.left_out)})
    else:
        results.print(
            f"{done.checkpoint}: {done.steps:,} steps on {done.videos:,} videos, {len(done.left_out):,} left out."
        )
        for name, value in done.scores.items():
            results.print(f"  {name.replace('_', ' '):<26}{value:8.3f}")
        results.print(f"Next: hico-export {done.checkpoint} -o model.onnx")
    return SOME_VIDEOS_FAILED if done.left_out else 0


def main() -> None:
    run(app)
