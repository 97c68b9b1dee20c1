"""Kernels that round weights to the words of `layout.py`, a block at a time.

A block is staged as floats [64 inputs, 16 outputs], so that each input is one vector.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numpy.typing import NDArray

from gpt2_play.engine.arrays import Floats
from gpt2_play.engine.kernels.jit import inlined, long_kernel, routine
from gpt2_play.engine.kernels.simd import (
    FLOATS,
    I16,
    INTS,
    LANES,
    ROUNDER,
    Memory,
    Vector,
    absolute,
    floats_at,
    from_bits,
    instruction,
    lanes,
    load,
    maximum,
    read,
    shorts_at,
    splat,
    store,
    to_bits,
    vector,
    write,
)

from .layout import FULL_BLOCK, GROUP, LONGEST, LONGEST_NARROW, PANEL, SHORT_MAX, SMALLEST_SCALE
from .tiles import widen

Panels = NDArray[np.uint16]  # [panels, groups, words of a block]

STAGED = GROUP * PANEL  # floats


@instruction(vector, Memory, types.int64, types.int64)
def _load_input(builder: Any, block: Any, index: Any, is_odd: Any) -> Any:
    """One of the two inputs in a vector of words."""
    pairs = read(builder, block, index, INTS)
    chosen = builder.select(builder.trunc(is_odd, ir.IntType(1)), pairs, builder.shl(pairs, INTS(16)))
    return builder.sitofp(builder.ashr(chosen, INTS(16)), FLOATS)


@instruction(types.void, Memory, types.int64, vector, vector)
def _store_inputs(builder: Any, block: Any, index: Any, even: Any, odd: Any) -> None:
    order = lanes(lane + LANES * is_odd for lane in range(LANES) for is_odd in (0, 1))
    pairs = builder.fptosi(builder.shuffle_vector(even, odd, order), ir.VectorType(INTS.element, 2 * LANES))
    write(builder, block, index, builder.trunc(pairs, ir.VectorType(I16, 2 * LANES)))


@inlined
def _rounded(values: Vector) -> Vector:
    return values + ROUNDER - ROUNDER


@inlined
def _nearest(wanted: Vector, ending: Vector, step: float) -> Vector:
    """The integers nearest to `wanted` that differ from `ending` by whole steps."""
    return _rounded((wanted - ending) * (1 / step)) * step + ending


@inlined
def _scale(staged: Memory, bits: int, block: Memory, spare: Memory) -> None:
    """Choose each output's scale, store it in the block, and divide the staged weights by it."""
    peaks = splat(0)
    for at in range(0, STAGED, PANEL):
        weights = load(staged, at)
        peaks = maximum(peaks, absolute(weights))
        store(spare, at, weights * weights)
    half = STAGED // 2
    while half >= PANEL:  # summed by halves, as archives need the same bits for ever
        for at in range(0, half, PANEL):
            store(spare, at, load(spare, at) + load(spare, half + at))
        half //= 2
    store(spare, PANEL, peaks)
    error = 1 << (16 - bits)  # no weight is moved further
    longest = LONGEST if bits == 16 else LONGEST_NARROW - 8 * error
    for output in range(PANEL):
        to_fit_words = spare[PANEL + output] / np.float32(SHORT_MAX - error)
        to_fit_sums = np.sqrt(spare[output]) / np.float32(longest)
        scale = max(to_fit_words, to_fit_sums, np.float32(SMALLEST_SCALE))
        top_half = (to_bits(scale) + 0xFFFF) >> 16  # rounded up, so the integers still fit
        block[output] = top_half
        spare[output] = from_bits(top_half << 16)
    scales = load(spare, 0)
    for at in range(0, STAGED, PANEL):
        store(staged, at, load(staged, at) / scales)


@inlined
def _hide(staged: Memory, bits: int) -> None:
    """Move the visible weights to the nearest integers whose low bits spell the hidden ones."""
    low_bits, visible = 16 - bits, 4 * bits * PANEL
    step = float(1 << low_bits)
    even = odd = splat(0)  # the next words must end in the `known` low bits of these
    known = word = 0
    for hidden in range(visible, STAGED, 2 * PANEL):
        shift = float(1 << (low_bits - known))
        even = _nearest(load(staged, hidden), even * shift, step) * (1 / shift)
        odd = _nearest(load(staged, hidden + PANEL), odd * shift, step) * (1 / shift)
        known += bits
        while known >= low_bits:
            store(staged, word, _nearest(load(staged, word), even, step))
            store(staged, word + PANEL, _nearest(load(staged, word + PANEL), odd, step))
            even = (even - load(staged, word)) * (1 / step)
            odd = (odd - load(staged, word + PANEL)) * (1 / step)
            known -= low_bits
            word += 2 * PANEL


@routine
def _store_block(staged: Memory, bits: int, block: Memory, spare: Memory) -> None:
    _scale(staged, bits, block, spare)
    if bits < 16:
        _hide(staged, bits)
    for at in range(0, 4 * bits * PANEL, 2 * PANEL):
        _store_inputs(block, PANEL + at, _rounded(load(staged, at)), _rounded(load(staged, at + PANEL)))


@long_kernel
def round_floats(weight: Floats, balance: Floats, target: Panels, scratch: Floats) -> None:
    """16-bit panels of weight [outputs, inputs] / balance [inputs], padded with zeros. `scratch` is two blocks."""
    staged, spare = floats_at(scratch.ctypes.data), floats_at(scratch.ctypes.data + 4 * STAGED)
    for panel in range(target.shape[0]):
        outputs = min(PANEL, weight.shape[0] - panel * PANEL)
        for group in range(target.shape[1]):
            inputs = min(GROUP, weight.shape[1] - group * GROUP)
            if outputs < PANEL or inputs < GROUP:
                for at in range(0, STAGED, PANEL):
                    store(staged, at, 0)
            for output in range(outputs):
                row = floats_at(weight.ctypes.data + 4 * ((panel * PANEL + output) * weight.shape[1] + group * GROUP))
                for index in range(inputs):
                    staged[index * PANEL + output] = row[index]
            for index in range(inputs):
                store(staged, index * PANEL, load(staged, index * PANEL) / balance[group * GROUP + index])
            block = target.ctypes.data + (panel * target.shape[1] + group) * FULL_BLOCK
            _store_block(staged, 16, shorts_at(block), spare)


@long_kernel
def round_again(source: Panels, factors: Floats, centre: Floats, target: Panels, bias: Floats, scratch: Floats) -> None:
    """Panels of fewer bits, of the source's weights times factors [inputs]. Adds those @ centre to the bias.

    `scratch` is three blocks.
    """
    source_bits, bits = source.shape[2] // GROUP, target.shape[2] // GROUP
    staged, spare = floats_at(scratch.ctypes.data), floats_at(scratch.ctypes.data + 4 * STAGED)
    for panel in range(source.shape[0]):
        sums = splat(0)
        for group in range(source.shape[1]):
            number = panel * source.shape[1] + group
            wide = source.ctypes.data + 2 * number * source.shape[2]
            if source_bits < 16:
                widen(source_bits, wide, 0, 1, scratch.ctypes.data + 8 * STAGED)
                wide = scratch.ctypes.data + 8 * STAGED
            words = shorts_at(wide)
            for output in range(PANEL):
                spare[output] = from_bits(words[output] << 16)
            scales = load(spare, 0)
            for index in range(GROUP):
                integers = _load_input(words, PANEL + index // 2 * 2 * PANEL, index % 2)
                weights = integers * scales * factors[group * GROUP + index]
                store(staged, index * PANEL, weights)
                sums += weights * centre[group * GROUP + index]
            _store_block(staged, bits, shorts_at(target.ctypes.data + 2 * number * target.shape[2]), spare)
        store(bias, panel * PANEL, load(bias, panel * PANEL) + sums)
