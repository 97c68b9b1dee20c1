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
    Vector,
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

from .layout import FULL_BLOCK, GROUP, LONGEST, PANEL, SMALLEST_SCALE, whole_groups
from .products import wide_tile
from .rows import Step, group_scale, load_group, normalise_with_gains, padded, quantise, share, store_group
from .tuning import TALLEST

QUERIES_PER_TASK = 8 * TALLEST
VALUE_MAX = LONGEST // 8  # 64 values of this size keep within `LONGEST`, whichever positions fill the page
ONE = 0x3F80  # the top half of float32 1.0


def part_bytes(head_size: int) -> int:
    blocks = whole_groups(head_size) // GROUP * (PAGE // PANEL)  # of keys, and as many of values
    return 2 * blocks * FULL_BLOCK + 4 * PAGE


@inlined
def _half_bytes(step: Step) -> int:
    """The size of a part's keys, and of its values."""
    return padded(step.head_size) // GROUP * (PAGE // PANEL) * FULL_BLOCK


@inlined
def _part(step: Step, sequence: int, page: int, head: int) -> int:
    start = longs_at(step.pages)[sequence * step.page_columns + page]
    return int(start + (step.layer * step.kv_heads + head) * (2 * _half_bytes(step) + 4 * PAGE))


@inlined
def _stage_head(step: Step, row: int, head: int, staged: Memory) -> None:
    """Copy one head of a row of queries, keys and values, padded with zeros."""
    size = step.head_size
    source = floats_at(step.source + 4 * (row * padded(step.inputs) + head * size))
    for at in range(0, padded(size), LANES):
        store(staged, at, if_below(lane_numbers(), size - at, load(source, at), 0))


@routine
def _stage_query_or_key(step: Step, row: int, head: int, gains: int, staged: Memory) -> None:
    """The same, and then the layer's norm and RoPE, if it has them."""
    _stage_head(step, row, head, staged)
    if gains:
        normalise_with_gains(staged, step.head_size, step.epsilon, floats_at(gains), staged)
    half = step.turned // 2
    rotation = floats_at(step.rotations + 4 * longs_at(step.positions)[row] * step.turned)
    in_vectors = half - half % LANES
    for at in range(0, in_vectors, LANES):
        cosines, sines = load(rotation, at), load(rotation, half + at)
        firsts, seconds = load(staged, at), load(staged, half + at)
        store(staged, at, firsts * cosines - seconds * sines)
        store(staged, half + at, seconds * cosines + firsts * sines)
    for at in range(in_vectors, half):
        cosine, sine = rotation[at], rotation[half + at]
        first, second = staged[at], staged[half + at]
        staged[at] = first * cosine - second * sine
        staged[half + at] = second * cosine + first * sine


@inlined
def _store_key(staged: Memory, groups: int, keys: int, slot: int, rounded: int) -> None:
    panel, lane = divmod(slot, PANEL)
    for index in range(groups):
        group = load_group(staged, index * GROUP)
        top_half = (to_bits(group_scale(group, LONGEST)) + 0xFFFF) >> 16  # rounded up, so the integers still fit
        store_group(shorts_at(rounded), 0, group, from_bits(top_half << 16))
        block = keys + (panel * groups + index) * FULL_BLOCK
        scales, pairs = shorts_at(block), pairs_at(block + 2 * PANEL)
        scales[lane] = top_half
        for pair in range(GROUP // 2):
            pairs[pair * PANEL + lane] = pairs_at(rounded)[pair]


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
    source = floats_at(step.source + 4 * row * padded(step.inputs))
    sharing = step.heads // step.kv_heads
    for at in range(0, step.head_size, LANES):
        for member in range(sharing):
            prefetch(source, (head * sharing + member) * step.head_size + at)
        prefetch(source, (step.heads + head) * step.head_size + at)
        prefetch(source, (step.heads + step.kv_heads + head) * step.head_size + at)


@routine
def write_kv(step: Step, head: int, scratch: int) -> None:
    """Write one KV head's new keys and values to their pages, and round its queries: [KV head, row, query, channel]."""
    width = padded(step.head_size)
    groups = width // GROUP
    sharing = step.heads // step.kv_heads
    staged, rounded = floats_at(scratch), scratch + 4 * width
    for row in range(step.rows):
        _fetch_heads(step, row + 2, head)
        for member in range(sharing):
            query = (head * step.rows + row) * sharing + member
            integers = shorts_at(step.integers + 2 * query * width)
            scales = floats_at(step.scales + 4 * query * groups)
            _stage_query_or_key(step, row, head * sharing + member, step.query_gains, staged)
            quantise(staged, groups, integers, scales, LONGEST)
        page, slot = divmod(longs_at(step.positions)[row], PAGE)
        keys = _part(step, row // step.length, page, head)
        values = keys + _half_bytes(step)
        value_scales = floats_at(values + _half_bytes(step))
        _stage_query_or_key(step, row, step.heads + head, step.key_gains, staged)
        _store_key(staged, groups, keys, slot, rounded)
        _stage_head(step, row, step.heads + step.kv_heads + head, staged)
        value_scales[slot] = _store_value(staged, width, values, slot, rounded)


@inlined
def _clear(memory: Memory, size: int) -> None:
    for at in range(0, size, LANES):
        store(memory, at, 0)


@inlined
def _between(start: int, stop: int, values: Vector, otherwise: Vector) -> Vector:
    """The values in the lanes from `start` to before `stop`."""
    if start > 0:  # only at the edge of a window
        values = if_below(lane_numbers(), start, otherwise, values)
    return if_below(lane_numbers(), stop, values, otherwise)


@inlined
def _weigh(step: Step, sequence: int, head: int, pages: range, scores: Memory, position: int) -> np.float32:
    """Turn a query's scores over some pages into softmax numerators times the value scales. Returns the denominator.

    What the query cannot see becomes exactly 0, so the result is the same whichever pages its tile has to read.
    """
    stop = position + 1 - pages.start * PAGE
    start = stop - step.window
    peaks = splat(NEVER)
    for at in range(0, stop, LANES):
        peaks = maximum(peaks, _between(start - at, stop - at, load(scores, at), splat(NEVER)))
    peak, sums = largest(peaks), splat(0)
    for page in pages:
        value_scales = floats_at(_part(step, sequence, page, head) + 2 * _half_bytes(step))
        for slot in range(0, PAGE, LANES):
            at = (page - pages.start) * PAGE + slot
            weights = _between(start - at, stop - at, exp(maximum(-30, load(scores, at) - peak)), splat(0))
            sums += weights
            store(scores, at, if_below(lane_numbers(), stop - at, weights * load(value_scales, slot), 0))
    return np.float32(total(sums))


@routine
def _keep_scores(step: Step, head: int, scores: Memory, count: int) -> None:
    kept = floats_at(step.scores + 4 * head * step.page_columns * PAGE)
    for at in range(count):
        kept[at] = scores[at]


@routine
def _attend_tile(step: Step, sequence: int, head: int, first: int, count: int, scratch: int) -> None:
    """`count` queries, from number `first` of those that use this KV head."""
    width = padded(step.head_size)
    groups = width // GROUP
    sharing = step.heads // step.kv_heads
    positions = longs_at(step.positions)
    oldest = max(positions[first // sharing] + 1 - step.window, 0)
    newest = positions[(first + count - 1) // sharing]
    first_page, last_page = oldest // PAGE, newest // PAGE
    pages = range(first_page, last_page + 1)
    span = (last_page + 1 - first_page) * PAGE

    scores = scratch  # float32 [count, span]
    mixed = scores + 4 * count * span  # float32 [count, width]
    weights = mixed + 4 * count * width  # int16 [count, PAGE]
    weight_scales = weights + 2 * count * PAGE  # float32 [count]
    denominators = floats_at(weight_scales + 4 * count)
    _clear(floats_at(scores), count * (span + width))

    query = head * step.rows * sharing + first
    queries = step.integers + 2 * query * width
    query_scales = step.scales + 4 * query * groups
    first_values = _part(step, sequence, first_page, head) + _half_bytes(step)
    for page in pages:
        keys = _part(step, sequence, page, head)
        upcoming = _part(step, sequence, page + 1, head) if page < last_page else first_values
        panels = min(PAGE - 1, newest - page * PAGE) // PANEL + 1
        page_scores = scores + 4 * (page - first_page) * PAGE
        wide_tile(count, keys, panels, upcoming - keys, groups, queries, query_scales, page_scores, span)

    for row in range(count):
        position = positions[(first + row) // sharing]
        if step.scores:
            in_sight = floats_at(scores + 4 * (row * span + oldest % PAGE))
            _keep_scores(step, head * sharing + first + row, in_sight, position + 1 - oldest)
        denominators[row] = _weigh(step, sequence, head, pages, floats_at(scores + 4 * row * span), position)

    panels = (step.head_size - 1) // PANEL + 1
    for page in pages:
        for row in range(count):
            row_scores = floats_at(scores + 4 * (row * span + (page - first_page) * PAGE))
            quantise(row_scores, 1, shorts_at(weights + 2 * row * PAGE), floats_at(weight_scales + 4 * row), LONGEST)
        part = _part(step, sequence, page, head)
        ahead = _part(step, sequence, min(page + 1, last_page), head) - part
        wide_tile(count, part + _half_bytes(step), panels, ahead, 1, weights, weight_scales, mixed, width)

    for row in range(count):
        token, member = divmod(first + row, sharing)
        column = (head * sharing + member) * step.head_size
        target = floats_at(step.target + 4 * (token * padded(step.outputs) + column))
        for channel in range(step.head_size):
            target[channel] = floats_at(mixed)[row * width + channel] / denominators[row]


@inlined
def attend(step: Step, task: int, scratch: int) -> None:
    """target [rows, heads * head_size], for the tokens that are `attending`."""
    sharing, sequences = step.heads // step.kv_heads, step.rows // step.length
    queries = step.attending * sharing  # of one sequence, for one KV head
    blocks = -(-queries // QUERIES_PER_TASK)
    for piece in share(step.kv_heads * sequences * blocks, task, step.tasks):
        rest, block = divmod(piece, blocks)
        head, sequence = divmod(rest, sequences)  # sequences that share pages follow each other, and find them in cache
        end = (sequence + 1) * step.length * sharing
        stop = end - block * QUERIES_PER_TASK  # the longest work is claimed first
        start = max(end - queries, stop - QUERIES_PER_TASK)
        for first in range(start, stop, TALLEST):
            _attend_tile(step, sequence, head, first, min(TALLEST, stop - first), scratch)
