"""What every reader gives: a config, and named weights that are read when they are needed."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from ..errors import PlayError
from .sources import Sources

Activation = Literal["gelu_tanh", "gelu_erf", "relu", "swiglu"]
Shape = tuple[int, ...]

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
            "mix": (self.width, self.heads * self.head_size),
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


@dataclass(frozen=True)
class Tensor:
    shape: Shape
    read: Callable[[], NDArray[Any]]
    dtype: str | None = None  # as it is stored, where the file has a choice of any

    def transposed(self) -> "Tensor":
        return Tensor(self.shape[::-1], lambda: self.read().T)

    def first_rows(self, count: int) -> "Tensor":
        return Tensor((min(count, self.shape[0]), *self.shape[1:]), lambda: self.read()[:count])


def stacked(*parts: Tensor) -> Tensor:
    if len({part.shape[1:] for part in parts}) > 1:
        raise PlayError(f"its weights of shapes {[part.shape for part in parts]} do not belong together")
    shape = (sum(part.shape[0] for part in parts), *parts[0].shape[1:])
    return Tensor(shape, lambda: np.concatenate([part.read() for part in parts]))


@dataclass(frozen=True)
class Checkpoint:
    """`tensors` holds `embedding`, `positions` if they are learnt, and NAME.weight for each matrix and norm.

    Matrices are [outputs, inputs]. Any NAME.bias is optional, and so is `head.weight`, which is then the embedding.
    """

    format: str
    files: tuple[Path, ...]  # all that the weights are read from
    config: Config
    tensors: Mapping[str, Tensor]
    step: int | None = None  # of training
    dataset: str | None = None
    is_tied: bool = False  # its head is said to be its embedding
    notes: tuple[str, ...] = ()  # what was guessed
    flaw: str | None = None  # why it would give other odds than its makers', though it would run
    sources: Sources = field(default_factory=Sources)

    def __post_init__(self) -> None:
        config = self.config
        shapes: dict[str, Shape] = {"embedding": (config.vocabulary, config.width)}
        if config.rope_base is None:
            shapes["positions"] = (config.context, config.width)
        for name, shape in config.matrices().items():
            shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[:1]}
            if norm := norm_before(name):
                shapes |= {f"{norm}.weight": (config.width,), f"{norm}.bias": (config.width,)}
        for name, expected in shapes.items():
            if name in self.tensors and self.tensors[name].shape != expected:
                raise PlayError(f"its {name} has the shape {self.tensors[name].shape}, where {expected} is expected")
            if name not in self.tensors and not name.endswith(".bias") and name != "head.weight":
                raise PlayError(self.flaw or f"it has no {name}")
        if unused := sorted(set(self.tensors) - set(shapes)):
            raise PlayError(self.flaw or f"its config has no place for the weight {unused[0]}")

    @property
    def parameters(self) -> int:
        return sum(math.prod(tensor.shape) for tensor in self.tensors.values())

    def read(self, name: str) -> NDArray[np.float32]:
        values = np.asarray(self.tensors[name].read(), np.float32)
        if not np.isfinite(values).all():
            raise PlayError(f"{self.files[0]} is damaged: its {name} holds NaN or infinity")
        return values
