"""The command line's input and output: results on stdout, and everything else on stderr."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from gpt2_play.app import records
from gpt2_play.app.display import bar, duration, one_line, visible
from gpt2_play.engine.errors import PlayError, Report
from gpt2_play.engine.protocol.events import Answer, Generated, Progress
from gpt2_play.engine.protocol.models import ModelInfo, ModelRef
from gpt2_play.engine.protocol.prompts import MAX_PROMPT_BYTES
from gpt2_play.engine.protocol.requests import Load, Request
from gpt2_play.engine.protocol.steps import Controls
from gpt2_play.engine.storage import decode_text, read_limited, read_text
from gpt2_play.engine.worker.pool import ModelPool

STDIO = Path("-")
REDRAW_EVERY, LOG_EVERY = 0.1, 5.0


def given_text(text: str | None, file: Path | None) -> str:
    """The argument, or else the file, or else what is piped in."""
    if text is not None and file is not None:
        raise PlayError("Give the text or --file, not both")
    if file is not None and file != STDIO:
        return read_text(file, MAX_PROMPT_BYTES)
    if text == "-" or file == STDIO or (text is None and not sys.stdin.isatty()):
        return decode_text(read_limited(sys.stdin.buffer, "The input", MAX_PROMPT_BYTES), "The input")
    return text or ""


def write(text: str) -> None:
    """A terminal gets control characters as symbols, and a pipe or file gets the real bytes."""
    sys.stdout.buffer.write((visible(text) if sys.stdout.isatty() else text).encode(errors="surrogateescape"))
    sys.stdout.buffer.flush()


def write_json(content: object) -> None:
    write(records.dumps(content) + "\n")


def note(text: str) -> None:
    print(one_line(text), file=sys.stderr)


def tell_notes(info: ModelInfo) -> None:
    for text in info.notes:
        note(text)


class _ProgressLine:
    def __init__(self) -> None:
        self._is_terminal, self._is_drawn = sys.stderr.isatty(), False
        self._activity, self._began, self._shown_at = "", time.monotonic(), 0.0

    def __call__(self, activity: str, done: float | None) -> None:
        now = time.monotonic()
        if activity != self._activity:
            self._activity, self._began = activity, now
            self._shown_at = 0.0 if self._is_terminal else now
        if now < self._shown_at + (REDRAW_EVERY if self._is_terminal else LOG_EVERY):
            return
        self._shown_at, line = now, one_line(activity)
        if done is not None:
            spent = now - self._began
            left = f", {duration(spent * (1 - done) / done)} left" if done and spent > 1 else ""
            line += f" {''.join(bar(done))} {done:.0%}{left}"
        self._is_drawn = self._is_terminal
        print(f"\r\x1b[K{line}" if self._is_terminal else f"{line}\n", end="", file=sys.stderr, flush=True)

    def clear(self) -> None:
        if self._is_drawn:
            self._is_drawn = False
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)


@contextmanager
def progress() -> Iterator[Report]:
    line = _ProgressLine()
    try:
        yield line
    finally:
        line.clear()


def perform(pool: ModelPool, request: Request[Answer]) -> Iterator[Answer]:
    """A request's events, on this thread. Progress is shown until there is something else to show."""
    line, has_begun = _ProgressLine(), False
    try:
        for events in pool.perform(request, Controls(), line):
            for event in events:
                if not isinstance(event, Progress):
                    line.clear()
                    has_begun = isinstance(event, Generated)
                    yield event
                elif not has_begun:
                    line(event.activity, event.done)
    finally:
        line.clear()


def load(pool: ModelPool, model: ModelRef) -> ModelInfo:
    """Load a model, and tell what there is to know about it before any result."""
    (loaded,) = perform(pool, Load(model))
    tell_notes(loaded.info)
    return loaded.info
