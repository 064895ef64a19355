"""onnxruntime's sessions, and the runtime that uses one on the CPU."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray

from hico_eval.errors import ModelError
from hico_eval.runtime import RuntimeName
from hico_eval.runtime.model_file import INPUT, OUTPUT, ModelFile

Providers = list[tuple[str, dict[str, Any]]]
CPU: Providers = [("CPUExecutionProvider", {})]


@contextmanager
def explained(doing: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # onnxruntime's errors share no other base class.
        raise ModelError(f"onnxruntime can't {doing}: {error}") from None


def open_session(content: bytes, name: str, providers: Providers = CPU) -> Any:
    """A session that runs wholly on `providers`, or not at all."""
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = 1
    settings.log_severity_level = 4
    if providers != CPU:  # Else single nodes are moved to the CPU.
        settings.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    with explained(f"load {name}"):
        # Without enable_fallback=0, a provider that fails is replaced by the CPU, at the start or in any run.
        session = onnxruntime.InferenceSession(content, settings, providers=providers, enable_fallback=0)
    if lacking := [provider for provider, _ in providers if provider not in session.get_providers()]:
        raise ModelError(f"onnxruntime can't load the libraries of {lacking[0]}.")  # It only logs that.
    return session


class CpuRuntime:
    name: RuntimeName = "onnxruntime"
    device = "cpu"
    batch_size = 1

    def __init__(self, model: ModelFile, cores: int):
        self.lanes, self._model_name, self._session = cores, model.name, open_session(model.content, model.name)

    def run(self, clips: NDArray[np.uint8]) -> NDArray[np.float32]:
        with explained(f"run {self._model_name}"):
            return self._session.run([OUTPUT], {INPUT: clips})[0]
