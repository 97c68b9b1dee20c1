"""One-line widgets that take styled text, never markup, and repaint only when it changes."""

from collections.abc import Sequence

from rich.cells import cell_len
from rich.segment import Segment
from rich.style import Style
from textual.binding import Binding
from textual.content import Content
from textual.strip import Strip
from textual.widget import Widget

from gpt2_play.app.display import one_line
from gpt2_play.app.ui.themes import inks_of

Parts = Sequence[tuple[str, Style]]
TITLE_MARGIN = 6  # cells of a border that its title cannot take


def width_of(parts: Parts) -> int:
    return sum(cell_len(text) for text, _ in parts)


def strip_of(parts: Parts, width: int, blank: Style) -> Strip:
    return Strip([Segment(text, style) for text, style in parts]).adjust_cell_length(width, blank)


def set_titles(widget: Widget, title: str | Content, subtitle: str | Content = "", width: int = 0) -> None:
    """Setting a title repaints the whole widget, so it is done only for a new one. `width` is one to come."""
    room = (width or widget.outer_size.width) - TITLE_MARGIN
    while isinstance(subtitle, str) and " · " in subtitle and 0 < room < len(subtitle):
        subtitle = subtitle.rpartition(" · ")[0]
    titles = [each if isinstance(each, Content) else Content(one_line(each)) for each in (title, subtitle)]
    if (shown := [(each.plain, each.spans) for each in titles]) != getattr(widget, "shown_titles", None):
        widget.shown_titles = shown  # type: ignore[attr-defined]
        widget.border_title, widget.border_subtitle = titles


class Line(Widget):
    ALLOW_SELECT = False
    _parts: tuple[Parts, Parts] = ((), ())

    def show(self, left: Parts, right: Parts = ()) -> None:
        """Where room is short, the right part gives way, and then the last facts on the left."""
        if (left, right) != self._parts:
            self._parts = left, right
            self.refresh()

    def render_line(self, y: int) -> Strip:
        left, right = ([(one_line(text), style) for text, style in parts] for parts in self._parts)
        blank = inks_of(self).text
        gap = self.size.width - width_of(left + right)
        if gap > 0:
            return strip_of([*left, (" " * gap, blank), *right], self.size.width, blank)
        while left and " · " in left[-1][0] and width_of(left) > self.size.width:
            facts, style = left.pop()
            left.append((facts.rpartition(" · ")[0], style))
        return strip_of(left, self.size.width, blank)


class Chip(Widget, can_focus=True):
    """A word that runs a command."""

    ALLOW_SELECT = False
    BINDINGS = [Binding("enter,space", "press", show=False)]

    def __init__(self, command: str, label: str = "", classes: str | None = None) -> None:
        super().__init__(id=f"chip-{command}", classes=classes)
        self._command = command
        self._label = label

    def show(self, label: str) -> None:
        if label != self._label:
            self._label = label
            self.refresh(layout=True)

    def render(self) -> Content:
        return Content(one_line(self._label))

    async def action_press(self) -> None:
        await self.run_action(f"app.command('{self._command}')")

    async def on_click(self) -> None:
        await self.action_press()


class Tab(Chip, can_focus=False):
    """It has a function key, so the tab key need not stop at it."""
