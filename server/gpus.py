"""The NVIDIA GPUs that an engine would see."""

import ctypes
from dataclasses import dataclass


@dataclass(frozen=True)
class Gpus:
    count: int
    cuda_major: int
    """The newest major release of CUDA that the driver runs."""


def find_gpus() -> Gpus | None:
    """None without a driver.

    The driver's library, unlike nvidia-smi, accounts for CUDA_VISIBLE_DEVICES, MIG and cuda-compat.
    """
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return None
    version, count = ctypes.c_int(), ctypes.c_int()
    driver.cuDriverGetVersion(ctypes.byref(version))
    if driver.cuInit(0) == 0:
        driver.cuDeviceGetCount(ctypes.byref(count))
    return Gpus(count.value, version.value // 1000)
