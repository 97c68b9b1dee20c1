"""A list of any length whose rows have facts at their right end. It draws only the rows in sight."""

from collections.abc import Callable
from dataclasses import dataclass

from rich.cells import cell_len, set_cell_size
from rich.style import Style
from textual import events
from textual.geometry import Size
from textual.message import Message
from textual.scroll_view import ScrollView
from textual.strip import Strip

from gpt2_play.app.display import one_line
from gpt2_play.app.ui.themes import inks_of

from .lines import Parts, strip_of, width_of

Row = tuple[Parts, Parts]


def _fitted(parts: Parts, width: int, blank: Style) -> Parts:
    fitted: list[tuple[str, Style]] = []
    room = max(width, 1)
    for text, style in parts:
        text = one_line(text)
        if cell_len(text) >= room:
            return [*fitted, (set_cell_size(text, room - 1) + "…", style)]
        fitted.append((text, style))
        room -= cell_len(text)
    return [*fitted, (" " * room, blank)]


class RowList(ScrollView, can_focus=False):
    ALLOW_SELECT = False

    @dataclass
    class Clicked(Message):
        row: int
        is_double: bool

    def __init__(self, draw: Callable[[int], Row]) -> None:
        super().__init__()
        self._draw = draw
        self._count = 0
        self._if_empty = ""
        self.highlighted = 0

    def show(self, count: int, if_empty: str) -> None:
        self._count, self._if_empty = count, if_empty
        self.virtual_size = Size(0, count)
        self._scroll_update(self.virtual_size)  # a ScrollView does this by itself only when it is resized

    def highlight(self, row: int) -> None:
        self.highlighted = max(min(row, self._count - 1), 0)
        margin = min(self.size.height // 4, 2)
        lowest, highest = self.highlighted + margin + 1 - self.size.height, self.highlighted - margin
        top = min(max(self.scroll_offset.y, lowest), highest) if self.size else 0
        self.scroll_to(y=max(top, 0), animate=False, immediate=True, force=True)
        self.refresh()

    def on_resize(self) -> None:
        self.show(self._count, self._if_empty)
        self.highlight(self.highlighted)

    def render_line(self, y: int) -> Strip:
        inks, row = inks_of(self), y + self.scroll_offset.y
        if row >= self._count:
            return strip_of([] if row else [(f" {self._if_empty}", inks.muted)], self.size.width, inks.text)
        left, right = self._draw(row)
        is_highlighted = row == self.highlighted
        room = self.scrollable_content_region.width - width_of(right) - 2
        parts = [
            ("▌" if is_highlighted else " ", inks.primary),
            *_fitted(left, room, inks.text),
            *right,
            (" ", inks.text),
        ]
        over = Style(bgcolor=inks.selected.bgcolor, reverse=inks.selected.reverse) if is_highlighted else Style.null()
        return strip_of([(text, style + over) for text, style in parts], self.size.width, inks.text)

    def on_click(self, event: events.Click) -> None:
        if (offset := event.get_content_offset(self)) is not None and offset.y + self.scroll_offset.y < self._count:
            self.post_message(self.Clicked(offset.y + self.scroll_offset.y, event.chain > 1))
