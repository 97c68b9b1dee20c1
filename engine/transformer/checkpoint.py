"""What every reader gives: a config, and named weights that are read when they are needed."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpt2_play.engine.errors import PlayError
from gpt2_play.engine.sources import Sources

from .config import Config, norm_before

Shape = tuple[int, ...]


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
    variant: str = ""  # as in `ModelInfo`
    derivation: str = ""  # what the weights depend on besides `files`, such as an adapter's scales
    metadata: Mapping[str, Any] = field(default_factory=dict)  # of a GGUF file, which holds its tokenizer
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
        shapes |= {f"{name}.weight": (size,) for name, size in config.gains().items()}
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
