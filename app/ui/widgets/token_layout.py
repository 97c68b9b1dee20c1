"""Wrapping tokens into lines. Only the lines from the first changed token on are laid out again.

A long text is laid out only around the token in sight. The rest is sketched: empty lines, about as many as it takes.
"""

import codecs
import re
from bisect import bisect_left, bisect_right
from itertools import accumulate
from typing import NamedTuple

from rich.cells import cell_len, chop_cells, set_cell_size

from gpt2_play.app.display import one_line, token_label, visible
from gpt2_play.app.state.document.passage import Passage
from gpt2_play.app.ui.model_names import Name, fitted, without_end

HEADINGS = {"system": "System", "user": "You", "assistant": "Reply"}
REACH = 4096  # bytes on each side of the token in sight, at the least
NEW_LINE = "↵"
GAP = " "  # between numbered tokens, whose own spaces are drawn as ␣
LONGEST_PIECE = 256  # bytes, as text that no model has read yet is one token
WORDS = re.compile(" *[^ ]+| +")
# Terminals disagree on how wide joined emoji are, so their parts are drawn one by one.
SIMPLIFIED = {0x200D: None, 0xFE0F: None, ord("\t"): "⇥   "}


class Fragment(NamedTuple):
    token: int  # one past the last for the place where the text goes on
    text: str
    width: int


def _reached(passage: Passage, places: range, size: int) -> int | None:
    """The first of these tokens that begins a character, after `size` bytes of others."""
    for index in places:
        if size <= 0 and not passage.is_inside_character(index):
            return index
        size -= len(passage.tokens[index].piece)
    return None


class TokenLayout:
    ROWS = 1  # lines that each row of tokens takes

    def __init__(self, keeps_lines: bool = True) -> None:
        self._shown = visible if keeps_lines else one_line
        self.lines: list[list[Fragment]] = []
        self._firsts: list[int] = []  # each line's first token
        self._width = self._count = self._used = 0
        self._is_wrapped = False
        self._top = 0  # the first line that is no sketch
        self._bottom: int | None = None  # the first that is one again
        self._around = 0

    @property
    def has_sketches(self) -> bool:
        return self._top > 0 or self._bottom is not None

    def update(
        self, passage: Passage, width: int, afresh: bool = False, around: int = 0, height: int = 0
    ) -> int | None:
        """For `height` lines on each side of the token `around`. Returns the first line that may have changed."""
        count, reach = len(passage.tokens), max(REACH, 2 * width * height)
        afresh = afresh or width != self._width or not self.lines or not self._covers(around, height)
        changed = 0 if afresh else min(passage.changed_from, self._count)
        if not afresh and changed == count == self._count:
            return None
        self._width = width
        self._count = passage.changed_from = count
        if not afresh and (line := self._go_on_from(passage, changed, reach)) is not None:
            return line
        self._lay_out_around(passage, min(max(around, passage.first_shown), count), reach)
        return 0

    def _covers(self, index: int, height: int) -> bool:
        if not self.has_sketches or index == self._around:
            return True
        line = self.line_of(index)
        has_lines_above = not self._top or line - height >= self._top
        return has_lines_above and (self._bottom is None or line + height < self._bottom - 1)

    def _go_on_from(self, passage: Passage, changed: int, reach: int) -> int | None:
        """Keep the lines before a change, if little work is then left. Returns the first of the others."""
        if self._bottom is not None:
            start = self._firsts[self._bottom]
            if changed <= start:
                return None
            del self.lines[self._bottom :], self._firsts[self._bottom :]
            self._sketch(passage, start, self._count)
            return self._bottom
        # One line further back, as a word that has changed may now fit there.
        line = max(bisect_left(self._firsts, changed) - 2, 0)
        while line > self._top and not self._is_clean_start(line, passage):
            line -= 1
        if line < self._top or _reached(passage, range(changed, self._count), reach) is not None:
            return None
        start = self._firsts[line] if line else passage.first_shown
        del self.lines[line:], self._firsts[line:]
        self._lay_out(passage, start, self._count)
        return line

    def _lay_out_around(self, passage: Passage, index: int, reach: int) -> None:
        first, count = passage.first_shown, self._count
        start = _reached(passage, range(index - 1, first, -1), reach) or first
        stop = _reached(passage, range(index + 1, count), reach) or count
        self.lines, self._firsts, self._around = [], [], index
        self._sketch(passage, first, start)
        self._top = len(self.lines)
        self._lay_out(passage, start, stop)
        self._bottom = len(self.lines) if stop < count else None
        self._sketch(passage, stop, count)

    def _sketch(self, passage: Passage, start: int, stop: int) -> None:
        if start < stop:
            ends = list(accumulate(passage.sizes(start, stop)))
            line_starts = range(self._width, ends[-1], self._width)
            firsts = [start, *(start + bisect_right(ends, byte) for byte in line_starts)]
            self._firsts += firsts
            self.lines += [[Fragment(first, "", 0)] for first in firsts]

    def _is_clean_start(self, line: int, passage: Passage) -> bool:
        """Whether laying out from this line's first token gives what laying out from the top would."""
        before, first = self.lines[line - 1], self._firsts[line]
        is_new_token = bool(before and self.lines[line]) and before[-1].token < first < len(passage.tokens)
        if not is_new_token or passage.heading(first) or passage.is_inside_character(first):
            return False
        # A character that an earlier token left unfinished is drawn with this one.
        return not "".join(fragment.text for fragment in self.lines[line]).startswith("�")

    def _lay_out(self, passage: Passage, start: int, stop: int) -> None:
        decoder = codecs.getincrementaldecoder("utf-8")("replace")
        last = len(passage.tokens) - 1
        is_wrapped = bool(self.lines) and not (self._shown is visible and self.lines[-1][-1].text == NEW_LINE)
        self._begin_line(start, is_wrapped and not passage.heading(start - 1))
        for index in range(start, stop):
            if passage.heading(index):
                if self.lines[-1]:
                    self._begin_line(index)
                if len(self.lines) > 1:
                    self._begin_line(index)
                self._put(index, self._heading(passage, index))
                self._begin_line(index + 1)
                continue
            text = decoder.decode(passage.tokens[index].piece, index == last)
            if text.isascii() and text.isprintable() and " " not in text[1:]:
                self._put(index, text)
                continue
            *ended, rest = self._shown(text).translate(SIMPLIFIED).split("\n")
            for part in ended:
                for word in [*WORDS.findall(part), NEW_LINE]:
                    self._put(index, word)
                self._begin_line(index + 1)
            for word in WORDS.findall(rest):
                self._put(index, word)
            if not ended and not rest:  # it shows nothing, and the cursor must still find it
                self._put(index, "")
        if stop > last:
            self._put(stop, " ", is_end=True)

    def _heading(self, passage: Passage, index: int) -> str:
        if model := passage.speaker(index):
            return fitted([Name.of(model)._replace(owner="")], self._width)[0]
        return HEADINGS[passage.heading(index) or "user"]

    def _begin_line(self, index: int, is_wrapped: bool = False) -> None:
        self._is_wrapped = is_wrapped
        self.lines.append([])
        self._firsts.append(index if not self._firsts else max(index, self._firsts[-1]))
        self._used = 0

    def _put(self, index: int, text: str, is_end: bool = False) -> None:
        if self._is_wrapped and not self.lines[-1]:
            text = text.removeprefix(" ") or text  # the break stands for the space
        width = len(text) if text.isascii() else cell_len(text)
        line = self.lines[-1]
        if self._used + width <= self._width or is_end:  # the end's cursor has a column of its own
            if not line:
                self._firsts[-1] = index
            line.append(Fragment(index, text, width))
            self._used += width
        elif line:
            self._wrap(Fragment(index, text, width))
        else:
            for number, part in enumerate(chop_cells(text, self._width)):
                if number:
                    self._begin_line(index)
                self._put(index, part)

    def _wrap(self, fragment: Fragment) -> None:
        """Start a new line with this fragment, and with the rest of the word that it belongs to."""
        line = self.lines[-1]
        moved = [fragment]
        if not fragment.text.startswith(" "):
            word = next((place for place in range(len(line) - 1, 0, -1) if line[place].text.startswith(" ")), len(line))
            moved = line[word:] + moved
            del line[word:]
        self._begin_line(moved[0].token, is_wrapped=True)
        for each in moved:
            self._put(each.token, each.text)

    def line_of(self, index: int) -> int:
        line = max(bisect_right(self._firsts, index) - 1, 0)
        while line and (not self.lines[line] or (self.lines[line - 1] and self.lines[line - 1][-1].token >= index)):
            line -= 1
        return line

    def first_on(self, line: int) -> int:
        return self._firsts[min(line, len(self.lines) - 1)]

    def column_of(self, index: int) -> int:
        return sum(fragment.width for fragment in self.lines[self.line_of(index)] if fragment.token < index)

    def token_at(self, line: int, column: int) -> int:
        line = min(max(line, 0), len(self.lines) - 1)
        for fragment in self.lines[line]:
            column -= fragment.width
            if column < 0:
                return fragment.token
        return self.lines[line][-1].token if self.lines[line] else self._firsts[line]


class NumberedLayout(TokenLayout):
    """Each token by itself, with its id on the line below."""

    ROWS = 2

    def _is_clean_start(self, line: int, passage: Passage) -> bool:
        return line % self.ROWS == 0 and self._firsts[line] < len(passage.tokens)

    def _sketch(self, passage: Passage, start: int, stop: int) -> None:
        super()._sketch(passage, start, stop)
        if len(self.lines) % self.ROWS:
            self._begin_line(start)

    def _lay_out(self, passage: Passage, start: int, stop: int) -> None:
        self._begin_row(start)
        for index in range(start, stop):
            token, role = passage.tokens[index], passage.heading(index)
            whole = self._heading(passage, index) if role else token_label(token.piece[:LONGEST_PIECE])
            label = without_end(whole, self._width)
            number = "" if token.id is None else str(token.id)
            width = max(cell_len(label), len(number))
            if self._used and (role or self._used + width > self._width):
                self._begin_row(index)
            for line, text in zip(self.lines[-2:], (label, number), strict=True):
                line += [Fragment(index, set_cell_size(text, width), width), Fragment(index, GAP, 1)]
            self._used += width + 1
        if stop == len(passage.tokens):
            self.lines[-2][-1:] = [Fragment(stop, " ", 1)]  # the end's cursor takes the place of the last gap

    def _begin_row(self, index: int) -> None:
        for _ in range(self.ROWS):
            self._begin_line(index)

    def line_of(self, index: int) -> int:
        line = max(bisect_right(self._firsts, index) - 1, 0)
        return line - line % self.ROWS
