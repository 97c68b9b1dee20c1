"""Logits -> the distribution that the settings make of them, with the reason for each cut -> a draw."""

import functools
import hashlib
import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

import numpy as np

from ..backends.base import Floats
from ..errors import PlayError
from ..settings import PENALTY_WINDOW, Settings
from ..simd import LANES, NEVER
from . import kernels
from .kernels import Ids

COLDEST = 1e-6  # a lower temperature is greedy
ROUNDING = 1e-6  # odds that add up to top-p but for rounding have reached it


def best_ids(values: Floats, count: int) -> list[int]:
    ids = np.empty(count, np.int32)
    found: list[int] = ids[: kernels.best(values, ids)].tolist()
    return found


class Odds:
    """The raw softmax of some logits."""

    def __init__(self, logits: Floats) -> None:
        self.logits = logits
        self.normaliser, self.entropy = kernels.survey(logits)
        if not math.isfinite(self.entropy):
            raise PlayError("The model's output is not a number; its weights are damaged, or overflow on this device")

    def logprob(self, token: int) -> float:
        return min(self.logits.item(token) - self.normaliser, 0.0)

    def rank(self, token: int) -> int:
        return kernels.count_above(self.logits, self.logits.item(token)) + 1


@dataclass(frozen=True)
class Candidates:
    """Tokens still in the draw, in the order of their ids, padded with weights of 0."""

    ids: Ids
    weights: Floats

    @functools.cached_property
    def mass(self) -> float:
        return kernels.mass_above(self.weights, 0.0)

    def above(self, floor: float, ties: int) -> "Candidates":
        ids, weights = np.empty(len(self.ids) + LANES, np.int32), np.empty(len(self.ids) + LANES, np.float32)
        kept = kernels.keep_above(self.ids, self.weights, floor, ties, ids, weights)
        return Candidates(ids[:kept], weights[:kept])

    def weights_of(self, tokens: Ids) -> list[float]:
        places = self.ids.searchsorted(tokens)
        weights: list[float] = (
            self.weights.take(places, mode="clip") * (self.ids.take(places, mode="clip") == tokens)
        ).tolist()
        return weights


def top_k(candidates: Candidates, settings: Settings) -> Candidates:
    if not 0 < settings.top_k < len(candidates.ids):
        return candidates
    return candidates.above(*kernels.find_floor(candidates.weights, float(settings.top_k), True))


def top_p(candidates: Candidates, settings: Settings) -> Candidates:
    if settings.top_p == 1:
        return candidates
    wanted = max(settings.top_p * candidates.mass * (1 - ROUNDING), 1.0)  # the best token weighs 1
    return candidates.above(*kernels.find_floor(candidates.weights, wanted, False))


def min_p(candidates: Candidates, settings: Settings) -> Candidates:
    return (
        candidates.above(float(np.float32(settings.min_p)), len(candidates.ids))
        if settings.min_p > 1e-30
        else candidates
    )


# In the order they apply, each under the name that the probability view gives for its cuts.
FILTERS: dict[str, Callable[[Candidates, Settings], Candidates]] = {"top-k": top_k, "top-p": top_p, "min-p": min_p}


@functools.cache
def _all_ids(count: int) -> Ids:
    return np.arange(count, dtype=np.int32)


class Distribution:
    """What a token is drawn from: CFG, penalties, temperature and then the filters."""

    def __init__(
        self, logits: Floats, negative: Floats | None, settings: Settings, text: Sequence[int], stops: Collection[int]
    ) -> None:
        # Log-probabilities are logits plus a constant, which the softmax removes, so logits mix just as well.
        self.guided = logits if negative is None else negative + np.float32(settings.cfg) * (logits - negative)
        self.scores = self.guided
        self._banned = stops if settings.ignore_eos else ()
        if settings.presence_penalty or settings.frequency_penalty or self._banned:
            self.scores = self.guided.copy()
            for token in self._banned:
                self.scores[token] = NEVER
        if settings.presence_penalty or settings.frequency_penalty:
            seen = np.array(text[-PENALTY_WINDOW:], np.int32)
            kernels.penalise(self.scores, seen, float(settings.presence_penalty), float(settings.frequency_penalty))

        weights = np.empty_like(logits)
        if settings.temperature < COLDEST:
            weights[:] = 0
            weights[best_ids(self.scores, 1)] = 1
        else:
            kernels.exponentiate(self.scores, float(settings.temperature), weights)
        self.kept = Candidates(_all_ids(len(logits)), weights)
        self._stages = {"temperature": self.kept}
        for name, keep in FILTERS.items():
            before, self.kept = self.kept, keep(self.kept, settings)
            if self.kept is not before:
                self._stages[name] = self.kept

    def draw(self, seed: int, position: int) -> int:
        """The noise depends only on seed, position and token, so runs that share a seed part only where they must."""
        key = hashlib.blake2s(b"%d %d" % (seed, position), digest_size=8).digest()
        keys = int.from_bytes(key[:4], "little"), int.from_bytes(key[4:], "little")
        return kernels.race(self.kept.ids, self.kept.weights, *keys)

    def odds(self, token: int) -> float:
        """Of a token that is in the draw."""
        return self.kept.weights.item(self.kept.ids.searchsorted(np.int32(token))) / self.kept.mass

    def fates(self, tokens: list[int]) -> list[tuple[float, str | None]]:
        """Each token's sampled odds, and what cut it if those are 0."""
        ids = np.array(tokens, np.int32)
        odds = [weight / self.kept.mass for weight in self.kept.weights_of(ids)]
        cuts: list[str | None] = ["ignore-eos" if token in self._banned else None for token in tokens]
        if not all(odds):
            for name, stage in self._stages.items():
                cuts = [
                    cut or (None if weight else name) for cut, weight in zip(cuts, stage.weights_of(ids), strict=True)
                ]
        return list(zip(odds, cuts, strict=True))
