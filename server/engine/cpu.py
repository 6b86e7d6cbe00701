"""Makes the most of a processor."""

import ctypes
import platform

import torch
from torch import Tensor, nn

# More lanes than this would queue for Python's global lock.
MAX_LANES = 8
M_TRIM_THRESHOLD, M_TOP_PAD, M_MMAP_THRESHOLD = -1, -2, -3


def has_fast_bfloat16() -> bool:
    capabilities = torch.cpu.get_capabilities()
    return torch.backends.mkldnn.is_available() and any(
        capabilities.get(name) for name in ("avx512_bf16", "amx_bf16")
    )


def split_threads(threads: int) -> tuple[int, int]:
    """Lanes, and threads in each. Lanes never wait for each other, as the threads of one operation must."""
    each = -(-threads // MAX_LANES)
    return threads // each, each


def keep_freed_memory() -> None:
    """Stops glibc from returning each activation to the kernel, only to fault it in again."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(M_MMAP_THRESHOLD, 32 << 20)
        mallopt(M_TRIM_THRESHOLD, 256 << 20)
        mallopt(M_TOP_PAD, 64 << 20)


class PrepackedLinear(nn.Module):
    """A linear layer whose weights are rearranged for oneDNN once, instead of at every call."""

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        self._packed = torch.ops.mkldnn._reorder_linear_weight(linear.weight.detach(), 256)
        self._bias = linear.bias

    def forward(self, inputs: Tensor) -> Tensor:
        outputs: Tensor = torch.ops.mkldnn._linear_pointwise(inputs, self._packed, self._bias, "none", [], "")
        return outputs


def prepack(module: nn.Module) -> None:
    for name, child in module.named_children():
        if type(child) is nn.Linear:
            setattr(module, name, PrepackedLinear(child))
        else:
            prepack(child)
