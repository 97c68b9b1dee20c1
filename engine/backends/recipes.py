"""Which matrices torch keeps in float16, and the proof that none of their products can overflow.

The residual stream, the norms, the activations and the head are always float32.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from gpt2_play.engine.transformer.config import Config

CEILING = 60_000  # float16 ends at 65,504, and rounding needs some room


@dataclass(frozen=True)
class Recipe:
    name: str
    halved: tuple[str, ...]  # kinds of matrix. Attention and the KV cache go with "qkv".

    def suits(self, config: Config) -> bool:
        """Large scores in float16 can pass a short probe, and still miss the gate somewhere in a long text."""
        return not (config.has_large_scores and "qkv" in self.halved)

    def dtype(self, matrix: str) -> torch.dtype:
        return torch.float16 if matrix.rpartition(".")[2] in self.halved else torch.float32


FLOAT16 = Recipe("float16", ("qkv", "attn_out", "up", "down"))
FLOAT32_ATTENTION = Recipe("float16, float32 attention", ("attn_out", "up", "down"))  # for large queries and keys
FLOAT32 = Recipe("float32", ())
LADDER = (FLOAT16, FLOAT32_ATTENTION, FLOAT32)  # a GPU uses the first that suits the model and passes the probe


class OutOfRange(Exception):
    """Some text might overflow this recipe."""


class Bounds:
    """The largest size that any text can give each channel. It must be shown the matrices in the order of the pass.

    A norm's output is no longer than the root of the width, which bounds the product after it. Attention averages
    values, and no activation is larger than its input, or than the product of its two. That bounds the next product.
    """

    def __init__(self, config: Config, recipe: Recipe, gains: dict[str, Tensor]) -> None:
        self._config, self._recipe, self._gains = config, recipe, gains
        self._outputs = torch.zeros(0)  # the bounds of the last matrix

    def headroom(self, name: str, weight: Tensor, bias: Tensor) -> float:
        """The power of two by which a matrix's inputs and bias must be divided, and its outputs multiplied again."""
        number, _, kind = name.rpartition(".")
        if not self._recipe.halved or kind == "head":
            return 1.0
        follows_norm = kind in ("qkv", "up")
        if follows_norm:
            self._outputs = math.sqrt(self._config.width) * weight.norm(dim=1) + bias.abs()
            peak = self._stored_peak(int(number)) if kind == "qkv" else self._outputs.max().item()
        else:
            inputs = self._attended() if kind == "attn_out" else self._activated(int(number))
            self._outputs = weight.abs() @ inputs + bias.abs()
            peak = torch.cat([inputs, self._outputs]).max().item()
        if self._recipe.dtype(name) == torch.float32:
            return 1.0
        # Only a product that goes on in float32 can be multiplied again.
        limit = CEILING if follows_norm else math.inf
        if not peak < limit or weight.abs().max() > CEILING:
            raise OutOfRange(f"{name} might overflow float16")
        return 2.0 ** math.ceil(math.log2(max(peak / CEILING, 1)))

    def _stored_peak(self, index: int) -> float:
        """Of queries, keys and values, both as they are computed and as attention is given them."""
        layer = self._config.layer(index)
        peak = self._outputs.max().item()
        if layer.qk_norm:
            gains = torch.cat([self._gains[f"{index}.query_norm"], self._gains[f"{index}.key_norm"]])
            peak = max(peak, math.sqrt(self._config.head_size) * gains.abs().max().item())
        if layer.rope:
            peak *= math.sqrt(2) * max(layer.rope.magnitude, 1)  # RoPE can turn two channels into one
        return peak

    def _attended(self) -> Tensor:
        config = self._config
        values = self._outputs.view(-1, config.head_size)[-config.kv_heads :]
        return values.repeat_interleave(config.heads // config.kv_heads, dim=0).flatten()

    def _activated(self, index: int) -> Tensor:
        if not self._config.layer(index).gated:
            return self._outputs
        gates, values = self._outputs.chunk(2)
        return gates * values
