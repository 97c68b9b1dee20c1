"""A checkpoint's weights as both backends want them.

All of it uses only IEEE operations in a fixed order, so packed weights have the same bits on every machine.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpt2_play.engine.arrays import Floats

from .checkpoint import Checkpoint
from .config import Config, norm_before

VOCABULARY_MULTIPLE = 64
IMPOSSIBLE = -1e30  # the bias of the tokens that pad the head
SLICE = 64  # columns


def ordered_sum(rows: NDArray[Any]) -> NDArray[Any]:
    """The sum over the first axis, by halves. NumPy's own sums choose their order by layout and processor."""
    while len(rows) > 1:
        half = len(rows) // 2
        halved = rows[:half] + rows[half : 2 * half]
        if len(rows) % 2:
            halved[0] += rows[-1]
        rows = halved
    return np.asarray(rows[0])


def column_sums(matrix: Floats, term: Callable[[Floats], Floats] = np.asarray) -> Floats:
    """`ordered_sum(term(matrix))`, a few columns at a time, so that no temporary is as large as the matrix."""
    starts = range(0, matrix.shape[1], SLICE)
    return np.concatenate([ordered_sum(term(matrix[:, at : at + SLICE])) for at in starts])


def folding_bytes(config: Config) -> int:
    """The most memory that `folded` takes: the largest matrix as it is read, as float32, and as a copy to change."""
    largest = max(outputs * inputs for outputs, inputs in config.matrices().values())
    return 10 * largest


def _unfolded(checkpoint: Checkpoint, name: str, outputs: int, padding: int) -> tuple[Floats, Floats]:
    """Copies of the first rows of a matrix and its bias, with impossible outputs after them."""
    stored = checkpoint.read(f"{name}.weight" if f"{name}.weight" in checkpoint.tensors else "embedding")
    weight = np.zeros((outputs + padding, stored.shape[1]), np.float32)
    weight[:outputs] = stored[:outputs]
    bias = np.full(outputs + padding, IMPOSSIBLE, np.float32)
    bias[:outputs] = checkpoint.read(f"{name}.bias")[:outputs] if f"{name}.bias" in checkpoint.tensors else 0
    return weight, bias


def folded(checkpoint: Checkpoint, name: str, vocabulary: int) -> tuple[Floats, Floats]:
    """A matrix [outputs, inputs] and its bias, holding the gain and bias of the norm before it."""
    config = checkpoint.config
    outputs, padding = config.matrices()[name][0], 0
    if name == "head":
        outputs, padding = vocabulary, -vocabulary % VOCABULARY_MULTIPLE
    padded_weight, padded_bias = _unfolded(checkpoint, name, outputs, padding)
    weight, bias = padded_weight[:outputs], padded_bias[:outputs]
    if name == "head":
        # Moving all logits together changes no odds. GPT-2's lie near -100, which would waste most of their bits.
        weight -= column_sums(weight) / np.float32(vocabulary)
    if norm := norm_before(name):
        if f"{norm}.bias" in checkpoint.tensors:
            shift = checkpoint.read(f"{norm}.bias")[:, None]
            bias += column_sums(weight.T, lambda columns: columns * shift)
        weight *= checkpoint.read(f"{norm}.weight")
    if name.endswith(".qkv") and not config.layer(_layer_of(name)).qk_norm:
        queries = config.heads * config.head_size
        weight[:queries] *= _attention_scale(config, name)
        bias[:queries] *= _attention_scale(config, name)
        if config.has_large_scores:
            _shrink_scores(config, name, weight, bias)
    return padded_weight, padded_bias


def _shrink_scores(config: Config, name: str, weight: Floats, bias: Floats) -> None:
    """Change queries and keys in ways that leave attention as it is, and leave less to rounding.

    Neither holds for the channels that RoPE turns. Each head must have keys of its own.
    """
    rope = config.layer(_layer_of(name)).rope
    unturned = slice(rope.channels if rope else 0, None)
    by_head = (3, config.heads, config.head_size)
    weights, biases = weight.reshape(*by_head, config.width)[:, :, unturned], bias.reshape(by_head)[:, :, unturned]
    # A bias on the keys adds the same to all of a query's scores. Pythia's is 25 times as long as the rest of a key.
    biases[1] = 0
    # A channel of the queries and the same one of the keys meet halfway, by a power of two, which loses nothing.
    squares = (column_sums(weight.T, np.square) + bias * bias).reshape(by_head)[:, :, unturned]
    query_exponents, key_exponents, _ = np.frexp(squares)[1]
    factors = np.ldexp(np.float32(1), (query_exponents - key_exponents + 2) // 4)
    weights[0] /= factors[..., None]
    biases[0] /= factors
    weights[1] *= factors[..., None]


def folded_gains(checkpoint: Checkpoint, name: str) -> Floats:
    """One of `Config.gains`. A norm would undo a scale in the queries' matrix, so its gains hold that instead."""
    gains = checkpoint.read(f"{name}.weight")
    return gains * _attention_scale(checkpoint.config, name) if name.endswith(".query_norm") else gains


def _layer_of(name: str) -> int:
    return int(name.partition(".")[0])


def _attention_scale(config: Config, name: str) -> np.float32:
    divisor = math.sqrt(config.attention_scalar or config.head_size)
    if config.scale_by_layer:
        divisor *= _layer_of(name) + 1
    return np.float32(1 / divisor)
