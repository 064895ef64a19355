"""A run's folder: its checkpoint, its resolved recipe and its logs."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import tomli_w
import torch

from hico_eval.errors import HicoError, name_some
from hico_eval.files import DRAFT_SUFFIX, atomic_output, sole_writer
from hico_eval.models.checkpoint import FORMAT_VERSION, read_tensors
from hico_eval.training.recipes import flattened
from hico_eval.training.settings import Settings
from hico_eval.training.team import Team

CHECKPOINT = "checkpoint.pt"
_HEADER = "# The resolved recipe of this hico-eval run.\n"


@contextmanager
def open_run(path: Path, recipe: Settings, inputs: dict[str, Any], team: Team) -> Iterator[Run]:
    """Start or resume the run in `path`. `inputs` names what else must stay the same, such as the labels."""
    with ExitStack() as stack:
        if team.leads:
            _refuse_foreign(path)
            path.mkdir(parents=True, exist_ok=True)
            stack.enter_context(sole_writer(path / ".lock", f"Another run is training in {path}. Wait for it."))
        run = Run(path, recipe.model_dump(exclude_none=True), inputs)
        # Everyone has read the checkpoint before the leader can replace it.
        if len(set(team.pooled([run.step]))) > 1:
            raise HicoError(f"The processes see different checkpoints in {path}. Put it on a shared file system.")
        if team.leads:
            for draft in path.glob(f".*{DRAFT_SUFFIX}"):
                draft.unlink()
            with atomic_output(path / "recipe.toml") as draft:
                draft.write_text(_HEADER + tomli_w.dumps(run.recipe), encoding="utf-8")
        yield run


class Run:
    def __init__(self, path: Path, recipe: dict[str, Any], inputs: dict[str, Any]):
        self.path, self.recipe, self._inputs = path, recipe, inputs
        self.saved = read_tensors(path / CHECKPOINT) if (path / CHECKPOINT).exists() else {}
        """The checkpoint to resume from; empty in a new run."""
        self.step: int = self.saved.get("step", 0)
        self.finished = bool(self.saved) and "optimizer_state" not in self.saved
        self.fields: dict[str, Any] = {}
        """What each checkpoint says beside the state of training."""
        if self.saved:
            before = flattened(self.saved.get("recipe", {}) | self.saved.get("inputs", {}))
            now = flattened(recipe | inputs)
            changes = [
                f"{key} {before.get(key, 'unset')}, not {now.get(key, 'unset')}"
                for key in before | now
                if before.get(key) != now.get(key)
            ]
            if changes:
                raise HicoError(
                    f"{path} holds a run with {name_some(changes)}. Undo the change to resume it, or choose a new "
                    "folder with -o."
                )

    def save(self, state: dict[str, Any]) -> None:
        content = {"format_version": FORMAT_VERSION, "recipe": self.recipe, "inputs": self._inputs, **self.fields}
        try:
            with atomic_output(self.path / CHECKPOINT) as draft:
                torch.save(content | state, draft)
        except (OSError, RuntimeError) as error:  # torch reports a failed write as the latter.
            raise HicoError(
                f"Can't write {self.path / CHECKPOINT}; is the disk full? The last checkpoint is intact, so fix this "
                f"and run the same command. ({str(error).splitlines()[0]})"
            ) from None


class Journal:
    """One JSON line a step, and the same numbers for TensorBoard. It drops what came after step `kept`."""

    def __init__(self, folder: Path, kept: int):
        from torch.utils.tensorboard import SummaryWriter

        self._file = (folder / "log.jsonl").open("a+b", buffering=0)
        with (folder / "log.jsonl").open("rb") as old:
            self._file.truncate(sum(len(line) for _, line in zip(range(kept), old, strict=False) if line[-1] == 10))
        self._board = SummaryWriter(str(folder / "tensorboard"), purge_step=kept + 1, max_queue=1000)

    def write(self, step: int, numbers: dict[str, float]) -> None:
        rounded = {name: float(f"{value:.6g}") for name, value in numbers.items()}
        self._file.write(json.dumps({"step": step, **rounded}).encode() + b"\n")
        for name, value in numbers.items():
            self._board.add_scalar(name, value, step)

    def close(self) -> None:
        self._file.close()
        self._board.close()


def digest(*parts: bytes) -> str:
    """A short name for some content, for a run's `inputs`."""
    return hashlib.sha256(b"".join(parts)).hexdigest()[:12]


def _refuse_foreign(path: Path) -> None:
    recipe = path / "recipe.toml"
    if recipe.is_file() and recipe.read_bytes().startswith(_HEADER.encode()):
        return
    if path.is_file() or (path.is_dir() and any(file.name[0] != "." for file in path.iterdir() if _is_written(file))):
        raise HicoError(f"{path} exists and is not a run's folder, so it was left alone. Choose another name with -o.")


def _is_written(file: Path) -> bool:
    """A scheduler's own logs may share the folder."""
    return file.suffix in (".pt", ".toml", ".jsonl", ".json", ".csv") or file.is_dir()
