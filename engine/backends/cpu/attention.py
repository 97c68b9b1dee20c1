"""Attention over a paged 16-bit KV cache.

A page holds 64 positions, as [layer, KV head] parts. A part keeps its keys and values in the layout of 16-bit weights,
so both of attention's products run on the same tiles as every other:

    keys          4 panels of 16 positions, over the head's channels; a block's scales are the positions' own
    values        a panel for every 16 channels, over the 64 positions; a block's scales are 1
    value scales  float32 [64 positions], which are folded into the attention weights
"""

import numpy as np

from gpt2_play.engine.backends.base import PAGE
from gpt2_play.engine.kernels.jit import inlined, routine
from gpt2_play.engine.kernels.simd import (
    LANES,
    NEVER,
    Memory,
    absolute,
    exp,
    floats_at,
    from_bits,
    if_below,
    lane_numbers,
    largest,
    load,
    longs_at,
    maximum,
    pairs_at,
    prefetch,
    shorts_at,
    splat,
    store,
    store_shorts,
    to_bits,
    total,
)

from .layout import FULL_BLOCK, GROUP, LONGEST, PANEL, SMALLEST_SCALE
from .products import wide_tile
from .rows import Step, group_scale, load_group, padded, quantise, share, store_group
from .tuning import TALLEST

QUERIES_PER_TASK = 8 * TALLEST
VALUE_MAX = LONGEST // 8  # 64 values of this size keep within `LONGEST`, whichever positions fill the page
ONE = 0x3F80  # the top half of float32 1.0


def part_bytes(head_size: int) -> int:
    return 2 * -(-head_size // GROUP) * (PAGE // PANEL) * FULL_BLOCK + 4 * PAGE


@inlined
def _half_bytes(step: Step) -> int:
    """The size of a part's keys, and of its values."""
    return padded(step.head_size) // GROUP * (PAGE // PANEL) * FULL_BLOCK


@inlined
def _part(step: Step, sequence: int, page: int, head: int) -> int:
    start = longs_at(step.pages)[sequence * step.page_columns + page]
    return int(start + (step.layer * step.kv_heads + head) * (2 * _half_bytes(step) + 4 * PAGE))


@routine
def _stage_head(step: Step, row: int, head: int, staged: Memory) -> None:
    """Copy one head of a row of queries, keys and values, padded with zeros and rotated where RoPE applies."""
    size, half = step.head_size, step.head_size // 2
    source = floats_at(step.source + 4 * (row * padded(step.inputs) + head * size))
    for at in range(0, padded(size), LANES):
        store(staged, at, if_below(lane_numbers(), size - at, load(source, at), 0))
    if step.rotations and head < step.heads + step.kv_heads:
        rotation = floats_at(step.rotations + 4 * row * size)
        for at in range(half):
            cosine, sine = rotation[at], rotation[half + at]
            staged[at] = source[at] * cosine - source[half + at] * sine
            staged[half + at] = source[half + at] * cosine + source[at] * sine


@inlined
def _store_key(staged: Memory, groups: int, keys: int, slot: int, rounded: int) -> None:
    for index in range(groups):
        group = load_group(staged, index * GROUP)
        top_half = (to_bits(group_scale(group, LONGEST)) + 0xFFFF) >> 16  # rounded up, so the integers still fit
        store_group(shorts_at(rounded), 0, group, from_bits(top_half << 16))
        block = keys + (slot // PANEL * groups + index) * FULL_BLOCK
        shorts_at(block)[slot % PANEL] = top_half
        for pair in range(GROUP // 2):
            pairs_at(block + 2 * PANEL)[pair * PANEL + slot % PANEL] = pairs_at(rounded)[pair]


@inlined
def _store_value(staged: Memory, width: int, values: int, slot: int, rounded: int) -> np.float32:
    peak = splat(0)
    for at in range(0, width, LANES):
        peak = maximum(peak, absolute(load(staged, at)))
    scale = np.float32(max(largest(peak) / VALUE_MAX, SMALLEST_SCALE))
    for at in range(0, width, PANEL):
        store_shorts(shorts_at(rounded), 0, load(staged, at) / scale)
        block = shorts_at(values + at // PANEL * FULL_BLOCK)
        for channel in range(PANEL):
            block[PANEL + (slot // 2 * PANEL + channel) * 2 + slot % 2] = shorts_at(rounded)[channel]
        if not slot:
            for channel in range(PANEL):
                block[channel] = ONE
    return scale


@inlined
def _fetch_heads(step: Step, row: int, head: int) -> None:
    """Rows lie too far apart for the processor to see them coming."""
    source, sharing = floats_at(step.source + 4 * row * padded(step.inputs)), step.heads // step.kv_heads
    for at in range(0, step.head_size, LANES):
        for member in range(sharing):
            prefetch(source, (head * sharing + member) * step.head_size + at)
        prefetch(source, (step.heads + head) * step.head_size + at)
        prefetch(source, (step.heads + step.kv_heads + head) * step.head_size + at)


@routine
def write_kv(step: Step, head: int, scratch: int) -> None:
    """Write one KV head's new keys and values to their pages, and round its queries: [KV head, row, query, channel]."""
    width, sharing, half = padded(step.head_size), step.heads // step.kv_heads, _half_bytes(step)
    groups, staged, rounded = width // GROUP, floats_at(scratch), scratch + 4 * width
    for row in range(step.rows):
        _fetch_heads(step, row + 2, head)
        for member in range(sharing):
            query = (head * step.rows + row) * sharing + member
            _stage_head(step, row, head * sharing + member, staged)
            quantise(
                staged,
                groups,
                shorts_at(step.integers + 2 * query * width),
                floats_at(step.scales + 4 * query * groups),
                LONGEST,
            )
        page, slot = divmod(longs_at(step.positions)[row], PAGE)
        part = _part(step, row // step.length, page, head)
        _stage_head(step, row, step.heads + head, staged)
        _store_key(staged, groups, part, slot, rounded)
        _stage_head(step, row, step.heads + step.kv_heads + head, staged)
        floats_at(part + 2 * half)[slot] = _store_value(staged, width, part + half, slot, rounded)


@inlined
def _clear(memory: Memory, size: int) -> None:
    for at in range(0, size, LANES):
        store(memory, at, 0)


@inlined
def _weigh(step: Step, sequence: int, head: int, scores: Memory, seen: int, pages: int) -> np.float32:
    """Turn a query's first `seen` scores into softmax numerators times the value scales. Returns the denominator."""
    peaks = splat(NEVER)
    for at in range(0, seen, LANES):
        peaks = maximum(peaks, if_below(lane_numbers(), seen - at, load(scores, at), NEVER))
    peak, sums = largest(peaks), splat(0)
    for page in range(pages):
        value_scales = floats_at(_part(step, sequence, page, head) + 2 * _half_bytes(step))
        for slot in range(0, PAGE, LANES):
            at = page * PAGE + slot
            weights = if_below(lane_numbers(), seen - at, exp(maximum(-30, load(scores, at) - peak)), 0)
            sums += weights
            store(scores, at, if_below(lane_numbers(), seen - at, weights * load(value_scales, slot), 0))
    return np.float32(total(sums))


@routine
def _attend_tile(step: Step, sequence: int, head: int, first: int, count: int, scratch: int) -> None:
    """`count` queries, from number `first` of those that use this KV head."""
    width, sharing, half = padded(step.head_size), step.heads // step.kv_heads, _half_bytes(step)
    groups, positions = width // GROUP, longs_at(step.positions)
    last_position = positions[(first + count - 1) // sharing]
    pages = last_position // PAGE + 1
    span = pages * PAGE
    scores = scratch  # float32 [count, span]
    mixed = scores + 4 * count * span  # float32 [count, width]
    weights = mixed + 4 * count * width  # int16 [count, PAGE]
    weight_scales = weights + 2 * count * PAGE  # float32 [count]
    denominators = floats_at(weight_scales + 4 * count)
    _clear(floats_at(scores), count * (span + width))

    query = head * step.rows * sharing + first
    queries, query_scales = step.integers + 2 * query * width, step.scales + 4 * query * groups
    for page in range(pages):
        part = _part(step, sequence, page, head)
        upcoming = _part(step, sequence, page + 1, head) if page + 1 < pages else _part(step, sequence, 0, head) + half
        panels, target = min(PAGE - 1, last_position - page * PAGE) // PANEL + 1, scores + 4 * page * PAGE
        wide_tile(count, part, panels, upcoming - part, groups, queries, query_scales, target, span)

    for row in range(count):
        seen = positions[(first + row) // sharing] + 1
        denominators[row] = _weigh(step, sequence, head, floats_at(scores + 4 * row * span), seen, pages)

    for page in range(pages):
        for row in range(count):
            row_scores = floats_at(scores + 4 * (row * span + page * PAGE))
            quantise(row_scores, 1, shorts_at(weights + 2 * row * PAGE), floats_at(weight_scales + 4 * row), LONGEST)
        part = _part(step, sequence, page, head)
        ahead = _part(step, sequence, min(page + 1, pages - 1), head) - part
        panels = (step.head_size - 1) // PANEL + 1
        wide_tile(count, part + half, panels, ahead, 1, weights, weight_scales, mixed, width)

    for row in range(count):
        token, member = divmod(first + row, sharing)
        target = floats_at(
            step.target + 4 * (token * padded(step.outputs) + (head * sharing + member) * step.head_size)
        )
        for channel in range(step.head_size):
            target[channel] = floats_at(mixed)[row * width + channel] / denominators[row]


@inlined
def attend(step: Step, task: int, scratch: int) -> None:
    """target [rows, heads * head_size], for the last `mode` tokens of each sequence."""
    sharing, sequences = step.heads // step.kv_heads, step.rows // step.length
    blocks = -(-step.mode * sharing // QUERIES_PER_TASK)
    for piece in share(step.kv_heads * sequences * blocks, task, step.tasks):
        rest, block = divmod(piece, blocks)
        head, sequence = divmod(rest, sequences)  # sequences that share pages follow each other, and find them in cache
        end = (sequence + 1) * step.length * sharing
        start, stop = end - step.mode * sharing, end - block * QUERIES_PER_TASK  # the longest work is claimed first
        for first in range(max(start, stop - QUERIES_PER_TASK), stop, TALLEST):
            _attend_tile(step, sequence, head, first, min(TALLEST, stop - first), scratch)
