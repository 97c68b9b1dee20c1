"""When the app next looks for news. An idle playground has no timer running."""

import asyncio
import time
from collections.abc import Callable

from gpt2_play.app.state.live.playground import Playground

TICK = 0.004  # seconds, while an answer is awaited
# Drawing takes time from the model, so a stream gets fewer frames where they cost more: many columns, a huge terminal.
SHORTEST_FRAME, LONGEST_FRAME = 1 / 15, 1 / 5
DRAWING_SHARE = 0.1  # of a core


class FrameClock:
    def __init__(self, tick: Callable[[], object]) -> None:
        self._tick = tick
        self._next: asyncio.TimerHandle | None = None
        self._worked = 0.0  # seconds of this thread's processor time, at the last frame

    def after_action(self) -> None:
        self._worked = time.thread_time()
        self._tick_in(TICK)

    def after_tick(self, playground: Playground) -> None:
        if playground.is_at_rest:
            return
        if playground.is_running and not playground.is_running_briefly:
            self._tick_in(self._frame_time())
        elif playground.jobs.is_idle and playground.autosave.problem:
            self._tick_in(LONGEST_FRAME)
        else:
            self._tick_in(TICK)

    def _frame_time(self) -> float:
        before, self._worked = self._worked, time.thread_time()
        affordable = (self._worked - before) / DRAWING_SHARE
        return min(max(affordable, SHORTEST_FRAME), LONGEST_FRAME)

    def _tick_in(self, seconds: float) -> None:
        if self._next:
            self._next.cancel()
        self._next = asyncio.get_running_loop().call_later(seconds, self._tick)
