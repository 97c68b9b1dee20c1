"""Rotary position embeddings, with the same bits on every machine."""

import math
from decimal import Context, Decimal

import numpy as np

from gpt2_play.engine.arrays import Floats

from .config import Config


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
