"""Dialogs that offer a list."""

from collections.abc import Callable, Mapping, Sequence
from typing import Generic, TypeVar

from textual import events
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.content import Content
from textual.widgets import Input, OptionList

from gpt2_play.app.display import one_line
from gpt2_play.app.ui.widgets.choices import Choices
from gpt2_play.app.ui.widgets.editors import Field

from .dialog import Dialog

Item = TypeVar("Item")
Rows = Sequence[tuple[Content, Item]]
# For a list that is moved through while a field has the focus.
LIST_KEYS: list[BindingType] = [
    Binding("up", "move('cursor_up')", show=False),
    Binding("down", "move('cursor_down')", show=False),
    Binding("pageup", "move('page_up')", show=False),
    Binding("pagedown", "move('page_down')", show=False),
]


def entry(name: str, about: str, width: int) -> Content:
    return Content.assemble(f"{one_line(name):<{width}} ", (one_line(about), "dim"))


class Choose(Dialog, Generic[Item]):
    """`others` are more actions on the highlighted item, by key. They leave the list open and fill it again."""

    AUTO_FOCUS = "OptionList"

    def __init__(
        self,
        title: str,
        items: Callable[[], Rows[Item]],
        accept: Callable[[Item], object],
        others: Mapping[str, tuple[str, Callable[[Item], object]]] | None = None,
        current: Callable[[Item], bool] = lambda item: False,
        note: str = "",
    ) -> None:
        self._others = others or {}
        other_keys = [f"{key} {label}" for key, (label, _) in self._others.items()]
        super().__init__(title, " · ".join(["enter picks", *other_keys]), note)
        self._source = items
        self._accept = accept
        self._is_current = current
        self._items: list[Item] = []
        self._list = Choices()

    def body(self) -> ComposeResult:
        yield self._list

    def on_screen_resume(self) -> None:
        self.attempt(self._fill, closes=False)

    def _fill(self) -> None:
        listed = self._source()
        highlighted = self._list.highlighted
        self._items = [item for _, item in listed]
        self._list.set_options([label for label, _ in listed])
        if highlighted is None:
            highlighted = max((row for row, item in enumerate(self._items) if self._is_current(item)), default=0)
        self._list.highlighted = highlighted

    def _choose(self, row: int | None) -> None:
        if row is not None and row < len(self._items):
            self.attempt(lambda: self._accept(self._items[row]))

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        self._choose(event.option_index)

    def on_key(self, event: events.Key) -> None:
        if event.key in self._others and self._items and (row := self._list.highlighted) is not None:
            self.attempt(lambda: self._act(event.key, self._items[row]), closes=False)

    def _act(self, key: str, item: Item) -> None:
        _, action = self._others[key]
        action(item)
        self._fill()


def _relevance(words: list[str], label: str) -> int | None:
    """Lower is better: the label begins with the words, has them at the start of words, or has them anywhere."""
    if not all(word in label for word in words):
        return None
    if label.startswith(" ".join(words)):
        return 0
    return 1 if all(f" {word}" in f" {label}" for word in words) else 2


class Search(Choose[Item]):
    """A list that narrows as one types. It does so at once, so that `enter` can follow the last letter."""

    AUTO_FOCUS = "Field"
    BINDINGS = LIST_KEYS

    def __init__(
        self,
        title: str,
        rows: Rows[Item],
        accept: Callable[[Item], object],
        note: str = "",
        also_known_as: Callable[[Item], str] = lambda item: "",
    ) -> None:
        super().__init__(title, self._matching, accept, note=note)
        self._rows = rows
        self._also_known_as = also_known_as
        self._field = Field(placeholder="Type to search.")
        self._field.add_class("search")
        self._list.can_focus = False

    def body(self) -> ComposeResult:
        yield self._field
        yield from super().body()

    def _matching(self) -> Rows[Item]:
        words = self._field.text.casefold().split()
        found = []
        for label, item in self._rows:
            scores = (_relevance(words, name.casefold()) for name in (label.plain, self._also_known_as(item)))
            if (best := min((score for score in scores if score is not None), default=None)) is not None:
                found.append((best, label, item))
        return [(label, item) for _, label, item in sorted(found, key=lambda match: match[0])]

    def on_input_changed(self) -> None:
        self._fill()
        if self._field.text:
            self._list.highlighted = 0

    def on_input_submitted(self, event: Input.Submitted) -> None:
        self._choose(self._list.highlighted)

    async def action_move(self, action: str) -> None:
        await self._list.run_action(action)
