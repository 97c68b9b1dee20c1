"""What drafting has lately cost and gained on this machine, and so how far it pays to go.

A *round* is some steps of the drafter, and then one pass of the model with a row for each guess. Costs are shares of a
pass without guesses, since the machine's bandwidth drifts, and are medians, since any one time may be a stall.
"""

import math
import statistics
from bisect import bisect
from collections import deque
from dataclasses import dataclass
from typing import NamedTuple

ROUNDS_KEPT = 21
# What is assumed at first, and of how many measurements that has the weight.
STEP_COST, ROW_COST, COSTS_ASSUMED = 0.4, 0.08, 3
CHANCE, GUESSES_ASSUMED = 0.8, 8
GUESSES_KEPT = 48
CHEAPEST_ROW = 0.03  # noise can make one seem free
# Guesses are classed by how many times as fast as the runner-up they ran in the drafter's race.
LEADS = (1.2, 1.6, 2.7, 7.0)
CHANCES_BY_LEAD = (0.5, 0.65, 0.8, 0.9, 0.95)
# Where it does not pay, drafting is tried afresh after a rest of some rounds, which grows with each trial that fails.
SHORTEST_REST, LONGEST_REST = 16, 1024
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


class Pass(NamedTuple):
    rows: int  # beyond those of a pass without guesses
    seconds: float


def _row_cost(first: Pass, second: Pass) -> float:
    """From the line through two neighbouring passes. A row costs at most as much as a pass of its own."""
    row_seconds = (second.seconds - first.seconds) / (second.rows - first.rows)
    plain_seconds = first.seconds - first.rows * row_seconds
    return row_seconds / max(plain_seconds, row_seconds)


class Prices(NamedTuple):
    """In tokens at the present pace. Work pays if it is expected to bring more tokens than its price."""

    step: float
    row: float


class Ledger:
    def __init__(self) -> None:
        self._rest = SHORTEST_REST
        self._start_afresh()

    def _start_afresh(self) -> None:
        self.usual = Chances.assumed(CHANCE)  # of a guess that is yet to be made
        self._by_lead = list(map(Chances.assumed, CHANCES_BY_LEAD))
        self._step_costs = deque([STEP_COST] * COSTS_ASSUMED, ROUNDS_KEPT)
        self._row_costs = deque([ROW_COST] * COSTS_ASSUMED, 2 * ROUNDS_KEPT)
        self._step_cost, self._row_cost = STEP_COST, ROW_COST
        self._rounds = deque([(1.0, 1)], ROUNDS_KEPT)  # the cost and the tokens of each
        self._last_pass: Pass | None = None
        self._alike = 0  # passes on end with as many rows
        self._rested = 0  # rounds on end without drafting
        self._profit = 0.0

    def chances(self, lead: float) -> Chances:
        return self._by_lead[bisect(LEADS, lead)]

    def prices(self) -> Prices:
        if self._alike >= len(self._row_costs) and not self._rested:
            return Prices(math.inf, math.inf)  # a plain pass will show what the rows cost
        cost, tokens = map(sum, zip(*self._rounds, strict=True))
        return Prices(self._step_cost * tokens / cost, self._row_cost * tokens / cost)

    def pays(self, all_right: float, prices: Prices) -> bool:
        """Whether one more guess does, given the chance that those before it are all right."""
        return all_right * (self.usual.winner + self.usual.runner_up / 2) > prices.step + prices.row

    def note_guess(self, lead: float, winner: bool, runner_up: bool) -> None:
        self.usual.count(winner, runner_up)
        self.chances(lead).count(winner, runner_up)

    def note_times(self, step_seconds: float | None, this: Pass) -> None:
        last = self._last_pass or this
        self._last_pass = this
        self._alike = self._alike + 1 if last.rows == this.rows else 1
        if last.rows != this.rows:
            self._row_costs.append(_row_cost(last, this))
            self._row_cost = max(statistics.median(self._row_costs), CHEAPEST_ROW)
        if step_seconds:
            self._step_costs.append(step_seconds / this.seconds * (1 + this.rows * self._row_cost))
            self._step_cost = statistics.median(self._step_costs)

    def note_round(self, steps: int, rows: int, tokens: int) -> None:
        cost = 1 + steps * self._step_cost + rows * self._row_cost
        self._rounds.append((cost, tokens))
        self._profit += tokens - cost
        self._rested = 0 if steps else self._rested + 1
        if self._profit > PROVEN:
            self._rest = SHORTEST_REST
        if self._rested >= self._rest:
            self._rest = min(4 * self._rest, LONGEST_REST)
            self._start_afresh()
