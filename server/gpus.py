"""The NVIDIA GPUs that an engine would see."""

import ctypes
from dataclasses import dataclass

# Of CUdevice_attribute.
_CAPABILITY_MAJOR, _CAPABILITY_MINOR = 75, 76


@dataclass(frozen=True)
class Gpu:
    name: str
    capability: tuple[int, int]
    memory: int
    """In bytes."""


@dataclass(frozen=True)
class Gpus:
    devices: tuple[Gpu, ...]
    cuda_major: int
    """The newest major release of CUDA that the driver runs."""

    @property
    def count(self) -> int:
        return len(self.devices)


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
    return Gpus(tuple(_describe(driver, number) for number in range(count.value)), version.value // 1000)


def _describe(driver: ctypes.CDLL, number: int) -> Gpu:
    device, major, minor, memory = ctypes.c_int(), ctypes.c_int(), ctypes.c_int(), ctypes.c_size_t()
    name = ctypes.create_string_buffer(256)
    driver.cuDeviceGet(ctypes.byref(device), number)
    driver.cuDeviceGetName(name, len(name), device)
    driver.cuDeviceGetAttribute(ctypes.byref(major), _CAPABILITY_MAJOR, device)
    driver.cuDeviceGetAttribute(ctypes.byref(minor), _CAPABILITY_MINOR, device)
    driver.cuDeviceTotalMem_v2(ctypes.byref(memory), device)
    return Gpu(name.value.decode(), (major.value, minor.value), memory.value)
