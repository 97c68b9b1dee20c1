"""A list that takes the whole screen, with a preview of the highlighted row."""

from collections.abc import Sequence
from typing import Generic, NamedTuple, TypeVar

from rich.style import Style
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Container

from gpt2_play.app.state.document.searching import Excerpt
from gpt2_play.app.ui.themes import Inks, inks_of
from gpt2_play.app.ui.widgets.lines import Parts, set_titles
from gpt2_play.app.ui.widgets.prose import Prose
from gpt2_play.app.ui.widgets.row_list import Row, RowList

from .dialog import Dialog

Item = TypeVar("Item")

FAR = 10**9  # rows
LEAD_IN = 24  # characters of a row before what was found
FOUND = Style(reverse=True)


class Preview(NamedTuple):
    title: str = ""
    parts: Parts = ()
    at_part: int = 0


def flat(text: str) -> str:
    """For a row, where a break would only be noise."""
    return " ".join(f"^{text}$".split())[1:-1]


def excerpt_row(excerpt: Excerpt, inks: Inks, ink: Style) -> Parts:
    before = flat(excerpt.before).lstrip()
    if len(before) > LEAD_IN:
        before = "…" + before[-LEAD_IN:].split(" ", 1)[-1]
    return [(before, ink), (flat(excerpt.found), inks.accent + Style(bold=True)), (flat(excerpt.after), ink)]


def excerpt_preview(title: str, excerpt: Excerpt, inks: Inks) -> Preview:
    parts = [(excerpt.before, inks.text), (excerpt.found, inks.accent + FOUND), (excerpt.after, inks.text)]
    return Preview(title, parts, 1)


class Browser(Dialog, Generic[Item]):
    BINDINGS = [
        Binding("up", "move(-1)", show=False),
        Binding("down", "move(1)", show=False),
        Binding("pageup", "turn(-1)", show=False),
        Binding("pagedown", "turn(1)", show=False),
        Binding("home", f"move(-{FAR})", show=False),
        Binding("end", f"move({FAR})", show=False),
        Binding("shift+up", "scroll_preview(-1)", show=False),
        Binding("shift+down", "scroll_preview(1)", show=False),
        Binding("enter", "choose", show=False),
    ]

    def __init__(self, title: str, keys: str, note: str = "") -> None:
        super().__init__(title, keys, note)
        self.items: Sequence[Item] = []
        self._list = RowList(lambda row: self.row(self.items[row], inks_of(self)))
        self._preview = Prose()
        self._preview.can_focus = False

    def row(self, item: Item, inks: Inks) -> Row:
        raise NotImplementedError

    def preview(self, item: Item, inks: Inks) -> Preview:
        raise NotImplementedError

    def choose(self, item: Item) -> None:
        raise NotImplementedError

    def body(self) -> ComposeResult:
        yield Container(self._list, self._preview, classes="panes")

    @property
    def chosen(self) -> Item | None:
        return self.items[self._list.highlighted] if self.items else None

    def retitle(self, title: str, keys: str | None = None) -> None:
        self._titles = title, self._titles[1] if keys is None else f"{keys} · esc closes"
        set_titles(self.query_one(".dialog"), *self._titles)

    def fill(self, items: Sequence[Item], row: int | None = None, if_empty: str = "") -> None:
        self.items = items
        self._list.show(len(items), if_empty)
        self._highlight(self._list.highlighted if row is None else row)

    def _highlight(self, row: int) -> None:
        self._list.highlight(row)
        title, parts, at_part = Preview() if self.chosen is None else self.preview(self.chosen, inks_of(self))
        set_titles(self._preview, title)
        self._preview.show(parts, at_part)

    def action_move(self, rows: int) -> None:
        self._highlight(self._list.highlighted + rows)

    def action_turn(self, pages: int) -> None:
        self.action_move(pages * self._list.size.height)

    def action_scroll_preview(self, direction: int) -> None:
        self._preview.scroll_relative(y=direction * max(self._preview.size.height // 2, 1), animate=False)

    def action_choose(self) -> None:
        if self.chosen is not None:
            self.choose(self.chosen)

    def on_input_submitted(self) -> None:
        self.action_choose()

    def on_row_list_clicked(self, message: RowList.Clicked) -> None:
        self._highlight(message.row)
        if message.is_double:
            self.action_choose()
