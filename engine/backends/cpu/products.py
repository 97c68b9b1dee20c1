"""Kernels for the matrix products, and for the second look at the output head."""

from ...jit import inlined, routine
from ...simd import (
    LANES,
    NEVER,
    any_above,
    floats_at,
    largest,
    load,
    load_shorts,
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
from .tiles import TALLEST, TALLEST_PACKED, tile, widen

STREAMS = 4  # panels read in turns
AHEAD = 512  # bytes of weights asked for before they are needed
STREAM_UP_TO = 16  # rows; with more, arithmetic is the limit, and a panel is unpacked once for all of them
# A narrow head is only a first look. Tokens within this many nats of the best, which hold nearly all the odds, are
# scored again with 16-bit weights.
REFINED_WITHIN = 8.0


@routine
def multiply_panels(
    rows: int, bits: int, panel: int, panels: int, apart: int, ahead: int,
    groups: int, integers: int, scales: int, target: int, stride: int,
) -> None:  # fmt: skip
    """`tile`, for any number of rows."""
    while rows:
        height = min(rows, TALLEST) if bits == 16 else TALLEST_PACKED if rows >= TALLEST_PACKED else min(rows, 2)
        tile(height, bits, panel, panels, apart, ahead, groups, integers, scales, target, stride)
        rows -= height
        integers += 2 * height * groups * GROUP
        scales += 4 * height * groups
        target += 4 * height * stride


@inlined
def multiply(step: Step, task: int, scratch: int) -> None:
    """target [rows, outputs] = activations @ weights + bias, plus the target itself if `mode`."""
    groups, stride = padded(step.inputs) // GROUP, padded(step.outputs)
    target, bias = floats_at(step.target), floats_at(step.bias)
    streams = STREAMS if step.rows <= STREAM_UP_TO else 1
    apart = stride // PANEL // streams
    for index in share(apart, task, step.tasks):
        for column in range(index * PANEL, stride, apart * PANEL):
            for row in range(step.rows):
                at = row * stride + column
                store(target, at, load(target, at) + load(bias, column) if step.mode else load(bias, column))
        bits = step.bits
        panel = step.weights + 2 * index * groups * (PANEL + GROUP * bits)
        if bits < 16 and streams == 1:
            widen(bits, panel, 8 * AHEAD, groups, scratch)
            bits, panel = 16, scratch
        first = step.target + 4 * index * PANEL
        multiply_panels(
            step.rows, bits, panel, streams, apart, AHEAD, groups, step.integers, step.scales, first, stride
        )


@inlined
def find_peak(step: Step, row: int) -> None:
    """scales[row] = the largest logit."""
    logits, peak = floats_at(step.target + 4 * row * padded(step.outputs)), splat(NEVER)
    for at in range(0, step.outputs, LANES):
        peak = maximum(peak, load(logits, at))
    floats_at(step.scales)[row] = largest(peak)


@inlined
def refine(step: Step, task: int, scratch: int) -> None:
    """Score a row's likely tokens again: source [rows, inputs] @ weights [outputs, inputs] * balance + bias."""
    parts = step.tasks // step.rows
    row, part = task // parts, task % parts
    width, logits = padded(step.inputs), floats_at(step.target + 4 * row * padded(step.outputs))
    floor = floats_at(step.scales)[row] - REFINED_WITHIN
    likely, count = longs_at(scratch), 0
    for first in range(part * GROUP, step.outputs, parts * GROUP):  # interleaved, as likely tokens have low ids
        for at in range(first, first + GROUP, LANES):
            if any_above(load(logits, at), floor):
                for token in range(at, at + LANES):
                    likely[count] = token
                    count += logits[token] > floor
    values, weights = floats_at(step.source + 4 * row * width), shorts_at(step.weights)
    for index in range(count):
        token, upcoming = likely[index], likely[min(index + 2, count - 1)]
        even = odd = splat(0)
        for at in range(0, width, 2 * LANES):
            prefetch(weights, upcoming * width + at)
            even += load(values, at) * load_shorts(weights, token * width + at)
            odd += load(values, at + LANES) * load_shorts(weights, token * width + at + LANES)
        logits[token] = total(even + odd) * floats_at(step.balance)[token] + floats_at(step.bias)[token]
