import re
from pathlib import Path

import pytest
import torch
from support.training import tiny_recipe

from hico_eval.errors import UsageError
from hico_eval.evaluate.finetune_settings import FinetuneRecipe
from hico_eval.pretrain.objectives import build_objective
from hico_eval.pretrain.settings import PretrainRecipe
from hico_eval.training.recipes import read_recipe, shipped_recipes


@pytest.mark.parametrize(("use", "kind"), [("pretrain", PretrainRecipe), ("finetune", FinetuneRecipe)])
def test_every_shipped_recipe_parses(use, kind):
    assert len([read_recipe(kind, use, name) for name in shipped_recipes(use)]) > 5


def test_every_ablation_in_the_readme_is_another_loss_or_sampling_that_trains_every_head():
    readme = (Path(__file__).parents[2] / "pretrain/README.md").read_text()
    rows = re.findall(r"^\| [^|]+\| `--set ([^`]+)` \|", readme, re.MULTILINE)
    assert len(rows) > 25
    seen = set()
    for row in rows:
        recipe = tiny_recipe("vid-small" if "vid." in row else "hico-small", *row.replace("'", "").split())
        assert recipe not in seen, row
        seen.add(recipe)
        objective = build_objective(recipe)
        features = torch.randn(clips := 4 * objective.clips_a_video, objective.backbone.width)
        objective.losses(features, torch.zeros(clips, 2, dtype=torch.int64))["loss"].backward()
        assert all(weight.grad is not None for weight in objective.head.parameters()), row


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("epoch=3", "Did you mean epochs"),
        ("lr=0.1", "Did you mean optimizer.lr"),
        ("clip.frame=8", "Did you mean clip.frames"),
        ("Hico.Gradual=false", "Did you mean hico.gradual"),
        ("epochs", "key=value"),
        ("epochs=-1", "epochs: .*greater than or equal to 0"),
        ("epochs=many", "epochs: .*integer"),
        ("backbone=r3d", "r3d18"),
        ("optimizer.lr=nan", "optimizer.lr"),
        ("vid.most_gap=6", "no use for vid.most_gap"),
        ("clip.size=500", "Raise resize"),
    ],
)
def test_a_wrong_setting_is_named(change, message):
    with pytest.raises(UsageError, match=message):
        tiny_recipe("hico-small", change)


def test_a_recipe_file_may_come_from_windows_and_its_misspelt_keys_are_named(tmp_path):
    text = shipped_recipes("pretrain")["hico-s3dg"].read_text()
    (path := tmp_path / "mine.toml").write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert read_recipe(PretrainRecipe, "pretrain", path) == read_recipe(PretrainRecipe, "pretrain", "hico-s3dg")
    path.write_text(text.replace("[optimizer]", "[optimiser]"))
    with pytest.raises(UsageError, match=r"Did you mean optimizer\.name"):
        read_recipe(PretrainRecipe, "pretrain", path)
