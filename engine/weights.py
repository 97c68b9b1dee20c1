"""A checkpoint's weights as both backends want them.

All of it uses only IEEE operations in a fixed order, so packed weights have the same bits on every machine.
"""

import math
from decimal import Context, Decimal
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .backends.base import Floats
from .checkpoints.model import Checkpoint, Config, norm_before

VOCABULARY_MULTIPLE = 64
IMPOSSIBLE = -1e30  # the bias of the tokens that pad the head


def ordered_sum(rows: NDArray[Any]) -> NDArray[Any]:
    """The sum over the first axis, by halves. NumPy's own sums choose their order by layout and processor."""
    while len(rows) > 1:
        half = len(rows) // 2
        halved = rows[:half] + rows[half : 2 * half]
        if len(rows) % 2:
            halved[0] += rows[-1]
        rows = halved
    return np.asarray(rows[0])


def folded(checkpoint: Checkpoint, name: str, vocabulary: int) -> tuple[Floats, Floats]:
    """A matrix [outputs, inputs] and its bias, holding the gain and bias of the norm before it."""
    config, tensors = checkpoint.config, checkpoint.tensors
    weight = checkpoint.read(f"{name}.weight" if f"{name}.weight" in tensors else "embedding").copy(order="C")
    bias = checkpoint.read(f"{name}.bias").copy() if f"{name}.bias" in tensors else np.zeros(len(weight), np.float32)
    if name == "head":
        # Moving all logits together changes no odds. GPT-2's lie near -100, which would waste most of their bits.
        weight, bias = weight[:vocabulary], bias[:vocabulary]
        weight -= ordered_sum(weight) / np.float32(vocabulary)
    if norm := norm_before(name):
        if f"{norm}.bias" in tensors:
            bias += ordered_sum((weight * checkpoint.read(f"{norm}.bias")).T)
        weight *= checkpoint.read(f"{norm}.weight")
    if name.endswith(".qkv"):
        queries, scale = config.heads * config.head_size, _attention_scale(config, int(name.partition(".")[0]))
        weight[:queries] *= scale
        bias[:queries] *= scale
    if name == "head":
        padding = -vocabulary % VOCABULARY_MULTIPLE
        return np.pad(weight, ((0, padding), (0, 0))), np.pad(bias, (0, padding), constant_values=IMPOSSIBLE)
    return weight, bias


def _attention_scale(config: Config, layer: int) -> np.float32:
    divisor = math.sqrt(config.head_size) if config.scale_by_head_size else 1.0
    return np.float32(1 / (divisor * (layer + 1 if config.scale_by_layer else 1)))


def rotations(config: Config, count: int) -> Floats:
    """RoPE's cosines and sines for the first `count` positions: [count, 2, head size / 2]."""
    assert config.rope_base is not None
    exact = Context(prec=30)
    exponents = (exact.divide(-pair, config.head_size) for pair in range(0, config.head_size, 2))
    frequencies = np.array([float(exact.power(Decimal(config.rope_base), exponent)) for exponent in exponents])
    angles = np.arange(count, dtype=np.float64)[:, None] * frequencies
    angles -= np.rint(angles / math.tau) * math.tau
    squares, cosine, sine = angles * angles, np.ones_like(angles), np.ones_like(angles)
    for order in range(24, 0, -2):  # Taylor's series, as the last bit of libm's differs between systems
        cosine = 1 - cosine * squares / (order * (order - 1))
        sine = 1 - sine * squares / (order * (order + 1))
    return np.stack([cosine, sine * angles], axis=1).astype(np.float32)
