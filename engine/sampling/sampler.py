"""Logits -> the distribution that the settings make of them, with the reason for each cut -> a draw."""

import copy
import functools
import hashlib
import math
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpt2_play.engine.arrays import Floats
from gpt2_play.engine.errors import PlayError
from gpt2_play.engine.kernels.simd import NEVER
from gpt2_play.engine.protocol.settings import PENALTY_WINDOW, Settings

from . import kernels
from .kernels import IdArray

COLDEST = 1e-6  # a lower temperature is greedy
ROUNDING = 1e-6  # odds that add up to top-p but for rounding have reached it
IMPOSSIBLE = float(NEVER) / 2  # a score below this is that of a token that cannot occur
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
    """The tokens still in the draw are those that weigh more than `floor`. The best weighed 1, and ids ascend."""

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

    def without(self, tokens: IdArray) -> "Candidates":
        return self._replace(weights=np.where(np.isin(self.ids, tokens), np.float32(0), self.weights))


class Shift(NamedTuple):
    """What is added to the logits of some tokens, whose ids ascend."""

    ids: IdArray
    amounts: Floats

    def amount(self, token: int) -> float:
        place = int(self.ids.searchsorted(np.int32(token)))
        return self.amounts.item(place) if place < len(self.ids) and self.ids.item(place) == token else 0.0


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


def top_choices(candidates: Candidates, settings: Settings) -> IdArray:
    """What XTC cuts when it fires: the tokens that reach its threshold, except for the least likely of them."""
    weights = candidates.weights
    reach = (weights > candidates.floor) & (weights >= np.float64(settings.xtc_threshold * candidates.mass()))
    by_odds = np.argsort(-weights[reach], kind="stable")
    return candidates.ids[reach][by_odds[:-1]]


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


def _penalised(
    logits: Floats, settings: Settings, text: Sequence[int], banned: Collection[int], shifts: Collection[Shift]
) -> Floats:
    has_penalties = settings.presence_penalty or settings.frequency_penalty
    scores = logits.copy() if has_penalties or banned or shifts else logits
    for token in banned:
        scores[token] = NEVER
    if has_penalties:
        seen = np.array(text[-PENALTY_WINDOW:], np.int32)
        kernels.penalise(scores, seen, float(settings.presence_penalty), float(settings.frequency_penalty))
    for shift in shifts:
        scores[shift.ids] += shift.amounts
    return scores


def _noise_keys(words: bytes) -> tuple[int, int]:
    key = hashlib.blake2s(words, digest_size=8).digest()
    return int.from_bytes(key[:4], "little"), int.from_bytes(key[4:], "little")


class Pool(NamedTuple):
    """Candidates that a token is drawn from, and how often."""

    candidates: Candidates
    mass: float
    share: float


class Race(NamedTuple):
    winner: int
    runner_up: int  # the winner again, if it ran alone
    lead: float  # the winner's speed over the runner-up's


class Distribution:
    """What a token is drawn from: CFG, penalties, shifts, temperature, the filters, and XTC."""

    def __init__(
        self,
        logits: Floats,
        negative: Floats | None,
        settings: Settings,
        text: Sequence[int],
        stops: Collection[int],
        shifts: Collection[Shift] = (),
    ) -> None:
        self._settings = settings
        self._ignored = stops if settings.ignore_eos else ()
        self.guided = logits if negative is None else _guided(logits, negative, settings.cfg)
        check_finite(self.guided)
        self.scores = _penalised(self.guided, settings, text, self._ignored, shifts)
        self.refills = 0  # how often bans have cut all that the filters kept
        self._filter(may_be_empty=bool(shifts))

    def _filter(self, may_be_empty: bool) -> None:
        settings, size = self._settings, len(self.scores)
        cause, count = ("temperature", 1) if settings.temperature < COLDEST else ("top-k", settings.top_k)
        is_short = 0 < count <= LONGEST_SHORTLIST
        ids, scores = kernels.shortlist(self.scores, count) if is_short else (_all_ids(size), self.scores)
        weights = np.empty_like(scores)
        kernels.exponentiate(scores, float(max(settings.temperature, COLDEST)), weights)
        self.kept = Candidates(ids, weights, 0.0)
        self._stages = [(cause, Candidates(ids, weights, -1.0)), ("temperature", self.kept)]
        self._top_choices = ids[:0]
        if may_be_empty and not kernels.count_above(self.scores, IMPOSSIBLE):
            self.kept, self._pools = self.kept.above(math.inf), []
            return
        for name, keep in FILTERS.items():
            self.kept = keep(self.kept, settings)
            self._stages.append((name, self.kept))
        if settings.xtc:
            self._top_choices = top_choices(self.kept, settings)
        self._pools = list(self._mixture())
        if not self._pools or ids[0] >= size:
            raise NotFinite

    def _mixture(self) -> Iterable[Pool]:
        """What is left when XTC fires, and when it does not. It holds its fire if bans would leave it nothing."""
        share = 1.0
        if len(self._top_choices) and (mass := (spared := self.kept.without(self._top_choices)).mass()):
            yield Pool(spared, mass, self._settings.xtc)
            share -= self._settings.xtc
        if share and (mass := self.kept.mass()):
            yield Pool(self.kept, mass, share)

    @property
    def is_empty(self) -> bool:
        """Whether every token is banned."""
        return not self._pools

    def without(self, banned: IdArray) -> "Distribution":
        """A ban comes after the filters, so it changes a draw only by cutting the winner.

        If it leaves none of the tokens that they kept, they choose again from the rest.
        """
        if not len(banned):
            return self
        rest = copy.copy(self)
        rest.scores = self.scores.copy()
        rest.scores[banned] = NEVER
        rest.kept = self.kept.without(banned)
        rest._pools = list(rest._mixture())
        if rest.is_empty and not self.is_empty:
            rest.refills += 1
            rest._filter(may_be_empty=True)
        return rest

    def draw(self, seed: int, position: int) -> int:
        return self.race(seed, position).winner

    def race(self, seed: int, position: int) -> Race:
        """The noise depends only on seed, position and token, so runs that share a seed part only where they must."""
        pool = self._pools[0]
        if len(self._pools) > 1 and _noise_keys(b"xtc %d %d" % (seed, position))[0] >= pool.share * 2**32:
            pool = self._pools[1]
        return Race(*kernels.race(*pool.candidates, *_noise_keys(b"%d %d" % (seed, position))))

    def prob(self, token: int) -> float:
        prob = 0.0
        for candidates, mass, share in self._pools:
            prob += share * (candidates.weight(token) or 0) / mass
        return prob

    def odds(self) -> tuple[IdArray, NDArray[np.float64]]:
        """The tokens that can be drawn, and their probabilities."""
        is_kept = self.kept.weights > self.kept.floor
        probs = np.zeros(np.count_nonzero(is_kept))
        for candidates, mass, share in self._pools:
            probs += candidates.weights[is_kept].astype(np.float64) * (share / mass)
        return self.kept.ids[is_kept][probs > 0], probs[probs > 0]

    def cut(self, token: int) -> str | None:
        """What took a token out of the draw."""
        if token in self._ignored:
            return "ignore-eos"
        if self.scores.item(token) < IMPOSSIBLE:
            return "ban"
        cause = next((name for name, stage in self._stages if stage.weight(token) is None), None)
        return cause or (None if self.prob(token) else "XTC")
