"""Guessing the next few tokens with a rough model, so that one pass of the real one gives the logits after them all.

The noise of a draw depends only on the seed, the position and the token, so a drafter that runs the same race mostly
finds the same winner. Guesses decide nothing. They only give the predictor logits that the loop may come to ask for.
"""

import contextlib
import time
from bisect import insort
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field

from gpt2_play.engine.arrays import Floats
from gpt2_play.engine.backends.base import RunnerUp
from gpt2_play.engine.backends.cpu.tuning import TALLEST
from gpt2_play.engine.sampling.sampler import NotFinite, Race, best_ids

from .draft_costs import Costs, Shape
from .drafters import Drafter, Sketch
from .guesses import Guesses, Opening
from .lane import Lane
from .language_model import LanguageModel, Prediction

MOST_GUESSES = 7
MOST_RUNNERS_UP = 3
STRETCH = 512  # tokens of context over which costs stay alike; attention is no cheaper for the drafter
LIKELY, LIKELY_KEPT = 32, 1024  # tokens, of one position and in all


@dataclass
class _Round:
    start: int  # the length of the text that the guesses follow
    texts: int  # two with CFG
    tokens: list[int] = field(default_factory=list)
    runners_up: list[RunnerUp] = field(default_factory=list)
    races: dict[int, Race] = field(default_factory=dict)  # the drafter's, by how many guesses came before
    seconds: float = 0.0  # that those took
    taken: int = 0  # guesses that have spared a pass

    def shape(self, more: int = 0) -> Shape:
        rows = len(self.tokens) + len(self.runners_up) + more
        return Shape(rows, (self.texts * (1 + rows) - 1) // TALLEST)

    def next_row(self, prices: Costs) -> float:
        return prices.of(self.shape(more=1)) - prices.of(self.shape())


class Draft:
    """The guesser for one lane."""

    def __init__(self, model: LanguageModel, drafter: Drafter, lane: Lane) -> None:
        self._model, self._lane = model, lane
        self._drafter, self._ledger = drafter, drafter.ledger
        self._round: _Round | None = None
        self._likely = deque(lane.text.ids, LIKELY_KEPT)  # tokens that the drafter's head is yet to be shown

    def notice(self, prediction: Prediction) -> None:
        """What was nearly drawn once is often drawn later."""
        self._likely.extend(best_ids(prediction.distribution.scores, LIKELY))

    def guess(self, opening: Opening) -> Guesses:
        if self._round:
            self._judge(self._round)
        self._round = None
        settings, stretch = self._lane.settings, len(opening.texts[0].ids) // STRETCH
        self._ledger.expect((settings.cfg, settings.temperature, settings.ban, settings.edits, stretch))
        most = min(opening.room, self._lane.wanted - 1, MOST_GUESSES)
        if any(opening.cached):  # as when a text is made again, and it will most likely go the same way
            return Guesses(opening.cached[0][:most] if len(set(opening.cached)) == 1 else ())
        self._round = this = _Round(len(self._lane.text.ids), len(opening.texts))
        with contextlib.suppress(NotFinite):  # if the model's own logits are as bad, it will say so
            self._fill(this, opening, most)
        return Guesses(tuple(this.tokens), tuple(this.runners_up))

    def checked(self, seconds: float) -> None:
        if this := self._round:
            self._ledger.meter.note(this.seconds / len(this.races) if this.races else None, this.shape(), seconds)

    def taken(self) -> None:
        if self._round:
            self._round.taken += 1

    def _fill(self, this: _Round, opening: Opening, most: int) -> None:
        if most and opening.logits and (sure := self._race(this.tokens, opening.logits)):
            this.tokens.append(sure.winner)
        if len(this.tokens) == most or not (prices := self._ledger.prices()) or not self._pays(this, 1.0, prices):
            return
        if sketch := self._drafter.sketch(opening, self._lane.wanted):
            sketch.backend.admit(self._likely)
            self._likely.clear()
            runners_up = self._draft(this, sketch, min(most, sketch.room), prices)
            for chance, runner_up in sorted(runners_up, reverse=True)[:MOST_RUNNERS_UP]:
                if chance > this.next_row(prices):
                    insort(this.runners_up, runner_up)

    def _pays(self, this: _Round, all_right: float, prices: Costs) -> bool:
        """Whether one more guess does, given the chance that those so far are all right."""
        return all_right * self._ledger.hope > prices.step + this.next_row(prices)

    def _draft(self, this: _Round, sketch: Sketch, most: int, prices: Costs) -> list[tuple[float, RunnerUp]]:
        """Add guesses while they pay. Returns their runners-up, each with the chance that it will be drawn."""
        all_right, runners_up = 1.0, []
        while len(this.tokens) < most and self._pays(this, all_right, prices):
            began = time.perf_counter()
            if not (race := self._race(this.tokens, sketch.logits_after(tuple(this.tokens)))):
                break
            this.seconds += time.perf_counter() - began
            this.races[len(this.tokens)] = race
            this.tokens.append(race.winner)
            chances = self._ledger.chances(race.lead)
            if race.runner_up != race.winner:
                runners_up.append((all_right * chances.runner_up, RunnerUp(len(this.tokens), race.runner_up)))
            all_right *= chances.winner
        return runners_up

    def _race(self, guesses: Sequence[int], logits: Sequence[Floats]) -> Race | None:
        """For the token after the guesses. There is none if the text would end there."""
        text, settings = self._lane.text, self._lane.settings
        race = self._model.prediction((*text.ids, *guesses), settings, *logits).race()
        return race if race and race.winner not in self._model.tokenizer.stops else None

    def _judge(self, last: _Round) -> None:
        """A right guess that spared no pass counts as wrong. That happens where bans had to look ahead."""
        for place, race in last.races.items():
            if place <= last.taken:
                token = self._lane.text.ids[last.start + place]
                self._ledger.note_guess(race.lead, place < last.taken, token == race.runner_up != race.winner)
        self._ledger.note_round(len(last.races), last.shape(), last.taken + 1)
