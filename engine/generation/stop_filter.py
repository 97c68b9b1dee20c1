"""What a row of tokens passes through on its way out, whether a local model or a server made it."""

import time
from collections.abc import Iterable
from dataclasses import replace

from gpt2_play.engine.protocol.events import Finish, Finished, Generated, Generation, Held, Timing, Usage
from gpt2_play.engine.protocol.settings import Settings
from gpt2_play.engine.protocol.tokens import Token


class StopFilter:
    """Times a row's tokens, holds back those that may begin a stop string, and decides when the row ends."""

    def __init__(self, row: int, asked_at: float, earlier: bytes, format_stops: Iterable[str] = ()) -> None:
        """A stop string can begin in `earlier`, the text of the steps that came before this run."""
        self._row, self._asked_at, self._format_stops = row, asked_at, tuple(format_stops)
        self._first_at = self._last_at = asked_at
        self._released = earlier
        self._held: list[Generated] = []
        self.count = 0
        self.is_open = True

    def _timing(self) -> Timing:
        steps = self.count - 1
        return Timing(
            1e3 * (self._first_at - self._asked_at),
            1e3 * (self._last_at - self._first_at) / steps if steps > 0 else None,
        )

    def push(self, token: Token, settings: Settings, usage: Usage | None, at: float | None = None) -> list[Generation]:
        self._last_at = at or time.perf_counter()
        if self._first_at == self._asked_at:
            self._first_at = self._last_at
        self.count += 1
        self._held.append(Generated(self._row, token, settings, self._timing(), usage))
        if token.ends:
            return self.close("eos")
        stops = [stop.encode() for stop in settings.stop + self._format_stops]
        before = self._released[-max(map(len, stops), default=1) :]
        text = before + b"".join(event.token.piece for event in self._held)
        newest = len(text) - len(token.piece)
        found = [place for stop in stops if (place := text.find(stop, max(newest - len(stop) + 1, 0))) >= 0]
        if found:
            return self._stop(min(found) - len(before))
        if self.count >= settings.max_tokens:
            return self.close("length")
        doubtful = (
            size for stop in stops for size in range(1, min(len(stop), len(text) + 1)) if text.endswith(stop[:size])
        )
        self._released = before
        events = self._release(len(text) - len(before) - max(doubtful, default=0))
        return [*events, Held(self._row, tuple(self._held))] if self._held else events

    def close(self, reason: Finish) -> list[Generation]:
        self.is_open = False
        return [*self._held, Finished(self._row, reason, self._timing())]

    def abandon(self) -> list[Generation]:
        """The tokens held back, for a row that has failed."""
        return list(self._held)

    def _release(self, size: int) -> list[Generation]:
        """The held tokens that lie wholly within `size` bytes."""
        events: list[Generation] = []
        while self._held and (size := size - len(self._held[0].token.piece)) >= 0:
            self._released += self._held[0].token.piece
            events.append(self._held.pop(0))
        return events

    def _stop(self, size: int) -> list[Generation]:
        released = len(self._released)
        events = self._release(size)
        straddling, left = self._held[0], size - (len(self._released) - released)
        clipped = straddling.token._replace(piece=straddling.token.piece[:left], clipped=True)
        self._held = [replace(straddling, token=clipped)] if left > 0 else []
        return events + self.close("stop")
