"""A checkpoint's weights as tensors on a device."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from gpt2_play.engine.errors import Report
from gpt2_play.engine.transformer.checkpoint import Checkpoint
from gpt2_play.engine.transformer.config import Config
from gpt2_play.engine.transformer.folding import folded, folded_gains

from .recipes import FLOAT32, Bounds, Recipe


class Matrix(NamedTuple):
    weight: Tensor  # [outputs, inputs]
    bias: Tensor  # already divided by the headroom
    headroom: float = 1.0


@dataclass
class Weights:
    config: Config
    recipe: Recipe
    matrix: Callable[[str], Matrix]
    gains: dict[str, Tensor]
    embedding: Tensor
    positions: Tensor | None  # [context, width], where they are learnt


def weight_bytes(config: Config, recipe: Recipe) -> int:
    matrices = config.matrices().items()
    in_matrices = sum(outputs * inputs * recipe.dtype(name).itemsize for name, (outputs, inputs) in matrices)
    table_rows = config.vocabulary + (config.context if config.rope_base is None else 0)
    return in_matrices + 4 * table_rows * config.width


def _gains(checkpoint: Checkpoint, device: torch.device) -> dict[str, Tensor]:
    return {name: torch.tensor(folded_gains(checkpoint, name), device=device) for name in checkpoint.config.gains()}


def _tables(checkpoint: Checkpoint, device: torch.device) -> tuple[Tensor, Tensor | None]:
    embedding = torch.tensor(checkpoint.read("embedding"), device=device).mul_(checkpoint.config.embedding_scale)
    if "positions" not in checkpoint.tensors:
        return embedding, None
    return embedding, torch.tensor(checkpoint.read("positions"), device=device)


def load_weights(
    checkpoint: Checkpoint, vocabulary: int, device: torch.device, recipe: Recipe, report: Report
) -> Weights:
    config = checkpoint.config
    gains = _gains(checkpoint, device)
    bounds = Bounds(config, recipe, gains)

    def placed(name: str) -> Matrix:
        weight, bias = map(torch.from_numpy, folded(checkpoint, name, vocabulary))
        headroom, dtype = bounds.headroom(name, weight, bias), recipe.dtype(name)
        return Matrix(weight.to(device, dtype), (bias / headroom).to(device, dtype), headroom)

    matrices, names = {}, list(config.matrices())
    for index, name in enumerate(names):
        report("Loading weights", index / len(names))
        matrices[name] = placed(name)
    return Weights(config, recipe, matrices.__getitem__, gains, *_tables(checkpoint, device))


def stream_weights(checkpoint: Checkpoint, vocabulary: int, report: Report) -> Weights:
    """Float32 on the CPU, for one pass. Each matrix is read as it is needed, so the model need not fit in memory."""
    names = list(checkpoint.config.matrices())

    def read(name: str) -> Matrix:
        report("Checking the GPU against the CPU", names.index(name) / len(names))
        weight, bias = map(torch.from_numpy, folded(checkpoint, name, vocabulary))
        return Matrix(weight, bias)

    cpu = torch.device("cpu")
    return Weights(checkpoint.config, FLOAT32, read, _gains(checkpoint, cpu), *_tables(checkpoint, cpu))
