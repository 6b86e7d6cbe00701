"""The pass of Llama and its likes in int8, with little left between the matrix products.

The hidden state is kept rotated from the embedding to the logits. The weights absorb that rotation and the
norms' gains, so it costs nothing. A rotated and normalised state is close to Gaussian, so one fixed step
rounds every token, and oneDNN can apply the bias and the activation inside the product.
"""

from typing import Any

import torch
from torch import Tensor, nn

from .attention import PackedAttention
from .int8 import LARGEST, Int8Linear, Int8Weights, as_bytes, rotate

ARCHITECTURES = ("llama", "mistral", "qwen2", "smollm3")
# Four standard deviations fill the range. The rare value beyond them is clipped.
STEP = 4 / LARGEST


def fits(config: Any) -> bool:
    return config.model_type in ARCHITECTURES and config.hidden_act == "silu"


class Int8Llama:
    def __init__(self, network: Any) -> None:
        """Takes the network's layers from it one by one, so that no weight is held twice."""
        body = network.model
        self._embed, self._angles = body.embed_tokens, body.rotary_emb
        self._layers = [_Layer(body.layers.pop(0), network.dtype) for _ in range(len(body.layers))]
        self._turned_heads = network.config.num_attention_heads + network.config.num_key_value_heads
        self._epsilon = body.norm.variance_epsilon
        self._head = _reading(body.norm, network.lm_head.weight, network.lm_head.bias)

    def __call__(self, tokens: Tensor, positions: Tensor, attention: PackedAttention) -> Tensor:
        hidden = rotate(self._embed(tokens))
        cos, sin = (each[0].chunk(2, -1)[0] for each in self._angles(hidden, positions[None]))
        # Torch is slow to broadcast rows as short as one head's.
        turns = torch.complex(cos, sin)[:, None].repeat(1, self._turned_heads, 1)
        for layer in self._layers:
            mixed = layer.attend(self._normalized(hidden), turns, attention)
            if layer is self._layers[-1]:
                hidden, mixed = hidden[attention.predicting_rows], mixed[attention.predicting_rows]
            layer.output.add_to(hidden, mixed)
            layer.down.add_to(hidden, layer.gated(self._normalized(hidden)))
        return self._head.times(self._normalized(hidden), torch.float32, STEP)

    def _normalized(self, hidden: Tensor) -> Tensor:
        squares = torch.linalg.vector_norm(hidden, dim=-1, keepdim=True).square_()
        factors = squares.div_(hidden.shape[-1]).add_(self._epsilon).rsqrt_().div_(STEP)
        return as_bytes((hidden * factors).clamp_(-LARGEST, LARGEST))


class _Layer:
    def __init__(self, layer: Any, dtype: torch.dtype) -> None:
        attention, mlp, config = layer.self_attn, layer.mlp, layer.self_attn.config
        size = attention.head_dim
        self._dtype, self._index, self._scale = dtype, attention.layer_idx, attention.scaling
        self._window = getattr(attention, "sliding_window", getattr(config, "sliding_window", None))
        self._rotary = getattr(attention, "use_rope", True)
        self._heads = [config.num_attention_heads, config.num_key_value_heads, config.num_key_value_heads]

        def joined(name: str) -> Tensor:
            query, key, value = (getattr(getattr(attention, f"{part}_proj"), name) for part in "qkv")
            # The two channels of each rotary pair go side by side, to be turned as one complex number.
            paired = torch.cat([query, key]).unflatten(0, (-1, 2, size // 2)).transpose(1, 2).flatten(0, 2)
            # Attention keeps a rotation of each head's values, so its output needs none of its own.
            rotated = rotate(value.unflatten(0, (-1, size)).movedim(1, -1)).movedim(-1, 1).flatten(0, 1)
            return torch.cat([paired, rotated])

        bias = None if attention.q_proj.bias is None else joined("bias")
        self._query_key_value = _reading(layer.input_layernorm, joined("weight"), bias)
        self._gate, self._up = (
            _reading(layer.post_attention_layernorm, each.weight, each.bias)
            for each in (mlp.gate_proj, mlp.up_proj)
        )
        weight, bias = _writing(attention.o_proj)
        self.output = Int8Linear(
            rotate(weight.unflatten(1, (-1, size))).flatten(1), bias, dtype, rotated=True
        )
        self.down = Int8Linear(*_writing(mlp.down_proj), dtype)

    def attend(self, inputs: Tensor, turns: Tensor, attention: PackedAttention) -> Tensor:
        heads = self._query_key_value.times(inputs, torch.float32, STEP).unflatten(1, (sum(self._heads), -1))
        if self._rotary:
            heads.view(torch.complex64)[:, : -self._heads[-1]].mul_(turns)
        query, key, value = heads.to(self._dtype).transpose(0, 1).split(self._heads)
        return attention.attend(self._index, query, key, value, self._scale, self._window).flatten(1)

    def gated(self, inputs: Tensor) -> Tensor:
        gate = self._gate.times(inputs, self._dtype, STEP, then="swish")
        return gate.mul_(self._up.times(inputs, self._dtype, STEP))


def _reading(norm: Any, weight: Tensor, bias: Tensor | None) -> Int8Weights:
    """A layer that reads the hidden state through a norm."""
    return Int8Weights(rotate(weight.float() * norm.weight), bias)


def _writing(linear: nn.Linear) -> tuple[Tensor, Tensor | None]:
    """The weight and bias of a layer that adds to the hidden state."""
    return rotate(linear.weight.T).T, None if linear.bias is None else rotate(linear.bias)
