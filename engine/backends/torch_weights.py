"""A checkpoint's weights as tensors on a device."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from gpt2_play.engine.errors import Report
from gpt2_play.engine.transformer.checkpoint import Checkpoint
from gpt2_play.engine.transformer.config import Config
from gpt2_play.engine.transformer.folding import folded
from gpt2_play.engine.transformer.rope import rotations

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
    embedding: Tensor
    by_position: Tensor  # learnt positions [context, width], or RoPE's rotations [context, 2, head size / 2]


def weight_bytes(config: Config, recipe: Recipe) -> int:
    matrices = config.matrices().items()
    in_matrices = sum(outputs * inputs * recipe.dtype(name).itemsize for name, (outputs, inputs) in matrices)
    per_position = config.width if config.rope_base is None else config.head_size
    return in_matrices + 4 * (config.vocabulary * config.width + config.context * per_position)


def _tables(checkpoint: Checkpoint, device: torch.device) -> tuple[Tensor, Tensor]:
    config = checkpoint.config
    by_position = checkpoint.read("positions") if config.rope_base is None else rotations(config, config.context)
    return torch.tensor(checkpoint.read("embedding"), device=device), torch.tensor(by_position, device=device)


def load_weights(
    checkpoint: Checkpoint, vocabulary: int, device: torch.device, recipe: Recipe, report: Report
) -> Weights:
    config = checkpoint.config
    bounds = Bounds(config, recipe)

    def placed(name: str) -> Matrix:
        weight, bias = map(torch.from_numpy, folded(checkpoint, name, vocabulary))
        headroom, dtype = bounds.headroom(name, weight, bias), recipe.dtype(name)
        return Matrix(weight.to(device, dtype), (bias / headroom).to(device, dtype), headroom)

    matrices, names = {}, list(config.matrices())
    for index, name in enumerate(names):
        report("Loading weights", index / len(names))
        matrices[name] = placed(name)
    return Weights(config, recipe, matrices.__getitem__, *_tables(checkpoint, device))


def stream_weights(checkpoint: Checkpoint, vocabulary: int, report: Report) -> Weights:
    """Float32 on the CPU, for one pass. Each matrix is read as it is needed, so the model need not fit in memory."""
    names = list(checkpoint.config.matrices())

    def read(name: str) -> Matrix:
        report("Checking the GPU against the CPU", names.index(name) / len(names))
        weight, bias = map(torch.from_numpy, folded(checkpoint, name, vocabulary))
        return Matrix(weight, bias)

    return Weights(checkpoint.config, FLOAT32, read, *_tables(checkpoint, torch.device("cpu")))
