"""The loops of the sampler. Their arrays are float32, in whole vectors of 16.

They are compiled because NumPy would take a tenth of a step, and because its exp and sums differ between processors.
"""

import numpy as np
from numpy.typing import NDArray

from gpt2_play.engine.arrays import Floats
from gpt2_play.engine.kernels.jit import inlined, kernel
from gpt2_play.engine.kernels.simd import (
    LANES,
    NEVER,
    exp,
    first_lane,
    from_bits,
    if_below,
    lanes_above,
    largest,
    load,
    log,
    maximum,
    splat,
    store,
    to_bits,
    total,
)

IdArray = NDArray[np.int32]

STRETCH = 64 * LANES  # summed in float32, before the sum moves to float64
HEAVIEST = 1.001  # above any weight, with what ties add
NARROWING = 32  # copying a weight costs about as much as this many looks at it
STERNEST = 1e20  # of DRY's penalties: beyond any logit, and far from what marks a token that cannot occur
FIRST_STRIDE = 6 << 23  # a factor of 64; floors lie near the top far more often than halfway through the floats


@inlined
def _peak(values: Floats) -> np.float32:
    peaks = splat(NEVER)
    for at in range(0, len(values), LANES):
        peaks = maximum(peaks, load(values, at))
    return np.float32(largest(peaks))


@kernel
def softmax_statistics(logits: Floats) -> tuple[float, float]:
    """The log of the softmax's denominator, and the entropy in nats. A NaN among the logits makes the entropy NaN."""
    peak, mass, moment = _peak(logits), 0.0, 0.0
    for first in range(0, len(logits), STRETCH):
        masses = moments = splat(0)
        for at in range(first, min(first + STRETCH, len(logits)), LANES):
            gaps = load(logits, at) - peak
            weights = exp(gaps)
            masses += weights
            moments += weights * gaps
        mass += total(masses)
        moment += total(moments)
    return float(peak + log(mass)), log(mass) - moment / mass


@kernel
def count_above(values: Floats, floor: float) -> int:
    counts = splat(0)
    for at in range(0, len(values), LANES):
        counts += if_below(floor, load(values, at), 1, 0)
    return int(total(counts))


@kernel
def best(values: Floats, ids: IdArray) -> int:
    """Fill `ids` with the places of the largest values, best first and lowest id first. Returns how many there are."""
    found, floor = 0, NEVER / np.float32(2)
    for at in range(0, len(values), LANES):
        lanes = lanes_above(load(values, at), floor)
        while lanes:
            token, lanes = at + first_lane(lanes), lanes & (lanes - 1)
            if values[token] > floor:
                place = min(found, len(ids) - 1)
                while place and values[ids[place - 1]] < values[token]:
                    ids[place] = ids[place - 1]
                    place -= 1
                ids[place] = token
                found = min(found + 1, len(ids))
                if found == len(ids):
                    floor = values[ids[found - 1]]
    return found


@kernel
def penalise(scores: Floats, seen: IdArray, presence: float, frequency: float) -> None:
    before = scores[seen]
    for place, token in enumerate(seen):
        scores[token] = before[place] - presence  # once, however often it was seen
    for token in seen:
        scores[token] -= frequency


@kernel
def repeat_lengths(text: IdArray, longest: int, vocabulary: int) -> IdArray:
    """For each token, the longest ending of the text that it has followed before, up to `longest`.

    This is the Z algorithm, from the end backwards. It takes linear time, however much the text repeats.
    """
    lengths, matched, last = np.zeros(vocabulary, np.int32), np.zeros(len(text), np.int32), len(text) - 1
    copy_start = copy_end = 0  # of the copy of the ending that reaches furthest back, counted from the end
    for back in range(1, len(text)):
        length = min(matched[back - copy_start], copy_end - back) if back < copy_end else 0
        while back + length <= last and text[last - length] == text[last - back - length]:
            length += 1
        matched[back] = length
        if back + length > copy_end:
            copy_start, copy_end = back, back + length
        follower = text[last - back + 1]
        lengths[follower] = max(lengths[follower], min(length, longest))
    return lengths


@kernel
def scaled_powers(scale: float, base: float, exponents: IdArray) -> Floats:
    """By squaring, since libm's pow differs between systems."""
    powers = np.empty(len(exponents), np.float32)
    for place in range(len(exponents)):
        power, factor, bits = scale, base, int(exponents[place])
        while bits:
            if bits & 1:
                power *= factor
            factor, bits = factor * factor, bits >> 1
        powers[place] = min(power, STERNEST)
    return powers


@kernel
def exponentiate(scores: Floats, temperature: float, weights: Floats) -> None:
    """Softmax numerators, of which the largest is 1."""
    peak = _peak(scores)
    for at in range(0, len(scores), LANES):
        store(weights, at, exp((load(scores, at) - peak) * (1 / temperature)))


@kernel
def mass_above(weights: Floats, floor: float) -> float:
    mass = 0.0
    for first in range(0, len(weights), STRETCH):
        masses = splat(0)
        for at in range(first, min(first + STRETCH, len(weights)), LANES):
            masses += if_below(floor, load(weights, at), load(weights, at), 0)
        mass += total(masses)
    return mass


@kernel
def shortlist(scores: Floats, count: int) -> tuple[IdArray, Floats]:
    """The ids of the `count` best scores, in ascending order, and those scores. Both are padded."""
    size = -(-count // LANES) * LANES
    ids, kept = np.full(size, np.iinfo(np.int32).max, np.int32), np.full(size, NEVER, np.float32)
    ranked = np.empty(count, np.int32)
    ranked = ranked[: best(scores, ranked)]
    for token in ranked:
        place = 0
        for other in ranked:
            place += int(other < token)
        ids[place], kept[place] = token, scores[token]
    return ids, kept


@inlined
def _between(weights: Floats, floor: float, ceiling: float, count: int) -> Floats:
    """The `count` weights that are above `floor` and not above `ceiling`."""
    kept, narrow = 0, np.zeros((count // LANES + 1) * LANES, np.float32)
    for at in range(0, len(weights), LANES):
        lanes = lanes_above(load(weights, at), floor) & ~lanes_above(load(weights, at), ceiling)
        while lanes:
            narrow[kept], kept, lanes = weights[at + first_lane(lanes)], kept + 1, lanes & (lanes - 1)
    return narrow


@kernel
def find_floor(weights: Floats, floor: float, wanted: float, by_count: bool) -> float:
    """Raise `floor` until it keeps the fewest weights whose count or sum reaches `wanted`.

    It bisects on the bits of a float, over fewer and fewer weights, which takes far less than a sort. Of weights that
    tie at the new floor, it raises the first ones by a last bit, so that they alone are above it.
    """
    enough, too_few, reached = to_bits(floor), to_bits(HEAVIEST), 0.0
    doubtful, count_enough, count_too_few = weights, count_above(weights, floor), 0
    while too_few - enough > 1 and count_enough - count_too_few > 1:
        if NARROWING * (count_enough - count_too_few) < len(doubtful):
            doubtful = _between(doubtful, from_bits(enough), from_bits(too_few), count_enough - count_too_few)
            wanted, reached, count_enough, count_too_few = wanted - reached, 0.0, count_enough - count_too_few, 0
        middle = max((enough + too_few) // 2, too_few - FIRST_STRIDE)
        count = count_above(doubtful, from_bits(middle))
        amount = count if by_count else mass_above(doubtful, from_bits(middle))
        if amount >= wanted:
            enough, count_enough = middle, count
        else:
            too_few, count_too_few, reached = middle, count, amount
    if count_enough - count_too_few <= 1:
        return float(from_bits(enough))
    for place, weight in enumerate(weights):
        if weight == from_bits(too_few) and reached < wanted:
            weights[place] = from_bits(too_few + 1)
            reached += 1.0 if by_count else weight
    return float(from_bits(too_few))


@inlined
def _mix(bits: np.uint32) -> np.uint32:
    """A 32-bit hash in which every input bit reaches every output bit."""
    bits = np.uint32(np.uint32(bits ^ (bits >> 16)) * np.uint32(0x7FEB352D))
    bits = np.uint32(np.uint32(bits ^ (bits >> 15)) * np.uint32(0x846CA68B))
    return np.uint32(bits ^ (bits >> 16))


@inlined
def _noise(token: int, first_key: int, second_key: int) -> np.uint32:
    return _mix(np.uint32(_mix(np.uint32(token + first_key)) ^ second_key))


@kernel
def race(ids: IdArray, weights: Floats, floor: float, first_key: int, second_key: int) -> tuple[int, int, float]:
    """The Gumbel-max draw, as a race: each token waits an exponential time over its weight, and the first wins.

    Returns the winner, the runner-up, and the first's speed over the second's. One that runs alone is both.
    """
    winner = runner_up = ids[0]
    best_speed, second_speed, bounds = 0.0, 0.0, np.empty(STRETCH, np.float32)
    for first in range(0, len(ids), STRETCH):
        runners, strengths = ids[first : first + STRETCH], weights[first : first + STRETCH]
        for place in range(len(runners)):
            # A wait is at least its uniform number, so this bounds the speed, and few tokens need a logarithm.
            coarse = np.float32(np.int32(_noise(runners[place], first_key, second_key) >> 1)) + np.float32(0.25)
            bounds[place] = strengths[place] * np.float32(1.0001 * 2**31) / coarse
        for at in range(0, len(runners), LANES):
            lanes = lanes_above(load(bounds, at), second_speed) & lanes_above(load(strengths, at), floor)
            while lanes:
                place, lanes = at + first_lane(lanes), lanes & (lanes - 1)
                uniform = (_noise(runners[place], first_key, second_key) + 0.5) / 2**32
                speed = strengths[place] / -log(1 - uniform)
                if speed > best_speed:
                    runner_up, second_speed = winner, best_speed
                    winner, best_speed = runners[place], speed
                elif speed > second_speed:
                    runner_up, second_speed = runners[place], speed
    return int(winner), int(runner_up if second_speed else winner), best_speed / second_speed
