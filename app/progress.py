"""Lines on stderr: notes, and the progress of slow work."""

import sys
import time
from collections.abc import Iterable

from .display import bar, duration, one_line

REDRAW_EVERY, LOG_EVERY = 0.1, 5.0  # seconds, on a terminal and elsewhere


def note(text: str) -> None:
    print(one_line(text), file=sys.stderr)


def tell_notes(notes: Iterable[str]) -> None:
    for text in notes:
        note(text)


class ProgressLine:
    """A `Report` that redraws one line on a terminal. Elsewhere it adds a line every few seconds."""

    def __init__(self, is_quiet: bool = False) -> None:
        self._is_quiet = is_quiet
        self._is_terminal = sys.stderr.isatty()
        self._is_drawn = False
        self._activity = ""
        self._began = self._shown_at = 0.0

    def __enter__(self) -> "ProgressLine":
        return self

    def __exit__(self, *_: object) -> None:
        self.clear()

    def __call__(self, activity: str, done: float | None) -> None:
        now = time.monotonic()
        if activity != self._activity:
            self._activity, self._began = activity, now
            self._shown_at = 0.0 if self._is_terminal else now
        if self._is_quiet or now < self._shown_at + (REDRAW_EVERY if self._is_terminal else LOG_EVERY):
            return
        self._shown_at = now
        line = one_line(activity)
        if done is not None:
            line += f" {''.join(bar(done))} {done:.0%}"
            if done and (spent := now - self._began) > 1:
                line += f", {duration(spent * (1 - done) / done)} left"
        self._is_drawn = self._is_terminal
        print(f"\r\x1b[K{line}" if self._is_terminal else f"{line}\n", end="", file=sys.stderr, flush=True)

    def end(self) -> None:
        self.clear()
        self._is_quiet = True

    def clear(self) -> None:
        if self._is_drawn:
            self._is_drawn = False
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)
