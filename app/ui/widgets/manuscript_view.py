"""The story with a caret in it. A key costs the lines on the screen, however long the text is."""

import re
from itertools import pairwise

from rich.style import Style
from textual import events
from textual.actions import SkipAction
from textual.binding import Binding
from textual.geometry import Region
from textual.strip import Strip
from textual.widget import Widget

from gpt2_play.app.state.document.manuscript import Manuscript
from gpt2_play.app.state.document.parts import Part
from gpt2_play.app.ui import keys
from gpt2_play.app.ui.messages import CaretMoved, Typed
from gpt2_play.app.ui.themes import Inks, inks_of

from . import graphemes
from .editors import overlooked, pasted_text
from .lines import Parts, strip_of
from .token_view import NARROWEST
from .wrapping import Wrapping, shown

WORD = re.compile(r"\s*(?:[\w\u0300-\u036f'’]+|[^\w\s]+|\Z)")
LONGEST_STEP = 256  # characters that a move by one word looks at
WHEEL_LINES = 3
MOVES = {
    "left": "left",
    "right": "right",
    "up": "up",
    "down": "down",
    "pageup": "page_up",
    "pagedown": "page_down",
    "home": "line_start",
    "end": "line_end",
    "ctrl+left": "word_left",
    "ctrl+right": "word_right",
    "alt+left": "word_left",
    "alt+right": "word_right",
    "ctrl+home": "start",
    "ctrl+end": "end",
}
ERASURES = {
    "backspace,shift+backspace": "left",
    "delete,ctrl+d": "right",
    "ctrl+w,ctrl+backspace,alt+backspace": "word_left",
    "ctrl+delete,alt+delete": "word_right",
    "ctrl+u": "line_start",
    "ctrl+k": "line_end",
}
REVERSE = Style(reverse=True)


def _with_shift(key: str) -> str:
    *held, last = key.split("+")
    return "+".join([*held, "shift", last])


class ManuscriptView(Widget, can_focus=True):
    ALLOW_SELECT = False
    BINDINGS = [
        *(Binding(key, f"move('{where}')", show=False) for key, where in MOVES.items()),
        *(Binding(_with_shift(key), f"move('{where}', True)", show=False) for key, where in MOVES.items()),
        *(Binding(key, f"erase('{where}')", show=False) for key, where in ERASURES.items()),
        Binding("ctrl+a", "move('line_start')", show=False),
        Binding("ctrl+e", "move('line_end')", show=False),
        Binding("f7", "select_all", show=False),
        Binding("ctrl+c", "copy", show=False),
        Binding("ctrl+x", "cut", show=False),
        Binding("ctrl+v", "paste", show=False),
        Binding("ctrl+z", "app.command('undo')", "Undo"),
        Binding("ctrl+y", "app.command('redo')", show=False),
        *keys.bindings("writing"),
    ]
    manuscript: Manuscript

    def __init__(self) -> None:
        super().__init__()
        self.is_open = False
        self._wrapping = Wrapping()
        self._top = 0  # the first line on the screen
        self._rows: list[Parts] = []
        self._followed: tuple[object, ...] = ()  # what the caret was last brought into sight for
        self._goal: tuple[int, int] | None = None  # a caret, and the column that moves up and down keep to from it
        self._row_of_caret: int | None = None  # where it is to appear

    def open(self, manuscript: Manuscript, row: int) -> None:
        """The caret's line appears on `row`, so that the word stays under the eye."""
        self.manuscript, self.is_open = manuscript, True
        self._wrapping, self._followed, self._row_of_caret = Wrapping(), (), row

    # Drawing

    def _wrapped(self) -> Wrapping:
        manuscript = self.manuscript
        self._wrapping.update(manuscript.text, max(self.size.width - 1, NARROWEST), manuscript.changed_from)
        manuscript.changed_from = len(manuscript.text)
        return self._wrapping

    def draw(self) -> None:
        if not (self.is_open and self.size):
            return
        wrapping, height, inks = self._wrapped(), self.size.height, inks_of(self)
        if (followed := (self.manuscript.caret, self.manuscript.text, self.size)) != self._followed:
            self._followed, line = followed, wrapping.line_of(self.manuscript.caret)
            if self._row_of_caret is not None:
                self._top, self._row_of_caret = max(line - self._row_of_caret, 0), None
            if line >= self._top + height:  # by some lines at once, as every line is drawn again
                self._top = line - height + 1 + (height // 3 if wrapping.nearest(line + 1) == line else 0)
            self._top = min(self._top, line)
        last = wrapping.nearest(self._top + height - 1)
        rows = [self._row(*wrapping.span(line), inks) for line in range(self._top, last + 1)]
        rows += [[("", inks.text)]] * (height - len(rows))
        for y, row in enumerate(rows):
            if self._rows[y : y + 1] != [row]:
                self.refresh(Region(0, y, self.size.width, 1))
        self._rows = rows

    def _style(self, part: Part | None, inks: Inks) -> Style:
        return inks.typed if part is None or part.source.is_typed else inks.text

    def _row(self, start: int, end: int, inks: Inks) -> Parts:
        manuscript, text = self.manuscript, self.manuscript.text
        (first, last), caret = manuscript.selection, manuscript.caret
        has_caret = self.has_focus and first == last
        marks = (caret, graphemes.end_after(text, caret)) if has_caret else (first, last)
        marked = inks.cursor if has_caret else REVERSE
        row = []
        for begins, ends, part in manuscript.stretches(start, min(end, len(text))):
            style = self._style(part, inks)
            for left, right in pairwise([begins, *(mark for mark in marks if begins < mark < ends), ends]):
                row.append((shown(text, left, right), style + marked if marks[0] <= left < marks[1] else style))
        return [*row, (" ", marked)] if has_caret and len(text) == caret < end else row

    def render_line(self, y: int) -> Strip:
        return strip_of(self._rows[y] if y < len(self._rows) else (), self.size.width, inks_of(self).text)

    def on_resize(self) -> None:
        self.draw()

    def watch_has_focus(self, _has_focus: bool) -> None:
        super().watch_has_focus(_has_focus)
        self.draw()

    # Moving

    def _climbed(self, lines: int) -> int:
        wrapping, caret = self._wrapped(), self.manuscript.caret
        column = self._goal[1] if self._goal and self._goal[0] == caret else wrapping.column_of(caret)
        line = wrapping.line_of(caret)
        if wrapping.nearest(line + lines) == line:
            return 0 if lines < 0 else len(self.manuscript.text)
        self._goal = wrapping.offset_at(line + lines, column), column
        return self._goal[0]

    def _word_edge(self, caret: int, direction: int) -> int:
        text = self.manuscript.text
        ahead = (
            text[caret : caret + LONGEST_STEP] if direction > 0 else text[max(caret - LONGEST_STEP, 0) : caret][::-1]
        )
        found = WORD.match(ahead)
        return caret + direction * (found.end() if found else 0)

    def _place(self, where: str) -> int:
        text, caret, wrapping = self.manuscript.text, self.manuscript.caret, self._wrapped()
        page = max(self.size.height - 1, 1)
        if lines := {"up": -1, "down": 1, "page_up": -page, "page_down": page}.get(where):
            return self._climbed(lines)
        line = wrapping.line_of(caret)
        places = {
            "left": graphemes.start_before(text, caret),
            "right": graphemes.end_after(text, caret),
            "word_left": self._word_edge(caret, -1),
            "word_right": self._word_edge(caret, 1),
            "line_start": wrapping.span(line)[0],
            "line_end": wrapping.offset_at(line, self.size.width + NARROWEST),
            "start": 0,
            "end": len(text),
        }
        return places[where]

    def _select(self, caret: int, mark: int | None = None) -> None:
        self.manuscript.select(caret, mark)
        self.post_message(CaretMoved())

    def action_move(self, where: str, selects: bool = False) -> None:
        first, last = self.manuscript.selection
        if first < last and not selects and where in ("left", "right"):
            self._select(first if where == "left" else last)
        else:
            self._select(self._place(where), self.manuscript.mark if selects else None)

    def action_select_all(self) -> None:
        self._select(len(self.manuscript.text), 0)

    def _offset_under(self, event: events.MouseEvent) -> int:
        return self._wrapped().offset_at(self._top + event.y - self.gutter.top, event.x - self.gutter.left)

    def on_mouse_down(self, event: events.MouseDown) -> None:
        self._select(self._offset_under(event), self.manuscript.mark if event.shift else None)

    def on_mouse_move(self, event: events.MouseMove) -> None:
        if event.button == 1:
            self._select(self._offset_under(event), self.manuscript.mark)

    def on_click(self, event: events.Click) -> None:
        if event.chain == 2:
            end = self._word_edge(self.manuscript.caret, 1)
            self._select(end, self._word_edge(end, -1))

    def _turn_wheel(self, lines: int) -> None:
        self._top = self._wrapped().nearest(self._top + lines)
        self.draw()

    def on_mouse_scroll_down(self) -> None:
        self._turn_wheel(WHEEL_LINES)

    def on_mouse_scroll_up(self) -> None:
        self._turn_wheel(-WHEEL_LINES)

    # Typing

    def on_key(self, event: events.Key) -> None:
        character = event.character if event.is_printable else overlooked(event)
        if character := "\n" if event.key in ("enter", "shift+enter", "alt+enter") else character:
            event.prevent_default()
            event.stop()
            self.post_message(Typed(character))

    def on_paste(self, event: events.Paste) -> None:
        event.stop()
        self.post_message(Typed(pasted_text(event)))

    def action_erase(self, where: str) -> None:
        if self.manuscript.caret == self.manuscript.mark:
            self.manuscript.select(self._place(where), self.manuscript.caret)
        self.post_message(Typed(""))

    def action_copy(self) -> None:
        first, last = self.manuscript.selection
        if first == last:
            raise SkipAction
        self.app.copy_to_clipboard(self.manuscript.text[first:last])

    def action_cut(self) -> None:
        self.action_copy()
        self.post_message(Typed(""))

    def action_paste(self) -> None:
        if self.app.clipboard:
            self.post_message(Typed(self.app.clipboard))
