"""An extractor whose model runs on a Ray cluster."""

import logging
from collections.abc import Generator, Sequence
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import Any

from hico_eval import __version__
from hico_eval.cluster.connection import LOCAL, connected
from hico_eval.cluster.dispatch import Dispatcher, Slot, slots_of
from hico_eval.errors import HicoError, UsageError, require_extra
from hico_eval.extract import precision as reduced
from hico_eval.extract.extractor import Extractor
from hico_eval.extract.pipeline import Attempt, Effort, Job, Outcome, SavedRows
from hico_eval.machine import gpu_number
from hico_eval.runtime.choice import Target

log = logging.getLogger(__name__)


class RayExtractor(Extractor):
    """Takes `Extractor`'s options, with `cores` for each actor. This machine's own cores only calibrate int8."""

    def __init__(self, address: str, model: str, *, device: str = "auto", **options: Any):
        require_extra("ray", "ray")
        if gpu_number(device) is not None and device != "cuda":
            raise UsageError("With --ray, Ray gives each actor its GPU. Use --device cuda.")
        self._address, self._device, self._options = address, device, options
        self._heard: dict[str, Any] = {}
        self._connection = ExitStack()
        here: dict[str, Any] = options if device == "cpu" else options | {"runtime": "auto"}
        super().__init__(model, device="cpu", **here)

    def close(self) -> None:
        self._connection.close()
        super().close()

    @property
    def target(self) -> Target:
        return Target(self._heard["runtime"], self._heard["device"]) if self._heard else super().target

    @property
    def notes(self) -> dict[str, Any]:
        return super().notes | self._heard

    def run(
        self, jobs: Sequence[Job], saved: SavedRows = lambda video_id: {}, effort: Effort | None = None
    ) -> Generator[Outcome | Attempt | None]:
        ray, on_gpus = self._ray, self._on_gpus
        model, int8 = ray.put(self.model), ray.put(self._int8)
        home = str(Path.home()) if self._address == LOCAL else None

        def slots() -> list[Slot]:
            return list(slots_of(ray.nodes(), on_gpus, self._options.get("cores")))

        def load(actor: Any, slot: Slot) -> Any:
            options = self._options | {"device": "cuda" if on_gpus else "cpu", "cores": max(slot.cores, 1)}
            return actor.load.remote(__version__, model, int8, options, home)

        yield from Dispatcher(ray, slots, load, self._heard).run(jobs, saved, effort or Effort())
        self.agreement = reduced.agreement_in(self._heard)
        if self.agreement:
            log.info("%s.", reduced.in_words(self.precision, self.agreement))

    @cached_property
    def _ray(self) -> Any:
        """A run with nothing to do never connects."""
        return self._connection.enter_context(connected(self._address))

    @property
    def _on_gpus(self) -> bool:
        present = self._ray.cluster_resources().get("GPU", 0) >= 1
        if self._device == "cuda" and not present:
            raise HicoError("--device cuda was asked for, but the Ray cluster has no GPU. See ray status.")
        return present and self._device != "cpu" and self._options.get("runtime") != "openvino"
