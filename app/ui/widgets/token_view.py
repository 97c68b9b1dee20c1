"""Tinted tokens with a cursor. A frame draws only the lines that changed, however long the text is."""

from typing import NamedTuple

from rich.style import Style
from textual import events
from textual.binding import Binding
from textual.geometry import Size
from textual.scroll_view import ScrollView
from textual.strip import Strip

from gpt2_play.app.state.document.passage import Passage
from gpt2_play.app.tints import PROBABILITY, TOKENS, Scale
from gpt2_play.app.ui import keys
from gpt2_play.app.ui.messages import CursorMoved, WritingAsked
from gpt2_play.app.ui.themes import Inks, inks_of

from .lines import Parts, strip_of
from .token_layout import GAP, NEW_LINE, Fragment, NumberedLayout, TokenLayout

NARROWEST = 4
BOLD, UNDERLINE, ITALIC = Style(bold=True), Style(underline=True), Style(italic=True)


class Cursor(NamedTuple):
    token: int
    line: int


class TokenView(ScrollView, can_focus=True):
    ALLOW_SELECT = False
    BINDINGS = [
        Binding("left", "move(-1)", show=False),
        Binding("right", "move(1)", show=False),
        Binding("up", "climb(-1)", show=False),
        Binding("down", "climb(1)", show=False),
        Binding("pageup", "turn(-1)", show=False),
        Binding("pagedown", "turn(1)", show=False),
        Binding("home", "jump(0)", show=False),
        Binding("end", "jump(None)", show=False),
        *(Binding(str(digit), f"app.pick({digit - 1})", show=False) for digit in range(1, 10)),
        *keys.bindings("text"),
    ]

    def __init__(self, placeholder: str = "", keeps_lines: bool = True) -> None:
        super().__init__()
        self.passage = Passage()
        self.placeholder = placeholder
        self.tokens_layout = TokenLayout(keeps_lines)
        self._keeps_lines = keeps_lines
        self._scale = PROBABILITY
        self._strips: dict[int, Strip] = {}
        self._look: tuple[object, ...] = ()  # all but the text that the strips depend on
        self._cursor = Cursor(0, 0)
        self._was_following = True
        self._scrolled_to: int | None = None  # a token to keep in sight, until the cursor moves

    def show(self, passage: Passage, scale: Scale) -> None:
        is_other = passage is not self.passage
        self.passage = passage
        self._scale = scale
        layout = NumberedLayout if scale is TOKENS and self._keeps_lines else TokenLayout
        if type(self.tokens_layout) is not layout:
            self.tokens_layout, is_other = layout(self._keeps_lines), True
            self.refresh()
        if not self.size:
            self._look = ()
            return
        was_at_end = self.scroll_y >= self.max_scroll_y
        self._draw_changes(afresh=is_other or not self._look)
        self._follow_cursor(is_other, was_at_end)

    def _draw_changes(self, afresh: bool) -> None:
        passage, layout = self.passage, self.tokens_layout
        drawn_lines = len(layout.lines)
        width = max(self.scrollable_content_region.width - 1, NARROWEST)
        anchor, row = self._anchor(afresh)
        had_sketches = layout.has_sketches
        changed = layout.update(passage, width, afresh, anchor, self.size.height)
        is_numbered_anew = changed == 0 and (had_sketches or layout.has_sketches)
        look = (
            self._scale,
            inks_of(self),
            passage.marked,
            passage.unseen,
            passage.rescorings,
            self.has_focus,
            self.size,
        )
        if look != self._look:
            self._look = look
            changed = 0
        if changed is not None:
            self._strips = {line: strip for line, strip in self._strips.items() if line < changed}
            self._set_height(self._height_for(len(layout.lines)))
            self.refresh_lines(changed, max(drawn_lines, len(layout.lines)) - changed)
        if is_numbered_anew:
            self._cursor = self._cursor._replace(line=layout.line_of(self._cursor.token))
            self._scroll_to_line(layout.line_of(anchor) - row)

    def _anchor(self, afresh: bool) -> tuple[int, int]:
        """The token to lay out around, and the row that it keeps."""
        passage, layout, top = self.passage, self.tokens_layout, self.scroll_offset.y
        if 0 <= self._cursor.line - top < self.size.height:
            return passage.position, self._cursor.line - top
        has_only_grown = passage.cursor is None and self._was_following
        if afresh or not layout.lines or (passage.position != self._cursor.token and not has_only_grown):
            return passage.position, self.size.height // 2
        first = layout.first_on(top)
        return first, layout.line_of(first) - top

    def watch_scroll_y(self, old_value: float, new_value: float) -> None:
        super().watch_scroll_y(old_value, new_value)
        if self.tokens_layout.has_sketches:
            self.call_next(lambda: self.show(self.passage, self._scale))

    def _follow_cursor(self, is_other: bool, was_at_end: bool) -> None:
        is_following = self.passage.cursor is None
        has_only_grown = is_following and self._was_following and not is_other
        self._was_following = is_following
        before = self._cursor
        self._cursor = Cursor(self.passage.position, self.tokens_layout.line_of(self.passage.position))
        if self._cursor == before and not is_other:
            return
        for line in (before.line, self._cursor.line):
            self._strips.pop(line, None)
            self.refresh_line(line)
        has_scrolled_up = not was_at_end and self._scrolled_to is None
        if not (has_only_grown and has_scrolled_up):  # such a reader stays where they are
            self.reveal_cursor()

    def _height_for(self, lines: int) -> int:
        """It grows some lines at a time: a stream that scrolls seldom is easier to read, and far cheaper to draw."""
        height = self.size.height
        rows = self.tokens_layout.ROWS
        return height if lines <= height else lines + (height - lines) % (max(height // 2 // rows, 1) * rows)

    def _set_height(self, height: int) -> None:
        if height != self.virtual_size.height:
            self.virtual_size = Size(0, height)
            self._scroll_update(self.virtual_size)  # a ScrollView does this by itself only when it is resized

    def scroll_to_token(self, index: int) -> None:
        self._scrolled_to = index
        if self.tokens_layout.lines:
            self._reveal()

    def reveal_cursor(self) -> None:
        self._scrolled_to = None
        self._reveal()

    def _reveal(self) -> None:
        line = self._cursor.line
        if self._scrolled_to is not None:
            lines_above = min(self.size.height // 4, 2) * self.tokens_layout.ROWS
            top = max(self.tokens_layout.line_of(self._scrolled_to) - lines_above, 0)
        elif self.passage.cursor is None:
            top = self.max_scroll_y
        else:
            top = min(max(self.scroll_offset.y, line - self.size.height + self.tokens_layout.ROWS), line)
        self._scroll_to_line(top)

    def _scroll_to_line(self, top: int) -> None:
        top = max(min(top, self.max_scroll_y), 0)
        if top != self.scroll_offset.y:
            self.scroll_to(y=top, animate=False, immediate=True, force=True)

    def _style(self, fragment: Fragment, inks: Inks, cursor: int | None) -> Style:
        passage, index = self.passage, fragment.token
        if index == cursor and (self.has_focus or passage.cursor is not None):
            return inks.cursor
        if index >= len(passage.tokens):
            return inks.text
        if passage.heading(index):
            return inks.accent + BOLD
        if index < passage.unseen:
            return inks.muted
        token = passage.tokens[index]
        style = inks.typed if passage.is_typed(index) else inks.text
        if passage.is_edited(index):
            style = inks.edited
        if token.special or fragment.text == NEW_LINE:
            style = inks.accent + ITALIC if token.special else inks.muted
        if (level := self._scale.level(token)) is not None:
            style += inks.tints[level]
        elif self._scale is TOKENS:
            style += inks.stripes[index % len(inks.stripes)]
        return style + UNDERLINE + BOLD if index == passage.marked or passage.is_fork(index) else style

    def _cursor_on(self, line: int) -> int | None:
        """A token that is only the start of a character has no width, so the cursor shows on the whole character."""
        fragments = self.tokens_layout.lines[line]
        token = next((each.token for each in fragments if each.token >= self._cursor.token and each.width), None)
        return token if line == self._cursor.line or token == self._cursor.token else None

    def render_line(self, y: int) -> Strip:
        line = y + self.scroll_offset.y
        lines = self.tokens_layout.lines
        inks = inks_of(self)
        if line == 0 and self.passage.first_shown >= len(self.passage.tokens):
            return strip_of([(self.placeholder, inks.muted)], self.size.width, inks.text)
        if line >= len(lines):
            return Strip.blank(self.size.width, inks.text)
        if line not in self._strips:
            self._strips[line] = strip_of(self._parts(line, inks), self.size.width, inks.text).simplify()
        return self._strips[line]

    def _parts(self, line: int, inks: Inks) -> Parts:
        layout = self.tokens_layout
        fragments = layout.lines[line]
        if line % layout.ROWS:  # of ids
            return [(fragment.text, inks.muted) for fragment in fragments]
        cursor = self._cursor_on(line)
        parts = [(fragment.text, self._style(fragment, inks, cursor)) for fragment in fragments]
        if isinstance(layout, NumberedLayout):
            for place, fragment in enumerate(fragments):
                if fragment.text == GAP and fragment.token < len(self.passage.tokens):
                    parts[place] = GAP, inks.text
        return parts

    def on_resize(self) -> None:
        self._strips.clear()
        scrolled_to = self._scrolled_to
        self.show(self.passage, self._scale)
        self._scrolled_to = scrolled_to
        self._reveal()

    def watch_has_focus(self, _has_focus: bool) -> None:
        super().watch_has_focus(_has_focus)
        self.show(self.passage, self._scale)

    def action_jump(self, index: int | None) -> None:
        self.post_message(CursorMoved(self.passage, index))

    def action_move(self, tokens: int) -> None:
        self.action_jump(self.passage.position + tokens)

    def action_climb(self, lines: int) -> None:
        layout = self.tokens_layout
        position = self.passage.position
        if not layout.lines:
            return
        index = layout.token_at(layout.line_of(position) + lines * layout.ROWS, layout.column_of(position))
        if index == position:  # a token of many lines, or the first or last line
            index += 1 if lines > 0 else -1
        self.action_jump(index)

    def action_turn(self, pages: int) -> None:
        self.action_climb(pages * (self.size.height // self.tokens_layout.ROWS))

    def on_click(self, event: events.Click) -> None:
        if (offset := event.get_content_offset(self)) is not None and self.tokens_layout.lines:
            self.action_jump(self.tokens_layout.token_at(offset.y + self.scroll_offset.y, offset.x))
            if event.chain == 2:
                self.post_message(WritingAsked())

    @property
    def row_of_cursor(self) -> int:
        """On the screen."""
        return self.region.y + self._cursor.line - self.scroll_offset.y


class ColumnTokens(TokenView):
    BINDINGS = keys.bindings("column")


class FileTokens(TokenView):
    BINDINGS = keys.bindings("score")
