"""Logits -> the distribution that the settings make of them, with the reason for each cut -> a draw."""

import functools
import hashlib
import math
from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

import numpy as np

from gpt2_play.engine.arrays import Floats
from gpt2_play.engine.errors import PlayError
from gpt2_play.engine.kernels.simd import NEVER
from gpt2_play.engine.protocol.settings import PENALTY_WINDOW, Settings

from . import kernels
from .kernels import IdArray

COLDEST = 1e-6  # a lower temperature is greedy
ROUNDING = 1e-6  # odds that add up to top-p but for rounding have reached it
LONGEST_SHORTLIST = 128  # for a top-k up to this, picking the best first is quicker than weighing every token


class NotFinite(PlayError):
    def __init__(self) -> None:
        super().__init__("The model's output is not a number; its weights are damaged, or overflow on this device")


def check_finite(logits: Floats) -> None:
    """The kernels pass over a NaN as if its token could not occur, and would draw from the others."""
    if not np.isfinite(logits).all():
        raise NotFinite


def best_ids(values: Floats, count: int) -> list[int]:
    ids = np.empty(count, np.int32)
    found: list[int] = ids[: kernels.best(values, ids)].tolist()
    return found


class Softmax:
    """The raw softmax of some logits."""

    def __init__(self, logits: Floats) -> None:
        self.logits = logits
        self.normaliser, self.entropy = kernels.softmax_statistics(logits)
        if not math.isfinite(self.entropy):
            raise NotFinite

    def logprob(self, token: int) -> float:
        return min(self.logits.item(token) - self.normaliser, 0.0)

    def rank(self, token: int) -> int:
        return kernels.count_above(self.logits, self.logits.item(token)) + 1


class Candidates(NamedTuple):
    """The tokens still in the draw are those that weigh more than `floor`. The best weighs 1, and ids ascend."""

    ids: IdArray
    weights: Floats
    floor: float

    def mass(self) -> float:
        return kernels.mass_above(self.weights, self.floor)

    def above(self, floor: float) -> "Candidates":
        return Candidates(self.ids, self.weights, floor) if floor > self.floor else self

    def weight(self, token: int) -> float | None:
        place = min(int(self.ids.searchsorted(np.int32(token))), len(self.ids) - 1)
        weight: float = self.weights.item(place)
        return weight if self.ids.item(place) == token and weight > self.floor else None

    def remaining(self) -> IdArray:
        return self.ids[self.weights > self.floor]


def top_k(candidates: Candidates, settings: Settings) -> Candidates:
    if not LONGEST_SHORTLIST < settings.top_k < len(candidates.ids):
        return candidates
    return candidates.above(kernels.find_floor(candidates.weights, candidates.floor, float(settings.top_k), True))


def top_p(candidates: Candidates, settings: Settings) -> Candidates:
    if settings.top_p == 1:
        return candidates
    wanted = max(settings.top_p * candidates.mass() * (1 - ROUNDING), 1.0)
    return candidates.above(kernels.find_floor(candidates.weights, candidates.floor, wanted, False))


def min_p(candidates: Candidates, settings: Settings) -> Candidates:
    if settings.min_p == 0:
        return candidates
    return candidates.above(float(np.nextafter(np.float32(settings.min_p), np.float32(0))))


# In the order they apply, each under the name that the probability view gives for its cuts.
FILTERS: dict[str, Callable[[Candidates, Settings], Candidates]] = {"top-k": top_k, "top-p": top_p, "min-p": min_p}


@functools.cache
def _all_ids(count: int) -> IdArray:
    return np.arange(count, dtype=np.int32)


def _guided(logits: Floats, negative: Floats, scale: float) -> Floats:
    """Log-probabilities are logits plus a constant, which the softmax removes, so logits mix just as well."""
    with np.errstate(over="ignore", invalid="ignore"):  # the result is checked
        mixed = logits - negative
        mixed *= np.float32(scale)
        mixed += negative
    return mixed


def _penalised(logits: Floats, settings: Settings, text: Sequence[int], banned: Collection[int]) -> Floats:
    has_penalties = settings.presence_penalty or settings.frequency_penalty
    scores = logits.copy() if has_penalties or banned else logits
    for token in banned:
        scores[token] = NEVER
    if has_penalties:
        seen = np.array(text[-PENALTY_WINDOW:], np.int32)
        kernels.penalise(scores, seen, float(settings.presence_penalty), float(settings.frequency_penalty))
    return scores


class Distribution:
    """What a token is drawn from: CFG, penalties, temperature and then the filters."""

    def __init__(
        self, logits: Floats, negative: Floats | None, settings: Settings, text: Sequence[int], stops: Collection[int]
    ) -> None:
        self._banned = stops if settings.ignore_eos else ()
        self.guided = logits if negative is None else _guided(logits, negative, settings.cfg)
        check_finite(self.guided)
        self.scores = _penalised(self.guided, settings, text, self._banned)

        cause, count = ("temperature", 1) if settings.temperature < COLDEST else ("top-k", settings.top_k)
        is_short = 0 < count <= LONGEST_SHORTLIST
        ids, scores = kernels.shortlist(self.scores, count) if is_short else (_all_ids(len(logits)), self.scores)
        weights = np.empty_like(scores)
        kernels.exponentiate(scores, float(max(settings.temperature, COLDEST)), weights)
        self.kept = Candidates(ids, weights, 0.0)
        self._stages = [(cause, Candidates(ids, weights, -1.0)), ("temperature", self.kept)]
        for name, keep in FILTERS.items():
            self.kept = keep(self.kept, settings)
            self._stages.append((name, self.kept))
        self._mass = self.kept.mass()
        if not self._mass or ids[0] >= len(logits):
            raise NotFinite

    def draw(self, seed: int, position: int) -> int:
        """The noise depends only on seed, position and token, so runs that share a seed part only where they must."""
        key = hashlib.blake2s(b"%d %d" % (seed, position), digest_size=8).digest()
        keys = int.from_bytes(key[:4], "little"), int.from_bytes(key[4:], "little")
        return kernels.race(*self.kept, *keys)

    def prob(self, token: int) -> float:
        return (self.kept.weight(token) or 0) / self._mass

    def cut(self, token: int) -> str | None:
        """What took a token out of the draw."""
        if token in self._banned:
            return "ignore-eos"
        return next((name for name, stage in self._stages if stage.weight(token) is None), None)
