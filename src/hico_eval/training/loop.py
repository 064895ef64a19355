"""The one training loop. A step depends only on its number, so a resumed run ends where an unbroken one does."""

import logging
import math
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from hico_eval.errors import HicoError
from hico_eval.training import Progress, Resources, Watch
from hico_eval.training.optimizers import build_optimizer, peak_rate, rate_at
from hico_eval.training.order import Order
from hico_eval.training.run_folder import CHECKPOINT, Journal, Run
from hico_eval.training.team import Team, summed, synchronise_norms

log = logging.getLogger(__name__)

SAVE_EVERY_S = 20.0
_CHECKS = 10
_RECENT_STEPS = 100

Numbers = dict[str, float]


class Objective(nn.Module):
    """A network with its loss: `forward` takes a batch and gives `loss`, with any other numbers to log."""

    clips_a_video = 1
    unit = "clips"

    def forward(self, batch: Any) -> dict[str, Tensor]:
        raise NotImplementedError

    def compile_network(self) -> None:
        """Compile the part that is worth it."""
        raise NotImplementedError


def mixed_dtype(device: torch.device, resources: Resources) -> torch.dtype | None:
    """The 16-bit type that this hardware is fast in."""
    if resources.precision == "fp32":
        return None
    if device.type == "cuda":
        return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
    return torch.bfloat16 if torch.cpu._is_avx512_bf16_supported() else None


def autocast(device: torch.device, dtype: torch.dtype | None) -> AbstractContextManager[Any]:
    return torch.autocast(device.type, dtype, enabled=dtype is not None)


def train(
    objective: Objective,
    batches: Callable[[int], Iterator[Any]],
    order: Order,
    run: Run,
    team: Team,
    resources: Resources,
    watch: Watch,
    check: Callable[[], Numbers] | None = None,
) -> Numbers:
    """Train to the end, or go on doing so, and return the last numbers.

    `batches(step)` yields this process's batch for each step from `step` on. `check` scores the network now and then.
    """
    learner = _Learner(objective, run, order, team, resources)
    if run.finished:
        return dict(run.saved["summary"])
    peak = peak_rate(order.settings.optimizer, order.batch * objective.clips_a_video)
    precision = str(learner.dtype or "fp32").removeprefix("torch.")
    where = f"{team.device}" + (f" and {team.size - 1} more" if team.size > 1 else "")
    verb = f"Resuming at step {run.step:,} of" if run.step else "Training for"
    log.info("%s %s steps on %s in %s, at a peak rate of %g.", verb, f"{order.steps:,}", where, precision, peak)
    checks = {math.ceil(order.steps * number / _CHECKS) for number in range(1, _CHECKS + 1)}
    recent: deque[Numbers] = deque(run.saved.get("recent", []), _RECENT_STEPS)
    scores: Numbers = {}

    def summary() -> Numbers:
        return {name: sum(numbers[name] for numbers in recent) / len(recent) for name in (recent or [{}])[0]} | scores

    def save(step: int) -> None:
        if team.leads:
            learner.save({"step": step, "recent": list(recent), "summary": summary()})

    with ExitStack() as stack:
        signals = stack.enter_context(_deferred_signals())
        journal = stack.enter_context(closing(Journal(run.path, run.step))) if team.leads else None
        stream = batches(run.step)
        batch, saved_at = next(stream, None), time.monotonic()
        for step in range(run.step + 1, order.steps + 1):
            began, epoch = time.perf_counter(), (step - 1) / order.steps_an_epoch
            rate = rate_at(order.settings.optimizer, peak, epoch, order.settings.epochs)
            results = learner.step(batch, rate)
            asked = time.perf_counter()
            batch = next(stream, None)  # A GPU is still at work on the step.
            waited_s = time.perf_counter() - asked
            losses, stopping = _agreed(results, bool(signals), team)
            if not math.isfinite(losses["loss"]):
                raise learner.diverged(f"The loss is not finite at step {step:,}")
            seconds = time.perf_counter() - began
            speed = order.batch * objective.clips_a_video / seconds
            recent.append(losses)
            numbers = {"epoch": epoch, "lr": rate, **losses, f"{objective.unit}_per_s": speed}
            numbers["data_wait"] = waited_s / seconds
            if check and step in checks:
                objective.eval()
                numbers |= (scores := check())
                objective.train()
                log.info("Step %s: %s.", f"{step:,}", ", ".join(f"{key} {value:.1f}" for key, value in scores.items()))
            if journal:
                journal.write(step, numbers)
            detail = f"loss {summary()['loss']:.3f}, rate {rate:.2g}, {speed:,.0f} {objective.unit}/s"
            watch(Progress("steps", step, order.steps, detail))
            if step < order.steps and (stopping or time.monotonic() - saved_at > SAVE_EVERY_S):
                saving_at = time.monotonic()
                save(step)
                saved_at = time.monotonic() + 30 * (time.monotonic() - saving_at)  # Saving takes at most 3% of a run.
                if stopping:
                    team.pooled([])  # torchrun ends everyone as soon as one process has gone.
                    raise KeyboardInterrupt(*signals[:1])
        save(order.steps)
    return summary()


class _Learner:
    """The weights and everything that moves them."""

    def __init__(self, objective: Objective, run: Run, order: Order, team: Team, resources: Resources):
        self._objective, self._run, self._device = objective, run, team.device
        self.dtype = mixed_dtype(team.device, resources)
        to_device(objective, team.device).train()
        if team.size > 1:
            synchronise_norms(objective, team)
        self._optimizer = build_optimizer(objective, order.settings.optimizer)
        self._scaler = torch.amp.GradScaler(team.device.type, enabled=self.dtype == torch.float16)
        if run.saved:
            objective.load_state_dict(run.saved.pop("model_state"))
            if not run.finished:
                self._optimizer.load_state_dict(run.saved.pop("optimizer_state"))
                if run.saved["scaler_state"]:
                    self._scaler.load_state_dict(run.saved["scaler_state"])
        self._steps, self._saved_step = order.steps, run.step
        if resources.compile:
            objective.compile_network()
        self._model: nn.Module = objective
        if team.size > 1:
            self._model = nn.parallel.DistributedDataParallel(objective, broadcast_buffers=False)

    def step(self, batch: Any, rate: float) -> dict[str, Tensor]:
        for group in self._optimizer.param_groups:
            group["lr"] = rate
        try:
            with autocast(self._device, self.dtype):
                results: dict[str, Tensor] = self._model(batch)
            self._scaler.scale(results["loss"]).backward()
            self._scaler.step(self._optimizer)
        except torch.OutOfMemoryError:
            raise HicoError(
                f"{self._device} ran out of memory. Use more GPUs with torchrun, or a smaller --set batch=N."
            ) from None
        self._scaler.update()
        self._optimizer.zero_grad()
        return results

    def save(self, state: dict[str, Any]) -> None:
        weights = self._objective.state_dict()
        if not torch.stack([tensor.sum() for tensor in weights.values()]).isfinite().all():
            raise self.diverged(f"The weights are not finite after step {state['step']:,}")
        if state["step"] < self._steps:  # A finished run has no use for these, which are most of the size.
            state |= {"optimizer_state": self._optimizer.state_dict(), "scaler_state": self._scaler.state_dict()}
        self._run.save({**state, "model_state": weights})
        self._saved_step = state["step"]

    def diverged(self, what: str) -> HicoError:
        kept = f" {self._run.path / CHECKPOINT} still holds step {self._saved_step:,}." if self._saved_step else ""
        return HicoError(f"{what}, so training stopped.{kept} Try a lower --set optimizer.lr, in a new folder.")


def to_device[M: nn.Module](model: M, device: torch.device) -> M:
    """Convolutions go channels-last, which is up to twice as fast."""
    for layer in model.to(device).modules():
        if isinstance(layer, nn.Conv2d | nn.Conv3d):
            layout = torch.channels_last if isinstance(layer, nn.Conv2d) else torch.channels_last_3d
            layer.weight.data = layer.weight.data.contiguous(memory_format=layout)
    return model


def _agreed(results: dict[str, Tensor], stopping: bool, team: Team) -> tuple[Numbers, bool]:
    """The team's mean of each number, and whether any process was asked to stop."""
    values = [value.detach().float() for value in results.values()]
    *means, stop = (summed(torch.stack([*values, values[0].new_tensor(stopping)])) / team.size).tolist()
    return dict(zip(results, means, strict=True)), stop > 0


@contextmanager
def _deferred_signals() -> Iterator[list[int]]:
    """Note Ctrl-C and SIGTERM, so that the step can end and be saved. A second Ctrl-C stops at once."""
    seen: list[int] = []

    def note(number: int, frame: object) -> None:
        if number == signal.SIGINT and number in seen:
            raise KeyboardInterrupt
        seen.append(number)

    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                stack.callback(signal.signal, number, signal.signal(number, note))
        yield seen
