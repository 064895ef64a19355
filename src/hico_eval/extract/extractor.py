"""A model with its decoders, ready to turn videos into features."""

import threading
import weakref
from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path
from typing import Self, get_args

from hico_eval import __version__
from hico_eval.clips import Sampling
from hico_eval.datasets.videos import VideoFile
from hico_eval.errors import UsageError, VideoError, require_extra
from hico_eval.extract.decoder import Decoder
from hico_eval.extract.messages import Request
from hico_eval.extract.pipeline import Attempt, Job, Outcome, Pipeline, SavedRows
from hico_eval.machine import usable_cores
from hico_eval.runtime import Precision, Runtime, RuntimeName
from hico_eval.runtime.choice import Target, choose_targets, load_runtime
from hico_eval.runtime.model_file import read_model
from hico_eval.store.layout import Clips, Recipe, Source
from hico_eval.video import DecoderName


class Extractor:
    """Features from an ONNX model. The arguments are `hico-extract`'s options. Threads may share one.

    >>> clips = Extractor("s3dg.onnx").extract("match.mp4")
    """

    def __init__(
        self,
        model: str | Path,
        *,
        stride: float | None = None,
        clips: int | None = None,
        device: str = "auto",
        precision: Precision = "fp32",
        runtime: RuntimeName = "auto",
        decoder: DecoderName = "pyav",
        cores: int | None = None,
        patience: float = 30.0,
    ):
        sampling = Sampling(stride=stride, clips=clips)
        for name, value, choices in (("precision", precision, Precision), ("decoder", decoder, DecoderName)):
            if value not in get_args(choices):
                raise UsageError(f"The {name} must be one of {', '.join(get_args(choices))}, not {value!r}.")
        if (cores is not None and cores < 1) or not patience > 0:
            raise UsageError(f"cores and patience must be above 0, not {cores} and {patience}.")
        if decoder == "decord":
            require_extra("decord", "decord")
        self._targets = choose_targets(runtime, device)
        self.model, self.precision = read_model(Path(model)), precision
        self._request = Request("", self.model.clip, sampling.resolved(self.model.clip), decoder, 1)
        self._cores, self._patience_s = cores or usable_cores(), patience
        self._runtime: Runtime | None = None
        self._idle: list[Decoder] = []
        self._lock = threading.Lock()
        weakref.finalize(self, _close_all, self._idle)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """End the decoding processes. They also end with the extractor or the program."""
        with self._lock:
            _close_all(self._idle)

    @property
    def target(self) -> Target:
        """Where the model runs, or will."""
        return Target(self._runtime.name, self._runtime.device) if self._runtime else self._targets[0]

    @property
    def recipe(self) -> Recipe:
        """Everything that decides the features."""
        return {
            "model_sha256": self.model.sha256,
            "clip": asdict(self.model.clip),
            **asdict(self._request.sampling),
            "precision": self.precision,
            "decoder": self._request.decoder,
            "versions": {"hico-eval": __version__, "av": version("av"), "h5py": version("h5py")},
            "notes": {"model": Path(self.model.name).name, **asdict(self.target)},
        }

    def extract(self, video: str | Path) -> Clips:
        """One video's features and times. A bad video raises `VideoError`."""
        file = VideoFile(Path(video).name, str(Path(video).absolute()))
        (outcome,) = (news for news in self.run([Job(file, Source.of(file.path))]) if isinstance(news, Outcome))
        if outcome.clips is None:
            raise VideoError(f"{video}: {outcome.failure}")
        return outcome.clips

    def run(self, jobs: Sequence[Job], saved: SavedRows = lambda *_: None) -> Generator[Outcome | Attempt | None]:
        """Extract many videos at once; see `Pipeline.run`."""
        decoders: list[Decoder] = []
        try:
            with self._lock:
                while len(decoders) < min(self._cores, len(jobs)):
                    decoders.append(self._idle.pop() if self._idle else Decoder(self._patience_s))
                self._runtime = self._runtime or load_runtime(self.model, self._targets, self._cores)
            with closing(Pipeline(self._runtime, decoders, self._request, self._cores, saved).run(jobs)) as news:
                yield None
                yield from news
        except BaseException:
            _close_all(decoders)
            raise
        with self._lock:
            self._idle += decoders


def _close_all(decoders: list[Decoder]) -> None:
    while decoders:
        decoders.pop().close()
