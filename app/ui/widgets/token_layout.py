"""Wrapping tokens into lines. Only the lines from the first changed token on are laid out again."""

import codecs
import re
from bisect import bisect_left, bisect_right
from typing import NamedTuple

from rich.cells import cell_len, chop_cells

from gpt2_play.app.display import one_line, visible
from gpt2_play.app.state.document.passage import Passage

HEADINGS = {"system": "System", "user": "You", "assistant": "Model"}
NEW_LINE = "↵"
WORDS = re.compile(" *[^ ]+| +")
# Terminals disagree on how wide joined emoji are, so their parts are drawn one by one.
SIMPLIFIED = {0x200D: None, 0xFE0F: None, ord("\t"): "⇥   "}


class Fragment(NamedTuple):
    token: int  # one past the last for the place where the text goes on
    text: str
    width: int


class TokenLayout:
    def __init__(self, keeps_lines: bool = True) -> None:
        self._shown = visible if keeps_lines else one_line
        self.lines: list[list[Fragment]] = []
        self._firsts: list[int] = []  # each line's first token
        self._width = self._count = self._used = 0
        self._is_wrapped = False

    def update(self, passage: Passage, width: int, afresh: bool = False) -> int | None:
        """Returns the first line that may have changed, if any has."""
        tokens = passage.tokens
        afresh = afresh or width != self._width
        changed = 0 if afresh else min(passage.changed_from, self._count)
        if self.lines and not afresh and changed == len(tokens) == self._count:
            return None
        # One line further back, as a word that has changed may now fit there.
        line = max(bisect_left(self._firsts, changed) - 2, 0)
        while line and not self._is_clean_start(line, passage):
            line -= 1
        start = self._firsts[line] if line else passage.first_shown
        del self.lines[line:], self._firsts[line:]
        self._width = width
        self._count = passage.changed_from = len(tokens)
        self._lay_out(passage, start)
        return line

    def _is_clean_start(self, line: int, passage: Passage) -> bool:
        """Whether laying out from this line's first token gives what laying out from the top would."""
        before, first = self.lines[line - 1], self._firsts[line]
        is_new_token = bool(before and self.lines[line]) and before[-1].token < first < len(passage.tokens)
        if not is_new_token or passage.heading(first) or passage.is_inside_character(first):
            return False
        # A character that an earlier token left unfinished is drawn with this one.
        return not "".join(fragment.text for fragment in self.lines[line]).startswith("�")

    def _lay_out(self, passage: Passage, start: int) -> None:
        decoder = codecs.getincrementaldecoder("utf-8")("replace")
        last = len(passage.tokens) - 1
        is_wrapped = bool(self.lines) and not (self._shown is visible and self.lines[-1][-1].text == NEW_LINE)
        self._begin_line(start, is_wrapped and not passage.heading(start - 1))
        for index in range(start, last + 1):
            if role := passage.heading(index):
                if self.lines[-1]:
                    self._begin_line(index)
                if len(self.lines) > 1:
                    self._begin_line(index)
                self._put(index, HEADINGS[role])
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
        self._put(last + 1, " ", is_end=True)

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

    def column_of(self, index: int) -> int:
        return sum(fragment.width for fragment in self.lines[self.line_of(index)] if fragment.token < index)

    def token_at(self, line: int, column: int) -> int:
        line = min(max(line, 0), len(self.lines) - 1)
        for fragment in self.lines[line]:
            column -= fragment.width
            if column < 0:
                return fragment.token
        return self.lines[line][-1].token if self.lines[line] else self._firsts[line]
