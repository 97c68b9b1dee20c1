"""The text of the Inside tab: tinted before the cursor by whatever is on show, and dim after it."""

from rich.style import Style
from textual.binding import Binding

from gpt2_play.app.insides.cells import Cell
from gpt2_play.app.insides.terminal import style_of
from gpt2_play.app.insides.text_pictures import NO_TINTS, Tints
from gpt2_play.app.state.document.passage import Passage
from gpt2_play.app.ui import keys
from gpt2_play.app.ui.messages import Jumped, Walked
from gpt2_play.app.ui.themes import Inks

from .picture_panel import palette_of
from .token_layout import Fragment
from .token_view import TokenView

PLAIN = Cell("")


class InsideTokens(TokenView):
    # Again here, to come before a text's own `enter` and digits.
    BINDINGS = [Binding("7,8,9", "", show=False), *keys.bindings("inside")]
    _tints = NO_TINTS
    _tinted: tuple[object, ...] = ()

    def tint(self, passage: Passage, tints: Tints) -> None:
        look = tints, palette_of(self), passage.position
        if look != self._tinted:
            self._tinted = look
            self._tints, self._palette, _ = look
            self._strips.clear()
            self.refresh()

    def _style(self, fragment: Fragment, inks: Inks, cursor: int | None) -> Style:
        if fragment.token == cursor or self.passage.heading(fragment.token):
            return super()._style(fragment, inks, cursor)
        if fragment.token >= self.passage.position:
            return inks.muted
        cell = self._tints.cells.get(fragment.token, PLAIN)
        return style_of(self._palette, cell.ink, cell.heat)

    def _reveal(self) -> None:
        """It is the text before the cursor that is tinted, so most of the room goes to that."""
        lowest = self._cursor.line - self.size.height + 1
        top = min(max(self.scroll_offset.y, lowest), lowest + self.size.height // 3)
        self.scroll_to(y=min(max(top, 0), self.max_scroll_y), animate=False, immediate=True, force=True)

    def action_jump(self, index: int | None) -> None:
        self.post_message(Jumped(index))

    def action_move(self, tokens: int) -> None:
        self.post_message(Walked(tokens))  # from the real cursor, which the one on show may be behind
