"""Texts to try a packing on, and how far its odds lie from a reference. All of it has the same bits on any machine."""

import random
from collections.abc import Sequence
from dataclasses import astuple, dataclass
from statistics import fmean
from typing import NamedTuple

import numpy as np

from gpt2_play.engine.arrays import Floats
from gpt2_play.engine.backends.base import PAGE, Backend, Batch
from gpt2_play.engine.kernels.jit import inlined, kernel
from gpt2_play.engine.kernels.simd import LANES, NEVER, absolute, exp, if_below, largest, load, maximum, splat, total

TEXTS_A_SAMPLE = 2


@dataclass(frozen=True)
class Distance:
    kl: float  # the mean over positions
    error: float  # the largest of any probability
    blur: float  # the root mean square error of a logit, over all tokens


class Sample(NamedTuple):
    batch: Batch
    logits: Floats  # [texts * length, padded vocabulary], of the model that wrote it


@inlined
def _peak_and_mass(logits: Floats) -> tuple[float, float]:
    peaks, masses = splat(NEVER), splat(0)
    for at in range(0, len(logits), LANES):
        peaks = maximum(peaks, load(logits, at))
    peak = largest(peaks)
    for at in range(0, len(logits), LANES):
        masses += exp(load(logits, at) - peak)
    return peak, total(masses)


@kernel
def _draw(logits: Floats, share: float) -> int:
    """The token at which the running sum of the odds passes a share of the whole."""
    peak, mass = _peak_and_mass(logits)
    left = share * mass
    for at in range(0, len(logits), LANES):
        passed = total(exp(load(logits, at) - peak))
        if passed > left:
            for token in range(at, at + LANES):
                left -= largest(exp(splat(logits[token] - peak)))
                if left < 0:
                    return token
            break
        left -= passed
    return int(np.argmax(logits))  # rounding left a little over


@kernel
def _distance(reference: Floats, logits: Floats) -> tuple[float, float, float]:
    kl = error = blur = 0.0
    for row in range(len(reference)):
        expected, found = reference[row], logits[row]
        peak, mass = _peak_and_mass(expected)
        shifts = splat(0)
        for at in range(0, len(expected), LANES):
            shifts += exp(load(expected, at) - peak) * (load(found, at) - load(expected, at))
        shift = total(shifts) / mass
        # With the mean change taken off, the KL is log(mean(exp(change))): a sum of small terms, none negative.
        terms = errors = squares = splat(0)
        for at in range(0, len(expected), LANES):
            change = if_below(load(expected, at), NEVER / 2, 0, load(found, at) - load(expected, at) - shift)
            change = if_below(change, 20, change, 20)
            weights, growth = exp(load(expected, at) - peak), exp(change) - 1
            terms += weights * (growth - change)
            errors = maximum(errors, absolute(weights * growth))
            squares += change * change
        kl += total(terms) / mass
        error = max(error, largest(errors) / mass)
        blur += total(squares) / len(expected)
    return kl / len(reference), error, np.sqrt(blur / len(reference))


def distance(reference: Floats, logits: Floats) -> Distance:
    """Both are [positions, padded vocabulary]. The KL is too high by about half of its square."""
    return Distance(*_distance(reference, logits))


def distance_on(backend: Backend, tried: Sequence[Sample]) -> Distance:
    found = [distance(sample.logits, backend.begin(sample.batch)()) for sample in tried]
    kls, errors, blurs = zip(*map(astuple, found), strict=True)
    return Distance(fmean(kls), max(errors), fmean(blurs))


def samples(backend: Backend, vocabulary: int, count: int) -> list[Sample]:
    """Texts that the model writes from tokens chosen at random, so they suit any model and range over all it knows."""
    chance, length = random.Random(0), min(PAGE, backend.config.context)
    texts = [[int(chance.random() * vocabulary)] for _ in range(count * TEXTS_A_SAMPLE)]
    pages = [[number] for number in range(len(texts))]
    logits = np.empty((len(texts), length, len(backend.head_bias())), np.float32)
    for position in range(length):
        step = Batch([text[-1:] for text in texts], [position] * len(texts), pages, wanted=1)
        logits[:, position] = rows = backend.begin(step)()
        for text, row in zip(texts, rows, strict=True):
            text.append(_draw(row, chance.random()))

    def sample(first: int) -> Sample:
        chosen = slice(first, first + TEXTS_A_SAMPLE)
        batch = Batch([text[:length] for text in texts[chosen]], [0] * TEXTS_A_SAMPLE, pages[chosen], wanted=length)
        return Sample(batch, logits[chosen].reshape(TEXTS_A_SAMPLE * length, -1))

    return [sample(first) for first in range(0, len(texts), TEXTS_A_SAMPLE)]
