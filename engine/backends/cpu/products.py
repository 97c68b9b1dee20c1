"""Kernels for the matrix products, and for the second look at the output head."""

from gpt2_play.engine.kernels.jit import entry_point, inlined, routine
from gpt2_play.engine.kernels.simd import (
    LANES,
    NEVER,
    Memory,
    caller,
    exp,
    first_lane,
    floats_at,
    lanes_above,
    largest,
    load,
    load_shorts,
    log,
    longs_at,
    maximum,
    prefetch,
    prefetch_to_write,
    shorts_at,
    splat,
    store,
    total,
)

from .layout import GROUP, PANEL
from .rows import Step, padded, share
from .tiles import full_tile, low_tile, tile, widen
from .tuning import ABREAST, AHEAD, STREAMS, TALLEST

STREAM_UP_TO = 16  # rows; with more, arithmetic is the limit, and a panel is unpacked once for all of them


@entry_point
def any_tile(
    rows: int, bits: int, panel: int, panels: int, apart: int, ahead: int,
    groups: int, integers: int, scales: int, target: int, stride: int,
) -> None:  # fmt: skip
    """The one compiled copy of `tile`."""
    tile(rows, bits, panel, panels, apart, ahead, groups, integers, scales, target, stride)


_call_tile = caller(11)


@routine
def _low_tile(
    rows: int, panel: int, panels: int, ahead: int, groups: int, integers: int, scales: int, target: int, stride: int
) -> None:
    low_tile(rows, panel, panels, 1, ahead, groups, integers, scales, target, stride)


@inlined
def wide_tile(
    rows: int, panel: int, panels: int, ahead: int, groups: int, integers: int, scales: int, target: int, stride: int
) -> None:
    """A `tile` of neighbouring panels of 16-bit weights."""
    if rows == TALLEST:
        full_tile(panel, panels, 1, ahead, groups, integers, scales, target, stride)
    else:
        _low_tile(rows, panel, panels, ahead, groups, integers, scales, target, stride)


@inlined
def _start_tile(step: Step, first_row: int, rows: int, panel: int, upcoming: int) -> None:
    """Put the bias in a tile's target, and ask for the target that lies `upcoming` floats further on."""
    target, stride = floats_at(step.target), padded(step.outputs)
    bias = load(floats_at(step.bias), panel * PANEL)
    for row in range(first_row, first_row + rows):
        at = row * stride + panel * PANEL
        prefetch_to_write(target, at + upcoming)
        store(target, at, load(target, at) + bias if step.accumulates else bias)


@inlined
def _operands(step: Step, row: int, panel: int) -> tuple[int, int, int, int, int]:
    """A tile's groups, integers, scales, target and the target's stride."""
    groups, stride = padded(step.inputs) // GROUP, padded(step.outputs)
    integers = step.integers + 2 * row * groups * GROUP
    scales = step.scales + 4 * row * groups
    target = step.target + 4 * (row * stride + panel * PANEL)
    return groups, integers, scales, target, stride


@inlined
def _panel_at(step: Step, panel: int) -> int:
    return int(step.weights + panel * 2 * (padded(step.inputs) // GROUP) * (PANEL + GROUP * step.bits))


@routine
def _multiply_few(step: Step, task: int) -> None:
    apart = padded(step.outputs) // PANEL // STREAMS
    for panel in share(apart, task, step.tasks):
        for row in range(0, step.rows, TALLEST):
            rows = min(TALLEST, step.rows - row)
            for stream in range(STREAMS):
                _start_tile(step, row, rows, panel + stream * apart, PANEL)
                prefetch(floats_at(step.bias), (panel + stream * apart + 1) * PANEL)
            groups, integers, scales, target, stride = _operands(step, row, panel)
            weights, ahead = _panel_at(step, panel), AHEAD[rows - 1]
            _call_tile(
                step.tile, rows, step.bits, weights, STREAMS, apart, ahead, groups, integers, scales, target, stride
            )


@routine
def _multiply_many(step: Step, task: int, scratch: int) -> None:
    groups = padded(step.inputs) // GROUP
    for piece in share(padded(step.outputs) // PANEL // ABREAST, task, step.tasks):
        panel = piece * ABREAST
        wide = _panel_at(step, panel)
        if step.bits < 16:
            widen(step.bits, wide, AHEAD[-1], ABREAST * groups, scratch)
            wide = scratch
        for row in range(0, step.rows, TALLEST):
            rows = min(TALLEST, step.rows - row)
            _, integers, scales, target, stride = _operands(step, row, panel)
            for column in range(ABREAST):
                _start_tile(step, row, rows, panel + column, TALLEST * stride)
            # While the last rows are computed, the next panels arrive from memory.
            ahead = _panel_at(step, panel + ABREAST) - wide if row + rows == step.rows else AHEAD[-1]
            wide_tile(rows, wide, ABREAST, ahead, groups, integers, scales, target, stride)


@inlined
def multiply(step: Step, task: int, scratch: int) -> None:
    """target [rows, outputs] = activations @ weights + bias, plus the target itself if it `accumulates`."""
    if step.rows <= STREAM_UP_TO:
        _multiply_few(step, task)
    else:
        _multiply_many(step, task, scratch)


@inlined
def find_threshold(step: Step, row: int) -> None:
    """scales[row] = the logit above which a token is likely."""
    logits = floats_at(step.target + 4 * row * padded(step.outputs))
    peak = splat(NEVER)
    for at in range(0, step.outputs, LANES):
        peak = maximum(peak, load(logits, at))
    top, mass = largest(peak), splat(0)
    for at in range(0, step.outputs, LANES):
        if lanes_above(load(logits, at), top - 5):  # the rest would move the floor little
            mass += exp(load(logits, at) - top)
    floats_at(step.scales)[row] = top + log(total(mass)) + step.threshold


@inlined
def _list_likely(step: Step, logits: Memory, threshold: float, part: int, likely: Memory) -> int:
    """Write down the tokens above the threshold, in one part of the vocabulary. Returns how many there are."""
    count = 0
    for first in range(part * GROUP, step.outputs, step.tasks * GROUP):  # interleaved, as likely tokens have low ids
        for at in range(first, first + GROUP, LANES):
            lanes = lanes_above(load(logits, at), threshold)
            while lanes:
                likely[count] = at + first_lane(lanes)
                count += 1
                lanes &= lanes - 1
    return count


@inlined
def refine(step: Step, row: int, part: int, scratch: int) -> None:
    """Score a row's likely tokens again: source [rows, inputs] @ weights [outputs, inputs] * weight_scales + bias."""
    width = padded(step.inputs)
    logits = floats_at(step.target + 4 * row * padded(step.outputs))
    likely = longs_at(scratch)
    count = _list_likely(step, logits, floats_at(step.scales)[row], part, likely)
    values, weights = floats_at(step.source + 4 * row * width), shorts_at(step.weights)
    for index in range(count):
        token, upcoming = likely[index], likely[min(index + 8, count - 1)]
        even = odd = splat(0)
        for at in range(0, width, 2 * LANES):
            prefetch(weights, upcoming * width + at)
            even += load(values, at) * load_shorts(weights, token * width + at)
            odd += load(values, at + LANES) * load_shorts(weights, token * width + at + LANES)
        logits[token] = total(even + odd) * floats_at(step.weight_scales)[token] + floats_at(step.bias)[token]
