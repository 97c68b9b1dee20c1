"""Rotary position embeddings, with the same bits on every machine."""

import math
from dataclasses import dataclass
from decimal import Context, Decimal

import numpy as np
from numpy.typing import NDArray

from gpt2_play.engine.arrays import Floats
from gpt2_play.engine.errors import PlayError

EXACT = Context(prec=30)  # for powers and logarithms, as the last bit of libm's differs between systems
POSITIONS_AT_ONCE = 256  # keeps the temporaries in the processor's cache


@dataclass(frozen=True)
class Rope:
    base: float
    channels: int  # the first of each head, which are turned in pairs: one from each of their halves
    divisors: tuple[float, ...] = ()  # of each pair's frequency, where RoPE is stretched over a longer context
    magnitude: float = 1.0  # of the turned channels

    def __post_init__(self) -> None:
        if self.channels < 2 or self.channels % 2 or not 0 < self.base < math.inf:
            raise PlayError(f"RoPE cannot work with {self.channels} channels of a head and the base {self.base}")
        if self.divisors and len(self.divisors) != self.channels // 2:
            raise PlayError(f"its RoPE has {self.channels // 2} frequencies, and {len(self.divisors)} divisors")
        if not all(0 < factor < math.inf for factor in (*self.divisors, self.magnitude)):
            raise PlayError("its RoPE is scaled by a factor that is not a positive number")

    def frequencies(self) -> NDArray[np.float64]:
        """The radians by which each pair turns from one position to the next."""
        exponents = (EXACT.divide(-pair, self.channels) for pair in range(0, self.channels, 2))
        plain = np.array([float(EXACT.power(Decimal(self.base), exponent)) for exponent in exponents])
        return plain / self.divisors if self.divisors else plain

    def rotations(self, count: int) -> Floats:
        """The cosines and sines for the first `count` positions: [count, 2, channels / 2]."""
        frequencies = self.frequencies()
        table = np.empty((count, 2, len(frequencies)), np.float32)
        for start in range(0, count, POSITIONS_AT_ONCE):
            rows = table[start : start + POSITIONS_AT_ONCE]
            positions = np.arange(start, start + len(rows), dtype=np.float64)
            rows[:] = self.magnitude * _cosines_and_sines(positions[:, None] * frequencies)
        return table


def _cosines_and_sines(angles: NDArray[np.float64]) -> NDArray[np.float64]:
    """By Taylor's series, which needs no libm."""
    angles = angles - np.rint(angles / math.tau) * math.tau
    squares = angles * angles
    cosine, sine = np.ones_like(angles), np.ones_like(angles)
    for order in range(24, 0, -2):
        cosine = 1 - cosine * squares / (order * (order - 1))
        sine = 1 - sine * squares / (order * (order + 1))
    return np.stack([cosine, sine * angles], axis=1)
