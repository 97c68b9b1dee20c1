"""Kernels for rows of floats: norms, activations, and rounding to int16 for a product."""

from typing import Any, TypeAlias

import numpy as np

from gpt2_play.engine.kernels.jit import inlined, routine
from gpt2_play.engine.kernels.simd import (
    LANES,
    Memory,
    Vector,
    absolute,
    exp,
    floats_at,
    if_below,
    lane_numbers,
    largest,
    load,
    maximum,
    shorts_at,
    splat,
    store,
    store_shorts,
    total,
)

from .layout import (
    ACTIVATE,
    GATE,
    GELU_ERF,
    GELU_TANH,
    GROUP,
    LONGEST,
    LONGEST_BESIDE_NARROW,
    NORMALISE,
    RELU,
    SHORT_MAX,
    SMALLEST_SCALE,
)

Step: TypeAlias = Any  # a record of `layout.STEP`
Group: TypeAlias = tuple[Vector, Vector, Vector, Vector]


@inlined
def padded(size: int) -> int:
    return (size + GROUP - 1) // GROUP * GROUP


@inlined
def share(count: int, task: int, tasks: int) -> range:
    """One task's part of `count` things."""
    return range(count * task // tasks, count * (task + 1) // tasks)


@inlined
def group_scale(group: Group, longest: int) -> Any:
    """The smallest scale at which these 64 values fit int16 and keep within `longest`."""
    a, b, c, d = group
    peak = largest(maximum(maximum(absolute(a), absolute(b)), maximum(absolute(c), absolute(d))))
    length = np.sqrt(total((a * a + b * b) + (c * c + d * d)))
    fitting = max(peak * np.float32(1 / (SHORT_MAX - 1)), np.float32(SMALLEST_SCALE))
    bounded = length * np.float32(1 / longest)
    return fitting if fitting > bounded else bounded  # unlike max(), this passes a NaN on


@inlined
def load_group(values: Memory, at: int) -> Group:
    return load(values, at), load(values, at + LANES), load(values, at + 2 * LANES), load(values, at + 3 * LANES)


@inlined
def store_group(integers: Memory, at: int, group: Group, scale: Any) -> None:
    inverse = np.float32(1) / scale
    store_shorts(integers, at, group[0] * inverse)
    store_shorts(integers, at + LANES, group[1] * inverse)
    store_shorts(integers, at + 2 * LANES, group[2] * inverse)
    store_shorts(integers, at + 3 * LANES, group[3] * inverse)


@routine
def quantise(values: Memory, groups: int, integers: Memory, scales: Memory, longest: int) -> None:
    for index in range(groups):
        group = load_group(values, index * GROUP)
        scales[index] = group_scale(group, longest)
        store_group(integers, index * GROUP, group, scales[index])


@inlined
def _normalise(source: Memory, size: int, centre: int, epsilon: float, target: Memory) -> None:
    """A norm without its gain and bias, which the next matrix holds."""
    sums = splat(0)
    if centre:
        for at in range(0, size, LANES):
            sums += load(source, at)
    mean = total(sums) / size
    squares = splat(0)
    for at in range(0, padded(size), LANES):
        centred = if_below(lane_numbers(), size - at, load(source, at) - mean, 0)
        squares += centred * centred
        store(target, at, centred)
    inverse = 1 / np.sqrt(total(squares) / size + epsilon)
    for at in range(0, size, LANES):
        store(target, at, load(target, at) * inverse)


@routine
def normalise_with_gains(source: Memory, size: int, epsilon: float, gains: Memory, target: Memory) -> None:
    """An RMS norm, padded with zeros. The target may be the source."""
    _normalise(source, size, False, epsilon, target)
    for at in range(0, size, LANES):
        store(target, at, load(target, at) * load(gains, at))


@routine
def add_normalised(step: Step, task: int, scratch: int) -> None:
    """target [rows, inputs] += the RMS norm of source [rows, inputs], times the gains."""
    width, normalised = padded(step.inputs), floats_at(scratch)
    for row in share(step.rows, task, step.tasks):
        source = floats_at(step.source + 4 * row * width)
        target = floats_at(step.target + 4 * row * width)
        normalise_with_gains(source, step.inputs, step.epsilon, floats_at(step.gains), normalised)
        for at in range(0, width, LANES):
            store(target, at, load(target, at) + load(normalised, at))


@inlined
def _sigmoid_gate(value: Vector, gate: Vector) -> Vector:
    return value / (1 + exp(0 - maximum(-60, gate)))


@inlined
def _gelu_erf(x: Vector) -> Vector:
    """By Abramowitz and Stegun's formula 7.1.26 for erfc, good to 1.5e-7."""
    z = absolute(x) * 0.7071067812
    t = 1 / (1 + 0.3275911 * z)
    series = t * (0.254829592 + t * (-0.284496736 + t * (1.421413741 + t * (-1.453152027 + t * 1.061405429))))
    tail = 0.5 * series * exp(0 - z * z)
    return x * if_below(x, 0, tail, 1 - tail)


@inlined
def _activate(source: Memory, size: int, activation: int, is_gated: bool, target: Memory) -> None:
    """A gated row is the gates, and then the values."""
    for at in range(0, padded(size), LANES):
        x = load(source, at)
        if activation == GELU_TANH:
            x = _sigmoid_gate(x, x * (1.5957691216 + 0.0713548163 * x * x))
        elif activation == GELU_ERF:
            x = _gelu_erf(x)
        elif activation == RELU:
            x = maximum(0, x)
        else:
            x = _sigmoid_gate(x, x)
        if is_gated:
            x = if_below(lane_numbers(), size - at, x * load(source, size + at), 0)
        store(target, at, x)


@routine
def prepare(step: Step, task: int, scratch: int) -> None:
    """source [rows, inputs] -> integers and scales; a norm also leaves its floats in `target`, for `refine`."""
    width = padded(step.inputs)
    groups = width // GROUP
    is_gated = step.operation == GATE
    stride = padded(2 * step.inputs) if is_gated else width
    longest = LONGEST if step.bits == 16 else LONGEST_BESIDE_NARROW
    staged, balance, centre = floats_at(scratch), floats_at(step.balance), floats_at(step.centre)
    for row in share(step.rows, task, step.tasks):
        values = floats_at(step.source + 4 * row * stride)
        if step.operation == NORMALISE:
            normalised = floats_at(step.target + 4 * row * width)
            _normalise(values, step.inputs, step.centres, step.epsilon, normalised)
            values = normalised
        elif step.operation == ACTIVATE or is_gated:
            _activate(values, step.inputs, step.activation, is_gated, staged)
            values = staged
        for at in range(0, width, LANES):
            store(staged, at, load(values, at) * load(balance, at) - load(centre, at))
        integers = shorts_at(step.integers + 2 * row * width)
        scales = floats_at(step.scales + 4 * row * groups)
        quantise(staged, groups, integers, scales, longest)
