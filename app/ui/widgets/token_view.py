"""Tinted tokens with a cursor. A frame draws only the lines that changed, however long the text is."""

from rich.style import Style
from textual import events
from textual.binding import Binding
from textual.geometry import Size
from textual.scroll_view import ScrollView
from textual.strip import Strip

from gpt2_play.app.state.document.passage import Passage
from gpt2_play.app.tints import PROBABILITY, Scale
from gpt2_play.app.ui import keys
from gpt2_play.app.ui.host import host_of
from gpt2_play.app.ui.themes import Palette

from .lines import strip_of
from .token_layout import NEW_LINE, Fragment, Layout

NARROWEST = 4
BOLD, UNDERLINE, ITALIC = Style(bold=True), Style(underline=True), Style(italic=True)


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
        self.passage, self.placeholder = Passage(), placeholder
        self.tokens_layout = Layout(keeps_lines)
        self._scale = PROBABILITY
        self._strips: dict[int, Strip] = {}
        self._look: tuple[object, ...] = ()
        self._cursor: tuple[int, int] = (0, 0)  # its token and line
        self._was_following = True
        self._scrolled_to: int | None = None  # a token to keep in sight, until the cursor moves

    def show(self, passage: Passage, scale: Scale) -> None:
        is_other, self.passage, self._scale = passage is not self.passage, passage, scale
        width, layout = max(self.scrollable_content_region.width - 1, NARROWEST), self.tokens_layout
        if not self.size:
            self._look = ()
            return
        was_at_end, drawn_lines = self.scroll_y >= self.max_scroll_y, len(layout.lines)
        changed = layout.update(passage, width, afresh=is_other or not self._look)
        look = (scale, host_of(self).palette, passage.marked, passage.unseen, self.has_focus, self.size)
        if look != self._look:
            self._look, changed = look, 0
        cursor = (passage.position, layout.line_of(passage.position))
        if changed is not None:
            self._strips = {line: strip for line, strip in self._strips.items() if line < changed}
            self._set_height(self._height_for(len(layout.lines)))
            self.refresh_lines(changed, max(drawn_lines, len(layout.lines)) - changed)
        if cursor != self._cursor or is_other:
            for line in (self._cursor[1], cursor[1]):
                self._strips.pop(line, None)
                self.refresh_line(line)
            has_only_grown = passage.cursor is None and self._was_following and not is_other
            if was_at_end or not has_only_grown or self._scrolled_to is not None:  # a reader who scrolled up stays
                self._scrolled_to = None
                self._reveal(cursor[1])
        self._cursor, self._was_following = cursor, passage.cursor is None

    def _height_for(self, lines: int) -> int:
        """It grows some lines at a time: a stream that scrolls seldom is easier to read, and far cheaper to draw."""
        height = self.size.height
        return height if lines <= height else lines + (height - lines) % max(height // 2, 1)

    def _set_height(self, height: int) -> None:
        if height != self.virtual_size.height:
            self.virtual_size = Size(0, height)
            self._scroll_update(self.virtual_size)  # a ScrollView does this by itself only when it is resized

    def scroll_to_token(self, index: int) -> None:
        self._scrolled_to = index
        if self.tokens_layout.lines:
            self._reveal(self._cursor[1])

    def _reveal(self, line: int) -> None:
        if self._scrolled_to is not None:
            lines_above = min(self.size.height // 4, 2)
            top = max(self.tokens_layout.line_of(self._scrolled_to) - lines_above, 0)
        elif self.passage.cursor is None:
            top = self.max_scroll_y
        else:
            top = min(max(self.scroll_offset.y, line - self.size.height + 1), line)
        top = min(top, self.max_scroll_y)
        if top != self.scroll_offset.y:
            self.scroll_to(y=top, animate=False, immediate=True, force=True)

    def _style(self, fragment: Fragment, palette: Palette, cursor: int) -> Style:
        passage, index = self.passage, fragment.token
        if index == cursor and (self.has_focus or passage.cursor is not None):
            return palette.cursor
        if index >= len(passage.tokens):
            return palette.text
        if passage.heading(index):
            return palette.accent + BOLD
        if index < passage.unseen:
            return palette.muted
        token = passage.tokens[index]
        style = palette.typed if passage.is_typed(index) else palette.text
        if token.special or fragment.text == NEW_LINE:
            style = palette.accent + ITALIC if token.special else palette.muted
        if (level := self._scale.level(token)) is not None:
            style += palette.tints[level]
        return style + UNDERLINE + BOLD if index == passage.marked or passage.is_fork(index) else style

    def render_line(self, y: int) -> Strip:
        line, lines, palette = y + self.scroll_offset.y, self.tokens_layout.lines, host_of(self).palette
        if line == 0 and self.passage.first_shown >= len(self.passage.tokens):
            return strip_of([(self.placeholder, palette.muted)], self.size.width, palette.text)
        if line >= len(lines):
            return Strip.blank(self.size.width, palette.text)
        if line not in self._strips:
            # A token that is only the start of a character has no width, so the cursor shows on the whole character.
            cursor = next((each.token for each in lines[line] if each.token >= self._cursor[0] and each.width), -1)
            cursor = cursor if line == self._cursor[1] or cursor == self._cursor[0] else -1
            parts = [(fragment.text, self._style(fragment, palette, cursor)) for fragment in lines[line]]
            self._strips[line] = strip_of(parts, self.size.width, palette.text).simplify()
        return self._strips[line]

    def on_resize(self) -> None:
        self._strips.clear()
        scrolled_to = self._scrolled_to
        self.show(self.passage, self._scale)
        self._scrolled_to = scrolled_to
        self._reveal(self._cursor[1])

    def watch_has_focus(self, _has_focus: bool) -> None:
        super().watch_has_focus(_has_focus)
        self.show(self.passage, self._scale)

    def action_jump(self, index: int | None) -> None:
        self.passage.move_cursor(index)
        self._scrolled_to = None
        host_of(self).changed()
        self._reveal(self._cursor[1])

    def action_move(self, tokens: int) -> None:
        self.action_jump(self.passage.position + tokens)

    def action_climb(self, lines: int) -> None:
        layout, position = self.tokens_layout, self.passage.position
        if layout.lines:
            line, column = layout.line_of(position) + lines, layout.column_of(position)
            index = layout.token_at(line, column)
            self.action_jump(position + (1 if lines > 0 else -1) if index == position else index)

    def action_turn(self, pages: int) -> None:
        self.action_climb(pages * self.size.height)

    def on_click(self, event: events.Click) -> None:
        if (offset := event.get_content_offset(self)) is not None and self.tokens_layout.lines:
            self.action_jump(self.tokens_layout.token_at(offset.y + self.scroll_offset.y, offset.x))


class ColumnTokens(TokenView):
    BINDINGS = keys.bindings("column")


class FileTokens(TokenView):
    BINDINGS = keys.bindings("score")
