"""What the parts of drafting cost on this machine, as shares of a pass without guesses.

They are shares since the machine's bandwidth drifts, and medians since any one time may be a stall.
"""

import statistics
from collections import deque
from typing import NamedTuple

MEASUREMENTS_KEPT = 31
MEASUREMENTS_ASSUMED = 3  # whose weight the first assumptions have
TILE_TRUSTED = 96  # passes; a tile that seemed dear is avoided, and so would never be measured again


class Shape(NamedTuple):
    """What a pass has beyond one without guesses. Kernels take rows a tile at a time, and each tile costs besides."""

    rows: int = 0
    tiles: int = 0


class Costs(NamedTuple):
    step: float  # of the drafter
    row: float
    tile: float

    def of(self, shape: Shape, steps: int = 0) -> float:
        return steps * self.step + shape.rows * self.row + shape.tiles * self.tile


class _Pass(NamedTuple):
    shape: Shape
    seconds: float


class _Estimate:
    def __init__(self, assumed: float, least: float = 0.0) -> None:
        """Noise can make a thing seem to cost less than the `least` that it can."""
        self._assumed, self._least = assumed, least
        self.forget()

    def forget(self) -> None:
        self.measurements = deque([self._assumed] * MEASUREMENTS_ASSUMED, MEASUREMENTS_KEPT)
        self.cost = self._assumed

    def add(self, measured: float) -> None:
        self.measurements.append(max(measured, self._least))
        self.cost = statistics.median(self.measurements)


class CostMeter:
    def __init__(self) -> None:
        self._step, self._row = _Estimate(0.4), _Estimate(0.06, least=0.03)
        self._tile = _Estimate(0.1)  # on the low side, so that it is tried
        self._last: _Pass | None = None
        self._alike = 0  # passes on end of one shape
        self._untiled = 0  # passes on end without a further tile

    @property
    def costs(self) -> Costs:
        return Costs(self._step.cost, self._row.cost, self._tile.cost)

    @property
    def needs_contrast(self) -> bool:
        """Whether passes have been alike for long, so that only a plain one can show what their rows cost."""
        is_plain = self._last is None or not self._last.shape.rows
        return not is_plain and self._alike >= max(len(self._row.measurements), len(self._tile.measurements))

    def note(self, step_seconds: float | None, shape: Shape, seconds: float) -> None:
        this = _Pass(shape, seconds)
        less, more = sorted((self._last or this, this))
        self._last = this
        self._alike = self._alike + 1 if less.shape == more.shape else 1
        if less.shape != more.shape:
            self._compare(less, more)
        self._untiled = 0 if shape.tiles else self._untiled + 1
        if self._untiled == TILE_TRUSTED:
            self._tile.forget()
        if step_seconds:
            self._step.add(step_seconds / self._plain_seconds(this))

    def _compare(self, less: _Pass, more: _Pass) -> None:
        """What one of two neighbouring passes took longer goes to its further tiles, or without any, to its rows."""
        rows, tiles = more.shape.rows - less.shape.rows, more.shape.tiles - less.shape.tiles
        longer = more.seconds - less.seconds
        if tiles:
            self._tile.add((longer / self._plain_seconds(less) - rows * self._row.cost) / tiles)
        else:  # without the row's cost so far, which would hold the estimate back
            row_seconds = longer / rows
            rowless_seconds = max(less.seconds - less.shape.rows * row_seconds, row_seconds)
            self._row.add(row_seconds / rowless_seconds * (1 + less.shape.tiles * self._tile.cost))

    def _plain_seconds(self, timed: _Pass) -> float:
        return timed.seconds / (1 + self.costs.of(timed.shape))
