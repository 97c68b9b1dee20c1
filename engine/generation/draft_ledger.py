"""What drafting has lately cost and gained, and so how far it pays to go.

A *round* is some steps of the drafter, and then one pass of the model with a row for each guess.
"""

from bisect import bisect
from collections import deque
from collections.abc import Hashable
from dataclasses import dataclass

from .draft_costs import CostMeter, Costs, Shape

ROUNDS_KEPT, GUESSES_KEPT = 21, 48
CHANCE, GUESSES_ASSUMED = 0.8, 8  # what is assumed at first, and of how many guesses that has the weight
# Guesses are classed by how many times as fast as the runner-up they ran in the drafter's race.
LEADS = (1.2, 1.6, 2.7, 7.0)
CHANCES_BY_LEAD = (0.5, 0.65, 0.8, 0.9, 0.95)
# Where it does not pay, drafting is tried afresh after a rest of some rounds, which grows with each trial that fails.
SHORTEST_REST, LONGEST_REST = 16, 1024
MARGIN = 1.1  # on prices, for the small work that is not timed, and so that a doubtful gain is left alone
PROVEN = 24  # passes saved, after which a trial has succeeded


@dataclass
class Chances:
    """That a guess is right, and that its runner-up is."""

    winner: float
    runner_up: float
    guesses: int = GUESSES_ASSUMED

    @classmethod
    def assumed(cls, winner: float) -> "Chances":
        return cls(winner, (1 - winner) / 2)

    def count(self, winner: bool, runner_up: bool) -> None:
        self.guesses = min(self.guesses + 1, GUESSES_KEPT)
        self.winner += (winner - self.winner) / self.guesses
        self.runner_up += (runner_up - self.runner_up) / self.guesses


class Ledger:
    def __init__(self) -> None:
        self._conditions: Hashable = None
        self._rest = SHORTEST_REST
        self._start_afresh()

    def _start_afresh(self) -> None:
        self.meter = CostMeter()
        self.usual = Chances.assumed(CHANCE)  # of a guess that is yet to be made
        self._by_lead = list(map(Chances.assumed, CHANCES_BY_LEAD))
        self._rounds = deque([(1.0, 1)], ROUNDS_KEPT)  # the cost and the tokens of each
        self._rested = 0  # rounds on end without drafting
        self._profit = 0.0

    def expect(self, conditions: Hashable) -> None:
        """What was learnt under other conditions is dropped."""
        if conditions != self._conditions:
            self._conditions, self._rest = conditions, SHORTEST_REST
            self._start_afresh()

    def chances(self, lead: float) -> Chances:
        return self._by_lead[bisect(LEADS, lead)]

    @property
    def hope(self) -> float:
        """The tokens that one more guess should bring if those before it are right. Its runner-up may be tried too."""
        return self.usual.winner + self.usual.runner_up / 2

    def prices(self) -> Costs | None:
        """In tokens at the present pace, so work pays if it should bring more than its price. None for a plain pass."""
        if self.meter.needs_contrast:
            return None
        spent, tokens = map(sum, zip(*self._rounds, strict=True))
        return Costs(*(MARGIN * cost * tokens / spent for cost in self.meter.costs))

    def note_guess(self, lead: float, winner: bool, runner_up: bool) -> None:
        self.usual.count(winner, runner_up)
        self.chances(lead).count(winner, runner_up)

    def note_round(self, steps: int, shape: Shape, tokens: int) -> None:
        cost = 1 + self.meter.costs.of(shape, steps)
        self._rounds.append((cost, tokens))
        self._profit += tokens - cost
        self._rested = 0 if steps else self._rested + 1
        if self._profit > PROVEN:
            self._rest = SHORTEST_REST
        if self._rested >= self._rest:
            self._rest = min(4 * self._rest, LONGEST_REST)
            self._start_afresh()
