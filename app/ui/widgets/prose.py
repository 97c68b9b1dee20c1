"""Text to read, wrapped at words. It has no cursor, and draws only the lines in sight."""

import functools
import re
from bisect import bisect_right
from collections.abc import Iterator
from itertools import accumulate

from rich.cells import cell_len, chop_cells
from textual.geometry import Size
from textual.scroll_view import ScrollView
from textual.strip import Strip

from gpt2_play.app.display import visible
from gpt2_play.app.ui.themes import inks_of

from .lines import Parts, strip_of

WORD = re.compile(r"[^ ]+ *| +")


def _words(paragraph: str, width: int) -> Iterator[str]:
    for word in WORD.findall(paragraph):
        yield from chop_cells(word, width) if cell_len(word.rstrip(" ")) > width else [word]


@functools.lru_cache(maxsize=4096)
def _line_starts(paragraph: str, width: int) -> tuple[int, ...]:
    starts, place, used = [0], 0, 0
    for word in _words(paragraph, width):
        if used and used + cell_len(word.rstrip(" ")) > width:
            starts.append(place)
            used = 0
        place += len(word)
        used += cell_len(word)
    return tuple(starts)


def _shown(text: str) -> str:
    return visible(text).replace("\t", "    ")


class Prose(ScrollView, can_focus=True):
    ALLOW_SELECT = False

    def __init__(self, measure: int | None = None) -> None:
        """With a `measure`, it is a column of that width in the middle."""
        super().__init__()
        self._measure = measure
        self._parts: Parts = []
        self._text = ""
        self._part_starts = [0]
        self._line_starts = [0]
        self._wanted: int | None = None  # a character to bring into sight, once there is a size

    @property
    def _width(self) -> int:
        room = self.scrollable_content_region.width
        return max(min(room - 1, self._measure or room), 2)

    def show(self, parts: Parts, at_part: int | None = None) -> None:
        """`at_part` is the one to scroll to. One past the last means the end."""
        self._parts = [(_shown(text), style) for text, style in parts]
        self._text = "".join(text for text, _ in self._parts)
        self._part_starts = list(accumulate((len(text) for text, _ in self._parts), initial=0))
        if at_part is not None:
            self._wanted = self._part_starts[at_part]
        self._lay_out()

    def on_resize(self) -> None:
        if self._wanted is None:
            self._wanted = self._line_starts[min(self.scroll_offset.y + self._lines_above, len(self._line_starts) - 1)]
        self._lay_out()

    @property
    def _lines_above(self) -> int:
        return self.size.height // 3

    def _lay_out(self) -> None:
        if not self.size:
            return
        self._line_starts, place, width = [], 0, self._width
        for paragraph in self._text.split("\n"):
            self._line_starts += [place + start for start in _line_starts(paragraph, width)]
            place += len(paragraph) + 1
        self.virtual_size = Size(0, len(self._line_starts))
        self._scroll_update(self.virtual_size)  # a ScrollView does this by itself only when it is resized
        if self._wanted is not None:
            line = bisect_right(self._line_starts, self._wanted) - 1
            self.scroll_to(y=max(line - self._lines_above, 0), animate=False, immediate=True, force=True)
            self._wanted = None
        self.refresh()

    def render_line(self, y: int) -> Strip:
        blank = inks_of(self).text
        line = y + self.scroll_offset.y
        if line >= len(self._line_starts):
            return Strip.blank(self.size.width, blank)
        start, end, *_ = *self._line_starts[line : line + 2], len(self._text)
        cells = [(" " * ((self.size.width - self._width) // 2 if self._measure else 0), blank)]
        for number in range(bisect_right(self._part_starts, start) - 1, len(self._parts)):
            (text, style), first = self._parts[number], self._part_starts[number]
            if first >= end:
                break
            cells.append((text[max(start - first, 0) : end - first].removesuffix("\n"), style))
        return strip_of(cells, self.size.width, blank)
