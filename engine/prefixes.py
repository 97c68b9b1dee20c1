"""How far two texts, of characters or of tokens, begin alike."""

from collections.abc import Sequence
from itertools import compress, count
from operator import ne


def common_length(first: Sequence[object], second: Sequence[object]) -> int:
    return next(compress(count(), map(ne, first, second)), min(len(first), len(second)))
