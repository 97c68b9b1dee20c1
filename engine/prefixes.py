"""How far two texts, of characters or of tokens, begin alike."""

from collections.abc import Sequence
from itertools import compress, count
from operator import ne

BLOCK = 1024


def common_length(first: Sequence[object], second: Sequence[object]) -> int:
    start = 0
    while start + BLOCK < len(first) and first[start : start + BLOCK] == second[start : start + BLOCK]:
        start += BLOCK  # whole, as comparing a long text by the character would keep a frame waiting
    return next(compress(count(start), map(ne, first[start:], second[start:])), min(len(first), len(second)))
