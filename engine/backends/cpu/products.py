"""Kernels for the matrix products, and for the second look at the output head."""

from ...jit import inlined, routine
from ...simd import (
    LANES,
    NEVER,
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
    shorts_at,
    splat,
    store,
    total,
)
from .layout import GROUP, PANEL
from .rows import Step, padded, share
from .tiles import TALLEST, tile, widen

STREAMS = 4  # panels read in turns
AHEAD = 384  # bytes of weights asked for early, for each row; more rows leave the memory more time
STREAM_UP_TO = 16  # rows; with more, arithmetic is the limit, and a panel is unpacked once for all of them
# A narrow head is only a first look. Tokens with more than about this log-probability, some hundreds that hold nearly
# all of the odds, are scored again with 16-bit weights.
REFINED_ABOVE = -9.5


@routine
def multiply_tile(
    rows: int, bits: int, panel: int, panels: int, apart: int, ahead: int,
    groups: int, integers: int, scales: int, target: int, stride: int,
) -> None:  # fmt: skip
    """The one compiled copy of `tile`."""
    tile(rows, bits, panel, panels, apart, ahead, groups, integers, scales, target, stride)


@inlined
def _start_from_bias(step: Step, first_row: int, rows: int, columns: range) -> None:
    target, bias, stride = floats_at(step.target), floats_at(step.bias), padded(step.outputs)
    for column in columns:
        for row in range(first_row, first_row + rows):
            at = row * stride + column
            prefetch(target, at + TALLEST * stride)
            store(target, at, load(target, at) + load(bias, column) if step.mode else load(bias, column))


@inlined
def multiply(step: Step, task: int, scratch: int) -> None:
    """target [rows, outputs] = activations @ weights + bias, plus the target itself if `mode`."""
    groups, stride = padded(step.inputs) // GROUP, padded(step.outputs)
    panel_bytes = 2 * groups * (PANEL + GROUP * step.bits)
    streams = STREAMS if step.rows <= STREAM_UP_TO else 1
    apart = stride // PANEL // streams
    for index in share(apart, task, step.tasks):
        packed = step.weights + index * panel_bytes
        bits, panel = step.bits, packed
        if bits < 16 and streams == 1:
            widen(bits, packed, TALLEST * AHEAD, groups, scratch)
            bits, panel = 16, scratch
        for row in range(0, step.rows, TALLEST):
            rows = min(TALLEST, step.rows - row)
            _start_from_bias(step, row, rows, range(index * PANEL, stride, apart * PANEL))
            # While the last of many rows are computed, the next panel arrives from memory.
            ahead = packed + panel_bytes - panel if streams == 1 and row + rows == step.rows else AHEAD * rows
            integers, scales = step.integers + 2 * row * groups * GROUP, step.scales + 4 * row * groups
            target = step.target + 4 * (row * stride + index * PANEL)
            multiply_tile(rows, bits, panel, streams, apart, ahead, groups, integers, scales, target, stride)


@inlined
def find_floor(step: Step, row: int) -> None:
    """scales[row] = the logit above which a token is likely."""
    logits, peak = floats_at(step.target + 4 * row * padded(step.outputs)), splat(NEVER)
    for at in range(0, step.outputs, LANES):
        peak = maximum(peak, load(logits, at))
    top, mass = largest(peak), splat(0)
    for at in range(0, step.outputs, LANES):
        if lanes_above(load(logits, at), top - 5):  # the rest would move the floor little
            mass += exp(load(logits, at) - top)
    floats_at(step.scales)[row] = top + log(total(mass)) + REFINED_ABOVE


@inlined
def refine(step: Step, task: int, scratch: int) -> None:
    """Score a row's likely tokens again: source [rows, inputs] @ weights [outputs, inputs] * balance + bias."""
    parts = step.tasks // step.rows
    row, part = task // parts, task % parts
    width, logits = padded(step.inputs), floats_at(step.target + 4 * row * padded(step.outputs))
    floor = floats_at(step.scales)[row]
    likely, count = longs_at(scratch), 0
    for first in range(part * GROUP, step.outputs, parts * GROUP):  # interleaved, as likely tokens have low ids
        for at in range(first, first + GROUP, LANES):
            lanes = lanes_above(load(logits, at), floor)
            while lanes:
                likely[count], count, lanes = at + first_lane(lanes), count + 1, lanes & (lanes - 1)
    values, weights = floats_at(step.source + 4 * row * width), shorts_at(step.weights)
    for index in range(count):
        token, upcoming = likely[index], likely[min(index + 3, count - 1)]
        even = odd = splat(0)
        for at in range(0, width, 2 * LANES):
            prefetch(weights, upcoming * width + at)
            even += load(values, at) * load_shorts(weights, token * width + at)
            odd += load(values, at + LANES) * load_shorts(weights, token * width + at + LANES)
        logits[token] = total(even + odd) * floats_at(step.balance)[token] + floats_at(step.bias)[token]
