"""Read a recipe: one standalone TOML file, with the user's changes on top."""

import difflib
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ValidationError

from hico_eval.datasets.text import read_text
from hico_eval.errors import UsageError

Use = Literal["pretrain", "finetune", "localize"]

_PACKAGE = Path(__file__).parent.parent
_SHIPPED = {"pretrain": "pretrain/*.toml", "finetune": "evaluate/finetune-*.toml", "localize": "evaluate/bmn*.toml"}


def shipped_recipes(use: Use) -> dict[str, Path]:
    """A wheel carries each stage's folder inside the package; in a checkout it is at the top."""
    folder = _PACKAGE / "recipes" if (_PACKAGE / "recipes").is_dir() else _PACKAGE.parent.parent
    return {path.stem: path for path in sorted(folder.glob(_SHIPPED[use]))}


def read_recipe[R: BaseModel](kind: type[R], use: Use, recipe: str | Path, changes: Sequence[str] = ()) -> R:
    """`recipe` is a shipped one's name or a file, and each change is `key=value`."""
    shipped = shipped_recipes(use)
    path = shipped.get(str(recipe), Path(recipe))
    if not path.is_file():
        raise UsageError(f"There is no recipe {recipe}. Give a TOML file, or one of: {', '.join(shipped)}.")
    try:
        table = tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"{path} is not valid TOML: {error}.") from None
    known = list(_keys(kind))
    for key in flattened(table):
        _require_known(key, known, str(path))
    for change in changes:
        key, equals, text = (part.strip() for part in change.partition("="))
        if not equals:
            raise UsageError(f"--set takes key=value, as in --set epochs=10, not {change}.")
        _require_known(key, known, "--set")
        outer, _, inner = key.rpartition(".")
        (table.setdefault(outer, {}) if outer else table)[inner] = _value(text)
    try:
        return kind.model_validate(table)
    except ValidationError as error:
        raise UsageError(f"Recipe {recipe}: {'; '.join(map(_complaint, error.errors()))}.") from None


def flattened(table: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in table.items():
        flat |= flattened(value, f"{prefix}{key}.") if isinstance(value, dict) else {prefix + key: value}
    return flat


def _keys(kind: type[BaseModel]) -> Iterator[str]:
    schema = kind.model_json_schema()
    for key, field in schema["properties"].items():
        table = schema["$defs"].get(field.get("$ref", "").rpartition("/")[2], {}).get("properties")
        yield from (f"{key}.{inner}" for inner in table) if table else [key]


def _require_known(key: str, known: list[str], where: str) -> None:
    if key in known:
        return

    def likeness(other: str) -> float:
        spellings = ((key.lower(), other), (key.lower().rpartition(".")[2], other.rpartition(".")[2]))
        ratios = [difflib.SequenceMatcher(None, *pair).ratio() for pair in spellings]
        return max(ratios) + ratios[0] / 100

    best = max(known, key=likeness)
    hint = f"Did you mean {best}?" if likeness(best) > 0.7 else f"The settings are {', '.join(known)}."
    raise UsageError(f"{where}: there is no setting {key}. {hint}")


def _value(text: str) -> Any:
    """TOML where it is TOML. Shells drop quotes, so `r3d18` and `[contrast,topic]` are words."""
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        return [_value(item.strip()) for item in text[1:-1].split(",")] if text.startswith("[") else text


def _complaint(error: Mapping[str, Any]) -> str:
    key, message = ".".join(map(str, error["loc"])), error["msg"].removeprefix("Value error, ")
    if error["type"] == "missing":
        return f"{key} is missing"
    return f"{key}: {message}".lstrip(": ") + ("" if isinstance(error["input"], dict) else f", not {error['input']!r}")
