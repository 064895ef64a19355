"""What this process may use of the machine."""

import ctypes
import os
import platform
import re
from functools import cache

from hico_eval.errors import UsageError

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


@cache
def usable_cores() -> int:
    """The cores left by affinity masks and container quotas, as Slurm and Kubernetes set them."""
    from joblib import cpu_count

    return int(cpu_count(only_physical_cores=True))


def keep_freed_memory() -> None:
    """Have glibc reuse large blocks. Else each step's maps are mapped and zeroed afresh, a quarter of its time."""
    if platform.libc_ver()[0] == "glibc":
        for option in (_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD):
            ctypes.CDLL(None).mallopt(option, 2**31 - 1)


def gpu_number(device: str) -> int | None:
    """The GPU that `device` names; None for auto and cpu."""
    if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", device):
        raise UsageError(f"The device must be auto, cpu, cuda or cuda:N, not {device!r}.")
    return int(device.partition(":")[2] or 0) if device.startswith("cuda") else None


@cache
def cuda_driver() -> ctypes.CDLL | None:
    try:
        return ctypes.CDLL("nvcuda.dll" if os.name == "nt" else "libcuda.so.1")
    except OSError:
        return None


@cache
def cuda_devices() -> int:
    """How many GPUs NVIDIA's driver shows to this process."""
    driver, count = cuda_driver(), ctypes.c_int()
    return count.value if driver and driver.cuInit(0) == 0 and driver.cuDeviceGetCount(ctypes.byref(count)) == 0 else 0
