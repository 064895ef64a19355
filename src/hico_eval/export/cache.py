"""Hub models for extraction in one step: each is exported once, into the user's cache."""

import hashlib
import logging
from pathlib import Path

from hico_eval.errors import require_extra
from hico_eval.export import is_hub_model
from hico_eval.files import cache_folder, file_safe

log = logging.getLogger(__name__)


def model_path(model: str | Path) -> Path:
    """An ONNX file's own path, or the cached export of `timm:NAME` or `hf:NAME`."""
    if not is_hub_model(source := str(model)):
        return Path(model)
    kind, _, name = source.partition(":")
    identity = source
    if (folder := Path(name)).is_dir():  # A local model can be trained on and saved again.
        files = [(file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in sorted(folder.iterdir())]
        identity = repr((kind, str(folder.resolve()), files))
    path = (
        cache_folder("models")
        / f"{file_safe(folder.name)[:80]}-{hashlib.sha256(identity.encode()).hexdigest()[:12]}.onnx"
    )
    if not path.exists():
        require_extra("hub", "torch", "onnxscript")
        from hico_eval.export.sources import export_source

        log.info("Exporting %s once, to %s.", source, path)
        export_source(source, path)
    return path
