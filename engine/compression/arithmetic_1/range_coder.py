"""A range coder with 64 bits of state, 32-bit words and 24-bit probabilities. Every number here is part of the format.

The words, read as one binary fraction, lie in an interval that each symbol narrows by its probability. The first
archives were made with the constriction library, and the tests hold this coder to its bytes.
"""

from bisect import bisect_right

import numpy as np

from gpt2_play.engine.arrays import Floats
from gpt2_play.engine.errors import PlayError

from .kernels import sums_before

PRECISION, WORD_BITS = 24, 32
WHOLE, WORD = 1 << PRECISION, 1 << WORD_BITS
STATE = WORD * WORD


class Undecodable(Exception):
    """No symbols give these words."""


class Distribution:
    """Divides `WHOLE` among the symbols: one part each, and the rest by their weights, in float32."""

    def __init__(self, weights: Floats) -> None:
        self._size = len(weights)
        self._sums = np.empty(self._size + 1, np.float32)
        sums_before(weights, self._sums)
        if not 0 < self._sums[-1] < np.inf:
            raise PlayError("The model's odds are not numbers, so nothing can be coded with them")
        self._scale = np.float32(WHOLE - self._size) / self._sums[-1]

    def _start(self, symbol: int) -> int:
        return WHOLE if symbol == self._size else int(self._sums[symbol] * self._scale) + symbol

    def parts_of(self, symbol: int) -> range:
        return range(self._start(symbol), self._start(symbol + 1))

    def owner_of(self, part: int) -> int:
        return bisect_right(range(self._size), part, key=self._start) - 1


def _carry(words: list[int]) -> None:
    place = len(words) - 1
    while words[place] == WORD - 1:
        words[place] = 0
        place -= 1
    words[place] += 1


class Encoder:
    def __init__(self) -> None:
        self._words: list[int] = []
        self._low, self._width = 0, STATE - 1  # the interval, in the two words that follow those

    def encode(self, symbol: int, distribution: Distribution) -> None:
        parts, unit = distribution.parts_of(symbol), self._width >> PRECISION
        if not parts:  # rounding can take the last symbol's one part, where the weights' sum is far from 1
            raise PlayError("The model leaves no room for a token of this text")
        self._width = unit * len(parts)
        self._raise_low(unit * parts.start)
        if self._width < WORD:
            self._emit_word()

    def finish(self) -> bytes:
        """Ends with the first whole word in the interval, and a zero where other words after it could lead out."""
        if self._width == STATE - 1:
            return b""
        to_whole_word = -self._low % WORD
        has_room = self._width - to_whole_word >= WORD
        self._raise_low(to_whole_word)
        self._emit_word()
        if not has_room:
            self._emit_word()
        return np.array(self._words, ">u4").tobytes()

    def _raise_low(self, amount: int) -> None:
        overflows, self._low = divmod(self._low + amount, STATE)
        if overflows:
            _carry(self._words)

    def _emit_word(self) -> None:
        word, self._low = divmod(self._low * WORD, STATE)
        self._words.append(word)
        self._width *= WORD


class Decoder:
    def __init__(self, content: bytes) -> None:
        """Zeros follow the content."""
        self._words = map(int, np.frombuffer(content + bytes(-len(content) % 4), ">u4"))
        self._width = STATE - 1
        self._offset = next(self._words, 0) * WORD + next(self._words, 0)  # of the fraction, in the interval

    def decode(self, distribution: Distribution) -> int:
        unit = self._width >> PRECISION
        if (part := self._offset // unit) >= WHOLE:
            raise Undecodable
        symbol = distribution.owner_of(part)
        parts = distribution.parts_of(symbol)
        self._offset -= unit * parts.start
        self._width = unit * len(parts)
        if self._width < WORD:
            self._offset = self._offset * WORD + next(self._words, 0)
            self._width *= WORD
        return symbol
