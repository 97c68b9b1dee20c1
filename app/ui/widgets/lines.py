"""One-line widgets that take styled text, never markup, and repaint only when it changes."""

from collections.abc import Sequence

from rich.cells import cell_len, set_cell_size
from rich.segment import Segment
from rich.style import Style
from textual.binding import Binding
from textual.content import Content
from textual.strip import Strip
from textual.widget import Widget

from gpt2_play.app.display import one_line
from gpt2_play.app.ui.host import host_of

Parts = Sequence[tuple[str, Style]]


def fitted(text: str, width: int) -> str:
    if cell_len(text) <= width:
        return set_cell_size(text, width)
    return set_cell_size(text, max(width - 1, 0)) + "…" * bool(width)


def shortened(name: str, width: int) -> str:
    """Without its beginning, as the end of a model's name is what tells it from others."""
    name = one_line(name)
    if cell_len(name) <= width:
        return name
    while name and cell_len(name) >= width:
        name = name[1:]
    return f"…{name}"


def strip_of(parts: Parts, width: int, blank: Style) -> Strip:
    return Strip([Segment(text, style) for text, style in parts]).adjust_cell_length(width, blank)


def set_titles(widget: Widget, title: str | Content, subtitle: str | Content = "") -> None:
    """Setting a title repaints the whole widget, so it is done only for a new one."""
    while isinstance(subtitle, str) and " · " in subtitle and len(subtitle) > widget.outer_size.width - 6 > 0:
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
        blank = host_of(self).palette.text
        gap = self.size.width - sum(cell_len(text) for text, _ in left + right)
        if gap > 0:
            return strip_of([*left, (" " * gap, blank), *right], self.size.width, blank)
        while left and " · " in left[-1][0] and sum(cell_len(text) for text, _ in left) > self.size.width:
            left[-1] = left[-1][0].rpartition(" · ")[0], left[-1][1]
        return strip_of(left, self.size.width, blank)


class Chip(Widget, can_focus=True):
    """A word that runs a command."""

    ALLOW_SELECT = False
    BINDINGS = [Binding("enter,space", "press", show=False)]

    def __init__(self, command: str, label: str = "", classes: str | None = None) -> None:
        super().__init__(id=f"chip-{command}", classes=classes)
        self._command, self._label = command, label

    def show(self, label: str) -> None:
        if label != self._label:
            self._label = label
            self.refresh(layout=True)

    def render(self) -> Content:
        return Content(one_line(self._label))

    async def action_press(self) -> None:
        await self.app.run_action(f"command('{self._command}')")

    async def on_click(self) -> None:
        await self.action_press()


class Tab(Chip, can_focus=False):
    """It has a function key, so the tab key need not stop at it."""
