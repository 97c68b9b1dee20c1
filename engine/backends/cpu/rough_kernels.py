"""Kernels that make a rough copy of a model, and keep its head up to date."""

from typing import Any

import numpy as np
from numba import types
from numpy.typing import NDArray

from gpt2_play.engine.arrays import Floats
from gpt2_play.engine.kernels.jit import kernel, long_kernel
from gpt2_play.engine.kernels.simd import I16, I64, NEVER, SHORTS, instruction, read, write

from .layout import GROUP, PANEL, SHORT_MAX
from .rounding import Panels
from .tiles import PAIRS, widen
from .tuning import AHEAD

BITS = 4
WORDS = 2 * BITS  # vectors that a block stores
HIDDEN = 16 // BITS - 1  # vectors in each of them
STEP = 1 << (16 - BITS)  # between the values that a weight can take


def _clipped(builder: Any, values: Any) -> Any:
    limit = SHORT_MAX - STEP // 2  # so that rounding stays within a word
    values = builder.select(builder.icmp_signed(">", values, PAIRS(limit)), PAIRS(limit), values)
    return builder.select(builder.icmp_signed("<", values, PAIRS(-limit)), PAIRS(-limit), values)


@instruction(types.void, types.int64, types.int64)
def _round_block(builder: Any, source: Any, target: Any) -> None:
    """From a block of 16-bit integers. A word is built from its lowest bits up, as each vector adds to the last."""
    source, target = (builder.inttoptr(address, I16.as_pointer()) for address in (source, target))
    write(builder, target, I64(0), read(builder, source, I64(0), SHORTS))
    for number in range(WORDS):
        word = PAIRS(0)
        hidden = range(WORDS + HIDDEN * number, WORDS + HIDDEN * (number + 1))
        for vector, shift in zip((*hidden, number), range(16 - BITS, -1, -BITS), strict=True):
            wanted = _clipped(builder, read(builder, source, I64(PANEL + 2 * PANEL * vector), PAIRS))
            lacking = builder.sub(wanted, builder.shl(word, PAIRS(shift)))
            steps = builder.and_(builder.add(lacking, PAIRS(STEP // 2)), PAIRS(-STEP))
            word = builder.add(word, builder.lshr(steps, PAIRS(shift)))
        write(builder, target, I64(PANEL + 2 * PANEL * number), word)


@long_kernel
def round_roughly(source: Panels, target: Panels, scratch: Panels) -> None:
    """Narrow panels to 4 bits, by way of a 16-bit block. It is far quicker than `round_again`, as it keeps the scales.

    That gives up the bound on a block's sums, but an overflow would only spoil a guess.
    """
    for block in range(source.shape[0] * source.shape[1]):
        start = source.ctypes.data + 2 * block * source.shape[2]
        widen(source.shape[2] // GROUP, start, AHEAD[-1], 1, scratch.ctypes.data)
        _round_block(scratch.ctypes.data, target.ctypes.data + 2 * block * target.shape[2])


@kernel
def copy_output(source: Panels, output: int, target: Panels, slot: int) -> None:
    """An output's weights are a lane of each vector in its panel."""
    (panel, lane), (new_panel, new_lane) = divmod(output, PANEL), divmod(slot, PANEL)
    for group in range(source.shape[1]):
        block, new_block = source[panel, group], target[new_panel, group]
        new_block[new_lane] = block[lane]
        for vector in range(PANEL, len(block), 2 * PANEL):
            new_block[vector + 2 * new_lane] = block[vector + 2 * lane]
            new_block[vector + 2 * new_lane + 1] = block[vector + 2 * lane + 1]


@kernel
def spread(by_slot: Floats, tokens: NDArray[np.int32], vocabulary: int) -> Floats:
    """Logits [rows, vocabulary], in which a token that has no slot cannot occur."""
    logits = np.full((len(by_slot), vocabulary), NEVER)
    for row in range(len(by_slot)):
        for slot, token in enumerate(tokens):
            logits[row, token] = by_slot[row, slot]
    return logits
