"""Wrapping a text into lines, only as far down as anyone looks."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from typing import NamedTuple

from rich.cells import cell_len

from gpt2_play.app.display import visible

from . import graphemes
from .token_layout import SIMPLIFIED

# Each of these is a whole character and one cell wide, so most prose is measured by its length.
NARROW = re.compile("[ -~\xa1-\xac\xae-\u02ff\u0391-\u0482\u2010-\u2027]*")


class Cell(NamedTuple):
    offset: int
    shown: str
    width: int


def cells(text: str, start: int, end: int) -> Iterator[Cell]:
    """Each character as a reader sees it. A line's end shows as a space, for the caret to stand on."""
    while start < end:
        stop = graphemes.end_after(text, start)
        shown = " " if text[stop - 1] == "\n" else visible(text[start:stop]).translate(SIMPLIFIED)
        yield Cell(start, shown, cell_len(shown))
        start = stop


def shown(text: str, start: int, end: int) -> str:
    if NARROW.fullmatch(text, start, end - text.endswith("\n", start, end)):
        return text[start:end].replace("\n", " ")
    return "".join(cell.shown for cell in cells(text, start, end))


class Wrapping:
    def __init__(self) -> None:
        self._text = ""
        self._width = 1
        self._starts = [0]  # of the lines so far; after the last line comes one past the end of the text

    def update(self, text: str, width: int, changed_from: int) -> None:
        if text is self._text and width == self._width:
            return
        # Two lines further back, as a word that has changed may now fit there.
        kept = bisect_right(self._starts, changed_from) - 3 if width == self._width else 0
        del self._starts[max(kept, 1) :]
        self._text, self._width = text, width

    def _fitting(self, start: int) -> int:
        """Where the characters that fit on a line end. A line's own end takes no room."""
        text, limit = self._text, min(start + self._width, len(self._text))
        found = NARROW.match(text, start, limit + 1)
        end = found.end() if found else start
        if end > limit or end == len(text) or text[end] == "\n":
            return min(end, limit)
        used = 0
        for cell in cells(text, start, len(text)):
            used += cell.width
            if text.startswith(("\n", "\r\n"), cell.offset) or (used > self._width and cell.offset > start):
                return cell.offset
        return len(text)

    def _next_start(self, start: int) -> int:
        text, end = self._text, self._fitting(start)
        if end == len(text):
            return end + 1
        if text.startswith(("\n", "\r\n", " "), end):
            return graphemes.end_after(text, end)
        return text.rfind(" ", start, end) + 1 or end

    def _add_line(self) -> bool:
        if self._starts[-1] > len(self._text):
            return False
        self._starts.append(self._next_start(self._starts[-1]))
        return True

    def nearest(self, line: int) -> int:
        """That the text has."""
        while len(self._starts) < line + 2 and self._add_line():
            pass
        return min(max(line, 0), max(len(self._starts) - 2, 0))

    def span(self, line: int) -> tuple[int, int]:
        """The places that the caret can take on a line, which for the last include the end of the text."""
        self.nearest(max(line, 0))
        line = self.nearest(line)
        return self._starts[line], self._starts[line + 1]

    def line_of(self, offset: int) -> int:
        while self._starts[-1] <= offset and self._add_line():
            pass
        return bisect_right(self._starts, offset) - 1

    def column_of(self, offset: int) -> int:
        return cell_len(shown(self._text, self.span(self.line_of(offset))[0], offset))

    def offset_at(self, line: int, column: int) -> int:
        start, end = self.span(line)
        for cell in cells(self._text, start, min(end, len(self._text))):
            column -= cell.width
            start = cell.offset
            if column < 0:
                return start
        return len(self._text) if end > len(self._text) else start
