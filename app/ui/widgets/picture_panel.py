"""A bordered picture: its plain line, its header, as many rows as fit, and its notes where there is room."""

import re
import textwrap
from collections.abc import Sequence

from rich.cells import cell_len
from textual import events
from textual.binding import Binding
from textual.strip import Strip
from textual.widget import Widget

from gpt2_play.app.display import one_line
from gpt2_play.app.insides.cells import Cell, Picture, Row
from gpt2_play.app.insides.terminal import Palette, footnotes, segments, style_of
from gpt2_play.app.ui.messages import CellClicked, MovedInPanel
from gpt2_play.app.ui.themes import inks_of

from .lines import set_titles

MARGIN = 4  # cells of a panel's width that its border and padding take
ROWS_BELOW_CHOSEN = 2


def palette_of(widget: Widget) -> Palette:
    theme = widget.app.current_theme
    greys = theme.variables["foreground-muted"], theme.variables["border-blurred"]
    colours = theme.background, theme.foreground, *greys, theme.accent, theme.primary, theme.error
    return Palette(*map(str, colours), has_colour=inks_of(widget).has_colour)  # type: ignore[arg-type, misc]


def _about(text: str, width: int, lines: int) -> list[Row]:
    """As many whole sentences as fit, in just so many lines, so that the rows of panels side by side are level."""
    sentences = re.split(r"(?<=\.) ", one_line(text))
    wrappings = (textwrap.wrap(" ".join(sentences[:count]), max(width, 1)) for count in range(len(sentences), 0, -1))
    wrapped = next((each for each in wrappings if len(each) <= lines), sentences[:1])
    return [[Cell(line, "muted", width)] for line in [*wrapped, *[""] * lines][:lines]]


class PicturePanel(Widget):
    ALLOW_SELECT = False

    def __init__(self, name: str) -> None:
        super().__init__(id=name, classes="panel")
        self._lines: Sequence[Row] = ()
        self._palette: Palette | None = None

    def show(self, picture: Picture, width: int, height: int, about_lines: int, footing: str = "") -> None:
        """It is told the size of its content, which it would itself learn only a frame later."""
        palette = palette_of(self)
        lines = _about(picture.about, width, about_lines) if picture.about else []
        if picture.header:
            lines.append(picture.header)
        room = max(height - len(lines), 1)
        hidden = max(len(picture.rows) - room, 0)
        above = min(max(picture.chosen_row + min(ROWS_BELOW_CHOSEN + 1, room) - room, 0), hidden)
        lines += picture.rows[above : above + room]
        notes = footnotes(picture, palette)
        if len(lines) + len(notes) < height:
            lines.append([])
        lines += notes
        title = f"{picture.title} · {picture.marks}" if picture.marks and len(lines) > height else picture.title
        counts = zip((above, hidden - above, *picture.hidden_columns), "↑↓←→", strict=True)
        more = [f"{count:,} more {arrow}" for count, arrow in counts if count and picture.header]
        set_titles(self, title, " · ".join(filter(None, [*more, footing])), width + MARGIN)
        if (lines, palette) != (self._lines, self._palette):
            self._lines, self._palette = lines, palette
            self.refresh()

    def show_note(self, title: str, note: str, width: int, height: int) -> None:
        rows = [[Cell(line, "muted")] for line in textwrap.wrap(one_line(note), max(width, 1))]
        self.show(Picture(title, "", rows), width, height, 0)

    def render_line(self, y: int) -> Strip:
        palette = self._palette or palette_of(self)
        row = self._lines[y] if y < len(self._lines) else ()
        return Strip(segments(row, palette)).adjust_cell_length(self.size.width, style_of(palette, "text")).simplify()

    def on_click(self, event: events.Click) -> None:
        offset = event.get_content_offset(self)
        if offset is None or offset.y >= len(self._lines):
            return
        right = 0
        for cell in self._lines[offset.y]:
            right += cell.width or cell_len(cell.text)
            if offset.x < right:
                if cell.stands_for is not None:
                    self.post_message(CellClicked(cell.stands_for))
                return


class MainPanel(PicturePanel, can_focus=True):
    BINDINGS = [
        Binding("left", "move(-1, 0)", show=False),
        Binding("right", "move(1, 0)", show=False),
        Binding("up", "move(0, 1)", show=False),
        Binding("down", "move(0, -1)", show=False),
        Binding("pageup", "move(0, 10)", show=False),
        Binding("pagedown", "move(0, -10)", show=False),
    ]

    def action_move(self, across: int, up: int) -> None:
        self.post_message(MovedInPanel(across, up))

    def on_mouse_scroll_up(self) -> None:
        self.action_move(0, 1)

    def on_mouse_scroll_down(self) -> None:
        self.action_move(0, -1)
