"""What this process may use of the machine."""

import ctypes
import os
from functools import cache


@cache
def usable_cores() -> int:
    """The cores left by affinity masks and container quotas, as Slurm and Kubernetes set them."""
    from joblib import cpu_count

    return int(cpu_count(only_physical_cores=True))


@cache
def cuda_devices() -> int:
    """How many GPUs NVIDIA's driver shows to this process."""
    try:
        driver = ctypes.CDLL("nvcuda.dll" if os.name == "nt" else "libcuda.so.1")
    except OSError:
        return 0
    count = ctypes.c_int()
    return count.value if driver.cuInit(0) == 0 and driver.cuDeviceGetCount(ctypes.byref(count)) == 0 else 0
