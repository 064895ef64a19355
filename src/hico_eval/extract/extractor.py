"""A model with its decoders, ready to turn videos into features."""

import math
import threading
import weakref
from collections.abc import Generator, Sequence
from contextlib import closing, suppress
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path
from typing import Any, Self, get_args

import numpy as np

from hico_eval import __version__
from hico_eval.clips import Sampling
from hico_eval.datasets.videos import VideoFile
from hico_eval.errors import HicoError, UsageError, VideoError, require_extra
from hico_eval.export.cache import model_path
from hico_eval.extract import precision as reduced
from hico_eval.extract.decoder import Decoder
from hico_eval.extract.messages import Request
from hico_eval.extract.pipeline import Attempt, Effort, Job, Outcome, Pipeline, SavedRows
from hico_eval.machine import usable_cores
from hico_eval.objects import Place, is_url, locate
from hico_eval.runtime import Precision, Runtime, RuntimeName
from hico_eval.runtime.choice import Target, choose_targets, load_runtime
from hico_eval.runtime.model_file import ModelFile, read_model
from hico_eval.store.layout import Clips, Recipe, Source
from hico_eval.video import DecoderName


class Extractor:
    """Features from an ONNX file or a hub model. The arguments are `hico-extract`'s options. Threads may share one.

    `int8_file` keeps the int8 weights. Without it they are calibrated on the first videos, and last as long as this.

    >>> clips = Extractor("s3dg.onnx").extract("match.mp4")
    """

    def __init__(
        self,
        model: str | Path | ModelFile,
        *,
        stride: float | None = None,
        clips: int | None = None,
        device: str = "auto",
        precision: Precision = "fp32",
        runtime: RuntimeName = "auto",
        decoder: DecoderName = "pyav",
        cores: int | None = None,
        patience: float = 30.0,
        int8_file: str | Path | None = None,
    ):
        sampling = Sampling(stride=stride, clips=clips)
        for name, value, choices in (("precision", precision, Precision), ("decoder", decoder, DecoderName)):
            if value not in get_args(choices):
                raise UsageError(f"The {name} must be one of {', '.join(get_args(choices))}, not {value!r}.")
        if (cores is not None and cores < 1) or not patience > 0:
            raise UsageError(f"cores and patience must be above 0, not {cores} and {patience}.")
        if decoder == "decord":
            require_extra("decord", "decord")
        self._targets = choose_targets(runtime, device, precision)
        self.model = model if isinstance(model, ModelFile) else read_model(model_path(model))
        self.precision = precision
        clip, by_picture = self.model.clip, self.model.averages_pictures
        self._request = Request("", clip, sampling.resolved(clip), decoder, 1, by_picture)
        self._cores, self._patience_s = cores or usable_cores(), patience
        self.int8_file = Path(int8_file) if int8_file else None
        self.agreement: dict[str, float] = {}
        """How close a reduced precision came to fp32, once it has been checked."""
        self._int8: ModelFile | None = None
        self._runtime: Runtime | None = None
        self._idle: list[Decoder] = []
        self._lock = threading.RLock()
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
        """Everything that decides the features, but for the int8 weights until they are settled."""
        return {
            "model_sha256": self.model.sha256,
            "clip": asdict(self.model.clip),
            **asdict(self._request.sampling),
            "precision": self.precision,
            **({"int8_sha256": self._int8.sha256} if self._int8 else {}),
            "decoder": self._request.decoder,
            "versions": {"hico-eval": __version__, "av": version("av"), "h5py": version("h5py")},
            "notes": self.notes,
        }

    @property
    def notes(self) -> dict[str, Any]:
        """What is worth recording, but doesn't have to be the same in each run."""
        return {"model": self.model.title, **asdict(self.target), **self.agreement}

    def load(self) -> None:
        """Load the model now, and not with the first video."""
        with self._lock:
            self._runtime = self._runtime or self._load([])

    def extract(self, video: str | Path, longest_s: float = math.inf) -> Clips:
        """One video's features and times. A bad video, or one over `longest_s`, raises `VideoError`."""
        place = locate(video)
        file = VideoFile(place.name, str(place.absolute() if isinstance(place, Path) else place))
        (outcome,) = (
            news for news in self.run([Job(file, Source.of(file.path), longest_s)]) if isinstance(news, Outcome)
        )
        if outcome.clips is None:
            raise VideoError(f"{video}: {outcome.failure}")
        return outcome.clips

    def use_int8(self, weights: ModelFile) -> None:
        if not self._int8 or self._int8.sha256 != weights.sha256:
            self._int8, self._runtime, self.agreement = weights, None, {}

    def settle_int8(self, videos: Sequence[VideoFile], path: Place | None) -> None:
        """Take the int8 weights in `path`, or calibrate on `videos` and keep them there if they are good enough."""
        with self._lock:
            if kept := reduced.kept_int8(self.model, path):
                self.use_int8(kept)
                return
            if not self._int8:
                from hico_eval.runtime.quantise import quantise

                checked = self._sample(videos, reduced.CHECKED_CLIPS + reduced.CALIBRATION_CLIPS)
                if not checked:
                    raise HicoError(
                        "None of these videos can be read, so int8 can't be calibrated. Try fp32 to see why."
                    )
                self._int8 = quantise(self.model, checked[-reduced.CALIBRATION_CLIPS :], for_gpu=self._on_gpus)
                try:
                    self._load(checked[: reduced.CHECKED_CLIPS])
                except BaseException:
                    self._int8 = None
                    raise
            if path and reduced.keep_int8(self.model, self._int8, path) is not self._int8:
                self.settle_int8(videos, path)

    def run(
        self, jobs: Sequence[Job], saved: SavedRows = lambda video_id: {}, effort: Effort | None = None
    ) -> Generator[Outcome | Attempt | None]:
        """Extract many videos at once; see `Pipeline.run`."""
        decoders: list[Decoder] = []
        # A decoder that fetches its videos spends much of its time waiting.
        wanted = min(self._cores * (1 + any(is_url(job.video.path) for job in jobs[:1])), len(jobs))
        try:
            with self._lock:
                self._idle += [Decoder(self._patience_s) for _ in range(wanted - len(self._idle))]
                runtime = self._ready([job.video for job in jobs])
                while len(decoders) < wanted:
                    decoders.append(self._idle.pop() if self._idle else Decoder(self._patience_s))
            pipeline = Pipeline(runtime, decoders, self._request, self._cores, saved, effort or Effort())
            with closing(pipeline.run(jobs)) as news:
                yield None
                yield from news
        except BaseException:
            _close_all(decoders)
            raise
        with self._lock:
            self._idle += decoders

    @property
    def _on_gpus(self) -> bool:
        return self.target.device != "cpu"

    def _ready(self, videos: Sequence[VideoFile]) -> Runtime:
        if self.precision == "int8" and not self._int8:
            self.settle_int8(videos, self.int8_file)
        unchecked = self.precision != "fp32" and not self.agreement
        checked = self._sample(videos, reduced.CHECKED_CLIPS) if unchecked else []
        return self._runtime if self._runtime and not checked else self._load(checked)

    def _load(self, checked: reduced.Sample) -> Runtime:
        def load(model: ModelFile, precision: Precision) -> Runtime:
            return load_runtime(
                model.for_pictures() if self._request.by_picture else model, self._targets, self._cores, precision
            )

        runtime = load(self._int8 or self.model, self.precision)
        if checked:
            clips = [clip[len(clip) // 2, None] for clip in checked] if self._request.by_picture else checked
            self.agreement = reduced.require_agreement(load(self.model, "fp32"), runtime, self.precision, clips)
        self._runtime = runtime
        return runtime

    def _sample(self, videos: Sequence[VideoFile], count: int) -> reduced.Sample:
        """Up to `count` clips, from as many of the videos as that allows."""
        self._idle[:] = self._idle or [Decoder(self._patience_s)]
        sampling, random = Sampling(clips=-(-count // len(videos))), np.random.default_rng(0)
        clips: list[np.ndarray] = []
        for at in random.permutation(len(videos)):
            request = self._request._replace(path=videos[at].path, sampling=sampling, by_picture=False)
            with suppress(VideoError):  # The run itself reports it.
                clips += self._idle[-1].clips(request)
            if len(clips) >= count:
                break
        return [clips[at] for at in random.permutation(len(clips))[:count]]


def _close_all(decoders: list[Decoder]) -> None:
    while decoders:
        decoders.pop().close()
