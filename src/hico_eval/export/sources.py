"""Export whatever a user names."""

from pathlib import Path
from typing import Any

from hico_eval.errors import UsageError, require_extra
from hico_eval.export import Feeding, is_hub_model
from hico_eval.export.checking import Export, require_model_output


def export_source(
    source: str, path: Path, changes: dict[str, Any] | None = None, *, seed: int = 0, feeding: Feeding | None = None
) -> Export:
    """`changes` are the clip settings that the user gave in place of the source's own."""
    require_model_output(path)
    changes, feeding = changes or {}, feeding or Feeding()
    if source.lower().endswith(".onnx"):
        from hico_eval.export.foreign import export_foreign

        return export_foreign(Path(source), path, feeding, changes)
    if feeding != Feeding():
        raise UsageError(f"--layout, --mean and their like are for an ONNX file. {source} says these things itself.")
    require_extra("hub" if is_hub_model(source) else "train", "torch", "onnxscript")
    from hico_eval.export.tracing import export_hub_network, export_network
    from hico_eval.models.checkpoint import load_encoder
    from hico_eval.models.hub import load_hub_network

    if is_hub_model(source):
        network = load_hub_network(source)
        kind, _, name = source.partition(":")
        title = f"{kind}:{Path(name).resolve().name}" if Path(name).is_dir() else source
        return export_hub_network(network, network.clip.changed(**changes), path, title)
    encoder = load_encoder(source, changes, seed)
    return export_network(encoder, encoder.spec.clip, path)
