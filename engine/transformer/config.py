"""The shape and the arithmetic of a model."""

import math
from dataclasses import dataclass
from typing import Any, Literal

from gpt2_play.engine.errors import PlayError

Activation = Literal["gelu_tanh", "gelu_erf", "relu", "swiglu"]
# Far above any model that one machine can run, and low enough to refuse a damaged header at once.
LIMITS = {
    "vocabulary": 2**21,
    "context": 2**21,
    "layers": 512,
    "width": 2**16,
    "hidden": 2**18,
    "heads": 1024,
    "kv_heads": 1024,
    "head_size": 4096,
}
NORM_BEFORE = {"qkv": "attention_norm", "up": "mlp_norm", "head": "final_norm"}


@dataclass(frozen=True)
class Config:
    vocabulary: int
    context: int
    layers: int
    width: int
    hidden: int
    heads: int
    kv_heads: int
    head_size: int
    activation: Activation
    norm: Literal["layer", "rms"]
    epsilon: float = 1e-5
    rope_base: float | None = None  # None: positions are learnt
    scale_by_head_size: bool = True
    scale_by_layer: bool = False

    def __post_init__(self) -> None:
        for name, limit in LIMITS.items():
            value = getattr(self, name)
            if type(value) is not int or not 1 <= value <= limit:
                raise PlayError(f"its {name} is {value!r}, which is not from 1 to {limit:,}")
        if not 0 <= self.epsilon < math.inf:
            raise PlayError(f"the epsilon of its norms is {self.epsilon}")
        if self.heads % self.kv_heads:
            raise PlayError(f"its {self.heads} heads cannot share {self.kv_heads} key/value heads evenly")
        if self.rope_base is not None and (self.head_size % 2 or not self.rope_base > 0):
            raise PlayError(f"RoPE cannot work with head size {self.head_size} and base {self.rope_base}")

    @classmethod
    def gpt2(cls, vocabulary: int, context: int, layers: int, width: int, heads: int, **other: Any) -> "Config":
        usual: dict[str, Any] = {"hidden": 4 * width, "activation": "gelu_tanh", "norm": "layer"}
        head_size = _head_size(width, heads)
        return cls(
            vocabulary, context, layers, width, heads=heads, kv_heads=heads, head_size=head_size, **usual | other
        )

    @classmethod
    def llama(cls, width: int, heads: int, head_size: int | None = None, **other: Any) -> "Config":
        usual: dict[str, Any] = {"activation": "swiglu", "norm": "rms", "rope_base": 10_000.0}
        return cls(width=width, heads=heads, head_size=head_size or _head_size(width, heads), **usual | other)

    def matrices(self) -> dict[str, tuple[int, int]]:
        """The name and [outputs, inputs] of each matrix of the forward pass."""
        layer = {
            "qkv": ((self.heads + 2 * self.kv_heads) * self.head_size, self.width),
            "attn_out": (self.width, self.heads * self.head_size),
            "up": (self.hidden * (2 if self.activation == "swiglu" else 1), self.width),  # gates, then values
            "down": (self.width, self.hidden),
        }
        shapes = {f"{index}.{kind}": shape for index in range(self.layers) for kind, shape in layer.items()}
        return shapes | {"head": (self.vocabulary, self.width)}


def _head_size(width: int, heads: int) -> int:
    if heads < 1 or width % heads:
        raise PlayError(f"its width of {width} cannot be split into {heads} heads")
    return width // heads


def norm_before(matrix: str) -> str | None:
    layer, dot, kind = matrix.rpartition(".")
    return layer + dot + NORM_BEFORE[kind] if kind in NORM_BEFORE else None
