"""The inner loop of every matrix product, as portable LLVM IR. `layout.py` explains the words.

A tile multiplies a few rows of int16 activations by some panels. Within a block the sums are int32, hence exact; each
block's sum is then scaled and added to the float32 target, in order. So a result does not depend on the tile's height.
"""

import math
from collections.abc import Iterator
from itertools import product
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from gpt2_play.engine.kernels.simd import (
    F32,
    FLOATS,
    I16,
    I32,
    I64,
    INTS,
    SHORTS,
    broadcast,
    fetch_early,
    instruction,
    lanes,
    read,
    write,
)

from .layout import FULL_BLOCK, GROUP, PANEL, WIDTHS
from .tuning import ABREAST, ADDS_PAIRS, TALLEST

PAIRS = ir.VectorType(I16, 2 * PANEL)
PRODUCTS = ir.VectorType(I32, 2 * PANEL)
SUMS = INTS if ADDS_PAIRS else PRODUCTS


def _offset(builder: Any, index: Any, stride: Any, more: Any = 0) -> Any:
    index, stride, more = (I64(value) if isinstance(value, int) else value for value in (index, stride, more))
    return builder.add(builder.mul(index, stride), more)


def _block(builder: Any, panel: Any, group: Any, bits: int) -> Any:
    return builder.inttoptr(_offset(builder, group, 2 * (PANEL + GROUP * bits), panel), I16.as_pointer())


def _unpacked(builder: Any, blocks: list[Any], bits: int, ahead: Any) -> Iterator[tuple[Any, list[Any]]]:
    """Emit the loops over some blocks. In their bodies, yield each vector's number, and its weights in every block."""
    runs = min(math.gcd(GROUP // 2, 2 * bits), 16)  # of words that spell whole hidden vectors
    words, low_bits = 2 * bits // runs, 16 - bits
    hidden = GROUP // 2 // runs - words
    with cgutils.for_range(builder, I64(runs)) as run:
        pieces: dict[int, list[Any]] = {}  # of the hidden vectors that are not yet whole
        for word in range(words):
            number = _offset(builder, run.index, words, word)
            at = _offset(builder, number, 2 * PANEL, PANEL)
            for block in blocks:
                fetch_early(builder, builder.gep(block, [builder.add(at, builder.ashr(ahead, I64(1)))]))
            visible = [read(builder, block, at, PAIRS) for block in blocks]
            yield number, visible
            start, end = word * low_bits, (word + 1) * low_bits  # of its low bits, among those of the run
            for index in range(start // bits, -(-end // bits)):
                shifted = [builder.shl(each, PAIRS(start - index * bits + low_bits)) for each in visible]
                pieces[index] = list(map(builder.add, pieces[index], shifted)) if index in pieces else shifted
                if end >= (index + 1) * bits:
                    yield _offset(builder, run.index, hidden, 2 * bits + index), pieces.pop(index)


def _pair_sums(builder: Any, products: Any) -> Any:
    even, odd = (builder.shuffle_vector(products, products, lanes(range(first, 2 * PANEL, 2))) for first in (0, 1))
    return builder.add(even, odd)


def _opaque_broadcast(builder: Any, pair: Any) -> Any:
    """If LLVM sees that a NEON register's halves are alike, it moves the weights' high half and does not use smlal2."""
    repeated = broadcast(builder, pair)
    register = builder.shuffle_vector(repeated, repeated, lanes(range(4)))
    register = builder.asm(ir.FunctionType(register.type, [register.type]), "", "=w,0", [register], side_effect=False)
    return builder.shuffle_vector(register, register, lanes(lane % 4 for lane in range(PANEL)))


def _multiply_pairs(builder: Any, weights: Any, pair: Any) -> Any:
    """The pattern that LLVM turns into pmaddwd on x86, and into smlal on Arm."""
    repeated = broadcast(builder, pair) if ADDS_PAIRS else _opaque_broadcast(builder, pair)
    activations = builder.bitcast(repeated, PAIRS)
    products = builder.mul(builder.sext(weights, PRODUCTS), builder.sext(activations, PRODUCTS))
    return _pair_sums(builder, products) if ADDS_PAIRS else products


def _tile(builder: Any, height: int, bits: int, *arguments: Any) -> None:
    panel, panels, apart, ahead, groups, integers, scales, target, target_stride = arguments
    pairs = builder.inttoptr(integers, I32.as_pointer())  # [height, groups * 32]
    scales, target = (builder.inttoptr(address, F32.as_pointer()) for address in (scales, target))
    sums = {place: cgutils.alloca_once(builder, SUMS) for place in product(range(height), range(ABREAST))}
    turns = builder.udiv(builder.add(panels, I64(ABREAST - 1)), I64(ABREAST))
    with cgutils.for_range(builder, groups) as group, cgutils.for_range(builder, turns) as turn:
        passed = [builder.mul(_offset(builder, turn.index, ABREAST, column), apart) for column in range(ABREAST)]
        blocks = [_block(builder, panel, _offset(builder, each, groups, group.index), bits) for each in passed]
        row_groups = [_offset(builder, row, groups, group.index) for row in range(height)]
        for total in sums.values():
            builder.store(SUMS(0), total)
        for number, weights in _unpacked(builder, blocks, bits, ahead):
            for (row, column), total in sums.items():
                pair = read(builder, pairs, _offset(builder, row_groups[row], GROUP // 2, number), I32)
                builder.store(builder.add(builder.load(total), _multiply_pairs(builder, weights[column], pair)), total)
        top_halves = [builder.zext(read(builder, block, I64(0), SHORTS), INTS) for block in blocks]
        for (row, column), total in sums.items():
            weight_scales = builder.bitcast(builder.shl(top_halves[column], INTS(16)), FLOATS)
            scale = builder.fmul(weight_scales, broadcast(builder, read(builder, scales, row_groups[row], F32)))
            whole = builder.load(total) if ADDS_PAIRS else _pair_sums(builder, builder.load(total))
            term = builder.fmul(builder.sitofp(whole, FLOATS), scale)
            at = _offset(builder, row, target_stride, _offset(builder, passed[column], PANEL))
            write(builder, target, at, builder.fadd(read(builder, target, at, FLOATS), term))


@instruction(types.void, *[types.int64] * 11)
def tile(builder: Any, height: Any, bits: Any, *arguments: Any) -> None:
    """tile(height, bits, panel, panels, apart, ahead, groups, integers, scales, target, target_stride).

    Adds activations @ weights to the target, for `panels` panels that lie `apart` panels from each other. It reads them
    block by block, and rounds their number up to a multiple of `ABREAST`.
    """
    for width in WIDTHS:
        for rows in range(1, TALLEST + 1):
            is_width = builder.icmp_signed("==", bits, I64(width))
            is_height = builder.icmp_signed("==", height, I64(rows))
            with builder.if_then(builder.and_(is_width, is_height)):
                _tile(builder, rows, width, *arguments)


@instruction(types.void, *[types.int64] * 9)
def full_tile(builder: Any, *arguments: Any) -> None:
    """The `tile` of `TALLEST` rows and 16 bits, which is nearly all of a prefill, for use without a call."""
    _tile(builder, TALLEST, 16, *arguments)


@instruction(types.void, *[types.int64] * 10)
def low_tile(builder: Any, height: Any, *arguments: Any) -> None:
    """The `tile` of fewer rows and 16 bits."""
    for rows in range(1, TALLEST):
        with builder.if_then(builder.icmp_signed("==", height, I64(rows))):
            _tile(builder, rows, 16, *arguments)


@instruction(types.void, *[types.int64] * 5)
def widen(builder: Any, bits: Any, panel: Any, ahead: Any, groups: Any, target: Any) -> None:
    """Copy a packed panel to `target` with 16 bits a weight, so that many rows share one unpacking."""
    for width in WIDTHS[:-1]:
        with builder.if_then(builder.icmp_signed("==", bits, I64(width))), cgutils.for_range(builder, groups) as group:
            block = _block(builder, panel, group.index, width)
            wide = builder.inttoptr(_offset(builder, group.index, FULL_BLOCK, target), I16.as_pointer())
            write(builder, wide, I64(0), read(builder, block, I64(0), SHORTS))
            for number, (weights,) in _unpacked(builder, [block], width, ahead):
                write(builder, wide, _offset(builder, number, 2 * PANEL, PANEL), weights)
