"""The shape and the arithmetic of a model."""

import math
from dataclasses import dataclass
from typing import Any, Literal

from gpt2_play.engine.errors import PlayError

from .rope import Rope

Activation = Literal["gelu_tanh", "gelu_erf", "relu", "silu"]
GATED_NAMES = {"gelu_tanh": "geglu_tanh", "gelu_erf": "geglu_erf", "relu": "reglu", "silu": "swiglu"}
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
class Layer:
    """How a layer differs from GPT-2's."""

    rope: Rope | None = None
    window: int | None = None  # the positions that a token attends to, its own among them
    qk_norm: bool = False  # each head's query and key go through an RMS norm, before RoPE
    post_norm: bool = False  # the outputs of attention and the MLP go through an RMS norm, before they are added
    parallel: bool = False  # the MLP reads the layer's input, without what attention adds
    gated: bool = False  # the MLP's activations are multiplied by a second product of its input

    def __post_init__(self) -> None:
        if self.window is not None:
            check_size("window", self.window, LIMITS["context"])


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
    pattern: tuple[Layer, ...] = (Layer(),)  # repeated through the layers
    attention_scalar: float | None = None  # scores are divided by its root; None stands for the head size
    scale_by_layer: bool = False  # and by the layer's number, from 1
    has_large_scores: bool = False  # attention's are small differences of large products, so rounding shows
    embedding_scale: float = 1.0  # which a tied head does not share

    def __post_init__(self) -> None:
        for name, limit in LIMITS.items():
            check_size(name, getattr(self, name), limit)
        if not 0 <= self.epsilon < math.inf:
            raise PlayError(f"the epsilon of its norms is {self.epsilon}")
        if self.heads % self.kv_heads:
            raise PlayError(f"its {self.heads} heads cannot share {self.kv_heads} key/value heads evenly")
        for rope in self.ropes:
            if rope.channels > self.head_size:
                raise PlayError(f"RoPE cannot turn {rope.channels} channels of a head of {self.head_size}")

    @classmethod
    def gpt2(cls, vocabulary: int, context: int, layers: int, width: int, heads: int, **other: Any) -> "Config":
        usual: dict[str, Any] = {"hidden": 4 * width, "activation": "gelu_tanh", "norm": "layer"}
        head_size = even_head_size(width, heads)
        return cls(
            vocabulary, context, layers, width, heads=heads, kv_heads=heads, head_size=head_size, **usual | other
        )

    @classmethod
    def llama(cls, width: int, heads: int, **sizes: Any) -> "Config":
        """Llama 2's arithmetic."""
        head_size = even_head_size(width, heads)
        pattern = (Layer(Rope(10_000.0, head_size), gated=True),)
        return cls(
            width=width, heads=heads, head_size=head_size, activation="silu", norm="rms", pattern=pattern, **sizes
        )

    def layer(self, index: int) -> Layer:
        return self.pattern[index % len(self.pattern)]

    @property
    def ropes(self) -> set[Rope]:
        return {layer.rope for layer in self.pattern if layer.rope}

    @property
    def rope_base(self) -> float | None:
        """The largest, where layers differ. None: positions are learnt."""
        return max((rope.base for rope in self.ropes), default=None)

    def matrices(self) -> dict[str, tuple[int, int]]:
        """The name and [outputs, inputs] of each matrix of the forward pass."""
        shapes = {}
        for index in range(self.layers):
            products = 2 if self.layer(index).gated else 1  # gates, then values
            shapes[f"{index}.qkv"] = (self.heads + 2 * self.kv_heads) * self.head_size, self.width
            shapes[f"{index}.attn_out"] = self.width, self.heads * self.head_size
            shapes[f"{index}.up"] = products * self.hidden, self.width
            shapes[f"{index}.down"] = self.width, self.hidden
        return shapes | {"head": (self.vocabulary, self.width)}

    def gains(self) -> dict[str, int]:
        """The name and size of each norm that no matrix follows, so that its gains cannot be folded away."""
        sizes = {}
        for index in range(self.layers):
            if self.layer(index).qk_norm:
                sizes[f"{index}.query_norm"] = sizes[f"{index}.key_norm"] = self.head_size
            if self.layer(index).post_norm:
                sizes[f"{index}.attn_out_norm"] = sizes[f"{index}.down_norm"] = self.width
        return sizes

    def summary(self) -> dict[str, object]:
        """What `info` shows."""
        windows = [layer.window for layer in self.pattern if layer.window]
        return {
            **{name: getattr(self, name) for name in LIMITS},
            "activation": GATED_NAMES[self.activation] if self.layer(0).gated else self.activation,
            "norm": self.norm,
            "epsilon": self.epsilon,
            "rope_base": self.rope_base,
            "window": min(windows, default=None),
            "scale_by_head_size": self.attention_scalar in (None, self.head_size),
            "scale_by_layer": self.scale_by_layer,
        }


def check_size(name: str, value: object, limit: int) -> None:
    if type(value) is not int or not 1 <= value <= limit:
        raise PlayError(f"its {name} is {value!r}, which is not from 1 to {limit:,}")


def even_head_size(width: int, heads: int) -> int:
    if heads < 1 or width % heads:
        raise PlayError(f"its width of {width} cannot be split into {heads} heads")
    return width // heads


def norm_before(matrix: str) -> str | None:
    layer, dot, kind = matrix.rpartition(".")
    return layer + dot + NORM_BEFORE[kind] if kind in NORM_BEFORE else None
