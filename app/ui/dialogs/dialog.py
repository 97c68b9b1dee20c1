"""The frame of every dialog, and the two that most commands need: one that asks for text, and a list."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Generic, TypeVar

from textual import events
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Vertical
from textual.content import Content
from textual.screen import ModalScreen
from textual.widgets import Input, OptionList, Static

from ....engine.errors import PlayError, describe
from ...display import one_line, visible
from ...state.session import checked_text
from ..host import host_of
from ..widgets.editors import Editor
from ..widgets.lines import set_titles

Item = TypeVar("Item")

LONGEST_FIELD = 4096


class Dialog(ModalScreen[None]):
    BINDINGS = [Binding("escape", "close", show=False)]

    def __init__(self, title: str, keys: str, note: str = "") -> None:
        super().__init__()
        self._titles, self._note = (title, f"{keys} · esc closes".removeprefix(" · ")), Static(classes="note")
        self.tell(note)

    def body(self) -> ComposeResult:
        raise NotImplementedError

    def compose(self) -> ComposeResult:
        with Vertical(classes="dialog") as frame:
            set_titles(frame, *self._titles)
            yield from self.body()
            yield self._note

    def tell(self, note: str, is_problem: bool = False) -> None:
        self._note.update(Content(visible(note)))
        self._note.set_class(is_problem, "problem").display = bool(note)

    def attempt(self, action: Callable[[], object], closes: bool = True) -> None:
        """A mistake is told here and the dialog stays, so nothing that was typed is lost."""
        if not self.is_current:  # a second key came before the first had closed it
            return
        try:
            action()
        except (PlayError, OSError) as error:
            self.tell(describe(error), is_problem=True)
        else:
            if closes:
                self.action_close()
        host_of(self).changed()

    def action_close(self) -> None:
        if self.is_active:
            self.dismiss()

    def on_click(self, event: events.Click) -> None:
        if event.widget is self:
            self.action_close()


class Field(Input):
    """One line, into which no control character gets."""

    def __init__(self, value: str = "", placeholder: str = "", selected: bool = True) -> None:
        super().__init__(one_line(value), placeholder, select_on_focus=selected, compact=True)
        self.cursor_blink = False

    def replace(self, text: str, start: int, end: int) -> None:
        if len(self.value) - abs(end - start) + len(text := one_line(text)) > LONGEST_FIELD:
            host_of(self).say(f"This field takes up to {LONGEST_FIELD:,} characters", is_problem=True)
        else:
            super().replace(text, start, end)

    def on_paste(self, event: events.Paste) -> None:
        """Textual would keep only the first line."""
        event.prevent_default()
        event.stop()
        self.replace("\\n".join(re.split("\r\n?|\n", event.text.strip("\r\n"))), *self.selection)


class Ask(Dialog):
    def __init__(
        self,
        title: str,
        accept: Callable[[str], object],
        value: str = "",
        note: str = "",
        selected: bool = True,
        closes: bool = True,
    ) -> None:
        super().__init__(title, "enter accepts", note)
        self._accept, self._closes, self._field = accept, closes, Field(value, selected=selected)

    def body(self) -> ComposeResult:
        yield self._field

    def on_input_submitted(self, event: Input.Submitted) -> None:
        self.attempt(lambda: self._accept(event.value), self._closes)


class Write(Dialog):
    BINDINGS = [Binding("ctrl+s,ctrl+g", "accept", show=False)]

    def __init__(self, title: str, accept: Callable[[str], object], text: str = "", note: str = "") -> None:
        super().__init__(title, "ctrl+s accepts", note)
        self._accept, self._text, self._editor = accept, text, Editor()

    def body(self) -> ComposeResult:
        yield self._editor

    def on_mount(self) -> None:
        self._editor.put(self._text)
        self._unedited = self._editor.text

    def action_accept(self) -> None:
        text = self._editor.text  # the editor makes all line endings alike, which is no edit
        self.attempt(lambda: self._accept(self._text if text == self._unedited else checked_text(text)))


class Choose(Dialog, Generic[Item]):
    """`others` are more actions on the highlighted item, by key. They leave the list open and fill it again."""

    AUTO_FOCUS = "OptionList"

    def __init__(
        self,
        title: str,
        items: Callable[[], Sequence[tuple[Content, Item]]],
        accept: Callable[[Item], object],
        others: Mapping[str, tuple[str, Callable[[Item], object]]] | None = None,
        current: Callable[[Item], bool] = lambda item: False,
        note: str = "",
    ) -> None:
        self._others = others or {}
        super().__init__(
            title, " · ".join(["enter picks", *(f"{key} {label}" for key, (label, _) in self._others.items())]), note
        )
        self._source, self._accept, self._is_current = items, accept, current
        self._items: list[Item] = []
        self._list = OptionList(markup=False, compact=True)

    def body(self) -> ComposeResult:
        yield self._list

    def on_screen_resume(self) -> None:
        self.attempt(self._fill, closes=False)

    def _fill(self) -> None:
        listed, highlighted = self._source(), self._list.highlighted
        self._items = [item for _, item in listed]
        self._list.set_options([label for label, _ in listed])
        current = [row for row, item in enumerate(self._items) if self._is_current(item)]
        self._list.highlighted = highlighted if highlighted is not None else current[-1] if current else 0

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        self.attempt(lambda: self._accept(self._items[event.option_index]))

    def on_key(self, event: events.Key) -> None:
        if event.key in self._others and self._items and (row := self._list.highlighted) is not None:
            self.attempt(lambda: self._act(event.key, self._items[row]), closes=False)

    def _act(self, key: str, item: Item) -> None:
        self._others[key][1](item)
        self._fill()


def row(name: str, about: str, width: int) -> Content:
    return Content.assemble(f"{one_line(name):<{width}} ", (one_line(about), "dim"))
