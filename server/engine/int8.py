"""Matrix products in 8-bit integers, on oneDNN's kernels.

A few channels of a language model's activations are far larger than the rest, and would leave the rest no
bits. So activations and weights are both rotated before they are rounded. That spreads each outlier over
many channels, keeps the product, and needs no calibration text (QuaRot: Ashkboos et al. 2024).
"""

import math
from functools import cache
from typing import Any

import torch
from torch import Tensor, nn

LARGEST = 127
# oneDNN is fast only on unsigned inputs, so they are shifted by this.
ZERO_POINT = 128
# Channels that are rotated together while a pass runs. Larger blocks cost more and gain little.
BLOCK = 32
SAME_SIZE_INTEGER = {torch.bfloat16: torch.int16, torch.float32: torch.int32}


def rotate(rows: Tensor) -> Tensor:
    """An orthogonal map that mixes all channels evenly: fixed random signs, then the Hartley transform."""
    signs = torch.randint(2, rows.shape[-1:], generator=torch.Generator().manual_seed(0)) * 2.0 - 1
    rotated = rows.to(torch.float32, copy=True, memory_format=torch.contiguous_format)
    # In parts, since the spectrum of a large vocabulary's weights would take gigabytes.
    for part in rotated.view(-1, len(signs)).split(1024):
        spectrum = torch.fft.fft(part.mul_(signs), norm="ortho")
        torch.sub(spectrum.real, spectrum.imag, out=part)
    return rotated


def as_bytes(scaled: Tensor) -> Tensor:
    """Rounds values within ±LARGEST, in place. Torch converts to int8 five times as fast as to uint8."""
    return scaled.round_().to(torch.int8).view(torch.uint8).bitwise_xor_(ZERO_POINT)


class Int8Weights:
    """Rounded with a scale for each output, and laid out for oneDNN."""

    def __init__(self, weight: Tensor, bias: Tensor | None = None, largest: int | None = None) -> None:
        self._scales = weight.abs().amax(1).clamp_(min=1e-12) / (largest or largest_weight())
        rounded = (weight / self._scales[:, None]).round_().to(torch.int8)
        self._packed = torch.ops.onednn.qlinear_prepack(rounded, [256, weight.shape[1]])
        self._zero_points = torch.zeros(len(weight), dtype=torch.long)
        self._bias = None if bias is None else bias.float()

    def times(self, inputs: Tensor, dtype: torch.dtype, step: float = 1.0, then: str = "none") -> Tensor:
        """`inputs` come from `as_bytes`, and count in units of `step`."""
        weights = self._packed, self._scales, self._zero_points, self._bias
        outputs: Tensor = torch.ops.onednn.qlinear_pointwise(
            inputs, step, ZERO_POINT, *weights, 1.0, 0, dtype, then, [], ""
        )
        return outputs


@cache
def largest_weight() -> int:
    """Without VNNI, pairs of products are summed in 16 bits, which weights over 64 can overflow."""
    ones = torch.ones(BLOCK, BLOCK)
    sums = Int8Weights(ones, largest=LARGEST).times(as_bytes(ones * LARGEST), torch.float32, 1 / LARGEST)
    return LARGEST if torch.allclose(sums, ones * BLOCK) else 64


def check_support(device: str) -> None:
    if device not in ("auto", "cpu"):
        raise ValueError(f"int8 runs on the processor, not on {device}")
    try:
        largest_weight()
    except (AttributeError, RuntimeError) as error:  # The operators are private, and some builds lack them.
        raise ValueError(f"torch {torch.__version__} lacks the kernels of int8; try another dtype") from error


class Int8Linear(nn.Module):
    """Rounds each token with a scale of its own. It rotates its input in blocks, unless that is `rotated`."""

    # T5 asks what type its last layer's weight has.
    weight = None

    def __init__(
        self, weight: Tensor, bias: Tensor | None, dtype: torch.dtype, rotated: bool = False
    ) -> None:
        super().__init__()
        self._dtype, self._bias, self._rotation = dtype, bias, None
        if not rotated:
            self._rotation = rotate(torch.eye(math.gcd(weight.shape[1], BLOCK))).to(dtype)
            # The inverse undoes the rounding of the rotation's own entries.
            weight = _in_blocks(weight.float(), self._rotation.float().inverse().T)
        self._weights = Int8Weights(weight)

    def forward(self, inputs: Tensor) -> Tensor:
        rounded, steps = self._round(inputs.to(self._dtype).flatten(0, -2))
        outputs = self._weights.times(rounded, self._dtype).mul_(steps)
        outputs = outputs.view(*inputs.shape[:-1], outputs.shape[1])
        return outputs if self._bias is None else outputs.add_(self._bias)

    def add_to(self, sums: Tensor, rows: Tensor) -> None:
        rounded, steps = self._round(rows)
        sums.addcmul_(self._weights.times(rounded, sums.dtype), steps.to(sums.dtype))
        if self._bias is not None:
            sums += self._bias

    def _round(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        if self._rotation is not None:
            rows = _in_blocks(rows, self._rotation)
        # Positive floats are in the same order as their bits, and integers are compared faster.
        sizes = rows.abs()
        peaks = sizes.view(SAME_SIZE_INTEGER[self._dtype]).amax(-1, keepdim=True).view(self._dtype)
        # One short of the largest, since bfloat16 may round the step down.
        steps = peaks.clamp_(min=1e-12).div_(LARGEST - 1)
        return as_bytes(torch.div(rows, steps, out=sizes)), steps


def _in_blocks(rows: Tensor, rotation: Tensor) -> Tensor:
    return (rows.reshape(-1, len(rotation)) @ rotation).view(rows.shape)


def quantize_linear_layers(network: nn.Module, dtype: torch.dtype) -> None:
    layer: Any
    for name, layer in list(network.named_modules()):
        if isinstance(layer, nn.Linear):
            network.set_submodule(name, Int8Linear(layer.weight, layer.bias, dtype))
        elif type(layer).__name__ == "Conv1D":  # GPT-2's linear layer, which is stored transposed.
            network.set_submodule(name, Int8Linear(layer.weight.T, layer.bias, dtype))
