"""The processes that train together under torchrun. A lone process is a team of one."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import torch
from torch import Tensor, distributed, nn
from torch.nn.modules.batchnorm import _BatchNorm

from hico_eval.errors import HicoError
from hico_eval.machine import gpu_number, keep_freed_memory, usable_cores

_PATIENCE = timedelta(hours=2)  # One process may survey or decode for long while the others wait.


@dataclass(frozen=True)
class Team:
    device: torch.device
    rank: int = 0
    size: int = 1
    cores: int = 1
    """This process's share of the machine."""

    @property
    def leads(self) -> bool:
        return self.rank == 0

    def share(self, count: int) -> range:
        """This process's part of `count` things."""
        return range(count * self.rank // self.size, count * (self.rank + 1) // self.size)

    def pooled[T](self, items: list[T]) -> list[T]:
        """Every process's items, in the order of their ranks."""
        if self.size == 1:
            return items
        lists: list[Any] = [None] * self.size
        distributed.all_gather_object(lists, items)
        return [item for part in lists for item in part]


@contextmanager
def join_team(device: str) -> Iterator[Team]:
    size, neighbours = int(os.environ.get("WORLD_SIZE", 1)), int(os.environ.get("LOCAL_WORLD_SIZE", 1))
    number = gpu_number(device)
    chosen = torch.device("cpu")
    if number is not None or (device == "auto" and torch.cuda.is_available()):
        chosen = torch.device("cuda", (number or 0) + int(os.environ.get("LOCAL_RANK", 0)))
        if chosen.index >= torch.cuda.device_count():
            raise HicoError(
                f"Training needs {chosen}, but torch sees {torch.cuda.device_count()} CUDA GPUs here. "
                "Check nvidia-smi and CUDA_VISIBLE_DEVICES, or use --device cpu."
            )
        torch.cuda.set_device(chosen)
        torch.backends.cudnn.benchmark = True
    else:
        keep_freed_memory()
    cores = max(1, usable_cores() // neighbours)
    if "OMP_NUM_THREADS" not in os.environ:  # torch counts the machine's cores, not a container's quota.
        torch.set_num_threads(cores)
    if size == 1:
        yield Team(chosen, cores=cores)
        return
    distributed.init_process_group("gloo" if chosen.type == "cpu" else "nccl", timeout=_PATIENCE)
    try:
        yield Team(chosen, distributed.get_rank(), size, cores)
    finally:
        distributed.destroy_process_group()


class _Sum(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, values: Tensor) -> Tensor:
        distributed.all_reduce(total := values.clone(memory_format=torch.contiguous_format))
        return total

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        return summed(gradient)


def summed(values: Tensor) -> Tensor:
    """The sum over all processes, with gradients flowing back to each."""
    return _Sum.apply(values) if distributed.is_initialized() else values


def gathered(rows: Tensor) -> Tensor:
    """Every process's rows in the order of their ranks, with gradients. Their numbers may differ."""
    if not distributed.is_initialized():
        return rows
    counts = torch.zeros(distributed.get_world_size(), dtype=torch.int64, device=rows.device)
    counts[rank := distributed.get_rank()] = len(rows)
    sizes = summed(counts).tolist()
    before, after = (rows.new_zeros(sum(part), *rows.shape[1:]) for part in (sizes[:rank], sizes[rank + 1 :]))
    return summed(torch.cat([before, rows, after]))


class _CpuSyncBatchNorm(_BatchNorm):
    """Batch norm over all processes' rows; torch's own runs only on GPUs."""

    def _check_input_dim(self, input: Tensor) -> None:
        pass

    def forward(self, input: Tensor) -> Tensor:
        if not self.training:
            return super().forward(input)
        assert self.running_mean is not None and self.running_var is not None and self.num_batches_tracked is not None
        values = input.movedim(1, -1).to(self.weight.dtype)
        rows = values.reshape(-1, self.num_features)
        count = summed(rows.new_tensor(len(rows)))
        mean = summed(rows.sum(0)) / count
        variance = summed((rows - mean).square().sum(0)) / count
        with torch.no_grad():
            self.running_mean.lerp_(mean, self.momentum or 0)
            self.running_var.lerp_(variance * count / (count - 1), self.momentum or 0)
            self.num_batches_tracked += 1
        normal = (values - mean) * (self.weight * torch.rsqrt(variance + self.eps)) + self.bias
        return normal.to(input.dtype).movedim(-1, 1)


def synchronise_norms(model: nn.Module, team: Team) -> None:
    if team.device.type == "cuda":
        nn.SyncBatchNorm.convert_sync_batchnorm(model)
        return
    for layer in model.modules():
        if isinstance(layer, _BatchNorm):
            layer.__class__ = _CpuSyncBatchNorm
